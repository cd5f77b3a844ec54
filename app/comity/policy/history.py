"""What is kept about a sender and about each decision. Times are epoch seconds."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from comity.policy.rules import Policy
from comity.records import FORMAT, Decision, Message, Standing, Verdict

_MAX_INCIDENTS = 32
_NEGLIGIBLE = 0.001


def pseudonym(user_id: str) -> str:
    """Stands for a user in key names, and in other users' histories."""
    return blake2b(user_id.encode(errors="surrogatepass"), digest_size=16).hexdigest()


class Incident(Struct, frozen=True):
    """A recent message that reached the floor."""

    decision_id: str
    message_id: str
    at: float
    target: str | None
    added: dict[str, float]
    flagged: bool
    swore: bool


class Strike(Struct, frozen=True):
    """One burst, with each sanctioned decision's message id. It stands while any of them does."""

    at: float
    messages: dict[str, str]


class History(Struct, frozen=True):
    """The counters are as of `clock`, which is event time and never runs backwards."""

    format: Literal[1] = FORMAT
    version: int = 0
    written_at: float = 0
    clock: float = 0
    counters: dict[str, float] = {}
    strikes: tuple[Strike, ...] = ()
    incidents: tuple[Incident, ...] = ()
    erased_at: float | None = None

    def advanced_to(self, at: float, policy: Policy) -> "History":
        if at <= self.clock:
            return self
        fading = _fading(at - self.clock, policy)
        return replace(
            self,
            clock=at,
            counters={label: count * fading for label, count in self.counters.items()},
            # A spent strike is kept a while, so that an edit of its message cannot earn another.
            strikes=tuple(s for s in self.strikes if at - s.at < policy.history_lasts),
            incidents=tuple(i for i in self.incidents if at - i.at < policy.context.recent),
        )

    def aged_to(self, now: float, policy: Policy) -> "History":
        """For showing: as if event time had kept pace with the wall clock since the last write."""
        return self.advanced_to(self.clock + now - self.written_at, policy)

    def strike_count(self, policy: Policy) -> int:
        return sum(self.clock - strike.at < policy.strikes.last for strike in self.strikes)

    def standing(self, policy: Policy) -> Standing:
        counters = {label: round(count, 3) for label, count in self.counters.items()}
        return Standing(self.strike_count(policy), counters)

    def counting(
        self, amounts: Mapping[str, float], at: float, policy: Policy, *, sign: int = 1
    ) -> "History":
        """Add amounts that date from `at`, or take them back, as they have faded since."""
        fading = sign * _fading(self.clock - at, policy)
        counters = dict(self.counters)
        for label, amount in amounts.items():
            counters[label] = counters.get(label, 0) + amount * fading
        return replace(self, counters={k: v for k, v in counters.items() if v >= _NEGLIGIBLE})

    def added_by(self, message_id: str, label: str) -> float:
        """What a message's recent versions have put on a counter."""
        return sum(i.added.get(label, 0) for i in self.incidents if i.message_id == message_id)

    def noting(self, incident: Incident) -> "History":
        return replace(self, incidents=(*self.incidents, incident)[-_MAX_INCIDENTS:])

    def erases(self, message: Message) -> bool:
        return self.erased(min(message.sent_at, message.received_at))

    def erased(self, at: float) -> bool:
        return self.erased_at is not None and at <= self.erased_at


def _fading(seconds: float, policy: Policy) -> float:
    return float(0.5 ** (max(seconds, 0) / policy.context.half_life))


class Remembered(Struct, frozen=True):
    """A decision as first made, what it `added` to the counters and when, and its revisions."""

    format: Literal[1]
    first: Decision
    at: float
    added: dict[str, float]
    revised: Decision | None = None
    verdicts: tuple[Verdict, ...] = ()
    only_reported: bool = False

    @property
    def is_judged(self) -> bool:
        """A report can arrive before its message does, and must not shield it from the policy."""
        return not self.only_reported or bool(self.verdicts)

    @property
    def latest(self) -> Decision:
        return self.revised or self.first


class Outcome(NamedTuple):
    """What to store. `earned_sanction` is true even when the brake held the sanction."""

    remembered: Remembered
    history: History
    earned_sanction: bool = False
