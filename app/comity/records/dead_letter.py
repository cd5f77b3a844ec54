"""Dead letters: records that could not be used, kept with the cause."""

from typing import Annotated, Literal, Protocol

from msgspec import Meta, Struct

from comity.records.wire import FORMAT

# In base64, these two fit Kafka's default limit of 1 MiB for a record.
MAX_ORIGINAL_BYTES = 720_000
MAX_KEY_BYTES = 16_000


class Record(Protocol):
    """What Kafka delivers. The timestamp is in milliseconds, or -1."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


class DeadLetter(Struct, frozen=True):
    """A record that could not be used, where it came from, and why."""

    format: Literal[1]
    cause: str
    topic: str
    partition: int
    offset: int
    timestamp: Annotated[int, Meta(description="The record's own, in epoch milliseconds.")]
    key: bytes | None
    original: bytes
    truncated: Annotated[bool, Meta(description="Whether `original` or `key` was cut to fit.")]

    @classmethod
    def of(cls, record: Record, cause: str) -> "DeadLetter":
        key, value = record.key, record.value or b""
        return cls(
            FORMAT,
            cause[:500],
            record.topic,
            record.partition,
            record.offset,
            record.timestamp,
            key and key[:MAX_KEY_BYTES],
            value[:MAX_ORIGINAL_BYTES],
            len(value) > MAX_ORIGINAL_BYTES or len(key or b"") > MAX_KEY_BYTES,
        )
