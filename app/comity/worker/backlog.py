"""Asks Kafka how far behind the worker is."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from comity.kafka import client_options
from comity.kafka.group import GroupConsumer
from comity.settings import Settings
from comity.worker.lease import Partition

ANSWER_SECONDS = 5


class Backlog:
    """It has a connection of its own, and never joins the group.

    The worker's consumer learns nothing while it is not fetching, and cannot tell an outage from a
    fault of its own.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._client: Any = None

    async def measure(
        self, partitions: Collection[Partition], confirmed: Mapping[Partition, int]
    ) -> dict[Partition, int] | None:
        """Each partition's lag, or None if a leader or the group's coordinator does not answer."""
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                return await self._ask([TopicPartition(*one) for one in partitions], confirmed)
        except (KafkaError, OSError):
            await self.close()
            return None

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            with suppress(KafkaError, OSError):
                await asyncio.wait_for(client.stop(), 1)

    async def _ask(
        self, partitions: list[Any], confirmed: Mapping[Partition, int]
    ) -> dict[Partition, int]:
        if self._client is None:
            self._client = GroupConsumer(
                **client_options(self._settings),
                group_id=self._settings.consumer_group,
                enable_auto_commit=False,
                isolation_level="read_committed",
            )
            await self._client.start()
        await self._client.committed(TopicPartition(self._settings.topics.messages, 0))
        ends = await self._client.end_offsets(partitions)
        lag = {}
        for partition, end in ends.items():
            done = confirmed.get(partition)
            if done is None:  # Its first batch is not finished yet.
                firsts = await self._client.beginning_offsets([partition])
                done = max(await self._client.committed(partition) or 0, firsts[partition])
            lag[partition] = max(0, end - done)
        return lag
