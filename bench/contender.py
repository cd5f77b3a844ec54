"""A worker under test: a process on topics of its own, timed from outside."""

import asyncio
import json
import os
import subprocess
import sys
import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import NewTopic

from bench.traffic import Event, as_line
from comity.kafka import client_options, create_topics
from comity.kafka.connection import admin_client
from comity.kafka.outbox import Outbox
from comity.kafka.reading import read_topics
from comity.local import Services
from comity.settings import Settings

PEERS = Path(__file__).with_name("peers")
PEER_PYTHON = str(Path(__file__).parents[1] / ".venv-peers/bin/python")
COMITY = (sys.executable, "-m", "comity")

_STOCK = (PEER_PYTHON, str(PEERS / "stock.py"), "--datadir", "{scratch}", "worker", "--without-web")
_TUNED = (PEER_PYTHON, str(PEERS / "tuned.py"))
WORKERS = {
    "Comity": ((*COMITY, "worker"), ""),
    "Stock": (_STOCK, "pytorch"),
    "Tuned": (_TUNED, "onnx"),
    "Comity, constant": ((sys.executable, "-m", "bench.constant_worker"), ""),
    "Stock, constant": (_STOCK, "constant"),
    "Tuned, constant": (_TUNED, "constant"),
}

_PARTITIONS = 12
_PATIENCE_SECONDS = 900
_TICK_SECONDS = 0.005
_LARGEST_BATCH = 2048


@contextmanager
def started(command: Sequence[str], **variables: str) -> Iterator[psutil.Popen]:
    """Its output is shown only if it ends by itself."""
    with TemporaryDirectory() as scratch, Path(scratch, "log").open("w+") as log:
        command = [part.replace("{scratch}", scratch) for part in command]
        environment = os.environ | variables
        process = psutil.Popen(command, env=environment, stdout=log, stderr=subprocess.STDOUT)
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()
                process.wait()
            else:
                print(Path(log.name).read_text()[-3000:], file=sys.stderr)


@dataclass(frozen=True)
class Drained:
    seconds: float
    per_second: float
    cpu_microseconds: float
    peak_megabytes: float


class Contender:
    def __init__(self, settings: Settings, process: Any, outbox: Outbox, watcher: Any) -> None:
        self.process = process
        self.born = time.perf_counter()
        self._settings, self._outbox, self._watcher = settings, outbox, watcher
        self._outputs = list(settings.topics.by_route().values())
        self._ids = count()
        self._published = 0

    async def drain(self, events: Sequence[Event]) -> Drained:
        """Publish a backlog while the worker is paused, and time it until every outcome is in."""
        records = self._records(events)
        self.process.suspend()
        for start in range(0, len(records), 10_000):
            await (await self._outbox.send(records[start : start + 10_000]))
        cpu, began = sum(self.process.cpu_times()[:2]), time.perf_counter()
        self.process.resume()
        peak = await self.wait_for_outcomes()
        seconds = time.perf_counter() - began
        cpu = sum(self.process.cpu_times()[:2]) - cpu
        return Drained(seconds, len(events) / seconds, 1e6 * cpu / len(events), peak / 1e6)

    async def latencies(self, events: Sequence[Event], per_second: float) -> list[float]:
        """Milliseconds from when each message was due to be sent until Kafka held its decision."""
        first, records = self._published, self._records(events)
        began, sent, deliveries = time.time(), 0, []
        while sent < len(records):
            due = min(int((time.time() - began) * per_second) + 1, len(records))
            if due > sent:
                deliveries.append(await self._outbox.send(records[sent:due]))
                sent = due
            await asyncio.sleep(_TICK_SECONDS)
        await asyncio.gather(*deliveries)
        await self.wait_for_outcomes()
        found = []
        async with aclosing(
            read_topics(self._settings, self._outputs, stop_at_end=True)
        ) as batches:
            async for batch in batches:
                for record in batch:
                    if (position := int(json.loads(record.value)["message_id"]) - first) >= 0:
                        found.append(record.timestamp - 1000 * (began + position / per_second))
        return found

    async def warm_up(self) -> None:
        texts = [{"sender_id": f"warm-{n}", "text": f"warming up {n}"} for n in range(64)]
        await (await self._outbox.send(self._records(texts)))
        await self.wait_for_outcomes()

    async def wait_for_outcomes(self) -> int:
        """Returns the most memory that the worker held meanwhile."""
        partitions = [TopicPartition(t, p) for t in self._outputs for p in range(_PARTITIONS)]
        peak, pause, began, first = 0, 0.02, time.perf_counter(), None
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while True:
                await asyncio.sleep(pause)
                if self.process.poll() is not None:
                    raise RuntimeError("the worker ended")
                peak = max(peak, self.process.memory_info().rss)
                decided = sum((await self._watcher.end_offsets(partitions)).values())
                if decided >= self._published:
                    return peak
                # Looking costs the worker CPU, so look often only near the end.
                first = decided if first is None else first
                rate = (decided - first) / (time.perf_counter() - began)
                left = (self._published - decided - _LARGEST_BATCH) / rate if rate else 0.2
                pause = min(max(left / 4, 0.05), 0.5)

    def _records(self, events: Sequence[Event]) -> list[tuple[str, bytes, bytes]]:
        self._published += len(events)
        return [
            (
                self._settings.topics.messages,
                str(event.get("conversation_id") or event["sender_id"]).encode(),
                as_line(event, next(self._ids)),
            )
            for event in events
        ]


@asynccontextmanager
async def own_topics(services: Services) -> AsyncIterator[Settings]:
    own = f"bench-{uuid.uuid4().hex[:8]}"
    names = {name: f"{own}.{name}" for name in Settings.model_fields if name.endswith("_topic")}
    settings = Settings(
        kafka=services.kafka, redis=services.redis, group=own, redis_prefix=own, **names
    )
    async with admin_client(settings) as admin:
        # The broker's own clock then marks when each decision arrived.
        stamped = {"message.timestamp.type": "LogAppendTime"}
        outputs = settings.topics.by_route().values()
        await admin.create_topics([NewTopic(t, _PARTITIONS, 1, None, stamped) for t in outputs])
    await create_topics(settings, partitions=_PARTITIONS)
    try:
        yield settings
    finally:
        async with admin_client(settings) as admin:
            await admin.delete_topics(list(settings.topics))


@asynccontextmanager
async def contender(name: str, services: Services) -> AsyncIterator[Contender]:
    """A new, warm process with default settings."""
    command, tagger = WORKERS[name]
    async with (
        own_topics(services) as settings,
        Outbox(settings) as outbox,
        AIOKafkaConsumer(**client_options(settings)) as watcher,
    ):
        with started(command, **settings.environment(), PEER_TAGGER=tagger) as process:
            running = Contender(settings, process, outbox, watcher)
            await running.warm_up()
            yield running
