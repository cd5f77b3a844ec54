"""The Faust agents, and the fetching and committing around them."""

import asyncio
import logging
from collections.abc import AsyncIterable, Callable, Coroutine
from contextlib import suppress
from itertools import chain
from typing import Any

from aiokafka.errors import KafkaError

from comity.settings import Settings
from comity.worker.lease import CHUNKS_IN_FLIGHT, CHUNKS_WHEN_CAUGHT_UP, Chunk, Lease, Partition
from comity.worker.pipeline import Pipeline
from comity.worker.transport import ChunkedApp

log = logging.getLogger(__name__)

_COMMIT_SECONDS = 3


class Worker:
    """Any error ends the lease and sets `failure`: going on could commit past a lost record."""

    def __init__(self, settings: Settings, pipeline: Pipeline) -> None:
        self.lease: Lease | None = None
        self.failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self.app = app = ChunkedApp(settings, self._take_partitions, self._hand_back, self.fail)
        self._settings = settings
        self._stopping = False
        self._fetching: asyncio.Task[None] | None = None
        self._handing_back = asyncio.Lock()

        @app.agent(app.chunks(settings.topics.messages))
        async def moderate(chunks: AsyncIterable[Chunk]) -> None:
            async for chunk in chunks:
                self._start(chunk.lease, pipeline.moderate, chunk)

        @app.agent(app.chunks(settings.topics.verdicts))
        async def review(chunks: AsyncIterable[Chunk]) -> None:
            async for chunk in chunks:
                self._start(chunk.lease, pipeline.review, chunk)

    async def stop(self) -> None:
        """Finish what is under way, commit it, and leave the group. Faust's thread runs on."""
        self._stopping = True
        await self._hand_back()
        await self.app.leave_group()

    def fail(self, error: BaseException) -> None:
        if self.lease:
            self.lease.end()
        if not self.failure.done():
            self.failure.set_result(error)

    def _take_partitions(self, partitions: frozenset[Partition]) -> None:
        if self._stopping or self.failure.done():
            return
        log.info("ready, with %d partitions", len(partitions))
        self.lease = lease = Lease(partitions)
        self._fetching = self._start(lease, self._keep_fetching, lease)
        self._start(lease, self._keep_committing, lease)

    async def _hand_back(self) -> None:
        async with self._handing_back:
            lease = self.lease
            if lease is None or self._fetching is None:
                return
            # A fetch left waiting would bring the next assignment's records to this lease.
            self._fetching.cancel()
            with suppress(TimeoutError):
                await asyncio.wait_for(lease.wait_until_fewer_than(1), self._settings.drain_seconds)
            lease.end()
            await self._commit(lease.offsets)
            self.lease = None

    async def _keep_fetching(self, lease: Lease) -> None:
        fetched: dict[Partition, int] = {}
        while True:
            records, positions, caught_up = await self.app.fetch()
            moved = {at: offset for at, offset in positions.items() if fetched.get(at) != offset}
            fetched |= moved
            for topic in {topic for topic, _ in moved}:
                offsets = {at: offset for at, offset in moved.items() if at[0] == topic}
                batch = list(chain.from_iterable(records.get(at, ()) for at in offsets))
                await self.app.deliver(next(iter(offsets)), lease.open(batch, offsets))
            most = CHUNKS_WHEN_CAUGHT_UP if caught_up else CHUNKS_IN_FLIGHT
            await lease.wait_until_fewer_than(most)

    async def _keep_committing(self, lease: Lease) -> None:
        committed: dict[Partition, int] = {}
        while True:
            await asyncio.sleep(self._settings.commit_seconds)
            offsets = dict(lease.offsets)
            if offsets != committed and await self._commit(offsets):
                committed = offsets

    async def _commit(self, offsets: dict[Partition, int]) -> bool:
        try:
            if offsets:
                await asyncio.wait_for(self.app.commit_offsets(offsets), _COMMIT_SECONDS)
        except (KafkaError, TimeoutError) as error:
            log.warning("could not commit (%s), so some decisions may repeat", type(error).__name__)
            return False
        return True

    def _start(
        self, lease: Lease, work: Callable[[Any], Coroutine[Any, Any, None]], subject: object
    ) -> asyncio.Task[None]:
        async def guarded() -> None:
            # Not a done-callback: the lease must end before the next chunk in line can finish.
            try:
                await work(subject)
            except asyncio.CancelledError as error:
                if not task.cancelling():  # Something that the work waited for was cancelled.
                    self.fail(error)
                raise
            except Exception as error:
                self.fail(error)

        task = lease.run(guarded())
        return task
