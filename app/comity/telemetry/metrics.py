"""Every metric, defined once. The docs, the alerts and the dashboard are checked against it."""

from enum import Enum
from typing import Literal, NamedTuple

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_AGES = (*_SECONDS[3:], 120, 300, 900, 3600, 21_600, 86_400)
_SIZES = (1, 4, 16, 64, 256, 1024, 2048)

_TOPIC = "messaging.destination.name"
_OPERATION = ("messaging.system", "messaging.operation.name")
_CONSUMER = (*_OPERATION, _TOPIC, "messaging.consumer.group.name")


class Definition(NamedTuple):
    name: str
    kind: Literal["counter", "gauge", "histogram"]
    description: str
    attributes: tuple[str, ...] = ()
    unit: str = ""
    buckets: tuple[float, ...] = ()


class Metric(Enum):
    """Names outside `comity.` are OpenTelemetry's semantic conventions."""

    CONSUMED = Definition(
        "messaging.client.consumed.messages", "counter", "Records fetched.", _CONSUMER, "{message}"
    )
    SENT = Definition(
        "messaging.client.sent.messages",
        "counter",
        "Records sent, and confirmed by the broker.",
        (*_OPERATION, _TOPIC),
        "{message}",
    )
    PROCESS_DURATION = Definition(
        "messaging.process.duration",
        "histogram",
        "A batch's time from parsing to confirmation.",
        _CONSUMER,
        "s",
        _SECONDS,
    )
    STAGE_DURATION = Definition(
        "comity.stage.duration",
        "histogram",
        "A batch's time in one stage, with its wait for that stage.",
        ("stage",),
        "s",
        _SECONDS,
    )
    BATCH_SIZE = Definition(
        "comity.batch.size", "histogram", "Records in a batch.", (_TOPIC,), "{message}", _SIZES
    )
    EVENT_AGE = Definition(
        "comity.event.age",
        "histogram",
        "The age of a batch's oldest record when the batch is confirmed.",
        (_TOPIC,),
        "s",
        _AGES,
    )
    LAG = Definition(
        "comity.lag",
        "gauge",
        "Offsets after the last confirmed one, in each partition that this worker holds.",
        (_TOPIC, "messaging.destination.partition.id"),
        "{message}",
    )
    DECISIONS = Definition(
        "comity.decisions", "counter", "Decisions on messages, with repeats.", ("route",)
    )
    ACTIONS = Definition(
        "comity.actions", "counter", "Warnings, mutes, suspensions and lifts sent.", ("kind",)
    )
    FLAGS = Definition(
        "comity.flags", "counter", "Messages at or over a label's threshold.", ("label",)
    )
    SCORES = Definition(
        "comity.scores",
        "counter",
        "The sum of a label's scores. Divide it by decisions for the mean.",
        ("label",),
    )
    UNREAD = Definition(
        "comity.unread", "counter", "Texts that were too long, or failed the model.", ("problem",)
    )
    DEAD_LETTERS = Definition(
        "comity.dead_letters", "counter", "Unusable records, by their source.", (_TOPIC,)
    )
    TOMBSTONES = Definition(
        "comity.tombstones", "counter", "Records with no value, which are skipped.", (_TOPIC,)
    )
    FLOOD = Definition(
        "comity.dead_letter_flood",
        "gauge",
        "1 while most of a topic's records are unusable.",
        (_TOPIC,),
    )
    SHIFT = Definition(
        "comity.shift",
        "gauge",
        "1 while a rate is far above its usual level, and -1 while far below.",
        ("signal", "subject"),
    )
    BRAKE = Definition("comity.brake", "gauge", "1 while the brake holds sanctions back.")
    WAITING = Definition(
        "comity.waiting", "gauge", "1 while the worker waits for a service.", ("service",)
    )
    READY = Definition("comity.ready", "gauge", "1 while the readiness probe passes.")
    IN_USE = Definition(
        "comity.in_use", "gauge", "Always 1: what is deciding.", ("model", "policy", "device")
    )
    HTTP_DURATION = Definition(
        "http.server.request.duration",
        "histogram",
        "The API's time for a request.",
        ("http.request.method", "http.route", "http.response.status_code"),
        "s",
        _SECONDS,
    )
    API_ADVICE = Definition(
        "comity.api.advice", "counter", "Texts that the API checked, by its advice.", ("advice",)
    )
    API_BATCH_SIZE = Definition(
        "comity.api.batch.size",
        "histogram",
        "Texts in one of the API's batches.",
        ("lane",),
        "{message}",
        _SIZES,
    )

    @property
    def in_prometheus(self) -> str:
        """A histogram's series add `_bucket`, `_sum` and `_count` to this."""
        name, kind, _, _, unit, _ = self.value
        return name.replace(".", "_") + "_seconds" * (unit == "s") + "_total" * (kind == "counter")
