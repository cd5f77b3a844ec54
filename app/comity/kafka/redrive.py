"""Sends dead letters back to where they came from."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import Any

import msgspec
from aiokafka import AIOKafkaProducer, TopicPartition, errors

from comity.errors import ComityError
from comity.kafka import client_options, require_topics
from comity.kafka.group import GroupConsumer
from comity.kafka.reading import read_topics
from comity.records import BadRecord, DeadLetter
from comity.records.dead_letter import Record
from comity.settings import Settings

_CONFIRM_SECONDS = 60


async def redrive(
    settings: Settings,
    on_skip: Callable[[Record, str], None],
    *,
    from_start: bool = False,
    dry_run: bool = False,
) -> int:
    """Returns how many were sent. It stops at the end that it found, since some may come back.

    A consumer group of its own remembers how far it got. A letter that goes twice does no harm.
    """
    if settings.shadow:
        raise ComityError("a shadow's dead letters would reach live workers: unset COMITY_SHADOW")
    topic, sent = settings.topics.dead_letter, 0
    sources = await require_topics(
        settings, [settings.topics.messages, settings.topics.verdicts, topic]
    )
    partitions = [TopicPartition(topic, number) for number in range(sources.pop(topic))]
    try:
        async with (
            _connect(settings, partitions) as (bookmark, producer),
            aclosing(read_topics(settings, [topic], stop_at_end=True)) as batches,
        ):
            marks = [0 if from_start else await bookmark.committed(one) or 0 for one in partitions]
            async for batch in batches:
                fresh = [record for record in batch if record.offset >= marks[record.partition]]
                letters = []
                for record in fresh:
                    marks[record.partition] = max(marks[record.partition], record.offset + 1)
                    try:
                        letters.append(_open(record, sources))
                    except BadRecord as cause:
                        on_skip(record, str(cause))
                if fresh and not dry_run:
                    async with asyncio.timeout(_CONFIRM_SECONDS):
                        await _send(producer, letters, sources)
                        await bookmark.commit(dict(zip(partitions, marks, strict=True)))
                sent += len(letters)
    except (errors.KafkaError, TimeoutError) as error:
        raise ComityError(
            f"Kafka failed after {sent:,} letters ({type(error).__name__}): check that it is "
            f"running and that this user may use the group {_group(settings)}, then run this again"
        ) from None
    return sent


def _group(settings: Settings) -> str:
    return f"{settings.consumer_group}.redrive"


@asynccontextmanager
async def _connect(settings: Settings, partitions: list[Any]) -> AsyncIterator[tuple[Any, Any]]:
    options = client_options(settings)
    # Not idempotent, since that producer retries for ever, and a repeat is harmless here.
    async with (
        GroupConsumer(**options, group_id=_group(settings), enable_auto_commit=False) as marks,
        AIOKafkaProducer(**options, acks="all") as producer,
    ):
        marks.assign(partitions)
        marks.pause(*partitions)
        yield marks, producer


def _open(record: Record, sources: Mapping[str, int]) -> DeadLetter:
    try:
        letter = msgspec.json.decode(record.value or b"", type=DeadLetter)
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise BadRecord("it is not a dead letter that this release can read") from None
    if letter.truncated:
        raise BadRecord(
            f"it was truncated; the whole record is in {letter.topic}, "
            f"partition {letter.partition}, at offset {letter.offset}"
        )
    if letter.topic not in sources:
        raise BadRecord("it came from neither the messages topic nor the verdicts topic")
    return letter


async def _send(producer: Any, letters: list[DeadLetter], sources: Mapping[str, int]) -> None:
    """With the old timestamps, or an old verdict would beat a newer one, and undo an erasure."""
    receipts = [
        await producer.send(
            letter.topic,
            letter.original,
            letter.key,
            partition=letter.partition % sources[letter.topic],
            timestamp_ms=letter.timestamp if letter.timestamp > 0 else None,
        )
        for letter in letters
    ]
    await asyncio.gather(*receipts)
