"""The messages that the benchmarks send, all with distinct texts."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from random import Random
from typing import Any

from comity.files import read_rows

Event = dict[str, Any]

_WRITTEN = Path(__file__).parents[1] / "models/written"
_FIELDS = ("sender_id", "recipient_id", "conversation_id", "text")


@dataclass(frozen=True)
class Traffic:
    """`events` are shuffled, so that a slow peer's short sample is like the whole."""

    events: list[Event]
    toxic: list[Event]

    def take(self, count: int) -> list[Event]:
        return list(islice(self.endless(), count))

    def endless(self) -> Iterator[Event]:
        """Past the file's end, a number keeps each text distinct, so that no cache helps."""
        yield from self.events
        for number, event in enumerate(cycle(self.events)):
            yield event | {"text": f"{event['text']} {number}"}

    def raid(self, senders: int | None = None) -> list[Event]:
        """Every toxic message, and as many others. The raiders may be spread over `senders`."""
        toxic = self.toxic
        if senders:
            toxic = [one | {"sender_id": f"raider-{n % senders}"} for n, one in enumerate(toxic)]
        texts = {one["text"] for one in toxic}
        others = islice((one for one in self.events if one["text"] not in texts), len(toxic))
        return [event for pair in zip(toxic, others, strict=False) for event in pair]


def load_traffic(path: Path | None) -> Traffic:
    """A row is toxic if its `truth` or `labels` say so. With no file: the model's written rows."""
    paths = [path] if path else sorted(_WRITTEN.glob("*.jsonl"))
    rows = {row.fields["text"]: row.fields for one in paths for row in read_rows(one) if row.fields}
    harmless, toxic = [], []
    for number, row in enumerate(rows.values()):
        event = {"sender_id": f"user-{number % 5000}"} | {k: row[k] for k in _FIELDS if k in row}
        labels = row.get("truth") or row.get("labels") or {}
        (toxic if labels.get("toxic", 0) >= 0.5 else harmless).append(event)
    random = Random(0)
    random.shuffle(toxic)
    events = harmless + (toxic if path else toxic[: len(harmless) // 40])
    random.shuffle(events)
    return Traffic(events, toxic)


def as_line(event: Event, number: int) -> bytes:
    return json.dumps(event | {"id": str(number)}, ensure_ascii=False).encode()
