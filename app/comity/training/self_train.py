"""Lets a light classifier on the encoder's embeddings label rows that nobody has."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from comity.errors import ComityError
from comity.training.examples import Example, Floats, targets_of
from comity.training.progress import say
from comity.training.train import Job, learnable_labels, train

HIGHEST_WEIGHT = 0.95  # A guess never counts as much as a given label.


def self_train(
    job: Job,
    rows: Sequence[Example],
    dev: Sequence[Example],
    unlabelled: Sequence[str],
    confidence: float,
) -> dict[str, object]:
    guessed = guess_labels(job, rows, dev, unlabelled, confidence)
    say(f"Adding {len(guessed):,} confident rows at a weight of {guessed[0].weight:.2f}")
    result = train(job, [*rows, *guessed], dev)
    return result | {"added_rows": len(guessed), "added_weight": guessed[0].weight}


def guess_labels(
    job: Job,
    rows: Sequence[Example],
    dev: Sequence[Example],
    unlabelled: Sequence[str],
    confidence: float,
) -> list[Example]:
    """The confident rows, weighted by the precision of as confident guesses on the dev rows."""
    labels = learnable_labels(rows, job.single_label)
    given = [row.text for row in (*rows, *dev)]
    seen = set(given)
    texts = [text for text in unlabelled if text not in seen]
    if not texts:
        raise ComityError("every unlabelled text is already among the labelled rows")
    encoder = job.encoder()
    embeddings = encoder.embed(job.tokenise(encoder, given + texts)).numpy()
    known, unknown = np.split(StandardScaler().fit_transform(embeddings), [len(rows)])
    scores = _light_scores(known, targets_of(rows, labels), unknown, job.single_label)
    dev_scores, scores = np.split(scores, [len(dev)])

    dev_targets = targets_of(dev, labels)
    checked = dev_targets[(dev_scores >= confidence) & ~np.isnan(dev_targets)]
    if not checked.size or not (scores >= confidence).any():
        raise ComityError(f"no guess reaches a confidence of {confidence}: lower it, or label more")
    weight = min(float((checked >= 0.5).mean()), HIGHEST_WEIGHT)

    guessed = []
    for text, row in zip(texts, scores, strict=True):
        sure = (row >= confidence) if job.single_label else np.maximum(row, 1 - row) >= confidence
        # Without its doubtful label, a row would teach only that such text has none.
        if sure.all() or (row >= confidence).any():
            guess = {labels[at]: float(row[at] >= confidence) for at in np.flatnonzero(sure)}
            guessed.append(Example(text, guess, complete=job.single_label, weight=weight))
    return guessed


def _light_scores(known: Floats, targets: Floats, unknown: Floats, single_label: bool) -> Floats:
    light = LogisticRegression(max_iter=300)
    scores = np.zeros((len(unknown), targets.shape[1]), np.float32)
    if single_label:
        light.fit(known, np.nan_to_num(targets).argmax(axis=1))
        scores[:, light.classes_] = light.predict_proba(unknown)
        return scores
    for at, column in enumerate(targets.T):
        rows = ~np.isnan(column)
        if (column >= 0.5).any():
            scores[:, at] = light.fit(known[rows], column[rows] >= 0.5).predict_proba(unknown)[:, 1]
    return scores
