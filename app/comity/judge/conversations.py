"""The last few messages of each conversation, in memory only, so harmless text is never stored."""

from collections import OrderedDict
from collections.abc import Container, Sequence

from comity.records import Message

MAX_CONVERSATIONS = 10_000
MAX_CHARACTERS = 500
LIFE_SECONDS = 900

Line = tuple[str, str, float, str]
"""A message's sender, id, time and text."""

_Key = str | tuple[str, str]


class Conversations:
    def __init__(self, length: int) -> None:
        self._length = length
        self._recent: OrderedDict[_Key, tuple[float, tuple[Line, ...]]] = OrderedDict()

    def follow(
        self, messages: Sequence[Message], wanted: Container[int], now: float
    ) -> dict[int, list[Line]]:
        """Note the messages in order. Returns what came before those at the wanted positions."""
        before: dict[int, list[Line]] = {}
        if not self._length:
            return before
        self.forget_old(now)
        recent, length = self._recent, self._length
        for position, message in enumerate(messages):
            sender, recipient = message.sender_id, message.recipient_id
            key: _Key | None = message.conversation_id
            if key is None:
                if recipient is None:
                    continue
                key = (sender, recipient) if sender < recipient else (recipient, sender)
            lines = recent.pop(key, (0, ()))[1]
            at = min(message.sent_at, message.received_at)
            line = (sender, message.id, at, message.text[:MAX_CHARACTERS])
            if position in wanted:  # After a repeat, the buffer can hold later lines, and doubles.
                earlier = (one for one in lines if one[2] <= at and one[:2] != line[:2])
                before[position] = list(dict.fromkeys(earlier))
            recent[key] = now, (*lines, line)[-length:]
        for _ in range(len(recent) - MAX_CONVERSATIONS):
            recent.popitem(last=False)
        return before

    def forget_old(self, now: float) -> None:
        recent = self._recent
        while recent and now - next(iter(recent.values()))[0] > LIFE_SECONDS:
            recent.popitem(last=False)
