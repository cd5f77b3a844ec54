"""JSON, ids and times, as every record spells them."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Final, TypeVar

import msgspec
from dateutil import parser as dates

FORMAT: Final = 1

Name = Annotated[str, msgspec.Meta(max_length=512)]
Id = Annotated[str, msgspec.Meta(min_length=1, max_length=512)] | int

_CONFLUENT_PREFIX_BYTES = 5
_SURROGATE = re.compile("[\ud800-\udfff]")
_GMT_BEFORE_OFFSET = re.compile("(?:GMT|UTC)(?=[+-])")
_FIRST_MILLISECONDS = 1e11  # The year 5138 in seconds, and 1973 in milliseconds.
_LAST_SECOND = datetime(9999, 1, 1, tzinfo=UTC).timestamp()

RecordT = TypeVar("RecordT")

encode = msgspec.json.Encoder().encode


class BadRecord(Exception):
    """The cause for a dead letter. It quotes no date either: in a broken CSV row, that is text."""


def load_object(value: bytes) -> dict[str, Any]:
    """Read leniently, so that a lone surrogate or a raw control character hides no message."""
    if value.startswith(b"\0"):
        value = value[_CONFLUENT_PREFIX_BYTES:]
    try:
        loaded = json.loads(value.decode("utf-8-sig", "surrogatepass"), strict=False)
    except UnicodeDecodeError as error:
        raise BadRecord(f"not UTF-8, at byte {error.start}") from None
    except RecursionError:
        raise BadRecord("the JSON is nested too deeply") from None
    except ValueError as error:
        raise BadRecord(f"not valid JSON: {error}") from None
    if not isinstance(loaded, dict):
        raise BadRecord("not a JSON object")
    return loaded


def convert(fields: Mapping[str, Any], kind: type[RecordT], *, prose: str) -> RecordT:
    """Check the fields' types. `prose` names the field whose lone surrogates are mended."""
    names: tuple[str, ...] = kind.__struct_fields__  # type: ignore[attr-defined]
    known = {name: fields[name] for name in names if name in fields}
    for name, value in known.items():
        parts = value if isinstance(value, list) and name != prose else [value]
        if any(isinstance(part, str) and _SURROGATE.search(part) for part in parts):
            if name != prose:
                raise BadRecord(f"`{name}` holds a lone surrogate")
            known[name] = _SURROGATE.sub("\ufffd", value)
    try:
        return msgspec.convert(known, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise BadRecord(str(error)) from None


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def epoch_seconds(value: str | float, field: str) -> float:
    """Read a date, or epoch seconds or milliseconds. A date with no zone is in UTC."""
    try:
        if isinstance(value, str) and not value.strip().replace(".", "", 1).isdigit():
            date = _read_date(value, field)
            seconds = (date if date.tzinfo else date.replace(tzinfo=UTC)).timestamp()
        else:
            seconds = float(value)
            if seconds >= _FIRST_MILLISECONDS:
                seconds /= 1000
    except (ValueError, ArithmeticError):
        raise BadRecord(f"`{field}` is not a possible date") from None
    if not 0 <= seconds < _LAST_SECOND:
        raise BadRecord(f"`{field}` is not a date between 1970 and 9998")
    return seconds


def _read_date(value: str, field: str) -> datetime:
    try:
        return datetime.fromisoformat(value)
    except ValueError:
        year_first = value.strip()[:4].isdigit()
        if year_first and int(value.strip()[5:7].strip("/.-") or 0) > 12:
            raise  # dateutil would take the month for a day.
    value = _GMT_BEFORE_OFFSET.sub(" ", value)  # dateutil takes "GMT+3" for three hours behind.
    # A date as spreadsheets spell it is certain only if opposite assumptions give the same one.
    one, other = (
        dates.parse(value, default=default, dayfirst=day_first, tzinfos=_known_offset)
        for default, day_first in (
            (datetime(2000, 1, 1), False),
            (datetime(2004, 3, 3), not year_first),
        )
    )
    if one != other:
        raise BadRecord(f"`{field}` is ambiguous: write it as 2027-01-31T09:30:00Z")
    return one


def _known_offset(name: str | None, offset: int | None) -> int:
    if name and offset is None:
        raise ValueError("a zone's abbreviation can mean several offsets")
    return offset or 0
