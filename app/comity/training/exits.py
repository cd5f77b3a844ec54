"""Chooses how sure each early exit must be, to skip the most layers within a budget of harm."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.training.examples import Floats
from comity.training.metrics import Flags, auc

# Rounding takes most of the 1% of flags that may be lost.
FLAGS_LOST = 0.002
AUC_LOST = 0.005
HIGHEST_LIMIT = 0.08  # An exit's scores must stay under any policy's floor.
LIMITS = [0.0, *np.geomspace(2e-4, HIGHEST_LIMIT, 28).round(5).tolist()]


class Ranking(NamedTuple):
    rows: NDArray[np.intp]
    label: int
    truth: Flags


@dataclass(frozen=True)
class Trial:
    """Dev rows as every head scores them."""

    scores: Floats
    """Of shape (rows, heads, labels). The last head is the full model."""
    depths: Sequence[int]
    traffic: Floats
    """How much of ordinary traffic's work each row stands for."""
    flags: Sequence[Flags]
    """Sets of rows that the full model rightly flags. Each must keep nearly all."""
    rankings: Sequence[Sequence[Ranking]]
    """Groups of rankings. Each group's mean AUC must hold."""
    caution: Sequence[float] = (1,)
    """For each label, how many times under a limit its score must be."""


def choose_limits(trial: Trial) -> list[float]:
    """Again and again, raises the limit that saves the most depth for its harm."""
    highest = (trial.scores * trial.caution).max(axis=2)
    depths, last = np.array(trial.depths), len(trial.depths) - 1

    def mean_aucs(stops: NDArray[np.intp]) -> Floats:
        def one(rows: NDArray[np.intp], label: int, truth: Flags) -> float:
            return auc(truth, trial.scores[rows, stops[rows], label])

        return np.array([np.mean([one(*each) for each in group]) for group in trial.rankings])

    full_aucs = mean_aucs(np.full(len(highest), last))

    def outcome(steps: list[int]) -> tuple[float, float, float]:
        stops = (highest < [*(LIMITS[step] for step in steps), np.inf]).argmax(axis=1)
        flags_lost = max((stops[rows] < last).mean() for rows in trial.flags)
        auc_lost = float((full_aucs - mean_aucs(stops)).max())
        depth = np.average(depths[stops], weights=trial.traffic)
        return float(depth), flags_lost / FLAGS_LOST, max(auc_lost, 0) / AUC_LOST

    steps = [0] * last
    while True:
        depth, *spent = outcome(steps)
        options = []
        for at in range(last):
            for step in range(steps[at] + 1, len(LIMITS)):
                raised = [*steps[:at], step, *steps[at + 1 :]]
                new_depth, *harm = outcome(raised)
                if max(harm) > 1:
                    break
                if new_depth < depth:
                    cost = max(sum(harm) - sum(spent), 0) + 0.02
                    options.append(((depth - new_depth) / cost, raised))
        if not options:
            return [LIMITS[step] for step in steps]
        _, steps = max(options)
