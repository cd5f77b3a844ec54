"""Linear models, which read in seconds far more text than the encoder can."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_matrix, hstack, vstack
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder
from tokenizers import Tokenizer

from comity.tagger.ngrams import BUCKETS, Ngrams, Speller, damping
from comity.training.batches import Tokens
from comity.training.examples import Floats

_TEXTS_PER_STEP = 10_000


def fit_within_groups(
    features: csr_matrix, positive: Sequence[bool], groups: Sequence[str], weights: Sequence[float]
) -> Floats:
    """Each feature's log-odds. Each group has its own bias, so marking a source earns nothing."""
    offsets = 3 * OneHotEncoder().fit_transform(np.array(groups)[:, None])
    linear = LogisticRegression(solver="liblinear", dual=True, tol=0.3, random_state=0)
    linear.fit(hstack([features, offsets], format="csr"), positive, weights)
    return np.asarray(linear.coef_[0, : features.shape[1]], np.float32)


def fit_ngrams(
    tokenizer: Tokenizer,
    texts: Sequence[Tokens],
    positive: Sequence[bool],
    groups: Sequence[str],
    weights: Sequence[float],
) -> Ngrams:
    """`texts` have no special tokens."""
    speller = Speller(tokenizer)
    steps = range(0, len(texts), _TEXTS_PER_STEP)
    counts = vstack([_count(speller, texts[at : at + _TEXTS_PER_STEP]) for at in steps], "csr")
    # A rare n-gram is met seldom, so it is allowed to learn faster.
    rarity = np.log((len(texts) + 2) / (np.bincount(counts.indices, minlength=BUCKETS) + 2))
    rarity = (rarity / rarity.max()).astype(np.float32)
    counts.data *= rarity[counts.indices]
    odds = rarity * fit_within_groups(counts, positive, groups, weights)
    scale = float(np.abs(odds).max()) / 127
    return Ngrams(speller, (odds / scale).round().astype(np.int8), scale)


def _count(speller: Speller, texts: Sequence[Tokens]) -> csr_matrix:
    buckets, letters = speller.buckets(texts)
    grams = letters * len(buckets)
    values = np.repeat(damping(letters).astype(np.float32), grams)
    columns = buckets.T.ravel().astype(np.int32)
    counts = csr_matrix((values, columns, np.append(0, grams.cumsum())), (len(texts), BUCKETS))
    counts.sum_duplicates()
    return counts
