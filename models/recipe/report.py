"""The card's figures: `python -m models.recipe.report DATA [--model FOLDER] [--most ROWS]`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Annotated, Any

import numpy as np
import torch
import typer

from comity.cli.output import show
from comity.tagger.manifest import default_folder, read_manifest
from comity.tagger.reading import Reader
from comity.tagger.tagger import Tagger
from comity.training.classifier import Classifier
from comity.training.evaluate import score
from comity.training.examples import Example, Floats, in_split, read_examples
from comity.training.metrics import auc
from models.recipe.corpus import is_toxic

FEWEST_OF_A_CLASS = 40
FALSE_ALARMS = 0.01

Record = dict[str, Any]


def report(
    data: Path,
    model: Path | None = None,
    most: Annotated[int, typer.Option(help="Sample this many rows of a class in a file.")] = 10**9,
    full: Annotated[
        Path | None, typer.Option(help="The recipe's calibrated.pt: compare with that instead.")
    ] = None,
) -> None:
    tagger = Tagger(model)
    files = {}
    for path in sorted(data.glob("toxicity/*.jsonl.gz")):
        rows = [r for r in read_examples([path]) if r.split == "test" and "toxic" in r.labels]
        classes = _classes(rows, is_toxic, most)
        if min(map(len, classes)) >= FEWEST_OF_A_CLASS:
            files[rows[0].source] = [*classes[0], *classes[1]]
    if full:
        show(_against_full(tagger, model or default_folder(), full, files))
    else:
        show(_toxicity(tagger, data, files, most))
        show(_hatecheck(tagger, data, most))


def _toxicity(
    tagger: Tagger, data: Path, files: dict[str, list[Example]], most: int
) -> Iterator[Record]:
    toxic = tagger.labels.index("toxic")
    benign = _sample(in_split(read_examples(sorted(data.glob("benign/*.gz"))), "test"), 20 * most)
    scores = _scores(tagger, benign)
    threshold = np.quantile(scores[:, toxic], 1 - FALSE_ALARMS)
    labelled = _has_label(tagger, scores)
    languages = np.array([row.lang for row in benign])
    by_language = {str(name): labelled[languages == name].mean() for name in np.unique(languages)}
    yield {"set": "benign", "rows": len(benign), "labelled": labelled.mean(), **by_language}

    means = defaultdict(list)
    for source, rows in files.items():
        truth, found = np.array([is_toxic(row) for row in rows]), _scores(tagger, rows)[:, toxic]
        figures = {"auc": auc(truth, found), "recall": (found[truth] > threshold).mean()}
        means[_side(source)].append(figures)
        yield {"set": source, "rows": len(rows), **figures}
    for side, each in means.items():
        yield {"set": side, **{name: fmean(one[name] for one in each) for name in each[0]}}


def _hatecheck(tagger: Tagger, data: Path, most: int) -> Iterator[Record]:
    def is_hateful(row: Example) -> bool:
        return row.labels["identity_hate"] >= 0.5

    aucs = []
    for path in sorted(data.glob("suites/hatecheck.*.gz")):
        others, hateful = _classes(read_examples([path]), is_hateful, most)
        found = _scores(tagger, others + hateful)[:, tagger.labels.index("identity_hate")]
        truth = np.arange(len(found)) >= len(others)
        flagged = found >= tagger.thresholds["identity_hate"]
        aucs.append(auc(truth, found))
        right = {"hateful_right": flagged[truth].mean(), "others_right": 1 - flagged[~truth].mean()}
        yield {"set": others[0].source, "rows": len(found), "auc": aucs[-1], **right}
    yield {"set": "hatecheck", "auc": fmean(aucs)}


def _against_full(
    tagger: Tagger, folder: Path, full: Path, files: dict[str, list[Example]]
) -> Iterator[Record]:
    """What int8 and the early exits cost, against the unrounded model at its full depth."""
    classifier = torch.load(full, weights_only=False)
    sides = defaultdict(list)
    for source, rows in files.items():
        truth = np.array([is_toxic(row) for row in rows])
        served = _scores(tagger, rows)
        exact = _exact_scores(classifier, folder, rows)
        flags = truth & _has_label(tagger, exact)
        kept, exited = _has_label(tagger, served)[flags], served[flags].max(axis=1) < 0.1
        lost = auc(truth, exact[:, 0]) - auc(truth, served[:, 0])
        sides[_side(source)].append((flags.sum(), kept.sum(), exited.sum(), lost))
    for side, each in sides.items():
        count, kept, exited, lost = np.sum(each, axis=0)
        shares = {"kept": kept / count, "under_0.1": exited / count}
        yield {"set": side, "flags": int(count), **shares, "auc_lost": lost / len(each)}


def _exact_scores(classifier: Classifier, folder: Path, rows: Sequence[Example]) -> Floats:
    manifest = read_manifest(folder)
    window = manifest.window
    windows = Reader.from_folder(folder, manifest).read([row.text for row in rows])
    texts = [(*window.prefix, *ids, *window.suffix) for ids in windows.tokens]
    scores = np.zeros((len(rows), len(classifier.labels)), np.float32)
    by_window = classifier.logits(texts)[:, -1].sigmoid().numpy()
    scores[windows.texts] = np.maximum.reduceat(by_window, windows.firsts)
    return scores


def _scores(tagger: Tagger, rows: Sequence[Example]) -> Floats:
    return score(tagger, [row.text for row in rows])


def _has_label(tagger: Tagger, scores: Floats) -> Any:
    return (scores >= [tagger.thresholds[label] for label in tagger.labels]).any(axis=1)


def _side(source: str) -> str:
    return "English" if source.endswith(".en") else "not English"


def _classes(
    rows: Sequence[Example], positive: Callable[[Example], bool], most: int
) -> list[list[Example]]:
    return [_sample([r for r in rows if positive(r) == wanted], most) for wanted in (False, True)]


def _sample(rows: list[Example], most: int) -> list[Example]:
    return Random(0).sample(rows, min(most, len(rows)))


if __name__ == "__main__":
    typer.run(report)
