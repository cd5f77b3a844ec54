"""Creating the topics, and checking that they are there."""

import asyncio
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.admin import NewTopic

from comity.errors import ComityError
from comity.kafka.connection import admin_client
from comity.settings import Settings

_BROKERS_DEFAULT = -1
_DAY_MS = 86_400_000
_APPEAR_SECONDS = 30


class TopicState(NamedTuple):
    topic: str
    partitions: int
    replicas: int
    created: bool


async def create_topics(
    settings: Settings, *, partitions: int = 12, replicas: int | None = None
) -> list[TopicState]:
    """Creates the topics that are missing, leaves the others alone, and describes them all."""
    retention_ms = round(settings.retention_days * _DAY_MS)
    # Kafka deletes only closed segments, so a long one would keep text past its retention.
    config = {"retention.ms": str(retention_ms), "segment.ms": str(min(retention_ms, _DAY_MS))}
    async with admin_client(settings) as admin:
        existing = await _describe(admin, settings.topics)
        wanted = [
            NewTopic(name, partitions, replicas or _BROKERS_DEFAULT, _assignments(replicas), config)
            for name in settings.topics
            if name not in existing
        ]
        created = await _create(admin, wanted) if wanted else set()
        async with asyncio.timeout(_APPEAR_SECONDS):
            while len(existing) < len(settings.topics):  # Brokers learn of a topic a moment later.
                await asyncio.sleep(0.02)
                existing = await _describe(admin, settings.topics)
    return [existing[name]._replace(created=name in created) for name in settings.topics]


async def require_topics(settings: Settings, names: Iterable[str]) -> dict[str, int]:
    """Each topic's number of partitions. Raises if Kafka or one of the topics is not there."""
    names = list(names)
    async with admin_client(settings) as admin:
        existing = await _describe(admin, names)
    if missing := [name for name in names if name not in existing]:
        raise ComityError(
            f"Kafka has no topic {', '.join(missing)} that this user may see: run `comity topics`"
        )
    return {name: existing[name].partitions for name in names}


def _assignments(replicas: int | None) -> dict[int, list[int]] | None:
    """aiokafka lets the broker choose the replicas only beside an assignment, even an empty one."""
    return None if replicas else {}


async def _create(admin: Any, topics: list[NewTopic]) -> set[str]:
    created = set()
    for name, code, message in (await admin.create_topics(topics)).topic_errors:
        if code == errors.NoError.errno:
            created.add(name)
        elif code != errors.TopicAlreadyExistsError.errno:
            cause = message or errors.for_code(code).__name__
            raise ComityError(f"Kafka would not create the topic {name}: {cause}")
    return created


async def _describe(admin: Any, names: Collection[str]) -> dict[str, TopicState]:
    # Asking by name would make a broker with automatic creation create them, with its defaults.
    return {
        name: TopicState(name, len(partitions), len(partitions[0]["replicas"]), created=False)
        for topic in await admin.describe_topics()
        if (name := topic["topic"]) in names and (partitions := topic["partitions"])
    }
