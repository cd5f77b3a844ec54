"""The workshop's pictures, as PNG files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from comity.training.evaluate import Evaluation
from comity.training.metrics import reliability

MOST_CURVES = 10


def plot_evaluation(evaluation: Evaluation, folder: Path) -> None:
    """ROC, precision against recall, and calibration, for the commonest labels."""
    roc = _axes("ROC", "False alarms", "Recall")
    trade = _axes("Precision and recall", "Recall", "Precision")
    honesty = _axes("Calibration", "Score", "Share that is positive")
    honesty.plot([0, 1], [0, 1], ":", color="grey")
    for at in np.argsort(-(evaluation.targets >= 0.5).sum(axis=0))[:MOST_CURVES]:
        known = ~np.isnan(evaluation.targets[:, at])
        truth, scores = evaluation.targets[known, at] >= 0.5, evaluation.scores[known, at]
        if truth.any() and not truth.all():
            label = evaluation.labels[at].replace("$", r"\$")  # Two of them would start a formula.
            roc.plot(*roc_curve(truth, scores)[:2], label=label)
            precision, recall, _ = precision_recall_curve(truth, scores)
            trade.plot(recall, precision, label=label)
            honesty.plot(*reliability(truth, scores)[:2], "o-", label=label)
    for name, axes in (("roc", roc), ("precision-recall", trade), ("calibration", honesty)):
        _save(axes, folder / f"{name}.png")


def plot_probe(records: Sequence[Mapping[str, float]], path: Path) -> None:
    axes = _axes("Meaning and language, by layer", "Layer (0 is the embeddings)", "Accuracy")
    layers = [record["layer"] for record in records]
    for key, label in (("retrieval", "Finds the translation"), ("language_accuracy", "Language")):
        axes.plot(layers, [record[key] for record in records], "o-", label=label)
    axes.set_xticks(layers)
    _save(axes, path)


def _axes(title: str, across: str, up: str) -> Axes:
    axes = Figure(figsize=(6, 4.5), layout="constrained").add_subplot()
    axes.set(title=title, xlabel=across, ylabel=up, ylim=(-0.02, 1.02))
    axes.grid(alpha=0.3)
    return axes


def _save(axes: Axes, path: Path) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(path, dpi=120, format="png")
