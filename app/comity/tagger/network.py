"""Run batches through a model's stages, letting plainly harmless windows leave early."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from comity.tagger.encoder import Floats
from comity.tagger.manifest import Activation, Manifest
from comity.tagger.planning import split_evenly
from comity.tagger.reading import Batch
from comity.tagger.sessions import NoCudaError, open_on_cpu, open_on_cuda

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Budget:
    run: int
    """Padded tokens in one call of a graph. On a CPU its activations should fit the cache."""
    batch: int
    """Padded tokens whose survivors are regrouped between stages."""
    least: int
    """Padded tokens that are not worth sharing between threads."""


_BUDGETS = {
    "cpu": _Budget(run=2_048, batch=8_192, least=128),
    "cuda": _Budget(run=65_536, batch=65_536, least=65_536),
}


class LoadedStage:
    """Returns the graph's first output, or the one that is named."""

    def __init__(self, session: ort.InferenceSession, output: str | None = None) -> None:
        self._session = session
        self._inputs = {given.name for given in session.get_inputs()}
        first, *others = (given.name for given in session.get_outputs())
        self._outputs = [output or first, *(name for name in others if name == "hidden_out")]

    def run(self, batch: Batch, hidden: Floats | None, budget: int) -> list[Floats]:
        """Return the logits and, unless this is the last stage, the tokens' hidden states.

        `hidden` is the unpadded states from the stage before, if there is one.
        """
        results: list[list[Floats]] = []
        done = 0
        mask = batch.mask
        for rows in split_evenly(len(mask), mask.shape[1], budget):
            feed: dict[str, NDArray[Any]] = {"attention_mask": mask[rows]}
            if hidden is None:
                feed["input_ids"] = batch.ids[rows]
            else:
                start, done = done, done + int(np.count_nonzero(mask[rows]))
                feed["hidden_in"] = hidden[start:done]
            if "evidence" in self._inputs:
                feed["evidence"] = batch.evidence[rows]
            if "token_type_ids" in self._inputs:
                feed["token_type_ids"] = np.zeros_like(mask[rows])
            results.append(self._session.run(self._outputs, feed))
        if len(results) == 1:
            return results[0]
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]


class Network:
    def __init__(
        self, folder: Path, manifest: Manifest, device: str, threads: int, floor: float | None
    ) -> None:
        self.device, sessions = _open_sessions(folder, manifest, device)
        stages = manifest.cpu if self.device == "cpu" else (manifest.cuda,)
        ceiling = 1 if floor is None else floor
        self._stages = [LoadedStage(session) for session in sessions]
        self._limits = np.minimum([stage.limits(manifest.labels) for stage in stages], ceiling)
        self._activation = manifest.activation
        self._labels = len(manifest.labels)
        self._budget = _BUDGETS[self.device]
        # On a GPU, one batch is copied in while another runs.
        self._threads = threads if self.device == "cpu" else min(threads, 2)
        self._pool = ThreadPoolExecutor(self._threads, thread_name_prefix="tagger")

    def batch_budget(self, tokens: int) -> int:
        """Return the batch size that gives every thread a share of that many tokens."""
        return min(max(tokens // self._threads, self._budget.least), self._budget.batch)

    def score(self, batches: Sequence[Batch], check_health: Callable[[], None]) -> Floats:
        """Return each window's scores, or NaN where the model fails on that window alone.

        `check_health` is called before any window is blamed, and raises if the model is at fault.
        """
        scores = np.empty((sum(len(batch.ids) for batch in batches), self._labels), np.float32)

        def fill(batch: Batch) -> None:
            scores[batch.windows] = self._isolating(batch, check_health)

        spread = self._pool.map if len(batches) > 1 else map
        list(spread(fill, batches))
        return scores

    def forward(self, batch: Batch, exits: bool = True) -> Floats:
        scores = np.empty((len(batch.ids), self._labels), np.float32)
        reading = np.arange(len(scores))
        hidden = None
        for stage, limits in zip(self._stages[:-1], self._limits, strict=False):
            logits, hidden = stage.run(batch, hidden, self._budget.run)
            scores[reading] = early = activate(logits, self._activation)
            stays = ~(early < (limits if exits else 0)).all(axis=1)
            if not stays.any():
                return scores
            if not stays.all():
                hidden = hidden[np.repeat(stays, batch.mask.sum(axis=1))]
                reading, batch = reading[stays], batch[np.flatnonzero(stays)]
        (logits,) = self._stages[-1].run(batch, hidden, self._budget.run)
        scores[reading] = activate(logits, self._activation)
        return scores

    def _isolating(self, batch: Batch, check_health: Callable[[], None]) -> Floats:
        try:
            scores = self.forward(batch)
        except Exception:  # ONNX Runtime's errors share no base class.
            scores = np.full((len(batch.ids), self._labels), np.nan, np.float32)
        failed = np.flatnonzero(np.isnan(scores).any(axis=1))
        if failed.size and len(scores) == 1:
            check_health()
        elif failed.size:
            for half in np.array_split(failed, min(2, failed.size)):
                scores[half] = self._isolating(batch[half], check_health)
        return scores


def activate(logits: Floats, activation: Activation) -> Floats:
    """Turn logits into probabilities. An infinite logit, which means an overflow, becomes NaN."""
    logits = np.where(np.isfinite(logits), logits, np.nan)
    if activation == "sigmoid":
        scores = 1 / (1 + np.exp(np.minimum(-logits, 80)))
    else:
        scores = np.exp(logits - logits.max(axis=1, keepdims=True))
        scores /= scores.sum(axis=1, keepdims=True)
    return np.asarray(scores, np.float32)


def _open_sessions(
    folder: Path, manifest: Manifest, device: str
) -> tuple[str, list[ort.InferenceSession]]:
    if device != "cpu":
        try:
            return "cuda", [open_on_cuda(folder / manifest.cuda.graph)]
        except NoCudaError as error:
            if device == "cuda":
                raise
            log.info("Using the CPU (%s)", error)
    return "cpu", [open_on_cpu(folder / stage.graph, stage.overflow_free) for stage in manifest.cpu]
