"""Confirmed delivery to Kafka, a batch at a time."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, Self

from aiokafka import AIOKafkaProducer, errors
from aiokafka.partitioner import murmur2

from comity.errors import ComityError
from comity.kafka import client_options
from comity.settings import Settings

log = logging.getLogger(__name__)

Outgoing = tuple[str, bytes | None, bytes]
"""A topic, a key and a value."""

_BATCH_BYTES = 256 * 1024
_ATTEMPT_SECONDS = 30
# A new producer mends these. aiokafka's own can stay dead after a sequence error.
_PASSING = (
    TimeoutError,
    errors.KafkaTimeoutError,
    errors.KafkaConnectionError,
    errors.ProducerClosed,
    errors.OutOfOrderSequenceNumber,
    errors.UnknownProducerId,
    errors.InvalidProducerEpoch,
    errors.ProducerFenced,
)


@lru_cache(maxsize=65_536)
def _hash(key: bytes) -> int:
    """Java's hash, so that other producers put a key on the same partition."""
    return int(murmur2(key)) & 0x7FFFFFFF


class Outbox:
    """Sends at least once. It waits out an outage for `patience` seconds, and then gives up.

    Records with one key keep their order, unless an outage makes some go twice.
    """

    def __init__(self, settings: Settings, *, patience: float = 60) -> None:
        self._settings = settings
        self._patience = patience
        self._producer: Any = None
        self._connecting = asyncio.Lock()
        self._turn = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._discard(self._producer)

    async def send(self, records: Iterable[Outgoing]) -> asyncio.Future[None]:
        """Hand the records over. The future ends once the broker has confirmed them all."""
        handed_over = asyncio.Event()
        delivery = asyncio.create_task(self._deliver(list(records), handed_over))
        delivery.add_done_callback(lambda _: handed_over.set())
        try:
            await handed_over.wait()
        except asyncio.CancelledError:
            delivery.cancel()
            raise
        return delivery

    async def _deliver(self, records: list[Outgoing], handed_over: asyncio.Event) -> None:
        deadline = time.monotonic() + self._patience
        pause = 0.25
        while records:
            producer, receipts = None, {}
            try:
                async with asyncio.timeout(min(_ATTEMPT_SECONDS, self._patience)):
                    producer = await self._connect()
                    receipts = await self._enqueue(producer, records)
                    handed_over.set()
                    await asyncio.gather(*receipts)
                return
            except (errors.KafkaError, TimeoutError) as error:
                name = type(error).__name__
                if not (isinstance(error, _PASSING) or error.retriable):
                    refused = {receipts[one] for one in receipts if one.done() and one.exception()}
                    topics = ", ".join(sorted(refused or {topic for topic, _, _ in records}))
                    raise ComityError(
                        f"Kafka refused records for {topics} ({name}): check the topics' "
                        "permissions, and that they accept records of 1 MiB"
                    ) from None
                if time.monotonic() >= deadline:
                    raise ComityError(
                        f"Kafka did not confirm the records ({name}): check COMITY_KAFKA"
                    ) from None
                log.warning("waiting for Kafka to confirm records (%s)", name)
            await self._discard(producer)
            await asyncio.sleep(pause := min(2 * pause, 2))

    async def _enqueue(self, producer: Any, records: list[Outgoing]) -> dict[Any, str]:
        """A receipt for each batch, and the topic that it went to."""
        topics = {topic for topic, _, _ in records}
        partitions = {topic: len(await producer.partitions_for(topic)) for topic in topics}
        self._turn += 1
        grouped: defaultdict[tuple[str, int], list[Outgoing]] = defaultdict(list)
        for record in records:
            topic, key, _ = record
            spread = self._turn if key is None else _hash(key)
            grouped[topic, spread % partitions[topic]].append(record)

        receipts = {}
        now = int(time.time() * 1000)
        for (topic, partition), group in grouped.items():
            batch = producer.create_batch()
            for _, key, value in group:
                # An empty batch takes a record of any size.
                while batch.append(timestamp=now, key=key, value=value) is None:
                    receipts[await producer.send_batch(batch, topic, partition=partition)] = topic
                    batch = producer.create_batch()
            receipts[await producer.send_batch(batch, topic, partition=partition)] = topic
        return receipts

    async def _connect(self) -> Any:
        async with self._connecting:
            if self._producer is None:
                producer = AIOKafkaProducer(
                    **client_options(self._settings),
                    enable_idempotence=True,
                    max_batch_size=_BATCH_BYTES,
                    # So that an attempt has time to try another broker, when one is silent.
                    request_timeout_ms=_ATTEMPT_SECONDS * 1000 // 3,
                )
                try:
                    await producer.start()
                except BaseException:
                    await _stop(producer)
                    raise
                self._producer = producer
            return self._producer

    async def _discard(self, producer: Any) -> None:
        if producer is not None and producer is self._producer:
            self._producer = None
            await _stop(producer)


async def _stop(producer: Any) -> None:
    """`stop` waits for unsent batches with no deadline, so a stuck producer is cut off."""
    with suppress(TimeoutError, errors.KafkaError):
        await asyncio.wait_for(producer.stop(), 1)
        return
    if sender := producer._sender.sender_task:
        sender.cancel()
    await producer.client.close()
