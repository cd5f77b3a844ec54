"""What every format is read into."""

from dataclasses import dataclass
from typing import Any, NamedTuple

NOT_UTF8 = "is not UTF-8 text; save the file as UTF-8"


class Line(NamedTuple):
    """A line with its ending. Bytes that are not UTF-8 stand in `text` as surrogates."""

    number: int
    text: str

    @property
    def raw(self) -> bytes:
        return self.text.encode(errors="surrogateescape")

    @property
    def is_utf8(self) -> bool:
        try:
            self.text.encode()
        except UnicodeEncodeError:
            return False
        return True


@dataclass(slots=True)
class Row:
    """A record and the line it starts on.

    One that cannot be read has no fields, and an `error` that completes "line 7 ..." without
    quoting it. `raw` holds the bytes as written for such a row and for every row of JSON.
    """

    line: int
    fields: dict[str, Any]
    error: str | None = None
    raw: bytes = b""


class UnreadableError(Exception):
    """The rest of the file cannot be trusted. The reader adds the file's name."""
