"""From texts to windows of token ids, and from a window back to its place in the text."""

import gzip
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from comity.tagger.encoder import Floats
from comity.tagger.manifest import NGRAMS, TOKENIZER, Manifest, Window
from comity.tagger.ngrams import Ngrams
from comity.tagger.normalise import normalise, original_offset
from comity.tagger.planning import cut_windows, is_repetitive, plan_batches

MAX_TEXT_CHARACTERS = 65_536
# One character can stand for up to 18, so the plain form needs a limit of its own.
_MAX_PLAIN_CHARACTERS = 2 * MAX_TEXT_CHARACTERS
# The tokenizer's results take a few hundred bytes a token, so only this much is held at once.
_CHARACTERS_PER_CALL = 100_000
# Padding drowns what it surrounds, so a repetitive text is read in short windows.
_SHORT_WINDOW = 24

Extent = tuple[int, int]
"""A window's first token, and the one after its last."""


@dataclass(frozen=True, slots=True)
class Batch:
    """Windows of one padded width."""

    windows: NDArray[np.intp]
    ids: NDArray[np.int64]
    mask: NDArray[np.int64]
    evidence: Floats
    """From the model's n-grams. Without them it has no columns."""

    def __getitem__(self, rows: NDArray[np.intp]) -> "Batch":
        return Batch(self.windows[rows], self.ids[rows], self.mask[rows], self.evidence[rows])


@dataclass(slots=True)
class Windows:
    """The windows of some texts, in order. A text with nothing to read has none."""

    tokens: list[Sequence[int]] = field(default_factory=list)
    texts: list[int] = field(default_factory=list)
    """The texts that have windows."""
    firsts: list[int] = field(default_factory=list)
    """The first window of each of those."""
    extents: dict[int, tuple[int, list[Extent]]] = field(default_factory=dict)
    """For each text that needed cutting: its first window, and where all of them lie."""
    too_long: list[int] = field(default_factory=list)


class Reader:
    def __init__(self, tokenizer: Tokenizer, window: Window, ngrams: Ngrams | None = None) -> None:
        # Someone who types "[SEP]" has written five characters, not the model's separator.
        tokenizer.encode_special_tokens = True
        # A Unigram vocabulary, such as XLM-R's, spells "</s>" as the separator even so.
        framing = {*window.prefix, *window.suffix, window.padding}
        self._reserved = framing.intersection(tokenizer.get_added_tokens_decoder())
        self._tokenizer = tokenizer
        self._window = window
        self._ngrams = ngrams

    @classmethod
    def from_folder(cls, folder: Path, manifest: Manifest) -> "Reader":
        tokenizer = Tokenizer.from_buffer(gzip.decompress((folder / TOKENIZER).read_bytes()))
        ngrams = Ngrams.load(folder / NGRAMS, tokenizer) if NGRAMS in manifest.checksums else None
        return cls(tokenizer, manifest.window, ngrams)

    def read(self, texts: Sequence[str]) -> Windows:
        windows = Windows()
        whole, size = self._window.tokens - self._window.specials, self._window.text_per_cut
        short = min(size, _SHORT_WINDOW)
        for index, ids in enumerate(self._tokenise(texts, windows.too_long)):
            if not self._reserved.isdisjoint(ids):
                ids = [token for token in ids if token not in self._reserved]
            if not ids:
                continue
            windows.texts.append(index)
            windows.firsts.append(len(windows.tokens))
            if len(ids) > _SHORT_WINDOW and is_repetitive(ids):
                cuts = cut_windows(len(ids), short, short // 2)
            elif len(ids) > whole:
                cuts = cut_windows(len(ids), size, self._window.overlap)
            else:
                windows.tokens.append(ids)
                continue
            # A repeated window need only be scored once.
            distinct: dict[tuple[int, ...], Extent] = {}
            for start, end in cuts:
                distinct.setdefault(tuple(ids[start:end]), (start, end))
            windows.extents[index] = (len(windows.tokens), list(distinct.values()))
            windows.tokens.extend(distinct)
        return windows

    def batch(self, tokens: Sequence[Sequence[int]], budget: int) -> list[Batch]:
        """Lay windows out for the model, between its special tokens."""
        window = self._window
        specials = window.specials
        lengths = [len(ids) + specials for ids in tokens]
        evidence = self._weigh(tokens)
        batches = []
        for width, indexes in plan_batches(lengths, budget):
            rows = [(*window.prefix, *tokens[index], *window.suffix) for index in indexes]
            mask = np.arange(min(width, window.tokens)) < np.array([*map(len, rows)])[:, None]
            ids = np.full(mask.shape, window.padding, np.int64)
            ids[mask] = np.fromiter(chain.from_iterable(rows), np.int64)
            batches.append(Batch(np.array(indexes), ids, mask.astype(np.int64), evidence[indexes]))
        return batches

    def locate(self, text: str, extent: Extent) -> tuple[int, int]:
        """Return the offsets in `text` of the window with that extent."""
        text = text[:MAX_TEXT_CHARACTERS]
        plain = normalise(text)[:_MAX_PLAIN_CHARACTERS]
        encoding = self._tokenizer.encode(plain, add_special_tokens=False)
        tokens = zip(encoding.ids, encoding.offsets, strict=True)
        offsets = [place for token, place in tokens if token not in self._reserved]
        start, end = offsets[extent[0]][0], offsets[extent[1] - 1][1]
        return original_offset(text, start), original_offset(text, end)

    def _weigh(self, tokens: Sequence[Sequence[int]]) -> Floats:
        if self._ngrams is None:
            return np.empty((len(tokens), 0), np.float32)
        return self._ngrams.evidence(tokens)

    def _tokenise(self, texts: Sequence[str], too_long: list[int]) -> Iterator[list[int]]:
        waiting: list[str] = []
        characters = 0
        for index, text in enumerate(texts):
            plain = normalise(text[:MAX_TEXT_CHARACTERS])
            if len(text) > MAX_TEXT_CHARACTERS or len(plain) > _MAX_PLAIN_CHARACTERS:
                too_long.append(index)
            waiting.append("" if plain.isspace() else plain[:_MAX_PLAIN_CHARACTERS])
            characters += len(plain) + 1
            if characters >= _CHARACTERS_PER_CALL or index == len(texts) - 1:
                encodings = self._tokenizer.encode_batch_fast(waiting, add_special_tokens=False)
                yield from (encoding.ids for encoding in encodings)
                waiting, characters = [], 0
