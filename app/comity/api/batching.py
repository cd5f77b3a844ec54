"""Concurrent requests share the model's batches. A batch is whatever is waiting, with no timer."""

import asyncio
import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from comity.api.endpoint import Refusal
from comity.settings import Settings
from comity.tagger.tagger import Scores, Tagger
from comity.telemetry import Metric, Telemetry

log = logging.getLogger(__name__)

SHORT_CHARACTERS = 2_000
# Scoring this much holds up the event loop for less than is worth two switches of thread.
_INLINE_CHARACTERS = 200


class Batcher:
    """Long requests have a lane of their own, so that they cannot crowd out chat messages."""

    def __init__(self, tagger: Tagger, settings: Settings, telemetry: Telemetry) -> None:
        self._short = _Lane("short", tagger, settings, telemetry)
        self._long = _Lane("long", tagger, settings, telemetry)
        self._stall_seconds = settings.stall_seconds

    def score(self, texts: Sequence[str]) -> asyncio.Future[Scores]:
        """Refuses at once if too much is waiting."""
        characters = sum(map(len, texts))
        lane = self._short if characters <= SHORT_CHARACTERS else self._long
        return lane.score(texts, characters)

    def why_stuck(self) -> str | None:
        for lane in (self._short, self._long):
            since = lane.scoring_since
            if since and time.monotonic() - since > self._stall_seconds:
                return "the model does not answer"
            if lane.failing:
                return "the model fails"
        return None


class _Lane:
    def __init__(self, name: str, tagger: Tagger, settings: Settings, telemetry: Telemetry) -> None:
        self.scoring_since: float | None = None
        self.failing = False
        self._name, self._tagger, self._telemetry = name, tagger, telemetry
        self._max_texts, self._max_characters = settings.api_max_texts, settings.api_max_characters
        self._thread = ThreadPoolExecutor(1, f"score-{name}")
        self._draining: asyncio.Task[None] | None = None
        self._start_batch()

    def _start_batch(self) -> None:
        self._texts: list[str] = []
        self._characters = 0
        self._requests: list[tuple[asyncio.Future[Scores], range]] = []

    def score(self, texts: Sequence[str], characters: int) -> asyncio.Future[Scores]:
        rows = range(len(self._texts), len(self._texts) + len(texts))
        full = rows.stop > self._max_texts or self._characters + characters > self._max_characters
        if full and self._requests:  # Or a request over a low limit could never be answered.
            raise Refusal(429, "overloaded", "too much is waiting: try again", retry_after=1)
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._texts += texts
        self._characters += characters
        self._requests.append((future, rows))
        if self._draining is None:
            # It starts after the other requests that arrived in this turn of the loop.
            self._draining = loop.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        try:
            while self._requests:
                texts, characters, requests = self._texts, self._characters, self._requests
                self._start_batch()
                scores = await self._score_batch(texts, characters)
                for future, rows in requests:
                    if future.cancelled():
                        continue
                    if scores is None:
                        future.set_exception(Refusal(503, "model_unavailable", "the model fails"))
                    else:
                        future.set_result(scores if len(requests) == 1 else _Share(scores, rows))
        finally:
            self._draining = None

    async def _score_batch(self, texts: list[str], characters: int) -> Scores | None:
        self._telemetry.record(Metric.API_BATCH_SIZE, len(texts), self._name)
        self.scoring_since = time.monotonic()
        scores = None
        try:
            if characters <= _INLINE_CHARACTERS:
                scores = self._run_model(texts)
            else:
                in_thread = asyncio.get_running_loop().run_in_executor
                scores = await in_thread(self._thread, self._run_model, texts)
        except Exception:
            log.exception("the model failed on a whole batch")
        self.scoring_since, self.failing = None, scores is None
        return scores

    def _run_model(self, texts: list[str]) -> Scores:
        return self._tagger.score(self._tagger.prepare(texts))


class _Share(Scores):
    """One request's rows of a batch."""

    def __init__(self, batch: Scores, rows: range) -> None:
        self.values = batch.values[rows.start : rows.stop]
        self.problems = {
            row - rows.start: problem for row, problem in batch.problems.items() if row in rows
        }
        self._batch, self._rows = batch, rows

    def span(self, row: int) -> tuple[int, int]:
        return self._batch.span(self._rows[row])
