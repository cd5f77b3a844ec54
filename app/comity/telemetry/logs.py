"""Logs on standard error: plain lines on a terminal, and JSON Lines otherwise.

Libraries quote records, commands and URLs in their logs, and so do exceptions. So only Comity's own
words are written. Of a library's line or an exception, the kind and the place are kept.
"""

import json
import logging
import sys
import threading
import traceback
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any

_LIBRARY_REPEAT_SECONDS = 60
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}

log = logging.getLogger(__name__)


def configure_logs() -> None:
    """For a long-running command. A `comity.*` logger's `extra` becomes fields of the line."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=not sys.stderr.isatty()))
    handler.addFilter(_LibraryRepeats())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("comity").setLevel(logging.INFO)
    # Each of these would otherwise print someone else's words by itself.
    logging.raiseExceptions = False
    logging.captureWarnings(True)
    sys.excepthook = lambda _, error, __: _log_uncaught(error)
    sys.unraisablehook = lambda failure: _log_uncaught(failure.exc_value)
    threading.excepthook = lambda failure: _log_uncaught(failure.exc_value)


def _log_uncaught(error: BaseException | None) -> None:
    log.error("an error was not handled", exc_info=error)


def _is_ours(record: logging.LogRecord) -> bool:
    # Faust logs under the module of any subclass, so the logger's name does not say who wrote it.
    return PurePath(record.pathname).is_relative_to(PurePath(__file__).parents[1])


def _place(path: str, line: int | None) -> str:
    return f"{'/'.join(PurePath(path).parts[-2:])}:{line}"


class _LibraryRepeats(logging.Filter):
    """In an outage, a client logs every failed attempt."""

    def __init__(self) -> None:
        super().__init__()
        self._quiet_until: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if _is_ours(record):
            return True
        place = record.pathname, record.lineno
        if record.created < self._quiet_until.get(place, 0):
            return False
        self._quiet_until[place] = record.created + _LIBRARY_REPEAT_SECONDS
        return True


class _Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, (message, fields) = record.levelname.lower(), _safe_content(record)
        if self._as_json:
            line = {"time": time, "level": level, "logger": record.name, "message": message}
            return json.dumps(line | fields, default=str)
        return " ".join([time, level, message, *(f"{k}={v}" for k, v in fields.items())])


def _safe_content(record: logging.LogRecord) -> tuple[str, dict[str, Any]]:
    error = record.exc_info[1] if record.exc_info else None
    fields: dict[str, Any]
    if _is_ours(record):
        message = record.getMessage()
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if error:
            frames = traceback.extract_tb(error.__traceback__)
            fields["stack"] = [_place(frame.filename, frame.lineno) for frame in frames]
    else:
        message = f"{record.name.partition('.')[0]} reported a problem in {record.funcName}"
        fields = {"at": _place(record.pathname, record.lineno)}
        quoted = record.args if isinstance(record.args, tuple) else ()
        error = error or next((one for one in quoted if isinstance(one, BaseException)), None)
    if error:
        fields["error"] = type(error).__name__
    return message, fields
