"""A batch's span, linked to the traces that its records came from."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from opentelemetry.sdk.trace import SpanLimits
from opentelemetry.trace import Link, Span, SpanContext, SpanKind, TraceFlags, Tracer

# Making and exporting a link costs as much as several messages. So they are rationed by the
# work that the process does, which keeps their share of it under 1%. A trickle is linked in full.
LINKS_PER_CPU_SECOND = 40
LINKS_PER_BATCH = 1
_PARENT = re.compile(rb"00-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-[0-9a-f]{2}")
_SAMPLED_ENDINGS = frozenset(b"13579bdf")
_SAMPLED_FLAG = TraceFlags(TraceFlags.SAMPLED)


class BatchSpans:
    def __init__(self, tracer: Tracer, group: str) -> None:
        self._tracer, self._group = tracer, group
        self._most_links = SpanLimits().max_links or 0
        self._allowance, self._allowed_at = float(self._most_links), 0.0

    def start(self, topic: str, records: Sequence[Any], cpu_seconds: float) -> Span:
        earned = LINKS_PER_BATCH + (cpu_seconds - self._allowed_at) * LINKS_PER_CPU_SECOND
        allowance = min(self._allowance + earned, self._most_links)
        links = list(islice(_links(records), int(allowance)))
        self._allowance, self._allowed_at = allowance - len(links), cpu_seconds
        return self._tracer.start_span(
            f"process {topic}",
            kind=SpanKind.CONSUMER,
            attributes={
                "messaging.system": "kafka",
                "messaging.operation.name": "process",
                "messaging.operation.type": "process",
                "messaging.destination.name": topic,
                "messaging.consumer.group.name": self._group,
                "messaging.batch.message_count": len(records),
            },
            links=links,
        )


def _links(records: Iterable[Any]) -> Iterator[Link]:
    """An unsampled trace was never stored, so a link to it would lead nowhere.

    `tracestate` and baggage are left behind, since they can hold anything.
    """
    for record in records:
        for name, value in record.headers:
            if (
                name == "traceparent"
                and value
                and value[-1] in _SAMPLED_ENDINGS  # Far cheaper than the pattern.
                and (found := _PARENT.fullmatch(value))
            ):
                context = SpanContext(int(found[1], 16), int(found[2], 16), True, _SAMPLED_FLAG)
                place = {
                    "messaging.destination.partition.id": str(record.partition),
                    "messaging.kafka.offset": record.offset,
                }
                yield Link(context, place)
