"""Decisions: what Comity says of a message."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

Route = Literal["pass", "queue", "sanction"]


class Action(Struct, frozen=True, omit_defaults=True):
    """What the platform should do to the sender. A `lift` undoes this decision only."""

    kind: Literal["warn", "mute", "suspend", "lift"]
    expires_at: datetime | None
    ask_to_suspend: Annotated[bool, Meta(description="A `confirm` makes it a suspension.")] = False


class Reason(Struct, frozen=True):
    """A rule that fired, as a code and in plain words."""

    code: str
    text: str


class Standing(Struct, frozen=True):
    """The sender's strikes and per-label counters, with this message counted."""

    strikes: int
    counters: dict[str, float]


class Statement(Struct, frozen=True):
    """The statement of reasons, for the platform to show to the sender."""

    measure: str
    facts: str
    rule: str
    automated: Annotated[bool, Meta(description="False once a moderator has decided.")]
    appeal: str


class EarlierMessage(Struct, frozen=True):
    """A message that came before the flagged one in its conversation."""

    sender_id: str
    sent_at: datetime
    text: str


class Decision(Struct, omit_defaults=True, gc=False):
    """The outcome for one message. Keep the highest `revision` of each `decision_id`."""

    format: Literal[1]
    decision_id: str
    revision: int
    message_id: str
    sender_id: str
    conversation_id: str | None
    recipient_id: str | None
    sent_at: datetime
    decided_at: datetime
    route: Route
    scores: dict[str, float]
    labels: list[str]
    model: str
    policy: str
    block: Annotated[bool, Meta(description="Withhold the message.")]
    nudge: Annotated[bool, Meta(description="Ask the recipient whether it bothers them.")]
    surface: str | None = None
    lang: str | None = None
    action: Annotated[
        Action | None, Meta(description="On sanctions, and on appeals, while it still stands.")
    ] = None
    suggested_action: Annotated[
        Action | None, Meta(description="On the queue: what a `confirm` would have brought.")
    ] = None
    statement: Statement | None = None
    reasons: list[Reason] | None = None
    history: Standing | None = None
    text: str | None = None
    span: Annotated[
        tuple[int, int] | None, Meta(description="Code points of `text`; the end is exclusive.")
    ] = None
    priority: Annotated[int | None, Meta(description="0 to 100; the highest goes first.")] = None
    context: list[EarlierMessage] | None = None

    @property
    def standing_action(self) -> Action | None:
        return self.action if self.action and self.action.kind != "lift" else None

    @property
    def flagged_labels(self) -> list[str]:
        """The labels whose rules fired, or else those over the model's thresholds."""
        fired = [reason.code.partition(":")[2] for reason in self.reasons or ()]
        return [*filter(None, fired)] or self.labels

    def has_reason(self, code: str) -> bool:
        return any(reason.code == code for reason in self.reasons or ())
