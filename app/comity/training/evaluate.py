"""Measures a model folder on labelled rows, through the tagger that the worker runs."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from comity.errors import ComityError
from comity.tagger.manifest import default_folder, read_manifest
from comity.tagger.tagger import Tagger
from comity.training import metrics
from comity.training.examples import Example, Floats, targets_of
from comity.training.metrics import Flags, ratio
from comity.training.progress import track


@dataclass(frozen=True)
class Evaluation:
    examples: Sequence[Example]
    labels: Sequence[str]
    targets: Floats
    scores: Floats
    thresholds: Sequence[float]
    single_label: bool

    def records(self, by: str, prevalence: float) -> Iterator[dict[str, Any]]:
        """For all rows, then each group: a record for each known label, and one for them all."""
        flagged = _flags(self.scores, self.thresholds, self.single_label)
        for group, rows in self._groups(by).items():
            targets, scores = self.targets[rows], self.scores[rows]
            for at, label in enumerate(self.labels):
                if (known := ~np.isnan(targets[:, at])).any():
                    column = targets[known, at] >= 0.5, scores[known, at], flagged[rows, at][known]
                    yield {"group": group, "label": label, **_measure(*column, prevalence)}
            overall = summarise(targets, scores, self.thresholds, single_label=self.single_label)
            yield {"group": group, "label": "all", "rows": len(rows), **overall}

    def _groups(self, by: str) -> dict[str, list[int]]:
        groups = defaultdict(list)
        for row, example in enumerate(self.examples):
            for field in dict.fromkeys([by, "functionality"]):
                if value := getattr(example, field):
                    groups[f"{field}={value}"].append(row)
        return {"all": list(range(len(self.examples))), **dict(sorted(groups.items()))}


def evaluate(model: Path | None, examples: Sequence[Example], *, exits: bool = True) -> Evaluation:
    tagger = Tagger(model, floor=None if exits else 0)
    targets = targets_of(examples, tagger.labels)
    names = {name for example in examples for name in example.labels}
    if names.isdisjoint(tagger.labels):
        raise ComityError(f"no row has one of the model's labels: {', '.join(tagger.labels)}")
    scores = score(tagger, [example.text for example in examples])
    thresholds = [tagger.thresholds[label] for label in tagger.labels]
    return Evaluation(examples, tagger.labels, targets, scores, thresholds, is_single_label(model))


def score(tagger: Tagger, texts: Sequence[str]) -> Floats:
    return np.concatenate([scores.values for _, scores in tagger.stream(track(texts, "Scoring"))])


def is_single_label(model: Path | None) -> bool:
    return read_manifest(model or default_folder()).activation == "softmax"


def summarise(
    targets: Floats, scores: Floats, thresholds: Sequence[float], *, single_label: bool
) -> dict[str, float]:
    """F1 over every known target, and its mean over the labels that occur or are given."""
    truth = targets >= 0.5
    flagged = _flags(scores, thresholds, single_label) & ~np.isnan(targets)
    each = [f1 for f1 in map(metrics.f1, truth.T, flagged.T) if not math.isnan(f1)]
    return {"micro_f1": metrics.f1(truth, flagged), "macro_f1": ratio(sum(each), len(each))}


def _flags(scores: Floats, thresholds: Sequence[float], single_label: bool) -> Flags:
    if single_label:
        return np.asarray(np.arange(scores.shape[1]) == scores.argmax(axis=1, keepdims=True))
    return scores >= np.array(thresholds)


def _measure(truth: Flags, scores: Floats, flagged: Flags, prevalence: float) -> dict[str, float]:
    hits = (truth & flagged).sum()
    load, precision = metrics.at_prevalence(truth, flagged, prevalence)
    return {
        "rows": len(truth),
        "positives": int(truth.sum()),
        "auc": metrics.auc(truth, scores),
        "precision": ratio(hits, flagged.sum()),
        "recall": ratio(hits, truth.sum()),
        "f1": metrics.f1(truth, flagged),
        "accuracy": float((truth == flagged).mean()),
        "calibration_error": metrics.calibration_error(truth, scores),
        "review_load": load,
        "review_precision": precision,
    }
