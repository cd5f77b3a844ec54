"""Fetching ahead keeps the model busy through a backlog. Once caught up, it only adds a wait."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from comity.kafka.group import GroupConsumer
from comity.records.dead_letter import Record
from comity.worker.lease import Partition

log = logging.getLogger(__name__)

MAX_RECORDS_PER_FETCH = 2048
_IDLE_MS = 1000
_TOP_UP_MS = 5


class Fetched(NamedTuple):
    records: Mapping[Partition, Sequence[Record]]
    positions: dict[Partition, int]
    """Unlike the last record's offset, these pass transaction markers and aborted records."""
    caught_up: bool


async def fetch(consumer: GroupConsumer) -> Fetched:
    """Whatever is waiting."""
    records: dict[Partition, list[Record]] = {}
    if paused := consumer.paused():
        consumer.resume(*paused)
        # Slower brokers' answers to the last fetch, which would hold up this one.
        records = await consumer.getmany(timeout_ms=0, max_records=MAX_RECORDS_PER_FETCH // 2)
    room = MAX_RECORDS_PER_FETCH - sum(map(len, records.values()))
    fresh = await consumer.getmany(timeout_ms=_TOP_UP_MS if records else _IDLE_MS, max_records=room)
    for partition, some in fresh.items():
        records[partition] = records.get(partition, []) + some

    positions = consumer.positions()
    unread = sum(max((consumer.last_stable_offset(p) or 0) - at, 0) for p, at in positions.items())
    caught_up = unread + sum(map(len, fresh.values())) < room
    if caught_up:
        # Or aiokafka would fetch the next few at once, and the rest would wait a turn behind them.
        consumer.pause(*consumer.assignment())
    return Fetched(records, positions, caught_up)


def report_deleted_records() -> None:
    """When retention overtakes the group, aiokafka skips ahead, and says so only at INFO."""

    def report(record: Any) -> bool:
        if record.msg.startswith("Fetch offset %s is out of range"):
            offset, (topic, partition) = record.args
            where = {"topic": topic, "partition": partition, "offset": offset}
            log.error("Kafka deleted records before they were read", extra=where)
        return bool(record.levelno >= logging.WARNING)

    fetcher = logging.getLogger("aiokafka.consumer.fetcher")
    fetcher.setLevel(logging.INFO)
    fetcher.addFilter(report)
