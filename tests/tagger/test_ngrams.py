import numpy as np
import pytest

from comity.tagger.ngrams import BUCKETS, Ngrams, Speller
from tests.tiny_model import word_tokenizer

TOKENIZER = word_tokenizer(["▁id", "iot", "▁idiot", "▁tea", "▁я"])
ID, IOT, IDIOT, TEA, YA = range(4, 9)


def test_a_window_has_the_same_evidence_beside_any_others(ngrams):
    rng = np.random.default_rng(0)
    windows = [rng.integers(4, 200, 1 + n % 30).tolist() for n in range(600)]
    alone = np.concatenate([ngrams.evidence([window]) for window in windows])
    assert alone.std() > 0.1
    assert np.array_equal(ngrams.evidence(windows), alone)
    assert ngrams.evidence([]).shape == (0, 2)


def test_it_reads_letters_and_not_pieces():
    cut, whole, other = (Speller(TOKENIZER).buckets([w])[0] for w in ([ID, IOT], [IDIOT], [YA]))
    assert np.array_equal(cut, whole)
    assert not np.array_equal(whole[:, :6], other)


def test_padding_lowers_the_whole_but_not_the_worst_stretch():
    speller, weights = Speller(TOKENIZER), np.zeros(BUCKETS, np.int8)
    weights[speller.buckets([[IDIOT]])[0][2, 2:6]] = 100
    padded = [*[TEA] * 40, IDIOT, *[TEA] * 40]
    alone, buried, harmless = Ngrams(speller, weights, 0.01).evidence([[IDIOT], padded, [TEA]])
    assert alone[0] == pytest.approx(4 / 10**0.5)  # Four trigrams, in six letters and the gap.
    assert buried[0] < alone[0] / 5
    assert buried[1] == alone[1] > 0
    assert not harmless.any()


def test_the_hash_is_part_of_the_stored_format():
    buckets, letters = Speller(TOKENIZER).buckets([[YA]])
    assert (buckets[:, 1].tolist(), letters.tolist()) == (
        [154042, 750632, 1306259, 1949258, 878312],
        [6],
    )
