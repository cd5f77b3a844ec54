"""`comity publish`."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import typer

from comity.errors import ComityError

if TYPE_CHECKING:
    from comity.files.messages import FileMessage

# Kafka's default limit is 1 MiB for a record with its key and headers.
MAX_VALUE_BYTES = 1_000_000
# This much fits even if every character is a six-byte escape, and is more than the worker reads.
_CUT_TEXT_CHARACTERS = 150_000


def publish(
    file: Annotated[
        str, typer.Argument(help="JSON Lines, CSV or plain lines, gzipped or not; - for a pipe.")
    ],
) -> None:
    """Send a file's messages to the messages topic, and wait until Kafka has confirmed them."""
    import asyncio

    from comity.cli.output import show, warn
    from comity.files.messages import read_messages
    from comity.kafka import require_topics
    from comity.kafka.connection import quiet_client
    from comity.kafka.publisher import Publisher
    from comity.settings import load_settings

    settings = load_settings()
    topic, fields = settings.topics.messages, settings.fields
    asyncio.run(require_topics(settings, [topic]))
    started = time.monotonic()
    faults = Counter(invalid=0, cut=0)

    publisher = Publisher(settings)
    try:
        with quiet_client(), publisher:
            for row in read_messages(file, fields):
                key, value = None, row.value
                if row.message:
                    key = (row.message.conversation_id or row.message.sender_id).encode()
                else:
                    warn(faults, "invalid", f"{row.error}; the worker will dead-letter it")
                if len(value) > MAX_VALUE_BYTES:
                    warn(faults, "cut", f"line {row.line} is over {MAX_VALUE_BYTES:,} bytes; cut")
                    value = _cut(row, fields)
                publisher.publish(topic, key, value)
    except ComityError as error:
        if publisher.confirmed:
            raise ComityError(f"{error} (the first {publisher.confirmed:,} were sent)") from None
        raise
    seconds = round(time.monotonic() - started, 3)
    show([{"topic": topic, "published": publisher.confirmed, **faults, "seconds": seconds}])


def _cut(row: "FileMessage", fields: Mapping[str, str]) -> bytes:
    """Padding must not hide a message, so one that can be read stays readable."""
    from comity.files.messages import as_published
    from comity.records import MessageEvent

    if row.message is None:
        return row.value[:MAX_VALUE_BYTES]
    event = {name: getattr(row.message, name) for name in MessageEvent.__struct_fields__}
    return as_published(event | {"text": row.message.text[:_CUT_TEXT_CHARACTERS]}, fields)
