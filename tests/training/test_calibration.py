import numpy as np
import pytest

sklearn_metrics = pytest.importorskip("sklearn.metrics")

from scipy.special import expit  # noqa: E402

from comity.training import calibration, exits, metrics  # noqa: E402


def balanced(rows=20_000):
    """True log-odds at even prevalence, and the truth."""
    random = np.random.default_rng(0)
    truth = random.random(rows) < 0.5
    return 3 * random.normal(np.where(truth, 1.5, -1.5)), truth


def test_calibration_undoes_overconfidence_and_moves_to_the_stated_prevalence():
    odds, truth = balanced()
    targets = truth[:, None].astype(np.float32)
    weights = calibration.weigh(targets, np.ones(len(truth), np.float32), prevalence=0.02)
    ((scale, bias),) = calibration.fit_sigmoids(2 * odds[:, None, None], targets, weights)
    assert scale == pytest.approx(0.5, abs=0.03)
    assert bias == pytest.approx(np.log(0.02 / 0.98), abs=0.2)


def test_a_threshold_ignores_unknown_targets():
    scores = np.repeat([0.1, 0.3, 0.6, 0.9], 30)[:, None]
    targets = np.repeat([0, 1, np.nan, np.nan], 30)[:, None]
    weights = calibration.weigh(targets, np.ones(120), None)
    (threshold,) = calibration.choose_thresholds(scores, targets, weights)
    assert 0.1 < threshold <= 0.3


def test_auc_agrees_with_scikit_learn_on_ties():
    odds, truth = balanced(500)
    expected = sklearn_metrics.roc_auc_score(truth, odds.round())
    assert metrics.auc(truth, odds.round()) == pytest.approx(expected)


def test_calibration_error_is_small_only_for_honest_scores():
    odds, truth = balanced()
    assert metrics.calibration_error(truth, expit(odds)) < 0.01
    assert metrics.calibration_error(truth, expit(odds + 3)) > 0.1


def test_review_load_and_precision_follow_the_prevalence():
    truth = np.repeat([True, False], 10)
    flagged = np.repeat([True, False, True, False], [8, 2, 1, 9])
    load, precision = metrics.at_prevalence(truth, flagged, 0.02)
    assert (load, precision) == pytest.approx((0.016 + 0.098, 0.016 / 0.114))


def test_a_good_exit_is_used_and_a_blind_one_is_not():
    odds, truth = balanced(4000)
    noise = np.random.default_rng(1).normal(size=(2, 4000))
    scores = expit(np.stack([noise[0] - 6, odds + noise[1] / 2, odds], axis=1))[:, :, None]
    flagged = truth & (odds > 0)
    everything = exits.Ranking(np.arange(4000), 0, truth)
    trial = exits.Trial(scores, [0, 1, 12], 1.0 * ~truth, [flagged], [[everything]])
    blind, good = exits.choose_limits(trial)
    leaves_blind, leaves_good = scores[:, 0, 0] < blind, scores[:, 1, 0] < good
    assert leaves_blind.mean() < 0.01
    assert leaves_good[~truth].mean() > 0.4
    assert (leaves_blind | leaves_good)[flagged].mean() <= exits.FLAGS_LOST
