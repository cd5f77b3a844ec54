"""The faults. Each breaks something, yields, waits for proof that it has bitten, and mends it."""

import asyncio
import signal
from contextlib import asynccontextmanager as fault

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from redis.asyncio import Redis

from comity.errors import ComityError
from comity.kafka.connection import admin_client
from comity.kafka.outbox import Outbox

LONGER_THAN_A_REQUEST = 12


def a_worker(night):
    return night.random.choice(night.fleet.serving() or night.fleet.workers)


@fault
async def kill_9(night):
    night.fleet.kill(a_worker(night))
    yield


@fault
async def sigterm(night):
    leaving = asyncio.create_task(night.fleet.terminate(a_worker(night)))
    yield
    await leaving


@fault
async def replica_joins_and_leaves(night):
    """It joins under load, and has left by the next round."""

    async def has_joined():
        return len(night.fleet.serving()) == night.fleet.wanted

    night.fleet.wanted += 1
    yield
    await night.until(has_joined)
    night.fleet.wanted -= 1
    await night.fleet.terminate(a_worker(night))


@fault
async def frozen_worker(night):
    """It wakes, still holding its batches, after the others have done them."""
    worker = a_worker(night)
    worker.send_signal(signal.SIGSTOP)
    yield
    await night.drained()
    worker.send_signal(signal.SIGCONT)


@fault
async def everything_sent_twice(night):
    yield
    await night.send(night.records)


@fault
async def redis_crash(night):
    night.redis.kill()
    yield
    await asyncio.sleep(2)
    await asyncio.to_thread(night.redis.start)


@fault
async def lost_redis_reply(night):
    lost = night.proxy.lose_next_reply(silently=False)
    yield
    await lost.wait()


@fault
async def redis_falls_silent(night):
    lost = night.proxy.lose_next_reply(silently=True)
    yield
    await lost.wait()


@fault
async def redis_out_of_memory(night):
    async with Redis.from_url(night.redis.url) as redis:

        async def has_refused():
            return "errorstat_OOM" in await redis.info("errorstats")

        await redis.config_resetstat()
        await redis.config_set("maxmemory", 1)
        yield
        await night.until(has_refused)
        await asyncio.sleep(1)
        await redis.config_set("maxmemory", 0)


async def a_leader(night):
    partitions = await night.partitions([night.settings.topics.messages])
    return night.brokers[night.random.choice(partitions)["leader"]]


@fault
async def leader_crash(night):
    """The workers must catch up before it comes back."""
    leader = await a_leader(night)
    leader.kill()
    yield
    await night.drained()
    await asyncio.to_thread(leader.start)


@fault
async def leader_shutdown(night):
    leader = await a_leader(night)
    stopping = asyncio.create_task(asyncio.to_thread(leader.stop))
    yield
    await asyncio.gather(stopping, night.drained())
    await asyncio.to_thread(leader.start)


@fault
async def frozen_leader(night):
    leader = await a_leader(night)
    leader.process.send_signal(signal.SIGSTOP)
    yield
    await asyncio.sleep(LONGER_THAN_A_REQUEST)
    leader.process.send_signal(signal.SIGCONT)


@fault
async def kafka_outage(night):
    for broker in night.brokers:
        broker.kill()
    yield
    await asyncio.gather(*(asyncio.to_thread(broker.start) for broker in night.brokers))


@fault
async def sigterm_in_kafka_outage(night):
    """The worker must exit by itself before Kafka is back. The others wait for that long."""
    async with kafka_outage(night):
        yield
        await night.fleet.terminate(a_worker(night))


@fault
async def rejected_produce(night):
    """A topic refuses every decision as too large, until that has ended a worker."""
    topic = night.random.choice(list(night.settings.topics.by_route().values()))
    refusals = night.fleet.refusals

    async def refuses():
        try:
            async with Outbox(night.settings) as outbox:
                await (await outbox.send([(topic, b"probe" * 100, None)]))
        except ComityError:
            return True
        return False

    async def accepts():
        return not await refuses()

    async def has_bitten():
        return night.fleet.refusals > refusals or (
            night.all_sent.is_set() and await night.has_no_lag()
        )

    night.fleet.excuses.add("Kafka refused records")
    await configure(night.settings, topic, {"max.message.bytes": "100"})
    await night.until(refuses)
    yield
    await night.until(has_bitten)
    await configure(night.settings, topic, {})
    await night.until(accepts)


async def configure(settings, topic, config):
    async with admin_client(settings) as admin:
        await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic, config)])
