"""The worker's hold on its partitions, from one assignment to the next rebalance."""

import asyncio
from collections import deque
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from comity.records.dead_letter import Record

Partition = tuple[str, int]

CHUNKS_IN_FLIGHT = 3
"""Enough to keep the model busy through a backlog."""
CHUNKS_WHEN_CAUGHT_UP = 2
"""More would only make each message wait longer."""


class Lease:
    """`offsets` says where each partition may resume: all before that is confirmed."""

    def __init__(self, partitions: frozenset[Partition]) -> None:
        self.partitions = partitions
        self.offsets: dict[Partition, int] = {}
        self.ended = False
        self._open: deque[Chunk] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._finished_one = asyncio.Event()

    def open(self, records: Sequence[Record], next_offsets: Mapping[Partition, int]) -> "Chunk":
        self._open.append(chunk := Chunk(self, records, next_offsets))
        return chunk

    def finish(self, chunk: "Chunk") -> None:
        """Call once the broker has confirmed every outcome. No offset passes an open chunk."""
        chunk.finished = True
        while self._open and self._open[0].finished and not self.ended:
            self.offsets |= self._open.popleft().next_offsets
        self._finished_one.set()

    async def wait_until_fewer_than(self, chunks: int) -> None:
        while len(self._open) >= chunks and not self.ended:
            self._finished_one.clear()
            await self._finished_one.wait()

    def run(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run work that must not outlive the lease."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        if self.ended:
            task.cancel()
        return task

    def end(self) -> None:
        """No offset moves after this, so the next owner does all that is unfinished."""
        self.ended = True
        self._finished_one.set()
        for task in self._tasks:
            task.cancel()


@dataclass(slots=True)
class Chunk:
    """What one fetch brought from one topic. Faust carries it as a single event."""

    lease: Lease
    records: Sequence[Record] = field(repr=False)
    next_offsets: Mapping[Partition, int]
    finished: bool = False
