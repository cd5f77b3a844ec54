import numpy as np

from comity.learning.comparison import compare_scores, objection

LABELS = ("rude", "threat")
LANGUAGES = ["en"] * 1900 + ["fi"] * 100
TARGETS = np.array([[row % 2, row % 100 == 0] for row in range(2000)], float)


def scored(error):
    return np.abs(TARGETS - error)


def verdict(candidate, targets=TARGETS):
    return objection(compare_scores(np.array([scored(0.3), candidate]), targets, LABELS, LANGUAGES))


def test_only_a_better_model_is_accepted():
    assert verdict(scored(0.2)) is None
    assert verdict(scored(0.3)) == verdict(scored(0.4)) == "it is no better overall"


def test_a_gain_overall_does_not_excuse_a_loss_in_one_language():
    candidate = scored(0.1)
    candidate[1900:] = scored(0.4)[1900:]
    assert verdict(candidate) == "it is significantly worse for lang=fi"


def test_nor_in_one_label():
    assert verdict(scored(np.array([0, 0.35]))) == "it is significantly worse for label=threat"


def test_a_loss_that_could_be_chance_is_accepted():
    candidate = scored(0.1)
    candidate[1900:] = scored(0.3)[1900:]
    candidate[1950] = scored(1)[1950]
    assert verdict(candidate) is None


def test_unknown_targets_count_for_nothing():
    targets = TARGETS.copy()
    targets[:, 1] = targets[::3, 0] = np.nan
    assert verdict(scored(np.array([0.2, 0.9])), targets) is None
