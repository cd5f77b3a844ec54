"""What the worker reports of each batch. It makes no call for a single message."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from operator import attrgetter
from typing import Literal

import numpy as np
from opentelemetry.trace import INVALID_SPAN, Span, StatusCode

from comity.records import Decision
from comity.records.dead_letter import Record
from comity.settings import Settings
from comity.tagger.tagger import MODEL_FAILED, TOO_LONG, Scores
from comity.telemetry.alarms import FloodAlarm, ShiftAlarm, Signal
from comity.telemetry.metrics import Metric
from comity.telemetry.sdk import Readings, Telemetry
from comity.telemetry.spans import BatchSpans

Stage = Literal["parse", "tokenise", "score", "decide", "deliver"]

_RECORDS_AGED = 128  # Reading every timestamp of a full batch costs more than its histograms.


class Batch:
    """The pipeline fills this in. It counts only if the broker then confirms its outcomes."""

    def __init__(self) -> None:
        self.decisions: list[Decision] = []
        self.scores: Scores | None = None
        self.dead_letters = self.tombstones = 0
        self.stage: Stage = "parse"
        self.stage_began = time.monotonic()
        self.seconds: dict[Stage, float] = {}

    def begin(self, stage: Stage) -> None:
        self.end_stage()
        self.stage = stage

    def end_stage(self) -> None:
        now = time.monotonic()
        self.seconds[self.stage], self.stage_began = now - self.stage_began, now


class Monitor:
    """Counters are plain totals here, which the SDK reads only when it collects."""

    def __init__(self, settings: Settings, telemetry: Telemetry, labels: Sequence[str]) -> None:
        self._telemetry, self._labels = telemetry, labels
        self._group, self._topics = settings.consumer_group, settings.topics
        self._spans = BatchSpans(telemetry.tracer, self._group) if telemetry.tracing else None
        self._under_way: set[Batch] = set()
        inputs, routes = (self._topics.messages, self._topics.verdicts), self._topics.by_route()
        # Every series starts at zero, or Prometheus would miss its first rise.
        series = {
            Metric.CONSUMED: inputs,
            Metric.SENT: (*routes.values(), self._topics.dead_letter),
            Metric.DEAD_LETTERS: inputs,
            Metric.TOMBSTONES: inputs,
            Metric.DECISIONS: routes,
            Metric.ACTIONS: ("warn", "mute", "suspend", "lift"),
            Metric.UNREAD: (TOO_LONG, MODEL_FAILED),
            Metric.FLAGS: labels,
            Metric.SCORES: labels,
        }
        self._totals = {
            metric: defaultdict(float, dict.fromkeys(names, 0.0))
            for metric, names in series.items()
        }
        self._floods = {topic: FloodAlarm(topic) for topic in inputs}
        self._shift = ShiftAlarm(list(self._signals()), time.monotonic())

        for metric in series:
            telemetry.watch(metric, partial(self._read, metric))
        telemetry.watch(Metric.FLOOD, self._read_floods)
        shifts = self._shift.shifts
        telemetry.watch(Metric.SHIFT, lambda: {of: one.direction for of, one in shifts.items()})

    @contextmanager
    def batch(self, topic: str, records: Sequence[Record]) -> Iterator[Batch]:
        batch = Batch()
        span: Span = INVALID_SPAN
        if self._spans and records:
            span = self._spans.start(topic, records, time.process_time())
        self._totals[Metric.CONSUMED][topic] += len(records)
        self._under_way.add(batch)
        try:
            yield batch
        except BaseException as error:
            span.set_status(StatusCode.ERROR)
            span.set_attribute("error.type", type(error).__name__)
            raise
        else:
            if records:  # A chunk with none only moves offsets.
                batch.end_stage()
                self._time(topic, records, batch, span)
                self._count(topic, batch)
                self._floods[topic].add(len(records), batch.dead_letters, batch.stage_began)
        finally:
            self._under_way.discard(batch)
            span.end()

    def longest_in(self, stage: Stage) -> float:
        """Seconds, among the batches that are there now."""
        now = time.monotonic()
        return max((now - b.stage_began for b in self._under_way if b.stage == stage), default=0)

    def look_for_shifts(self) -> None:
        messages = int(sum(self._totals[Metric.DECISIONS].values()))
        self._shift.check(self._signals(), messages, time.monotonic())

    def _time(self, topic: str, records: Sequence[Record], batch: Batch, span: Span) -> None:
        record = self._telemetry.record
        for stage, seconds in batch.seconds.items():
            record(Metric.STAGE_DURATION, seconds, stage)
        span.set_attributes({f"comity.stage.{s}.duration": n for s, n in batch.seconds.items()})
        record(Metric.PROCESS_DURATION, sum(batch.seconds.values()), *self._consuming(topic))
        record(Metric.BATCH_SIZE, len(records), topic)
        sample = records[:: 1 + len(records) // _RECORDS_AGED]
        if (oldest := min(map(attrgetter("timestamp"), sample))) > 0:
            record(Metric.EVENT_AGE, max(0, time.time() - oldest / 1000), topic)

    def _count(self, topic: str, batch: Batch) -> None:
        totals = self._totals
        totals[Metric.TOMBSTONES][topic] += batch.tombstones
        totals[Metric.DEAD_LETTERS][topic] += batch.dead_letters
        totals[Metric.SENT][self._topics.dead_letter] += batch.dead_letters
        notable = [one for one in batch.decisions if one.labels or one.route != "pass"]
        routes = Counter[str](one.route for one in notable)
        routes["pass"] += len(batch.decisions) - len(notable)
        for route, name in self._topics.by_route().items():
            totals[Metric.SENT][name] += routes[route]
        self._add(Metric.ACTIONS, Counter(one.action.kind for one in notable if one.action))
        if batch.scores is not None:  # Messages, not verdicts.
            self._add(Metric.DECISIONS, routes)
            self._add(Metric.FLAGS, Counter(label for one in notable for label in one.labels))
            self._add(Metric.UNREAD, Counter(batch.scores.problems.values()))
            sums = np.einsum("ij->j", batch.scores.values).tolist()
            self._add(Metric.SCORES, dict(zip(self._labels, sums, strict=True)))

    def _add(self, metric: Metric, amounts: Mapping[str, float]) -> None:
        totals = self._totals[metric]
        for name, amount in amounts.items():
            totals[name] += amount

    def _signals(self) -> dict[Signal, float]:
        routes = self._totals[Metric.DECISIONS]
        signals = {("decisions", route): routes[route] for route in ("queue", "sanction")}
        for name, metric in (("flags", Metric.FLAGS), ("scores", Metric.SCORES)):
            signals |= {(name, label): self._totals[metric][label] for label in self._labels}
        return signals

    def _read(self, metric: Metric) -> Readings:
        totals = self._totals[metric].copy().items()
        if metric is Metric.CONSUMED:
            return {self._consuming(topic): total for topic, total in totals}
        leading = ("kafka", "send") if metric is Metric.SENT else ()
        return {(*leading, name): total for name, total in totals}

    def _read_floods(self) -> Readings:
        return {(topic,): int(one.is_on(time.monotonic())) for topic, one in self._floods.items()}

    def _consuming(self, topic: str) -> tuple[str, ...]:
        return "kafka", "process", topic, self._group
