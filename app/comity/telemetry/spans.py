"""A batch's span, linked to the traces that its records came from."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from opentelemetry.trace import Link, Span, SpanContext, SpanKind, TraceFlags, Tracer

# A link costs several times what a message does, so the SDK's own limit of 128 is too dear.
_DEFAULT_LINKS = 16
_PARENT = re.compile(rb"00-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-[0-9a-f]{2}")
_SAMPLED_ENDINGS = frozenset(b"13579bdf")
_SAMPLED_FLAG = TraceFlags(TraceFlags.SAMPLED)


class BatchSpans:
    def __init__(self, tracer: Tracer, group: str) -> None:
        self._tracer, self._group = tracer, group
        limit = os.environ.get("OTEL_SPAN_LINK_COUNT_LIMIT", "").strip()
        self._max_links = int(limit) if limit.isdecimal() else _DEFAULT_LINKS

    def start(self, topic: str, records: Sequence[Any]) -> Span:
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
            links=list(islice(_links(records), self._max_links)),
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
