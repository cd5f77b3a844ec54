"""A linear model over a window's letters, which the encoder's heads take as a second opinion.

It costs microseconds, and knows stems and misspellings that the vocabulary cuts apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from comity.tagger.encoder import Floats

EVIDENCE = 2
"""The numbers that a window gets: one for all its letters, and one for its worst stretch."""
BUCKETS = 2**21
_LONGEST_GRAM = 5
_STRETCH = 48
_WINDOWS_PER_STEP = 256  # So that the arrays stay small, however long the texts.
_SHIFT = np.uint32(33 - BUCKETS.bit_length())
_MULTIPLIER = np.uint32(0x9E3779B1)
# Word starts, enough of them that no n-gram reaches from one window into the next.
_GAP = "▁" * (_LONGEST_GRAM - 1)


class Speller:
    """Spells token ids out again, and hashes every run of one to five letters."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        pieces = [tokenizer.id_to_token(at) or "" for at in range(tokenizer.get_vocab_size())]
        self._gap = (len(pieces),)
        self._letters = np.frombuffer("".join([*pieces, _GAP]).encode("utf-32-le"), np.uint32)
        self._sizes = np.array([*map(len, pieces), len(_GAP)])
        self._ends = self._sizes.cumsum()

    def buckets(
        self, windows: Sequence[Sequence[int]]
    ) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
        """The n-grams that end at each letter, as (orders, letters), and each window's letters."""
        spaced = chain.from_iterable(chain(window, self._gap) for window in windows)
        ids = np.fromiter(chain(self._gap, spaced), np.intp)
        sizes = self._sizes[ids]
        ends = sizes.cumsum()
        letters = self._letters[np.repeat(self._ends[ids] - ends, sizes) + np.arange(ends[-1])]
        buckets = np.empty((_LONGEST_GRAM, len(letters) - len(_GAP)), np.uint32)
        hashes = np.ones(len(letters) + 1, np.uint32)
        for n, order in enumerate(buckets):
            hashes = (hashes[:-1] ^ hashes[:-1] >> np.uint32(15) ^ letters[n:]) * _MULTIPLIER
            order[:] = hashes[len(_GAP) - n :] >> _SHIFT
        return buckets, np.diff(ends[ids == self._gap])


@dataclass(frozen=True)
class Ngrams:
    speller: Speller
    weights: NDArray[np.int8]
    """Whole numbers, whose sums are exact in any batch."""
    scale: float

    @classmethod
    def load(cls, path: Path, tokenizer: Tokenizer) -> Self:
        with np.load(path) as saved:
            return cls(Speller(tokenizer), saved["weights"], float(saved["scale"]))

    def save(self, path: Path) -> None:
        np.savez_compressed(path, weights=self.weights, scale=self.scale)

    def evidence(self, windows: Sequence[Sequence[int]]) -> Floats:
        """Log-odds of abuse, of shape (windows, 2). Padding can lower only the first."""
        steps = range(0, len(windows) or 1, _WINDOWS_PER_STEP)
        return np.concatenate([self._weigh(windows[at : at + _WINDOWS_PER_STEP]) for at in steps])

    def _weigh(self, windows: Sequence[Sequence[int]]) -> Floats:
        buckets, sizes = self.speller.buckets(windows)
        totals = np.append(0, self.weights.take(buckets).sum(axis=0, dtype=np.int16).cumsum())
        ends = sizes.cumsum()
        starts = ends - sizes
        firsts = np.maximum(np.arange(1, len(totals)) - _STRETCH, np.repeat(starts, sizes))
        whole = (totals[ends] - totals[starts]) * damping(sizes)
        worst = np.maximum.reduceat(totals[1:] - totals[firsts], starts) * _STRETCH**-0.5
        return np.asarray(self.scale * np.column_stack([whole, worst]), np.float32)


def damping(letters: NDArray[np.int64]) -> NDArray[np.float64]:
    """What one n-gram counts for, in a window with so many letters."""
    return 1 / np.sqrt(letters)
