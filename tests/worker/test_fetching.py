import asyncio

import pytest

from comity.kafka import client_options
from comity.kafka.group import GroupConsumer
from comity.worker.fetching import MAX_RECORDS_PER_FETCH, fetch
from tests.traffic import publish


@pytest.fixture
async def consumer(settings):
    consumer = GroupConsumer(
        settings.topics.messages,
        **client_options(settings),
        group_id=settings.consumer_group,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        fetch_max_wait_ms=25,
        max_partition_fetch_bytes=1,  # One of the producer's batches at a time.
    )
    async with consumer:
        yield consumer


async def fetch_some(consumer):
    while not (fetched := await fetch(consumer)).records:
        pass
    return [record.value for some in fetched.records.values() for record in some], fetched


async def test_a_backlog_is_known_though_each_fetch_is_small(settings, consumer):
    batches = [[b"%d %d" % (batch, n) for n in range(500)] for batch in range(8)]
    for batch in batches:
        await publish(settings, batch)
    seen, states = [], []
    while len(seen) < 4000:
        values, fetched = await fetch_some(consumer)
        assert len(values) <= MAX_RECORDS_PER_FETCH
        assert bool(consumer.paused()) == fetched.caught_up
        seen += values
        states.append(fetched.caught_up)
    assert seen == [value for batch in batches for value in batch]
    assert (states[1], states[-1]) == (False, True)


async def test_an_answer_that_came_during_the_pause_keeps_its_place(settings, consumer):
    await publish(settings, [b"first"])
    await fetch_some(consumer)
    partitions = consumer.paused()
    consumer.resume(*partitions)
    await publish(settings, [b"second"])
    await asyncio.sleep(0.2)
    consumer.pause(*partitions)
    await publish(settings, [b"third"])
    seen = []
    while len(seen) < 2:
        seen += (await fetch_some(consumer))[0]
    assert seen == [b"second", b"third"]
