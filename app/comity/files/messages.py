"""A file's rows as messages, beside the bytes that a platform would have published."""

import json
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

from comity.files.reader import read_rows
from comity.files.row import Row
from comity.records import BadRecord, Message, MessageEvent, MessageParser, encode


class FileMessage(NamedTuple):
    """Either `message`, or in `error` the reason why the worker would dead-letter `value`."""

    line: int
    value: bytes
    message: Message | None
    error: str | None


def read_messages(path: str | Path, fields: Mapping[str, str]) -> Iterator[FileMessage]:
    """`fields` maps our field names to the platform's own, as it does for the worker."""
    parser = MessageParser(fields)
    text = fields.get("text", "text")
    names = [fields.get(name, name) for name in MessageEvent.__struct_fields__]
    for row in read_rows(path, required=[text], optional=names):
        value = _value(row, text, fields)
        try:
            yield FileMessage(row.line, value, parser.parse(value, time.time()), None)
        except BadRecord as cause:
            error = row.error or f"is no message: {cause}"
            yield FileMessage(row.line, value, None, f"line {row.line} {error}")


def as_published(event: Mapping[str, Any], fields: Mapping[str, str]) -> bytes:
    """An event in our field names, as JSON in the platform's."""
    return _encode({fields.get(name, name): value for name, value in event.items()})


def _value(row: Row, text: str, fields: Mapping[str, str]) -> bytes:
    only = row.fields.get(text, row.fields.get("text")) if len(row.fields) == 1 else None
    if isinstance(only, str):
        return as_published(_lone_text(only, row.line), fields)
    return row.raw or _encode(row.fields)


def _lone_text(text: str, line: int) -> dict[str, str]:
    """Make a message of a row that is only text. Each has its own sender, and so no history."""
    # The checksum keeps this line apart from the same line of another file.
    checksum = crc32(ascii(text).encode())
    return {"id": str(line), "sender_id": f"line-{line}-{checksum:08x}", "text": text}


def _encode(fields: Mapping[str, Any]) -> bytes:
    try:
        return encode(fields)
    except UnicodeEncodeError:  # A lone surrogate, which only an escape can carry.
        return json.dumps(fields).encode()
