"""The main path, from a record to an offset that may be committed."""

import asyncio
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from comity.judge import Judge
from comity.kafka.outbox import Outbox, Outgoing
from comity.records import BadRecord, DeadLetter, Decision, MessageParser, encode, parse_verdict
from comity.records.dead_letter import Record
from comity.settings import Settings
from comity.tagger.tagger import Tagger
from comity.telemetry.monitor import Batch, Monitor
from comity.worker.lease import CHUNKS_IN_FLIGHT, Chunk

ParsedT = TypeVar("ParsedT")


class Pipeline:
    """Several chunks are under way at once, and may be scored side by side.

    They leave each stage by one thread or one lock, first in, first out: none overtakes another.
    """

    def __init__(
        self, settings: Settings, tagger: Tagger, judge: Judge, outbox: Outbox, monitor: Monitor
    ) -> None:
        self._parser = MessageParser(settings.fields)
        self._tagger, self._judge, self._outbox, self._monitor = tagger, judge, outbox, monitor
        self._topics, self._routes = settings.topics, settings.topics.by_route()
        self._tokenising = ThreadPoolExecutor(1, "tokenise")
        self._scoring = ThreadPoolExecutor(CHUNKS_IN_FLIGHT, "score")
        self._scored = asyncio.Lock()
        self._deciding = asyncio.Lock()

    async def moderate(self, chunk: Chunk) -> None:
        in_thread = asyncio.get_running_loop().run_in_executor
        with self._monitor.batch(self._topics.messages, chunk.records) as batch:
            messages, _, dead_letters = self._parse(chunk.records, self._parser.parse, batch)
            texts = [message.text for message in messages]
            batch.begin("tokenise")
            prepared = await in_thread(self._tokenising, self._tagger.prepare, texts)
            batch.begin("score")
            # It starts out of turn, so that no core waits for the last chunk's slowest text.
            scoring = in_thread(self._scoring, self._tagger.score, prepared)
            async with self._scored:
                batch.scores = scores = await scoring
            batch.begin("decide")
            async with self._deciding:
                batch.decisions = await self._judge.decide(messages, scores)
                delivery = await self._send(batch, dead_letters)
            await delivery
            chunk.lease.finish(chunk)

    async def review(self, chunk: Chunk) -> None:
        with self._monitor.batch(self._topics.verdicts, chunk.records) as batch:
            verdicts, records, dead_letters = self._parse(chunk.records, parse_verdict, batch)
            batch.begin("decide")
            async with self._deciding:
                for record, result in zip(records, await self._judge.review(verdicts), strict=True):
                    if isinstance(result, BadRecord):
                        dead_letters.append(self._dead_letter(record, result))
                    elif result:
                        batch.decisions.append(result)
                delivery = await self._send(batch, dead_letters)
            await delivery
            chunk.lease.finish(chunk)

    async def _send(self, batch: Batch, dead_letters: list[Outgoing]) -> asyncio.Future[None]:
        batch.begin("deliver")
        batch.dead_letters = len(dead_letters)
        return await self._outbox.send(dead_letters + self._address(batch.decisions))

    def _parse(
        self, records: Iterable[Record], parse: Callable[[bytes, float], ParsedT], batch: Batch
    ) -> tuple[list[ParsedT], list[Record], list[Outgoing]]:
        """What was read, the records that it came from, and dead letters for the others."""
        parsed, sources, dead_letters = [], [], []
        now = time.time()
        for record in records:
            if record.value is None:
                batch.tombstones += 1
                continue
            timestamp = record.timestamp / 1000
            try:
                parsed.append(parse(record.value, timestamp if 0 < timestamp < now else now))
                sources.append(record)
            except BadRecord as cause:
                dead_letters.append(self._dead_letter(record, cause))
        return parsed, sources, dead_letters

    def _address(self, decisions: Iterable[Decision]) -> list[Outgoing]:
        routes = self._routes
        return [(routes[one.route], one.sender_id.encode(), encode(one)) for one in decisions]

    def _dead_letter(self, record: Record, cause: BadRecord) -> Outgoing:
        return self._topics.dead_letter, None, encode(DeadLetter.of(record, str(cause)))
