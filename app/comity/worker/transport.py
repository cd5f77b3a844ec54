"""Faust, bent so that it loses nothing. Every use of its private parts is here.

Stock Faust acknowledges events whether or not they were handled, commits past unhandled ones, and
in a rebalance drops records that it has already fetched. So here it gets one event for each fetch,
and the worker decides when to fetch and what to commit. There are no tables, so the pausing and
seeking that recovers them is left out: aiokafka starts each assignment at the committed offsets.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from typing import Any, TypeVar

import faust
from aiokafka import TopicPartition
from faust.app.base import BootStrategy
from faust.transport.drivers import aiokafka as driver
from faust.types import TP
from faust.types.tuples import ConsumerMessage

from comity.kafka import client_options
from comity.kafka.group import GroupConsumer
from comity.settings import Settings
from comity.worker.fetching import Fetched, fetch
from comity.worker.lease import Chunk, Partition

ResultT = TypeVar("ResultT")

_REBALANCE_MS = 60_000
_NEVER_MS = 2**31 - 1
# A subclass would otherwise log Faust's chatter under this module's name.
_FAUST_LOG = logging.getLogger("faust")


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    logger = _FAUST_LOG

    def _create_worker_consumer(self, transport: Any) -> Any:
        settings: Settings = transport.app.settings
        session_ms = int(settings.session_seconds * 1000)
        return GroupConsumer(
            **client_options(settings),
            group_id=settings.consumer_group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            # A fetch that waits on idle partitions holds up the next one for the busy ones.
            fetch_max_wait_ms=25,
            # A broker that is starting may not know every topic, and nothing else asks again.
            metadata_max_age_ms=10_000,
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(session_ms // 3, 1000),
            # A silent broker must be given up before the session lapses. A long join is retried.
            request_timeout_ms=10_000,
            rebalance_timeout_ms=_REBALANCE_MS,
            # Waiting out an outage is no reason to leave the group: no replica could do better.
            max_poll_interval_ms=_NEVER_MS,
        )

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's warnings about progress rest on acknowledgements, which are off."""


class _Consumer(driver.Consumer):
    logger = _FAUST_LOG

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)


class _Transport(driver.Transport):
    Consumer = _Consumer


class _BootStrategy(BootStrategy):
    enable_web = False
    enable_kafka_producer = False

    def tables(self) -> Iterable[Any]:
        return []


class ChunkedApp(faust.App):
    """Between `on_assigned` and the end of `on_revoked`, the caller fetches and commits."""

    BootStrategy = _BootStrategy
    logger = _FAUST_LOG

    def __init__(
        self,
        settings: Settings,
        on_assigned: Callable[[frozenset[Partition]], None],
        on_revoked: Callable[[], Awaitable[None]],
        on_error: Callable[[BaseException], None],
    ) -> None:
        self.settings = settings
        self._on_assigned, self._on_revoked, self._on_error = on_assigned, on_revoked, on_error
        super().__init__(
            settings.consumer_group,
            loop=asyncio.get_running_loop(),
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
            env={},  # Or Faust would obey variables such as BROKER_URL.
        )

    def chunks(self, topic: str) -> Any:
        return self.topic(topic, acks=False, key_serializer="raw", value_serializer="raw")

    async def fetch(self) -> Fetched:
        return await self._in_consumer_thread(fetch)

    async def deliver(self, partition: Partition, chunk: Chunk) -> None:
        """Hand a chunk to the agent of this partition's topic."""
        tp = TP(*partition)
        message = ConsumerMessage(
            tp.topic, tp.partition, chunk.next_offsets[tp] - 1, 0, 0, None, None, None, None, tp=tp
        )
        message.value = chunk  # type: ignore[assignment]
        message.generation_id = self.consumer_generation_id  # Or the stream skips it as stale.
        await self.topics.on_message(message)

    async def commit_offsets(self, offsets: Mapping[Partition, int]) -> None:
        named = {TopicPartition(*partition): offset for partition, offset in offsets.items()}
        await self._in_consumer_thread(lambda consumer: consumer.commit(named))

    async def raise_group_errors(self) -> None:
        """Call it often: a worker with no assignment makes no fetch that would raise them."""
        await self._in_consumer_thread(GroupConsumer.raise_background_errors)

    async def leave_group(self) -> None:
        """Use this, and end the process. In an outage Faust's `stop` ignores any deadline."""
        if self.consumer._thread._consumer:  # type: ignore[attr-defined]
            await self._in_consumer_thread(GroupConsumer.leave)

    async def _in_consumer_thread(
        self, call: Callable[[Any], Coroutine[Any, Any, ResultT]]
    ) -> ResultT:
        thread: Any = self.consumer._thread  # type: ignore[attr-defined]
        running = asyncio.run_coroutine_threadsafe(call(thread._consumer), thread.thread_loop)
        return await asyncio.wrap_future(running)

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    async def on_first_start(self) -> None:
        """Faust would make a data folder here, which a read-only root forbids."""
        self.flow_control.resume()
        self.tables._tables_registered.set()  # type: ignore[attr-defined]

    async def on_started(self) -> None:
        """Faust would wait for its tables here."""

    def on_rebalance_return(self) -> None:
        """Faust would warn here, at every rebalance, that its sensors have no state."""

    async def _on_agent_error(self, agent: object, exc: BaseException) -> None:
        """Faust would restart the agent, without the chunk that it held."""
        self._on_error(exc)

    async def _on_partitions_revoked(self, revoked: set[TP]) -> None:
        await self._on_revoked()

    async def _on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        await self.topics.on_partitions_assigned(assigned)
        self.on_rebalance_end()
        self._on_assigned(frozenset(assigned))
