"""Measures of one label's scores against its truth. One that is undefined is NaN."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from comity.training.examples import Floats

Flags = NDArray[np.bool_]

CALIBRATION_BINS = 10


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


def auc(truth: Flags, scores: Floats) -> float:
    """The chance that a positive outscores a negative."""
    positives, negatives = int(truth.sum()), int((~truth).sum())
    wins = rankdata(scores)[truth].sum(dtype=np.float64) - positives * (positives + 1) / 2
    return ratio(wins, positives * negatives)


def f1(truth: Flags, flagged: Flags) -> float:
    return ratio(2 * (truth & flagged).sum(), truth.sum() + flagged.sum())


def reliability(truth: Flags, scores: Floats) -> tuple[Floats, Floats, Floats]:
    """For each band of scores that has rows: their mean score, positive share and number."""
    bands = np.minimum((scores * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    sums = np.array([np.bincount(bands, part) for part in (scores, truth, None)], np.float32)
    claimed, found, counts = sums[:, sums[2] > 0]
    return claimed / counts, found / counts, counts


def calibration_error(truth: Flags, scores: Floats) -> float:
    claimed, found, counts = reliability(truth, scores)
    return ratio(np.abs(claimed - found) @ counts, counts.sum())


def at_prevalence(truth: Flags, flagged: Flags, prevalence: float) -> tuple[float, float]:
    """The share of traffic flagged, and the precision, were that share of it positive."""
    hits = prevalence * ratio((truth & flagged).sum(), truth.sum())
    false_alarms = (1 - prevalence) * ratio((~truth & flagged).sum(), (~truth).sum())
    return hits + false_alarms, ratio(hits, hits + false_alarms)
