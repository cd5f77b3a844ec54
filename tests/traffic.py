"""Publishing to a test's topics, running real workers on them, and reading what they decide."""

import asyncio
import json
import os
import re
import subprocess
import sys
import time
from contextlib import aclosing, contextmanager
from itertools import count
from tempfile import TemporaryFile

from aiokafka import AIOKafkaConsumer, TopicPartition

from comity.kafka import client_options, require_topics
from comity.kafka.outbox import Outbox
from comity.kafka.reading import read_topics

_ids = count()


def event(text, sender="sam", **fields):
    return {"id": f"m{next(_ids)}", "sender_id": sender, "text": text, **fields}


async def publish(settings, values, *, topic=None, key=b"one partition"):
    """Values are dicts, bytes or None. `key` may be a function of the position."""
    records = [
        (
            topic or settings.topics.messages,
            key(position) if callable(key) else key,
            json.dumps(value).encode() if isinstance(value, dict) else value,
        )
        for position, value in enumerate(values)
    ]
    async with Outbox(settings) as outbox:
        await (await outbox.send(records))


async def read(settings, *topics):
    """All that is on the topics now: by default, the three for decisions."""
    topics = topics or settings.topics.by_route().values()
    async with aclosing(read_topics(settings, list(topics), stop_at_end=True)) as batches:
        return [json.loads(record.value) async for batch in batches for record in batch]


async def lag(settings):
    """How many messages and verdicts the workers' group has not committed."""
    counts = await require_topics(settings, [settings.topics.messages, settings.topics.verdicts])
    partitions = [TopicPartition(t, p) for t, total in counts.items() for p in range(total)]
    options = client_options(settings) | {"group_id": settings.consumer_group}
    async with AIOKafkaConsumer(**options, enable_auto_commit=False) as consumer:
        ends = await consumer.end_offsets(partitions)
        return sum([end - (await consumer.committed(p) or 0) for p, end in ends.items()])


async def eventually(check, seconds=120, pause=0.2):
    deadline = time.monotonic() + seconds
    while not (result := await check()):
        assert time.monotonic() < deadline, "it did not happen"
        await asyncio.sleep(pause)
    return result


async def caught_up(settings):
    async def no_lag():
        return await lag(settings) == 0

    await eventually(no_lag)


class WorkerProcess(subprocess.Popen):
    def __init__(self, settings, model, **variables):
        self._log = TemporaryFile()  # noqa: SIM115
        quick = {"COMITY_SESSION_SECONDS": "4", "COMITY_COMMIT_SECONDS": "0.2"}
        own = settings.environment() | {"COMITY_MODEL": str(model), "COMITY_THREADS": "1"}
        super().__init__(
            [sys.executable, "-m", "comity", "worker"],
            env=os.environ | quick | own | variables,
            stdout=self._log,
            stderr=self._log,
        )

    @property
    def log(self):
        return os.pread(self._log.fileno(), 10_000_000, 0).decode()

    @property
    def partitions(self):
        """How many it was last given, or None before it has joined."""
        counts = re.findall(r"ready, with (\d+) partitions", self.log)
        return int(counts[-1]) if counts else None


@contextmanager
def running_worker(settings, model, **variables):
    with WorkerProcess(settings, model, **variables) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
                print(process.log)
