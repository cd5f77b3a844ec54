"""The brake on automatic sanctions."""

from typing import NamedTuple

from comity.policy.rules import Brake


class Tally(NamedTuple):
    """Within the brake's window: all messages, and the distinct senders who earned a sanction.

    Senders count even while the brake holds their sanctions, so it stays on until the cause ends.
    """

    messages: int = 0
    senders: int = 0

    def trips(self, brake: Brake) -> bool:
        return self.messages >= brake.min_messages and self.senders > brake.share * self.messages
