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


def fit_sigmoids(logits: Floats, targets: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Platt's scale and bias for each label."""
    shared = _platt(logits, targets, weights)
    fits = [
        _platt(logits[:, at], targets[:, at], weights[:, at]) if enough else shared
        for at, enough in enumerate(_has_enough(targets))
    ]
    scales, biases = np.array(fits, np.float32).T
    return scales, biases


def fit_softmax(logits: Floats, targets: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """One temperature, as a scale and a bias for each label."""
    mass = np.nan_to_num(targets) * weights
    best = minimize_scalar(
        lambda scale: -(mass * log_softmax(scale * logits, axis=1)).sum(), bounds=(0.1, 10)
    )
    labels = logits.shape[1]
    return np.full(labels, best.x, np.float32), np.zeros(labels, np.float32)


def choose_thresholds(scores: Floats, targets: Floats, weights: Floats) -> list[float]:
    """Each label's threshold of best F1."""
    shared = _best_threshold(scores.ravel(), targets.ravel(), weights.ravel())
    return [
        _best_threshold(scores[:, at], targets[:, at], weights[:, at]) if enough else shared
        for at, enough in enumerate(_has_enough(targets))
    ]


def _has_enough(targets: Floats) -> list[bool]:
    return [int(count) >= ENOUGH_POSITIVES for count in (targets >= 0.5).sum(axis=0)]


def _platt(logits: Floats, targets: Floats, weights: Floats) -> tuple[float, float]:
    known = weights > 0
    logit, truth, weight = logits[known].astype(float), targets[known] >= 0.5, weights[known]

    def loss(fit: Floats) -> tuple[float, Floats]:
        scaled = fit[0] * logit + fit[1]
        error = weight * (expit(scaled) - truth)
        # A weak pull towards no change keeps the fit finite when dev rows separate perfectly.
        pull = 0.1 * (fit - (1, 0))
        value = weight @ (np.logaddexp(0, scaled) - truth * scaled) + 5 * pull @ pull
        return value, np.array([error @ logit, error.sum()]) + pull

    scale, bias = minimize(loss, (1.0, 0.0), jac=True, bounds=[(0.05, 20), (None, None)]).x
    return scale, bias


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
