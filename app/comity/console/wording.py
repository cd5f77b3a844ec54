"""Times, sanctions and conversations, as the pages show them."""

from collections.abc import Sequence
from typing import NamedTuple

from comity.console.cases import Item
from comity.records import Action, EarlierMessage

KINDS = {
    "flagged": "Flagged",
    "reported": "Reported",
    "self_harm": "Possible self-harm",
    "appeal": "Appeal",
    "suspension": "Suspend?",
}

ACTIONS = {"warn": "Warning", "mute": "Mute", "suspend": "Suspension", "lift": "Lifted"}

NOTICES = {
    "confirm": "Confirmed.",
    "dismiss": "Dismissed.",
    "keep": "Closed, and the mute stays.",
    "skip": "Skipped. It is left to the others for an hour.",
    "sent": "Your verdict is recorded.",
    "taken": "Nothing was recorded: that case has changed, or another moderator has it.",
    "changed": "Nothing was recorded: that decision has changed since you loaded the page.",
    "none": "No case is free just now.",
    "closed": "That case is closed.",
}

_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


class Turn(NamedTuple):
    """A flagged message, after those of its earlier messages that are not on the page yet."""

    before: list[EarlierMessage]
    item: Item


def transcript(items: Sequence[Item], contexts: Sequence[Sequence[EarlierMessage]]) -> list[Turn]:
    flagged = [item.remembered.first for item in items]
    shown: set[EarlierMessage] = set()

    def is_new(line: EarlierMessage) -> bool:
        return line not in shown and not any(
            (one.sender_id, one.sent_at) == (line.sender_id, line.sent_at)
            and (one.text or "").startswith(line.text)
            for one in flagged
        )

    turns = []
    for item, context in zip(items, contexts, strict=True):
        turns.append(Turn([*filter(is_new, context)], item))
        shown.update(context)
    return turns


def duration(seconds: float) -> str:
    for unit, length in _UNITS:
        if seconds >= 0.99 * length:
            count = round(seconds / length)
            return f"{count} {unit}{'s' * (count != 1)}"
    return "under a minute"


def measure(action: Action, start: float) -> str:
    """Such as `Mute for 1 hour`."""
    if action.expires_at is None:
        return ACTIONS[action.kind]
    return f"{ACTIONS[action.kind]} for {duration(action.expires_at.timestamp() - start)}"


def rule(code: str) -> str:
    """Such as `identity hate (queue)` for `queue:identity_hate`."""
    route, _, label = code.replace("_", " ").partition(":")
    return f"{label} ({route})" if label else route
