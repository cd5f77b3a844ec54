"""Follows the queue, sanction and verdicts topics, in a consumer group of the console's own."""

import asyncio
import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

import msgspec
from aiokafka import AIOKafkaConsumer, errors

from comity.console.filing import News, file_news
from comity.console.queue import Queue
from comity.console.store import Store
from comity.errors import ComityError
from comity.kafka import client_options
from comity.kafka.group import GroupConsumer
from comity.records import BadRecord, Decision, parse_verdict
from comity.records.dead_letter import Record
from comity.settings import Settings

log = logging.getLogger(__name__)

_BATCH = 200
_SWEEP_SECONDS = 60
_LEAVE_SECONDS = 3


def followed_topics(settings: Settings) -> list[str]:
    return [settings.topics.queue, settings.topics.sanction, settings.topics.verdicts]


async def follow_topics(store: Store) -> None:
    """Runs until cancelled. An offset is committed only once its record is filed."""
    settings = store.settings
    consumer = GroupConsumer(
        *followed_topics(settings),
        **client_options(settings),
        group_id=f"{settings.consumer_group}.console",
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        session_timeout_ms=round(settings.session_seconds * 1000),
        heartbeat_interval_ms=round(min(settings.session_seconds / 3, 3) * 1000),
    )
    swept = 0.0
    try:
        await consumer.start()
        while True:
            fetched = await consumer.getmany(timeout_ms=1000, max_records=_BATCH)
            now = time.time()
            await file_news(store, read_news(chain(*fetched.values()), settings, now), now)
            if fetched:
                await _commit(consumer, {at: some[-1].offset + 1 for at, some in fetched.items()})
            if now - swept > _SWEEP_SECONDS:
                await Queue(store).sweep(swept := now)
    except errors.KafkaError as error:
        raise ComityError(
            f"the console cannot read its topics ({type(error).__name__}): check that this user "
            f"may read them, in the group {settings.consumer_group}.console"
        ) from None
    finally:
        with suppress(TimeoutError):  # Leaving the group waits for a broker that may be down.
            await asyncio.wait_for(consumer.stop(), _LEAVE_SECONDS)


def read_news(records: Iterable[Record], settings: Settings, now: float) -> Iterator[News]:
    for record in records:
        try:
            if record.value is not None:
                yield _news(record.topic, record.value, record.timestamp / 1000, settings, now)
        except (BadRecord, msgspec.DecodeError, ValueError, RecursionError):
            place = (record.topic, record.partition, record.offset)
            log.warning("skipped an unreadable record: %s, partition %d, offset %d", *place)


def _news(topic: str, value: bytes, timestamp: float, settings: Settings, now: float) -> News:
    if topic == settings.topics.verdicts:
        verdict = parse_verdict(value, timestamp if 0 < timestamp < now else now)
        return News(verdict.sender_id, verdict.decision_id, verdict.decided_at, verdict=verdict)
    decision = msgspec.json.decode(value, type=Decision)
    context = decision.context if decision.context and settings.context_messages else ()
    return News(decision.sender_id, decision.decision_id, decision.decided_at.timestamp(), context)


async def _commit(consumer: AIOKafkaConsumer, offsets: dict[object, int]) -> None:
    try:
        await consumer.commit(offsets)
    except errors.KafkaError as error:  # Such as in a rebalance. Filing twice changes nothing.
        log.warning(
            "could not commit (%s), so some records may be read again", type(error).__name__
        )
