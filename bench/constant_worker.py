"""Comity's worker with a constant in place of the model, and all its other work intact."""

from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np

from bench.peers.taggers import LABELS
from comity.cli.worker import worker
from comity.worker import run


def score(texts: Sequence[str]) -> SimpleNamespace:
    return SimpleNamespace(values=np.full((len(texts), len(LABELS)), 0.001), problems={})


if __name__ == "__main__":
    constant = SimpleNamespace(
        labels=LABELS,
        thresholds=dict.fromkeys(LABELS, 0.5),
        version="constant",
        device="cpu",
        prepare=lambda texts: texts,
        score=score,
    )
    run.load_tagger = lambda *_: constant
    worker()
