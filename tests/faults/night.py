"""A bad night: rounds of traffic, each with faults in the middle, and the checker at dawn."""

import asyncio
from contextlib import asynccontextmanager
from itertools import cycle
from random import Random
from uuid import uuid4

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from comity.errors import ComityError
from comity.kafka import client_options, create_topics
from comity.kafka.connection import admin_client
from comity.kafka.outbox import Outbox
from comity.local import RedisServer, running
from comity.settings import Settings
from tests.faults.checker import compare, observe
from tests.faults.fleet import Fleet
from tests.faults.proxy import RedisProxy
from tests.faults.script import Script
from tests.traffic import eventually, lag

PARTITIONS = 4
CODECS = ("gzip", "snappy", "lz4", "zstd")
RECOVERY_SECONDS = 180
BURST = 500


class Night:
    def __init__(self, seed, settings, brokers, redis, proxy, fleet):
        self.settings, self.brokers, self.redis = settings, brokers, redis
        self.proxy, self.fleet = proxy, fleet
        self.script = Script(Random(seed))
        self.random = Random(seed)
        self.records = []
        """The keys and values of this round's messages."""
        self._codecs = cycle(CODECS)
        self.all_sent = asyncio.Event()

    async def play(self, faults, messages):
        """The faults strike while half of the messages are flowing, and the rest meet them."""
        await self.until(self._is_healthy)
        self.all_sent.clear()
        self.fleet.excuses.clear()
        verdicts = self.script.next_round()
        parts = (messages // 10, messages // 2 - messages // 10, messages - messages // 2)
        first, second, last = map(self.script.messages, parts)
        self.records = first + second + last
        all_broken = asyncio.Barrier(len(faults) + 1)

        async def inflict(fault, delay):
            await asyncio.sleep(delay)
            async with fault(self):
                await all_broken.wait()

        await self._send_in_transactions(first)
        async with asyncio.timeout(RECOVERY_SECONDS), asyncio.TaskGroup() as group:
            for fault in faults:
                group.create_task(inflict(fault, self.random.uniform(0, 0.5)))
            group.create_task(self.send(second, pause=0.5 * BURST / len(second)))
            group.create_task(self.send(verdicts, self.settings.topics.verdicts))
            await all_broken.wait()
            await self.send(last)
            self.all_sent.set()
        await self.drained()

    async def send(self, records, topic=None, pause=0):
        topic = topic or self.settings.topics.messages
        async with Outbox(self.settings, patience=RECOVERY_SECONDS) as outbox:
            for start in range(0, len(records), BURST):
                burst = [(topic, key, value) for key, value in records[start : start + BURST]]
                await (await outbox.send(burst))
                await asyncio.sleep(pause)

    async def _send_in_transactions(self, records):
        """Compressed, and between two transactions that abort."""
        options = client_options(self.settings) | {"transactional_id": self.settings.group}
        topic = self.settings.topics.messages
        async with AIOKafkaProducer(**options, compression_type=next(self._codecs)) as producer:

            async def abort_one():
                await producer.begin_transaction()
                for partition in range(PARTITIONS):
                    await producer.send(topic, self.script.ghost(), partition=partition)
                await producer.flush()
                await producer.abort_transaction()

            await abort_one()
            async with producer.transaction():
                for key, value in records:
                    await producer.send(topic, value, key)
            await abort_one()

    async def drained(self):
        """Waits until the round's last message is sent, and the lag is zero."""
        await self.all_sent.wait()
        await self.until(self.has_no_lag)

    async def has_no_lag(self):
        return await lag(self.settings) == 0

    async def until(self, check):
        """For a question that Kafka may be in no state to answer."""

        async def answered():
            try:
                return await asyncio.wait_for(check(), 5)
            except (ComityError, KafkaError, TimeoutError):
                return False

        return await eventually(answered, RECOVERY_SECONDS, pause=0.3)

    async def partitions(self, topics=None):
        async with admin_client(self.settings) as admin:
            described = await admin.describe_topics(topics)
        return [partition for topic in described for partition in topic["partitions"]]

    async def _is_healthy(self):
        return self.fleet.shares(2 * PARTITIONS) and all(
            len(partition["isr"]) == len(self.brokers) for partition in await self.partitions()
        )

    async def dawn(self):
        """What the checker saw, and the promises that it found broken."""
        await self.until(self._is_healthy)  # Whatever was frozen has woken, and done its worst.
        await self.until(self.has_no_lag)
        seen = await observe(self.settings, self.script.expected)
        broken = compare(self.script.expected, seen)
        if self.fleet.bad_exits:
            broken["exited without cause"] = self.fleet.bad_exits
        return seen, broken


@asynccontextmanager
async def night_on(brokers, model, folder, *, seed=0, replicas=2, **variables):
    """New topics and a new Redis, with workers on them. Their logs are left in `folder`."""
    own = uuid4().hex[:8]
    topics = {name: f"{own}.{name}" for name in Settings.model_fields if name.endswith("_topic")}
    # No strike could be counted once by a Redis that forgets what it has acknowledged.
    redis = RedisServer(folder / "redis", config={"appendfsync": "always"})
    proxy = RedisProxy(redis.port)
    with running(redis):
        async with proxy.serving() as url:
            kafka = ",".join(broker.address for broker in brokers)
            settings = Settings(kafka=kafka, redis=url, group=own, **topics)
            await create_topics(settings, partitions=PARTITIONS)
            fleet = Fleet(settings, model, folder, COMITY_COMMIT_SECONDS="0.5", **variables)
            fleet.wanted = replicas
            supervising = asyncio.create_task(fleet.supervise())
            try:
                yield Night(seed, settings, brokers, redis, proxy, fleet)
            finally:
                supervising.cancel()
                await asyncio.wait([supervising])
