"""What both ledgers promise."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from comity.errors import ComityError
from comity.policy import History, Outcome, Remembered, Tally

BRAKE_BUCKETS = 10
"""The brake's window moves in this many steps."""


class LedgerUnavailable(ComityError):
    """The store cannot be used just now. A write may or may not have happened."""


@dataclass(slots=True)
class Account:
    """One sender's history and some of their decisions, as read together at one instant."""

    sender_id: str
    history: History
    decisions: dict[str, Remembered]
    version_read: int = field(init=False)
    changed: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.version_read = self.history.version

    def record(self, outcome: Outcome) -> None:
        decision_id = outcome.remembered.first.decision_id
        self.history = outcome.history
        self.decisions[decision_id] = outcome.remembered
        self.changed.add(decision_id)


class Ledger(Protocol):
    async def read(self, wanted: Mapping[str, Collection[str]]) -> dict[str, Account]:
        """Each sender's account, with those of the wanted decision ids that are remembered."""

    async def write(self, accounts: Sequence[Account], now: float) -> set[str]:
        """Store each account whole, if its history is as it was read. Returns the other senders.

        A write whose reply was lost can be reported as a conflict; reading again shows it.
        """

    async def decisions(self, sender_id: str) -> list[Remembered]:
        """Everything remembered about a sender, in no set order."""

    async def erase(self, sender_id: str, now: float) -> None:
        """Forget a sender, and leave only `erased_at`. Writes under way then conflict."""

    async def tally(self, messages: int, senders: Collection[str], now: float) -> Tally:
        """Add to the brake's shared window, and return its totals.

        The window is exact to a tenth of its length. A lost reply may count messages twice.
        """
