"""Results on standard output: a table on a terminal, and JSON Lines otherwise."""

import json
import os
import re
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from itertools import islice
from typing import Any

import orjson

Record = Mapping[str, Any]
Columns = Mapping[str, Callable[[Any], object]]

_RECORDS_PER_WRITE = 100
_LONGEST_CELL = 400
_WARNINGS_SHOWN = 20
# Control codes, the marks that reverse the direction of text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def show(records: Iterable[Record], columns: Columns | None = None) -> None:
    """Prints records as they come, a hundred at a time, even if their source then fails."""
    results = Results(columns)
    records = iter(records)
    while True:
        batch: list[Record] = []
        try:
            batch.extend(islice(records, _RECORDS_PER_WRITE))
        finally:
            results.write(batch)
        if len(batch) < _RECORDS_PER_WRITE:
            return


class Results:
    """Prints batches of records as one table, or as whole records in JSON Lines.

    `columns` maps each heading to a function of the record; by default the first record's fields
    are the columns. The last column takes the width that the others leave, so put text there.
    """

    def __init__(self, columns: Columns | None = None) -> None:
        self._columns = columns
        self._widths: list[int] = []

    def write(self, records: Sequence[Record]) -> None:
        if not records:
            return
        try:
            if sys.stdout.isatty():
                sys.stdout.write(self._table(records))
            else:
                sys.stdout.flush()
                sys.stdout.buffer.write(b"".join(map(_json_line, records)))
            sys.stdout.flush()
        except BrokenPipeError:
            # The reader, such as `head`, has had enough. Python would complain again on exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise SystemExit(128 + signal.SIGPIPE) from None

    def _table(self, records: Sequence[Record]) -> str:
        from rich.cells import cell_len
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        if self._columns is None:
            self._columns = {name: field(name) for name in records[0]}
        headings = [printable(heading) for heading in self._columns]
        rows = [[_cell(value(record)) for value in self._columns.values()] for record in records]

        console = Console()
        table = Table(box=None, pad_edge=False, show_header=not self._widths)
        # Widths only grow, so that later batches line up under the first one's headings.
        known = self._widths or [0] * len(headings)
        self._widths = [
            min(max(width, *map(cell_len, column)), console.width // 3)
            for width, column in zip(known, zip(headings, *rows, strict=True), strict=True)
        ]
        for heading, width in zip(headings[:-1], self._widths, strict=False):
            table.add_column(Text(heading), width=width, overflow="fold")
        rest = console.width - sum(width + 2 for width in self._widths[:-1])
        table.add_column(Text(headings[-1]), max_width=max(rest, 10), overflow="fold")
        for row in rows:
            table.add_row(*map(Text, row))
        with console.capture() as capture:
            console.print(table)
        return capture.get().encode(console.encoding, "replace").decode(console.encoding)


def field(*path: str) -> Callable[[Record], object]:
    """A column that shows one field, perhaps nested, and nothing where a record lacks it."""

    def step(value: object, name: str) -> object:
        return value.get(name) if isinstance(value, Mapping) else None

    return partial(reduce, step, path)


def warn(counts: Counter[str], fault: str, warning: str) -> None:
    """Counts a fault, and names the first few of each kind on standard error."""
    counts[fault] += 1
    if counts[fault] <= _WARNINGS_SHOWN:
        print(f"comity: {printable(warning)}", file=sys.stderr)


def printable(text: str) -> str:
    """Spells out the characters that a terminal would obey, such as `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def _cell(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.3f}"
        case Mapping():
            return ", ".join(f"{_cell(key)} {_cell(inner)}" for key, inner in value.items())
        case list() | tuple():
            return ", ".join(map(_cell, value))
        case _:
            text = str(value)
            return printable(text[:_LONGEST_CELL]) + "…" * (len(text) > _LONGEST_CELL)


def _json_line(record: Record) -> bytes:
    try:
        return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError:  # A lone surrogate, which only an escape can carry.
        return json.dumps(record, separators=(",", ":")).encode() + b"\n"
