"""The one training loop. It saves itself as it goes, and resumes a run that was stopped."""

import hashlib
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import torch
from torch import nn

from comity.errors import ComityError
from comity.training.batches import Packed, Tokens, pack, plan_batches
from comity.training.encoder import DEVICE, Encoder, fast_precision
from comity.training.progress import say, track

SECONDS_BETWEEN_CHECKPOINTS = 180
CHECKPOINT_VERSION = 1

Parts = dict[str, nn.Module | torch.optim.Optimizer]
Loss = Callable[[Packed, list[int]], torch.Tensor]
"""From a batch and the indices of its texts to the sum of their losses."""


@dataclass(frozen=True)
class Schedule:
    epochs: int = 1
    rate: float = 1e-4
    """The encoder's peak learning rate."""
    head_rate: float = 1e-3
    word_rate: float = 4e-3
    """Adagrad's rate for word embeddings: a rare word must be learnt from a few sightings."""
    final_share: float = 0.0
    """The share of the peak rates that is left at the last step."""
    batch_tokens: int = 2048
    seed: int = 0

    def share(self, step: int, steps: int) -> float:
        warm_up = min(1.0, (step + 1) / min(60, 1 + steps / 10))
        return warm_up * (1 - (1 - self.final_share) * step / steps)


@contextmanager
def checkpoint_in(folder: Path) -> Iterator[Path]:
    """The checkpoint is removed only if the block ends well, so save the result inside it."""
    folder.mkdir(parents=True, exist_ok=True)
    yield (checkpoint := folder / "checkpoint.pt")
    checkpoint.unlink(missing_ok=True)


def optimise(
    encoder: Encoder,
    heads: nn.Module,
    texts: Sequence[Tokens],
    loss: Loss,
    schedule: Schedule,
    checkpoint: Path,
    answers: Sequence[torch.Tensor] = (),
) -> None:
    """Trains in place. `answers` is what the loss reads besides the texts.

    A checkpoint is taken up only if those, the starting weights and the schedule all match.
    """
    batches = [
        batch
        for epoch in range(schedule.epochs)
        for batch in plan_batches(texts, schedule.batch_tokens, schedule.seed + epoch)
    ]
    model = nn.ModuleList([encoder, heads]).to(DEVICE)
    # A masked-word head shares the word embeddings.
    body, top = ([p for p in part.parameters() if p is not encoder.words] for part in model)
    dense = torch.optim.AdamW([{"params": body}, {"params": top}], betas=(0.9, 0.98), fused=True)
    # The large epsilon keeps a word still when its text was already scored well.
    sparse = torch.optim.Adagrad([encoder.words], eps=3e-4)
    peaks = (schedule.rate, schedule.head_rate, schedule.word_rate)
    parts: Parts = {"model": model, "dense": dense, "sparse": sparse}

    digest = hashlib.sha256(repr((CHECKPOINT_VERSION, schedule, texts)).encode())
    for tensor in (*model.parameters(), *answers):
        digest.update(tensor.detach().cpu().contiguous().numpy().data)
    run = digest.hexdigest()
    first_step = _resume(checkpoint, run, parts)
    texts_per_batch = schedule.epochs * len(texts) / len(batches)
    recent: deque[float] = deque(maxlen=100)
    saved_at = time.monotonic()
    steps = range(first_step, len(batches))
    for step in track(steps, "Training", lambda: f"loss {fmean(recent):.4f}"):
        for group, peak in zip(dense.param_groups + sparse.param_groups, peaks, strict=True):
            group["lr"] = peak * schedule.share(step, len(batches))
        batch = pack([texts[index] for index in batches[step]], DEVICE)
        with fast_precision():
            # A constant divisor, so that a text weighs the same in any batch.
            mean_loss = loss(batch, batches[step]) / texts_per_batch
        if not mean_loss.isfinite():
            raise ComityError("training diverged: lower the learning rate")
        mean_loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(body, 1.0, foreach=True)
        dense.step()
        with torch.sparse.check_sparse_tensor_invariants(False):  # type: ignore[no-untyped-call]
            sparse.step()
        model.zero_grad()
        recent.append(mean_loss.item())
        if time.monotonic() - saved_at > SECONDS_BETWEEN_CHECKPOINTS:
            _save(checkpoint, run, step + 1, parts)
            saved_at = time.monotonic()


def _save(checkpoint: Path, run: str, step: int, parts: Parts) -> None:
    partial = checkpoint.with_suffix(".partial")
    states = {name: part.state_dict() for name, part in parts.items()}
    torch.save({"run": run, "step": step, **states}, partial)
    partial.replace(checkpoint)


def _resume(checkpoint: Path, run: str, parts: Parts) -> int:
    if not checkpoint.exists():
        return 0
    saved = torch.load(checkpoint, map_location=DEVICE)
    if saved["run"] != run:
        raise ComityError(f"{checkpoint} is from a run with other data or settings: remove it")
    for name, part in parts.items():
        part.load_state_dict(saved[name])
    say(f"Resuming at step {saved['step']}")
    return int(saved["step"])
