"""Trains a student on a teacher's scores. Translations carry them into other languages."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from comity.errors import ComityError
from comity.tagger.tagger import Tagger
from comity.training.evaluate import is_single_label, score
from comity.training.examples import Example, falls_in_dev, in_split
from comity.training.train import Job, train


def distill(job: Job, teacher: Path | None, examples: Sequence[Example]) -> dict[str, object]:
    """The dev figures of the result are the student's agreement with its teacher."""
    tagger = Tagger(teacher, floor=0)
    rows = in_split(examples, "train")
    originals = [row.english or row.text for row in rows]
    taught: dict[bool, dict[str, Example]] = {False: {}, True: {}}
    for row, original, scores in zip(rows, originals, score(tagger, originals), strict=True):
        labels = dict(zip(tagger.labels, scores.tolist(), strict=True))
        for text in (original, row.text):
            taught[falls_in_dev(original)][text] = Example(text, labels, weight=row.weight)
    if not all(taught.values()):
        raise ComityError("there are too few texts to set some aside for calibration: add more")
    job = replace(job, single_label=is_single_label(teacher))
    return train(job, list(taught[False].values()), list(taught[True].values()))
