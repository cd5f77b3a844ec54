"""Which decisions wait for a moderator, and how they group into cases. Times are epoch seconds."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from comity.policy import APPEAL, REPORTED, History, Policy, Remembered, apply_verdict
from comity.policy.decide import SELF_HARM
from comity.records import Action, Decision, Verdict, latest_correction

Kind = Literal["flagged", "reported", "self_harm", "appeal", "suspension"]
"""A `confirm` means something different for each, so a case never mixes them."""

MAX_MESSAGES = 20
UNKNOWN_LANGUAGE = "und"


class Counted(Struct, frozen=True):
    """What one decision adds to the overview's figures."""

    day: int
    fields: tuple[str, ...]


class Review(Struct, frozen=True):
    """What the console knows of a decision, beyond the ledger."""

    format: Literal[1]
    case_id: str | None = None
    verdicts: tuple[Verdict, ...] = ()
    """With their notes, and perhaps before the worker has applied them."""
    kept_mute: Verdict | None = None
    """Declining to suspend changes no decision, so it is recorded here and never published."""
    counted: Counted | None = None


class Item(NamedTuple):
    """One decision, with all that is known of it."""

    remembered: Remembered
    review: Review

    @property
    def decision(self) -> Decision:
        return self.remembered.latest

    @property
    def verdicts(self) -> list[Verdict]:
        """Oldest first."""
        kept = [self.review.kept_mute] if self.review.kept_mute else []
        known = (*self.remembered.verdicts, *self.review.verdicts, *kept)
        distinct = {(one.decided_at, one.moderator, one.verdict): one for one in known}
        return sorted(distinct.values(), key=lambda one: one.decided_at)

    @property
    def standing_action(self) -> Action | None:
        return self.decision.standing_action

    @property
    def waits_as(self) -> Kind | None:
        decision, verdicts = self.decision, self.verdicts
        if verdicts and verdicts[-1].verdict != "appeal":
            return None
        if decision.route != "queue":
            return "suspension" if decision.action and decision.action.ask_to_suspend else None
        if decision.has_reason(APPEAL.code) and self.standing_action:
            return "appeal"
        if decision.has_reason(SELF_HARM.code):
            return "self_harm"
        return "reported" if decision.has_reason(REPORTED.code) else "flagged"

    @property
    def awaits_worker(self) -> bool:
        """Whether the latest verdict is published, but not applied yet."""
        if not (self.review.verdicts and self.remembered.verdicts):
            return bool(self.review.verdicts)
        given, applied = self.review.verdicts[-1], self.remembered.verdicts[-1]
        # Times alone would mislead, since a worker whose clock is behind backdates a verdict.
        same = (given.moderator, given.verdict) == (applied.moderator, applied.verdict)
        return given.decided_at > applied.decided_at and not same

    def allows(self, kind: str) -> bool:
        """Outside a case: any sanction can be lifted, and none can be made a suspension."""
        if action := self.standing_action:
            return kind == "overturn" or not (self.waits_as or action.ask_to_suspend)
        self_harm = self.remembered.first.has_reason(SELF_HARM.code)
        return kind == "confirm" and not (self.waits_as or self.awaits_worker or self_harm)

    @property
    def labels(self) -> list[str]:
        """The labels that a plain `confirm` upholds."""
        return latest_correction(self.verdicts, "confirm") or self.remembered.first.flagged_labels

    @property
    def language(self) -> str:
        """`pt` for `pt-BR`. A platform's hint can be any text, and this goes into key names."""
        code = re.match(r"[a-z]{2,3}(?=$|[-_])", (self.decision.lang or "").lower())
        return code[0] if code else UNKNOWN_LANGUAGE


class Member(Struct, frozen=True):
    """What places a decision's case in the queues."""

    priority: int
    labels: list[str]
    language: str
    waiting_since: float
    expires_at: float


class Case(Struct):
    """The decisions from one burst of one sender that still wait, by decision id."""

    format: Literal[1]
    id: str
    sender_id: str
    kind: Kind
    burst_at: float
    members: dict[str, Member]

    @property
    def priority(self) -> int:
        return max(member.priority for member in self.members.values())

    @property
    def opened_at(self) -> float:
        return min(member.waiting_since for member in self.members.values())

    @property
    def expires_at(self) -> float:
        return max(member.expires_at for member in self.members.values())

    @property
    def labels(self) -> list[str]:
        return sorted({label for member in self.members.values() for label in member.labels})

    @property
    def languages(self) -> list[str]:
        return sorted({member.language for member in self.members.values()})

    def has_room_for(self, item: Item, policy: Policy) -> bool:
        """A burst is the policy's, so that confirming a case adds one strike."""
        in_burst = abs(item.remembered.at - self.burst_at) < policy.strikes.burst
        return in_burst and 0 < len(self.members) < MAX_MESSAGES


def foresee(items: Sequence[Item], history: History, now: float, policy: Policy) -> Action | None:
    """What confirming these would bring now. The sender may have gained strikes since."""
    action = None
    for item in items:
        verdict = Verdict(item.decision.decision_id, item.decision.sender_id, "", "confirm", now)
        if outcome := apply_verdict(verdict, item.remembered, history, now, policy):
            history, action = outcome.history, outcome.remembered.latest.action or action
    return action
