"""Reading topics with no consumer group, so that no worker's offsets move."""

import time
from collections.abc import AsyncGenerator, Iterable

from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from comity.errors import ComityError
from comity.kafka.connection import client_options
from comity.kafka.topics import require_topics
from comity.records.dead_letter import Record
from comity.settings import Settings

_STALLED_SECONDS = 30


async def read_topics(
    settings: Settings, names: Iterable[str], *, only_new: bool = False, stop_at_end: bool = False
) -> AsyncGenerator[list[Record], None]:
    """Yields batches of committed records. The end is where each partition stood at the start."""
    counts = await require_topics(settings, names)
    partitions = [TopicPartition(name, n) for name, count in counts.items() for n in range(count)]
    consumer = AIOKafkaConsumer(
        **client_options(settings),
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        fetch_max_wait_ms=100,
    )
    try:
        await consumer.start()
        consumer.assign(partitions)
        ends = await consumer.end_offsets(partitions)
        if only_new:
            for partition, end in ends.items():
                consumer.seek(partition, end)
        heard = time.monotonic()
        while not (stop_at_end and await _has_reached(consumer, ends)):
            fetched = await consumer.getmany(timeout_ms=200)
            batch = [
                record
                for partition, records in fetched.items()
                for record in records
                if not stop_at_end or record.offset < ends[partition]
            ]
            if batch:
                yield sorted(batch, key=lambda record: record.timestamp)
                heard = time.monotonic()
            elif stop_at_end and time.monotonic() - heard > _STALLED_SECONDS:
                raise ComityError(f"Kafka at {settings.kafka} stopped answering before the end")
    except errors.KafkaError as error:
        raise ComityError(
            f"cannot read {', '.join(counts)} ({type(error).__name__}): "
            "check that the broker is running, and that this user may read them"
        ) from None
    finally:
        await consumer.stop()


async def _has_reached(consumer: AIOKafkaConsumer, ends: dict[TopicPartition, int]) -> bool:
    return all([await consumer.position(partition) >= end for partition, end in ends.items()])
