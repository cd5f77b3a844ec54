import numpy as np
import pytest

from comity.tagger.folder import sample_texts
from comity.tagger.ngrams import BUCKETS, Ngrams, Speller
from tests.tiny_model import word_tokenizer


@pytest.fixture(scope="session")
def tokenizer():
    return word_tokenizer(sorted(set(" ".join(sample_texts()).lower().split())))


@pytest.fixture(scope="session")
def ngrams(tokenizer):
    weights = np.random.default_rng(0).integers(-1, 2, BUCKETS, np.int8)
    return Ngrams(Speller(tokenizer), weights, 0.1)


@pytest.fixture(scope="session")
def texts():
    """Of every length up to a whole window, in words that the tokenizer knows."""
    words = [word for word in " ".join(sample_texts()[:30]).split() if word.isalpha()]
    return [" ".join(words[n : n + 1 + n % 46]) for n in range(150)]
