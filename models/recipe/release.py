"""Calibrates the trained model for chat, sets its exits, and writes the model folder."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import torch

from comity.tagger.manifest import Manifest
from comity.training.calibration import choose_thresholds, weigh
from comity.training.classifier import Classifier
from comity.training.examples import Example, Floats
from comity.training.exits import Ranking, Trial, choose_limits
from comity.training.metrics import Flags
from comity.training.progress import say
from comity.training.shipping import calibrate, ship
from models.recipe.corpus import LABELS, family, is_toxic, known_targets
from models.recipe.mixture import WINDOW, buried

PREVALENCE = 0.025
CUT = 64  # A longer text is read in parts this short, so that its span points at something.
LOWEST_THRESHOLD = 0.2  # Clear of every exit's limit, so that an exit can never give a label.
ROWS_PER_CLASS = 300
ORDINARY_ROWS = 6_000
PADDED_ROWS = 500
BURIALS = 4
# Among plain sentences, shallow heads see only a hint of a threat that has no abusive word.
CAUTION = {"threat": 12}
FEWEST_TO_RANK = 40
# What harmless traffic is taken to be made of, and toxic traffic.
HARMLESS_MIX = {"benign": 0.87, "written": 0.08, "public": 0.05}
TOXIC_MIX = {"written": 0.4, "public": 0.6}


def release(classifier: Classifier, dev: Sequence[Example], out: Path, work: Path) -> Manifest:
    """Also leaves the calibrated, unrounded model in `work`, for the report to compare with."""
    rows = _sample(dev)
    # These only keep the exits from dropping padded abuse, and weigh nothing in the calibration.
    padded = buried(
        [r for r in dev if is_toxic(r) or family(r) == "benign"], PADDED_ROWS, Random(0)
    )
    rows += [replace(row, weight=0) for row in padded + _buried_threats(dev)]
    texts = [row.text for row in rows]
    tokens = classifier.encoder.tokenise(texts, WINDOW + 1)
    # A longer text is read as several windows, and its label does not say which one is meant.
    whole = [at for at, text in enumerate(tokens) if len(text) <= WINDOW]
    rows, tokens = [rows[at] for at in whole], [tokens[at] for at in whole]

    targets = known_targets(rows)
    weights = weigh(targets, _shares(rows), PREVALENCE)
    scores = calibrate(classifier, tokens, targets, weights)
    thresholds = [
        max(t, LOWEST_THRESHOLD) for t in choose_thresholds(scores[:, -1], targets, weights)
    ]
    traffic = weights[:, 0] * np.array([len(text) for text in tokens], np.float32)
    limits = choose_limits(_trial(rows, scores, classifier.depths, traffic, thresholds))
    say(f"Thresholds {thresholds}, exit limits {limits}")
    torch.save(classifier, work / "calibrated.pt")
    return ship(
        classifier,
        out,
        name="comity",
        thresholds=thresholds,
        texts=texts,
        window=WINDOW,
        cut=CUT,
        exit_limits=limits,
        caution=CAUTION,
    )


def _buried_threats(dev: Sequence[Example]) -> list[Example]:
    random, benign = Random(1), [row for row in dev if family(row) == "benign"]
    pool = benign + [row for row in dev if _is_threat(row)]
    return [row for _ in range(BURIALS) for row in buried(pool, len(pool), random, most=3)]


def _is_threat(row: Example) -> bool:
    return row.labels.get("threat", 0) >= 0.5


def _kind(row: Example) -> str:
    return family(row) if family(row) in HARMLESS_MIX else "public"


def _sample(dev: Sequence[Example]) -> list[Example]:
    pools = defaultdict(list)
    for row in dev:
        if "toxic" in row.labels and len(row.text) < 5 * WINDOW:
            pools["benign" if _kind(row) == "benign" else row.source, is_toxic(row)].append(row)
    sizes = {key: ORDINARY_ROWS if key[0] == "benign" else ROWS_PER_CLASS for key in pools}
    sample = Random(0).sample
    return [row for key, pool in pools.items() for row in sample(pool, min(sizes[key], len(pool)))]


def _shares(rows: Sequence[Example]) -> Floats:
    keys = [(_kind(row), is_toxic(row)) for row in rows]
    counts = Counter(key for key, row in zip(keys, rows, strict=True) if row.weight)
    shares = [(TOXIC_MIX if key[1] else HARMLESS_MIX)[key[0]] / counts[key] for key in keys]
    return np.array(shares, np.float32) * [row.weight * len(rows) for row in rows]


def _trial(
    rows: Sequence[Example],
    scores: Floats,
    depths: Sequence[int],
    traffic: Floats,
    thresholds: Sequence[float],
) -> Trial:
    toxic = np.array([is_toxic(row) for row in rows])
    english = np.array([row.lang == "en" for row in rows])
    kinds = np.array([_kind(row) for row in rows])
    sources = np.where(kinds == "public", [row.source for row in rows], kinds)
    flagged = toxic & (scores[:, -1] >= np.array(thresholds)).any(axis=1)
    padded_threats = np.array([_is_threat(row) and not row.weight for row in rows])
    public, targets = kinds == "public", known_targets(rows)

    def rankings(among: Flags, label: str) -> list[Ranking]:
        at = LABELS.index(label)
        among = among & ~np.isnan(targets[:, at])
        groups = [np.flatnonzero(among & (sources == source)) for source in np.unique(sources)]
        found = [Ranking(group, at, targets[group, at] >= 0.5) for group in groups]
        return [r for r in found if min(r.truth.sum(), (~r.truth).sum()) >= FEWEST_TO_RANK]

    return Trial(
        scores=scores,
        depths=depths,
        traffic=traffic,
        flags=[
            flagged & among for among in (english, ~english, kinds == "written", padded_threats)
        ],
        rankings=[
            rankings(public & english, "toxic"),
            rankings(public & ~english, "toxic"),
            # These stand for the languages that have no public rows.
            rankings(kinds == "written", "toxic") + rankings(kinds == "written", "identity_hate"),
        ],
        caution=[CAUTION.get(label, 1) for label in LABELS],
    )
