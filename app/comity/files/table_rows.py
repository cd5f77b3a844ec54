"""CSV and TSV, as spreadsheets and databases export them."""

import csv
import re
import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

from comity.files.row import Line, Row, UnreadableError

_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    names: list[str]
    required: Sequence[str]
    padded: bool

    def reader(self, texts: Iterable[str], *, strict: bool = False) -> Iterator[list[str]]:
        return csv.reader(
            texts, delimiter=self.delimiter, skipinitialspace=self.padded, strict=strict
        )


def find_header(
    head: Sequence[Line], required: Sequence[str], optional: Sequence[str]
) -> Header | None:
    """The first line that names every required column, or a known one. Above it is a title."""
    csv.field_size_limit(sys.maxsize)
    known = {_letters(name): name for name in (*optional, *required)}
    for line in head:
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line.text], delimiter=delimiter, skipinitialspace=True), [])
            names = [known.get(_letters(cell)) or _snake_case(cell) for cell in cells]
            if set(required) <= set(names) and not set(known.values()).isdisjoint(names):
                for name in known.values():
                    if names.count(name) > 1:
                        raise UnreadableError(f"line {line.number} names the column '{name}' twice")
                return Header(line.number, delimiter, names, required, f"{delimiter} " in line.text)
    return None


def fits_table(head: Sequence[Line], header: Header) -> bool:
    """Whether a file that does not say it is a table has a row of the header's width."""
    below = (line.text for line in head if line.number > header.line and line.text.strip())
    # With nothing below, it is an empty table only if no line above would be lost.
    first = next(header.reader(below), header.names if header.line == head[0].number else [])
    return len(first) == len(header.names) > 1


def read_table(lines: Iterable[Line], header: Header) -> Iterator[Row]:
    below = (line for line in lines if line.number > header.line)
    again: list[Line] = []
    while written := (yield from _read_until_misquoted(chain(again, below), header)):
        # A stray quotation mark ran on over these lines, so each is read alone. The last one may
        # itself open a cell of several lines.
        again = [written.pop()] if len(written) > 1 else []
        for line in written:
            if (yield from _read_until_misquoted([line], header)):
                yield from _misquoted(line, header)


def _read_until_misquoted(
    lines: Iterable[Line], header: Header
) -> Generator[Row, None, list[Line]]:
    """Returns the lines of the first row whose quoting is broken, or none."""
    written: list[Line] = []

    def texts() -> Iterator[str]:
        for line in lines:
            written.append(line)
            yield line.text

    with suppress(csv.Error):
        for cells in header.reader(texts(), strict=True):
            yield from _rows(cells, written, header)
            written.clear()
    return written


def _misquoted(line: Line, header: Header) -> Iterator[Row]:
    if header.delimiter == "\t":  # Most TSV has no quoting, so the mark is part of the text.
        yield from _rows(line.text.rstrip("\r\n").split("\t"), [line], header)
    else:
        yield _refuse([line], "has a quotation mark that is not closed or not doubled")


def _rows(cells: list[str], written: Sequence[Line], header: Header) -> Iterator[Row]:
    """No row if the cells are blank, and otherwise one."""
    if not any(map(str.strip, cells)):
        return
    width = len(header.names)
    if width == 1:
        cells = [header.delimiter.join(cells)]
    if any(map(str.strip, cells[width:])):
        advice = f"quote text that holds {header.delimiter!r}"
        yield _refuse(written, f"has {len(cells)} cells under {width} columns; {advice}")
        return
    fields: dict[str, Any] = {}
    for name, cell in zip(header.names, cells, strict=False):
        if name in header.required:
            fields[name] = cell
        elif name and cell.strip():
            fields[name] = cell.strip()
    yield Row(written[0].number, fields)


def _refuse(written: Sequence[Line], error: str) -> Row:
    return Row(written[0].number, {}, error, b"".join(line.raw for line in written).rstrip(b"\r\n"))


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _snake_case(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip()).lower()
