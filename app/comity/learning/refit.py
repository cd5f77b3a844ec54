"""Moves a model's last layer towards the verdicts, as far as held-out verdicts bear out."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from comity.learning.last_layer import LastLayer
from comity.tagger.manifest import Manifest

Array = NDArray[np.floating[Any]]

MIN_ROWS = 50
MAX_ROWS = 20_000
_FOLDS = 5
_PULLS = (1000, 100, 10, 3, 1, 0.3)
"""How hard the weights are held to their old values, for inputs of length about 1."""
_STEPS = 30


def refit(
    model: Path, rows: Sequence[Mapping[str, Any]], labels: Collection[str], out: Path
) -> Manifest:
    """Writes the model to `out`, with these labels refitted. The latest rows come last."""
    layer, rows = LastLayer(model), rows[-MAX_ROWS:]
    read, inputs = layer.inputs([row["text"] for row in rows])
    rows, weights = [rows[at] for at in read], layer.original()
    # By sender, or one spammer's near-copies would be on both sides of the check.
    folds = np.array([zlib.crc32(row["sender_id"].encode()) % _FOLDS for row in rows])
    for label in labels:
        at = layer.manifest.labels.index(label)
        targets = np.array([row["labels"].get(label, np.nan) for row in rows], float)
        weights[at] = fit(weights[at], inputs, targets, folds)
    return layer.write(weights, out)


def fit(weights: Array, inputs: Array, targets: Array, folds: NDArray[np.int_]) -> Array:
    """Logistic regression for the change to one label's weights. An unknown target is NaN."""
    known = ~np.isnan(targets)
    if not known.any():
        return weights
    logits = (inputs @ weights).astype(float)
    # Otherwise a label would hear of every overturn but few confirms, and only ever fall.
    targets = np.where(known, targets, _sigmoid(logits))
    # Centred, so that moving every score at once is one direction, held like any other.
    mean = inputs[:, :-1].mean(axis=0)
    centred = inputs[:, :-1] - mean
    scale = max(float(np.sqrt((centred**2).sum(axis=1).mean())), 1e-6)
    features = np.column_stack([centred / scale, inputs[:, -1]]).astype(float)

    def held_out_loss(pull: float) -> float:
        loss = 0.0
        for fold in np.unique(folds):
            kept, held = folds != fold, (folds == fold) & known
            change = _solve(features[kept], logits[kept], targets[kept], pull)
            loss += _log_loss(logits[held] + features[held] @ change, targets[held])
        return loss

    loss, pull = min((held_out_loss(pull), pull) for pull in _PULLS)
    if loss >= _log_loss(logits[known], targets[known]):
        return weights
    change = _solve(features, logits, targets, pull)
    slopes = change[:-1] / scale
    return weights + np.append(slopes, change[-1] - slopes @ mean)


def _solve(features: Array, logits: Array, targets: Array, pull: float) -> Array:
    """Newton's method, with a step halved until it helps."""

    def loss(change: Array) -> float:
        return _log_loss(logits + features @ change, targets) + pull / 2 * float(change @ change)

    change: Array = np.zeros(features.shape[1])
    for _ in range(_STEPS):
        scores = _sigmoid(logits + features @ change)
        slope = features.T @ (scores - targets) + pull * change
        curvature = (features.T * scores * (1 - scores)) @ features + pull * np.eye(len(change))
        step = np.linalg.solve(curvature, slope)
        if step @ slope < 1e-4:
            break
        while loss(change - step) > loss(change):
            step /= 2
        change = change - step
    return change


def _log_loss(logits: Array, targets: Array) -> float:
    return float((np.logaddexp(0, logits) - targets * logits).sum())


def _sigmoid(logits: Array) -> Array:
    return np.exp(-np.logaddexp(0, -logits))
