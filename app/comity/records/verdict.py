"""Verdicts: what a moderator says of a decision."""

from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec

from comity.records.wire import Id, Name, convert, epoch_seconds, load_object

VerdictKind = Literal["confirm", "overturn", "appeal"]
# A decision repeats its labels three times, and must still fit in one Kafka record.
Label = Annotated[str, msgspec.Meta(min_length=1, max_length=100)]


class VerdictEvent(msgspec.Struct, omit_defaults=True):
    """A moderator's verdict, as published. The latest one for a decision wins."""

    decision_id: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
    sender_id: Id
    moderator: Id
    verdict: VerdictKind
    decided_at: Annotated[
        Name | float | None, msgspec.Meta(description="The default is the record's timestamp.")
    ] = None
    labels: Annotated[
        Annotated[list[Label], msgspec.Meta(max_length=100)] | None,
        msgspec.Meta(description="The labels that the message should have had."),
    ] = None
    note: Annotated[str, msgspec.Meta(max_length=10_000)] | None = None
    format: Literal[1] | None = None


class Verdict(msgspec.Struct, frozen=True):
    """A checked verdict. `decided_at` is in epoch seconds."""

    decision_id: str
    sender_id: str
    moderator: str
    verdict: VerdictKind
    decided_at: float
    labels: list[str] | None = None
    note: str | None = None


def latest_correction(verdicts: Sequence[Verdict], kind: VerdictKind) -> list[str]:
    """The labels from the last verdict of that kind to give any. The verdicts are oldest first."""
    given = (one.labels for one in reversed(verdicts) if one.labels and one.verdict == kind)
    return next(given, [])


def parse_verdict(value: bytes, received_at: float) -> Verdict:
    """Raises BadRecord, and nothing else, whatever the bytes."""
    event = convert(load_object(value), VerdictEvent, prose="note")
    decided_at = epoch_seconds(event.decided_at, "decided_at") if event.decided_at else received_at
    return Verdict(
        event.decision_id,
        str(event.sender_id),
        str(event.moderator),
        event.verdict,
        # A verdict dated in the future would beat every later one.
        min(decided_at, received_at),
        event.labels,
        event.note,
    )
