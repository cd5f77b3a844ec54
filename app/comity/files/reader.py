"""Opens a file, tells its format, and streams its rows."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from comity.errors import ComityError
from comity.files import json_rows, table_rows
from comity.files.row import NOT_UTF8, Line, Row, UnreadableError
from comity.progress import with_progress

_GZIP_MAGIC = b"\x1f\x8b"
_JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
_TABLE_SUFFIXES = {".csv", ".tsv"}
_HEADER_WITHIN_LINES = 20


def read_rows(
    path: str | Path, *, required: Sequence[str] = ("text",), optional: Sequence[str] = ()
) -> Iterator[Row]:
    """Yields the rows of a file, or of standard input for `-`, leaving out blank ones.

    A table must have the `required` columns. Those and the `optional` ones are matched whatever
    their case and spacing, and come back spelled as given; other columns come back in snake case.
    JSON comes back as written, for the caller to check. A plain line is `{"text": line}`.
    """
    piped = str(path) == "-"
    name = "standard input" if piped else str(path)
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    try:
        with (
            open(sys.stdin.fileno() if piped else path, "rb", closefd=not piped) as file,
            _text(file) as text,
        ):
            lines = map(Line._make, enumerate(text, start=1))
            rows = _parse(lines, suffix, required, optional, typed=file.isatty())
            size = os.fstat(file.fileno()).st_size if file.seekable() else 0
            yield from with_progress(rows, "rows", (lambda: file.tell() / size) if size else None)
    except UnreadableError as error:
        raise ComityError(f"{name}: {error}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise ComityError(f"{name}: the gzip data is damaged or cut short") from None
    except OSError as error:
        raise ComityError(f"cannot read {name}: {error.strerror}") from None


def _text(file: io.BufferedReader) -> io.TextIOWrapper:
    binary = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
    # Bad bytes are kept as surrogates only so that the error can name their line.
    return io.TextIOWrapper(binary, encoding="utf-8-sig", errors="surrogateescape", newline="")


def _parse(
    lines: Iterator[Line],
    suffix: str,
    required: Sequence[str],
    optional: Sequence[str],
    *,
    typed: bool,
) -> Iterator[Row]:
    first = next((line for line in lines if line.text.strip()), None)
    if first is None:
        return iter(())
    if "\0" in first.text[:4]:  # UTF-16, in which even the first line's ending is misread.
        raise UnreadableError(f"line {first.number} {NOT_UTF8}")
    lines = chain([first], lines)
    if json_rows.OPENS_DOCUMENT.match(first.text):
        document = "".join(line.text for line in _only_utf8(lines))
        return json_rows.read_json_document("\n" * (first.number - 1) + document)
    if suffix in _JSON_SUFFIXES or json_rows.OPENS_OBJECT.match(first.text):
        return json_rows.read_json_lines(lines)

    lines = _only_utf8(lines)
    head = [] if typed else list(islice(lines, _HEADER_WITHIN_LINES))
    lines = chain(head, lines)
    header = table_rows.find_header(head, required, optional)
    if header and (suffix in _TABLE_SUFFIXES or table_rows.fits_table(head, header)):
        return table_rows.read_table(lines, header)
    if suffix in _TABLE_SUFFIXES:
        columns = " and ".join(f"'{column}'" for column in required or optional[:1])
        raise UnreadableError(
            f"no header in the first {_HEADER_WITHIN_LINES} lines has a column named {columns}"
        )
    return (Row(number, {"text": text.rstrip("\r\n")}) for number, text in lines if text.strip())


def _only_utf8(lines: Iterable[Line]) -> Iterator[Line]:
    for line in lines:
        if not line.is_utf8:
            raise UnreadableError(f"line {line.number} {NOT_UTF8}")
        yield line
