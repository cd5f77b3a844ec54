"""Whether a candidate may replace the current model, from both models' scores on the same rows."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from comity.errors import ComityError
from comity.tagger.tagger import Tagger
from comity.training.examples import Example, Floats, targets_of

CONFIDENCE = 0.99
NEGLIGIBLE = 1e-4
"""The error of scoring 0.01 for a harmless text. A loss this small can be certain, yet harmless."""


class Result(NamedTuple):
    """Both models' mean squared error (Brier score) on one group of rows."""

    group: str
    rows: int
    current: float
    candidate: float
    worse: bool
    """Significantly so, by a one-sided test on the rows' paired differences."""


def checked_labels(examples: Sequence[Example], labels: Sequence[str]) -> list[str]:
    """The labels that some rows have and some lack. A change to any other could go unseen."""
    targets = targets_of(examples, labels)
    both = [(column >= 0.5).any() and (column < 0.5).any() for column in targets.T]
    if not any(both):
        raise ComityError(
            f"the evaluation set needs rows with and without one of {', '.join(labels)}"
        )
    return [label for label, checked in zip(labels, both, strict=True) if checked]


def compare(current: Path, candidate: Path, examples: Sequence[Example]) -> list[Result]:
    """Scores both as the worker would. Overall first, then each label, then each language."""
    old, new = Tagger(current), Tagger(candidate)
    if missing := [label for label in old.labels if label not in new.labels]:
        raise ComityError(f"the candidate lacks the current model's {', '.join(missing)}")
    targets = targets_of(examples, old.labels)
    texts = [example.text for example in examples]
    scores = [
        np.array([[tags.scores[label] for label in old.labels] for tags in tagger.tag(texts)])
        for tagger in (old, new)
    ]
    languages = [example.lang for example in examples]
    return compare_scores(np.array(scores, np.float32), targets, old.labels, languages)


def compare_scores(
    scores: Floats, targets: Floats, labels: Sequence[str], languages: Sequence[str]
) -> list[Result]:
    """`scores` is (2, rows, labels), the current model's first. An unknown target is NaN."""
    errors = (scores - targets) ** 2
    by_language = defaultdict(list)
    for row, language in enumerate(languages):
        by_language[language].append(row)
    groups = {
        "all": errors,
        **{f"label={label}": errors[:, :, [at]] for at, label in enumerate(labels)},
        **{f"lang={lang}": errors[:, rows] for lang, rows in sorted(by_language.items()) if lang},
    }
    return [_result(group, some) for group, some in groups.items() if not np.isnan(some).all()]


def objection(results: Sequence[Result]) -> str | None:
    """Why the candidate must not be promoted, if there is a reason."""
    overall = results[0]
    if overall.candidate >= overall.current:
        return "it is no better overall"
    worse = [result.group for result in results if result.worse]
    return f"it is significantly worse for {', '.join(worse)}" if worse else None


def _result(group: str, errors: Floats) -> Result:
    known = ~np.isnan(errors[0]).all(axis=1)
    # One figure a row, since a text's labels are not independent evidence.
    current, candidate = (np.nanmean(one[known].astype(float), axis=1) for one in errors)
    losses = candidate - current
    spread = losses.std(ddof=1) / len(losses) ** 0.5 if len(losses) > 1 else np.inf
    worse = losses.mean() - NormalDist().inv_cdf(CONFIDENCE) * spread > NEGLIGIBLE
    return Result(group, len(losses), float(current.mean()), float(candidate.mean()), bool(worse))
