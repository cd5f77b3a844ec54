"""This replica's share of the brake's tally."""

from comity.ledger import Ledger
from comity.policy import Policy, Tally


class Traffic:
    """Counts between visits to the ledger, so that harmless messages never wait for it."""

    def __init__(self, ledger: Ledger, policy: Policy) -> None:
        self._ledger = ledger
        self._brake = policy.brake
        self._shared = Tally()
        self._messages = 0
        self._senders: set[str] = set()

    def count(self, messages: int) -> None:
        self._messages += messages

    def earned_sanction(self, sender_id: str) -> None:
        self._senders.add(sender_id)

    def braking(self, ahead: int = 0) -> bool:
        """Whether the brake is on, `ahead` messages into a batch that is not counted yet."""
        messages = self._shared.messages + self._messages + ahead
        return Tally(messages, self._shared.senders + len(self._senders)).trips(self._brake)

    async def share(self, now: float) -> None:
        messages, senders = self._messages, self._senders
        self._messages, self._senders = 0, set()
        self._shared = Tally(self._shared.messages + messages, self._shared.senders + len(senders))
        self._shared = await self._ledger.tally(messages, senders, now)
