"""JSON Lines, and JSON whose objects span lines or sit in an array."""

import json
import re
from collections.abc import Iterable, Iterator

import orjson

from comity.files.row import NOT_UTF8, Line, Row, UnreadableError

OPENS_OBJECT = re.compile(r'\s*\{\s*"')
OPENS_DOCUMENT = re.compile(r"\s*(\[\s*(\{|\]?\s*$)|\{\s*$)")
_BETWEEN_OBJECTS = re.compile(r"[\s,]*")
_TOO_DEEP = "is nested too deeply"


def read_json_lines(lines: Iterable[Line]) -> Iterator[Row]:
    for line in lines:
        raw = line.raw.strip()
        if not raw:
            continue
        try:
            yield _row(line.number, orjson.loads(raw), raw)
        except orjson.JSONDecodeError:
            yield _read_leniently(line, raw)


def _read_leniently(line: Line, raw: bytes) -> Row:
    """orjson refuses a raw tab, and the half of an emoji that is left when a text is cut."""
    if not line.is_utf8:
        return Row(line.number, {}, NOT_UTF8, raw)
    try:
        return _row(line.number, json.loads(line.text.rstrip("\r\n"), strict=False), raw)
    except RecursionError:
        return Row(line.number, {}, _TOO_DEEP, raw)
    except ValueError as error:
        return Row(line.number, {}, _invalid(error), raw)


def read_json_document(document: str) -> Iterator[Row]:
    """Objects one after another, in arrays or not. There is no next line to resume at."""
    decoder = json.JSONDecoder(strict=False)
    line, counted, end, in_array = 1, 0, 0, False
    while (start := _skip_separators(document, end)) < len(document):
        if document[start] == ("]" if in_array else "["):
            in_array, end = not in_array, start + 1
            continue
        line += document.count("\n", counted, start)
        counted = start
        try:
            value, end = decoder.raw_decode(document, start)
        except RecursionError:
            raise UnreadableError(f"line {line} {_TOO_DEEP}") from None
        except ValueError as error:
            line = getattr(error, "lineno", line)
            raise UnreadableError(f"line {line} {_invalid(error)}") from None
        yield _row(line, value, document[start:end].encode())
    if in_array:
        raise UnreadableError("the JSON array is never closed; the file may be cut short")


def _skip_separators(document: str, position: int) -> int:
    gap = _BETWEEN_OBJECTS.match(document, position)
    return gap.end() if gap else position


def _row(line: int, value: object, raw: bytes) -> Row:
    if isinstance(value, dict):
        return Row(line, value, None, raw)
    return Row(line, {}, "is not a JSON object", raw)


def _invalid(error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
    return "holds a number with too many digits"
