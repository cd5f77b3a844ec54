"""Fine-tunes an encoder on labelled rows, and writes a calibrated model folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from comity.errors import ComityError
from comity.tagger.normalise import normalise
from comity.training.batches import Tokens
from comity.training.calibration import choose_thresholds, weigh
from comity.training.classifier import Classifier
from comity.training.encoder import Encoder
from comity.training.evaluate import summarise
from comity.training.examples import Example, Floats, label_names, targets_of
from comity.training.optimise import Schedule, checkpoint_in
from comity.training.progress import say
from comity.training.shipping import calibrate, ship


@dataclass(frozen=True)
class Job:
    """What `train`, `self-train` and `distill` all need to know."""

    base: str
    out: Path
    schedule: Schedule
    layers: int | None = None
    window: int = 64
    prevalence: float | None = None
    single_label: bool = False

    def encoder(self) -> Encoder:
        encoder = Encoder.load(self.base, self.layers)
        if self.window > encoder.longest:
            raise ComityError(f"{self.base} reads at most {encoder.longest} tokens at once")
        return encoder

    def tokenise(self, encoder: Encoder, texts: Sequence[str]) -> list[Tokens]:
        return encoder.tokenise([normalise(text) for text in texts], self.window)


def train(job: Job, rows: Sequence[Example], dev: Sequence[Example]) -> dict[str, object]:
    """Returns the new model's version and its figures on the dev rows."""
    labels = learnable_labels(rows, job.single_label)
    targets, dev_targets = targets_of(rows, labels), targets_of(dev, labels)
    if not (dev_targets >= 0.5).any():
        raise ComityError("no dev row has any of the labels, so there is nothing to calibrate on")
    torch.manual_seed(job.schedule.seed)
    classifier = Classifier(job.encoder(), labels, single_label=job.single_label)
    say(f"Training {len(labels)} labels on {len(rows):,} rows, with {len(dev):,} dev rows")
    weights = torch.tensor(weigh(targets, _row_weights(rows), None))
    known = torch.tensor(np.nan_to_num(targets))
    classifier.start_at_base_rates(known, weights)
    texts = [row.text for row in rows]
    tokens = job.tokenise(classifier.encoder, texts)
    dev_tokens = job.tokenise(classifier.encoder, [row.text for row in dev])
    dev_weights = weigh(dev_targets, _row_weights(dev), job.prevalence)

    with checkpoint_in(job.out) as checkpoint:
        classifier.fit(tokens, known, weights, job.schedule, checkpoint)
        scores = calibrate(classifier, dev_tokens, dev_targets, dev_weights)[:, -1]
        thresholds = choose_thresholds(scores, dev_targets, dev_weights)
        name = job.out.resolve().name
        manifest = ship(
            classifier, job.out, name=name, thresholds=thresholds, texts=texts, window=job.window
        )
    figures = summarise(dev_targets, scores, thresholds, single_label=job.single_label)
    return {"model": manifest.version, "train_rows": len(rows), "dev_rows": len(dev), **figures}


def learnable_labels(rows: Sequence[Example], single_label: bool) -> list[str]:
    labels = label_names(rows)
    targets = targets_of(rows, labels)
    if single_label and (others := int((np.nansum(targets, axis=1).round(2) != 1).sum())):
        raise ComityError(f"--single-label needs one label a row, but {others:,} rows differ")
    varied = [(column > 0).any() and (column < 0.5).any() for column in targets.T]
    if lopsided := [name for name, ok in zip(labels, varied, strict=True) if not ok]:
        raise ComityError(f"a label needs rows with and without it: {', '.join(lopsided)}")
    return labels


def _row_weights(rows: Sequence[Example]) -> Floats:
    return np.array([row.weight for row in rows], np.float32)
