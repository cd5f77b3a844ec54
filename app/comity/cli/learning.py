"""`comity model export`, `promote` and `retrain`: the loop from verdicts to the model."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from comity.cli.output import show

if TYPE_CHECKING:
    from comity.training.examples import Example

Evaluation = Annotated[
    list[Path],
    Option(help="Labelled rows that stay the same from run to run. Repeatable.", metavar="FILE"),
]
Serving = Annotated[
    Path | None, Option(envvar="COMITY_MODEL", help="The folder that the workers load.")
]


def export() -> None:
    """Print the moderators' recent verdicts as training rows."""
    show(_verdict_rows())


def promote(
    candidate: Annotated[Path, Argument(help="A model folder.", show_default=False)],
    evaluation: Evaluation,
    model: Serving = None,
) -> None:
    """Replace the model, if the candidate is better overall and worse for no label or language."""
    from comity.learning.promotion import serving_folder

    examples, folder = _test_rows(evaluation), serving_folder(model)
    _checked_labels(folder, examples, "they are not checked")
    if not _promote(folder, candidate, examples):
        raise Exit(1)


def retrain(evaluation: Evaluation, model: Serving = None) -> None:
    """Export the verdicts, refit the model to them, evaluate it, and promote it if it is better."""
    from tempfile import TemporaryDirectory

    from comity.learning.promotion import serving_folder
    from comity.learning.refit import MIN_ROWS, refit
    from comity.tagger.normalise import normalise

    examples, folder = _test_rows(evaluation), serving_folder(model)
    labels = _checked_labels(folder, examples, "they are not refitted")
    held_out = {normalise(example.text).casefold() for example in examples}
    rows = [row for row in _verdict_rows() if normalise(row["text"]).casefold() not in held_out]
    if len(rows) < MIN_ROWS:
        _say(f"Not retrained: it takes {MIN_ROWS} judged messages, and there are {len(rows)}.")
        return
    _say(f"Refitting to {len(rows):,} judged messages...")
    with TemporaryDirectory() as candidate:
        refit(folder, rows, labels, Path(candidate))
        _promote(folder, Path(candidate), examples)


def _checked_labels(folder: Path, examples: "list[Example]", otherwise: str) -> list[str]:
    from comity.learning.comparison import checked_labels
    from comity.tagger.manifest import read_manifest

    labels = read_manifest(folder).labels
    checked = checked_labels(examples, labels)
    if others := [label for label in labels if label not in checked]:
        _say(f"The evaluation set cannot judge {', '.join(others)}, so {otherwise}.")
    return checked


def _promote(folder: Path, candidate: Path, examples: "list[Example]") -> bool:
    from comity.learning.comparison import compare, objection
    from comity.learning.promotion import replace_model
    from comity.tagger.manifest import read_manifest

    version = read_manifest(candidate).version
    _say(f"Evaluating {read_manifest(folder).version} and {version} on {len(examples):,} rows...")
    results = compare(folder, candidate, examples)
    show(result._asdict() for result in results)
    if reason := objection(results):
        _say(f"Not promoted: {reason}.")
        return False
    replace_model(folder, candidate)
    _say(f"Promoted {version} into {folder}. Restart the workers to load it.")
    return True


def _verdict_rows() -> list[dict[str, Any]]:
    import asyncio

    from comity.learning.rows import export_rows
    from comity.settings import load_settings

    return asyncio.run(export_rows(load_settings(), time.time()))


def _test_rows(files: list[Path]) -> "list[Example]":
    from comity.training.examples import in_split, read_examples

    return in_split(read_examples(files), "test")


def _say(line: str) -> None:
    print(line, file=sys.stderr)
