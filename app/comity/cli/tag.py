"""`comity tag`: scores for texts, with no services."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from comity.errors import ComityError

if TYPE_CHECKING:
    from comity import Tagger, Tags
    from comity.cli.output import Columns
    from comity.files import Row


def tag(
    texts: Annotated[list[str] | None, typer.Argument(metavar="[TEXT]...")] = None,
    file: Annotated[
        Path | None,
        typer.Option("--file", "-f", help="JSON Lines, CSV or plain lines; - is standard input."),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="A model folder. The default is COMITY_MODEL.")
    ] = None,
) -> None:
    """Score texts, with no services: one result for each, in order."""
    if bool(texts) == (file is not None):
        raise ComityError("give either some texts or --file")

    from comity import Tagger
    from comity.cli.output import Results
    from comity.files import Row
    from comity.settings import load_settings

    settings = load_settings()
    tagger = Tagger(model or settings.model, device=settings.device, threads=settings.threads)
    if settings.device == "auto":
        print(f"Scoring with {tagger.version} on {tagger.device}", file=sys.stderr)
    name = settings.fields.get("text", "text")
    rows = _read_texts(file, name) if file else (Row(0, {"text": text}) for text in texts or ())
    results = Results(_columns())
    faults: list[str] = []
    for records in _tag_rows(tagger, rows, with_text=sys.stdout.isatty()):
        results.write(records)
        faults.extend(record["error"] for record in records if "error" in record)
    if faults:
        others = f", and {len(faults) - 1:,} more could not be scored" if faults[1:] else ""
        raise ComityError(f"{file}: {faults[0]}{others}")


def _read_texts(file: Path, name: str) -> "Iterator[Row]":
    """`name` is the platform's own for the text, as COMITY_FIELDS gives it."""
    from comity.files import read_rows
    from comity.records.message import look_up

    for row in read_rows(file, required=[name]):
        if (text := look_up(row.fields, name)) is not None:
            row.fields["text"] = text
        yield row


def _tag_rows(
    tagger: "Tagger", rows: "Iterable[Row]", with_text: bool
) -> Iterator[list[dict[str, Any]]]:
    for step, scores in tagger.stream(rows, _text):
        yield [
            _record(tags, _fault(row)) | ({"text": _text(row)} if with_text else {})
            for row, tags in zip(step, tagger.describe(scores), strict=True)
        ]


def _text(row: "Row") -> str:
    return "" if _fault(row) else row.fields["text"]


def _fault(row: "Row") -> str | None:
    if row.error:
        return f"line {row.line} {row.error}"
    if not isinstance(row.fields.get("text"), str):
        return f'line {row.line} needs a "text" that is a string'
    return None


def _record(tags: "Tags", fault: str | None) -> dict[str, Any]:
    # A bad row keeps its place, so that results still line up with the file.
    if fault:
        return {"scores": {}, "labels": (), "error": fault}
    record = {"scores": tags.scores, "labels": tags.labels}
    return record | {"problem": tags.problem} if tags.problem else record


def _columns() -> "Columns":
    def highest(record: dict[str, Any]) -> object:
        scores = record["scores"]
        shown = record["labels"] or sorted(scores, key=scores.get)[-1:]
        return {label: scores[label] for label in shown}

    return {
        "labels": lambda record: record.get("error") or record.get("problem") or record["labels"],
        "highest scores": highest,
        "text": lambda record: record["text"],
    }
