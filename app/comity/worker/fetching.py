"""Fetching ahead keeps the model busy through a backlog. Once caught up, it only adds a wait."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from comity.kafka.group import GroupConsumer
from comity.records.dead_letter import Record
from comity.worker.lease import Partition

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
