"""Turns a trained head's logits into honest probabilities, and chooses thresholds for them."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_softmax

from comity.training.examples import Floats

# A label with fewer positive dev rows than this shares one fit with all the labels.
ENOUGH_POSITIVES = 25


def weigh(targets: Floats, row_weights: Floats, prevalence: float | None) -> Floats:
    """A weight for each known target, such that rows with any label make up `prevalence`."""
    weights: Floats = ~np.isnan(targets) * row_weights[:, None]
    if prevalence is not None:
        labelled = (targets >= 0.5).any(axis=1)
        totals = weights.sum(axis=0)
        for rows, share in ((labelled, prevalence), (~labelled, 1 - prevalence)):
            weights[rows] *= share * totals / np.maximum(weights[rows].sum(axis=0), 1e-9)
    return weights


def fit_sigmoids(inputs: Floats, targets: Floats, weights: Floats) -> Floats:
    """Platt scaling. `inputs` is (rows, labels, n): the logit, and then any other evidence.

    Returns (labels, n + 1): a slope for each input, and last a bias.
    """
    shared = _platt(inputs, targets, weights)
    fits = [
        _platt(inputs[:, at], targets[:, at], weights[:, at]) if enough else shared
        for at, enough in enumerate(_has_enough(targets))
    ]
    return np.array(fits, np.float32)


def fit_softmax(inputs: Floats, targets: Floats, weights: Floats) -> Floats:
    """One temperature for the logits, in the same form."""
    mass, logits = np.nan_to_num(targets) * weights, inputs[:, :, 0]
    best = minimize_scalar(
        lambda scale: -(mass * log_softmax(scale * logits, axis=1)).sum(), bounds=(0.1, 10)
    )
    fits = np.zeros((inputs.shape[1], inputs.shape[2] + 1), np.float32)
    fits[:, 0] = best.x
    return fits


def choose_thresholds(scores: Floats, targets: Floats, weights: Floats) -> list[float]:
    """Each label's threshold of best F1."""
    shared = _best_threshold(scores.ravel(), targets.ravel(), weights.ravel())
    return [
        _best_threshold(scores[:, at], targets[:, at], weights[:, at]) if enough else shared
        for at, enough in enumerate(_has_enough(targets))
    ]


def _has_enough(targets: Floats) -> list[bool]:
    return [int(count) >= ENOUGH_POSITIVES for count in (targets >= 0.5).sum(axis=0)]


def _platt(inputs: Floats, targets: Floats, weights: Floats) -> Floats:
    known = weights > 0
    truth, weight = targets[known] >= 0.5, weights[known]
    features = np.column_stack([inputs[known], np.ones(len(truth))])
    unchanged = np.eye(features.shape[1])[0]

    def loss(fit: Floats) -> tuple[float, Floats]:
        scaled = features @ fit
        error = weight * (expit(scaled) - truth)
        # A weak pull towards no change keeps the fit finite when dev rows separate perfectly.
        pull = 0.1 * (fit - unchanged)
        value = weight @ (np.logaddexp(0, scaled) - truth * scaled) + 5 * pull @ pull
        return value, error @ features + pull

    bounds = [(0.05, 20), *[(0, 20)] * (len(unchanged) - 2), (None, None)]
    return np.asarray(minimize(loss, unchanged, jac=True, bounds=bounds).x, np.float32)


def _best_threshold(scores: Floats, targets: Floats, weights: Floats) -> float:
    candidates = np.arange(5, 96) / 100
    positives = weights * (targets >= 0.5)
    f1 = np.array(
        [
            positives[scores >= at].sum() / (weights[scores >= at].sum() + positives.sum() + 1e-9)
            for at in candidates
        ]
    )
    best = candidates[f1 >= f1.max() - 1e-9]
    return float(best[len(best) // 2])
