"""Delivery from blocking code, such as a loop over a file or a pipe."""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Self

from comity.kafka.outbox import Outbox, Outgoing
from comity.settings import Settings

_MAX_UNCONFIRMED_BYTES = 8 << 20
_IDLE_SECONDS = 0.01


class Publisher:
    """Sends from a thread whatever is waiting, so a slow pipe's lines never wait for a full batch.

    Leaving the block waits until the broker has confirmed every record, or raises.
    """

    def __init__(self, settings: Settings) -> None:
        self.confirmed = 0
        self._settings = settings
        self._waiting: deque[Outgoing] = deque()
        self._closed = False
        # Each counter has one writer, so they need no lock.
        self._accepted_bytes = 0
        self._confirmed_bytes = 0

    def __enter__(self) -> Self:
        thread = ThreadPoolExecutor(1)
        self._delivery = thread.submit(asyncio.run, self._deliver())
        thread.shutdown(wait=False)
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        self._delivery.result()

    def publish(self, topic: str, key: bytes | None, value: bytes) -> None:
        """Blocks while too much is unconfirmed."""
        while self._accepted_bytes - self._confirmed_bytes > _MAX_UNCONFIRMED_BYTES:
            if wait([self._delivery], _IDLE_SECONDS).done:
                self._delivery.result()
        self._accepted_bytes += len(value)
        self._waiting.append((topic, key, value))

    async def _deliver(self) -> None:
        async with Outbox(self._settings) as outbox:
            while not self._closed or self._waiting:
                if not self._waiting:
                    await asyncio.sleep(_IDLE_SECONDS)
                    continue
                batch = [self._waiting.popleft() for _ in range(len(self._waiting))]
                await (await outbox.send(batch))
                self.confirmed += len(batch)
                self._confirmed_bytes += sum(len(value) for _, _, value in batch)
