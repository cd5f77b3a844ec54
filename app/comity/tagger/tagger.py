"""The tagger: texts in, a probability for each label out."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from comity.errors import ComityError
from comity.tagger.cache import Cache, fingerprint
from comity.tagger.cores import usable_cores
from comity.tagger.encoder import Floats
from comity.tagger.manifest import default_folder, read_manifest
from comity.tagger.network import Network
from comity.tagger.reading import MAX_TEXT_CHARACTERS, Batch, Reader, Windows

__all__ = [
    "MAX_TEXT_CHARACTERS",
    "MODEL_FAILED",
    "TOO_LONG",
    "ModelError",
    "Prepared",
    "Scores",
    "Tagger",
    "Tags",
]

TOO_LONG = "too_long"
MODEL_FAILED = "model_failed"

# Wide enough for int8 on another processor and for fp16, and far too narrow for a broken kernel.
REFERENCE_TOLERANCE = 0.15
_TEXTS_PER_STEP = {"cpu": 2_048, "cuda": 16_384}
_STEPS_IN_FLIGHT = 2

Item = TypeVar("Item")


class ModelError(ComityError):
    """The model fails on its own reference texts, so no message is to blame."""


@dataclass(frozen=True, slots=True)
class Tags:
    scores: dict[str, float]
    labels: tuple[str, ...]
    """The labels at or over their thresholds."""
    span: tuple[int, int] | None
    """The offsets of the worst part of the text, if it has a label."""
    problem: str | None
    """`too_long` or `model_failed`, if the text was not read whole."""


@dataclass(frozen=True, slots=True)
class Prepared:
    """Texts made ready for `Tagger.score`."""

    texts: Sequence[str] = field(repr=False)
    keys: list[bytes]
    cached: dict[bytes, bytes]
    fresh: list[bytes]
    """The keys of the distinct texts that `windows` come from."""
    windows: Windows = field(repr=False)
    batches: list[Batch] = field(repr=False)


class Scores:
    """`values` has a row for each text and a column for each label.

    `problems` maps a row to `too_long` (its beginning was scored) or `model_failed` (zeros).
    """

    def __init__(self, results: NDArray[Any], texts: Sequence[str], reader: Reader) -> None:
        self.values: Floats = results["scores"].copy()
        self.problems: dict[int, str] = {
            row: MODEL_FAILED if results["failed"][row] else TOO_LONG
            for row in np.flatnonzero(results["failed"] | results["too_long"]).tolist()
        }
        self._extents = results["extent"]
        self._texts = texts
        self._reader = reader

    def span(self, row: int) -> tuple[int, int]:
        """Return the offsets, in the original text, of the window with the highest score."""
        text = self._texts[row]
        first, last = self._extents[row].tolist()
        if not last:
            return 0, min(len(text), MAX_TEXT_CHARACTERS)
        return self._reader.locate(text, (first, last))


class Tagger:
    """Scores texts with a model folder, by default the one that ships with Comity.

    A window leaves the model early only if all its scores are under `floor`: 0 turns early exits
    off, and None trusts the model's own limits. `cache` is how many texts' results to remember.
    Every method may be called from any thread.
    """

    def __init__(
        self,
        model: str | Path | None = None,
        *,
        device: str = "auto",
        threads: int | None = None,
        floor: float | None = None,
        cache: int = 65_536,
    ) -> None:
        if device not in ("auto", "cpu", "cuda"):
            raise ComityError(f"the device must be auto, cpu or cuda, not {device!r}")
        if threads is not None and threads < 1:
            raise ComityError(f"threads must be at least 1, not {threads}")
        folder = default_folder() if model is None else Path(model).expanduser()
        manifest = read_manifest(folder)
        self._network = Network(folder, manifest, device, threads or usable_cores(), floor)
        self._reader = Reader.from_folder(folder, manifest)
        self._cache = Cache(cache)
        self._step = _TEXTS_PER_STEP[self._network.device]

        self.labels: tuple[str, ...] = manifest.labels
        self.thresholds: Mapping[str, float] = MappingProxyType(manifest.thresholds)
        self.version: str = manifest.version
        self.device: str = self._network.device

        # The tokenizer's threads spin while they wait, which only pays when a GPU does the rest.
        os.environ.setdefault("TOKENIZERS_PARALLELISM", str(self.device == "cuda").lower())
        scores = ("scores", np.float32, (len(self.labels),))
        extent = ("extent", np.int32, (2,))
        self._result = np.dtype([scores, extent, ("too_long", bool), ("failed", bool)], align=True)
        self._references = manifest.references
        self._check_references()

    def tag(self, texts: Sequence[str]) -> list[Tags]:
        # `prepare` refuses a string. With nothing to overlap, a thread would only add a wait.
        if isinstance(texts, str) or len(texts) <= self._step:
            return self.describe(self.score(self.prepare(texts)))
        return [tags for _, scores in self.stream(texts) for tags in self.describe(scores)]

    def stream(
        self, items: Iterable[Item], text_of: Callable[[Any], str] = lambda text: text
    ) -> Iterator[tuple[list[Item], Scores]]:
        """Yield the items some at a time, with their scores. The model runs while more are read."""
        remaining = iter(items)
        running: deque[tuple[list[Item], Future[Scores]]] = deque()
        with ThreadPoolExecutor(_STEPS_IN_FLIGHT, "score") as scoring:
            while (step := list(islice(remaining, self._step))) or running:
                if step:
                    prepared = self.prepare([*map(text_of, step)])
                    running.append((step, scoring.submit(self.score, prepared)))
                if not step or len(running) == _STEPS_IN_FLIGHT:
                    oldest, scores = running.popleft()
                    yield oldest, scores.result()

    def describe(self, scores: Scores) -> list[Tags]:
        tags = []
        for row, values in enumerate(scores.values.astype(float).round(6).tolist()):
            named = dict(zip(self.labels, values, strict=True))
            labels = tuple(name for name in named if named[name] >= self.thresholds[name])
            span = scores.span(row) if labels else None
            tags.append(Tags(named, labels, span, scores.problems.get(row)))
        return tags

    def prepare(self, texts: Sequence[str]) -> Prepared:
        """Normalise, tokenise and batch the texts that are not remembered."""
        if isinstance(texts, str):
            raise TypeError("expected a list of texts, not one text")
        keys = [fingerprint(text[: MAX_TEXT_CHARACTERS + 1]) for text in texts]
        cached, fresh = {}, {}
        for key, text in zip(keys, texts, strict=True):
            if (result := self._cache.get(key)) is None:
                fresh[key] = text
            else:
                cached[key] = result
        windows = self._reader.read(list(fresh.values()))
        budget = self._network.batch_budget(sum(map(len, windows.tokens)))
        batches = self._reader.batch(windows.tokens, budget)
        return Prepared(texts, keys, cached, list(fresh), replace(windows, tokens=[]), batches)

    def score(self, prepared: Prepared) -> Scores:
        """Run the model. Raises `ModelError` if it fails on more than particular texts."""
        by_window = self._network.score(prepared.batches, self._check_references)
        results = self._by_text(by_window, prepared.windows, len(prepared.fresh))
        packed = results.view(f"V{results.itemsize}").tolist()
        known = dict(zip(prepared.fresh, packed, strict=True))
        for (key, result), failed in zip(known.items(), results["failed"].tolist(), strict=True):
            if not failed:
                self._cache.put(key, result)
        known |= prepared.cached
        in_order = np.frombuffer(b"".join(map(known.__getitem__, prepared.keys)), self._result)
        return Scores(in_order, prepared.texts, self._reader)

    def _by_text(self, by_window: Floats, windows: Windows, count: int) -> NDArray[Any]:
        results = np.zeros(count, self._result)
        results["too_long"][windows.too_long] = True
        if windows.texts:
            results["scores"][windows.texts] = np.maximum.reduceat(by_window, windows.firsts)
        for text, (first, extents) in windows.extents.items():
            worst = by_window[first : first + len(extents)].max(axis=1).argmax()
            results["extent"][text] = extents[worst]
        results["failed"] = np.isnan(results["scores"]).any(axis=1)
        results["scores"][results["failed"]] = 0
        return results

    def _check_references(self) -> None:
        texts = [reference.text for reference in self._references]
        expected = np.array([reference.scores for reference in self._references])
        try:
            found = score_in_full(self._reader, self._network, texts)
        except Exception as error:  # ONNX Runtime's errors share no base class.
            cause = str(error).strip().partition("\n")[0]
            raise ModelError(f"model {self.version} fails on {self.device}: {cause}") from None
        if not np.allclose(found, expected, rtol=0, atol=REFERENCE_TOLERANCE):
            raise ModelError(
                f"model {self.version} gives wrong scores for its reference texts on {self.device}"
            )


def score_in_full(reader: Reader, network: Network, texts: Sequence[str]) -> Floats:
    """Score a few texts, none empty, with every stage and with failures left to raise."""
    windows = reader.read(texts)
    batches = reader.batch(windows.tokens, network.batch_budget(0))
    scores = np.concatenate([network.forward(batch, exits=False) for batch in batches])
    in_order = scores[np.argsort(np.concatenate([batch.windows for batch in batches]))]
    return np.maximum.reduceat(in_order, windows.firsts)
