"""The messages before a flagged one, kept by author so that each author's can be erased."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.json import decode

from comity.console.store import Store
from comity.ledger.connection import Command
from comity.policy import pseudonym
from comity.records import FORMAT, EarlierMessage, encode


class _Lines(Struct, frozen=True):
    """One author's messages, by their place in the conversation."""

    format: Literal[1]
    messages: dict[int, EarlierMessage]


def keep_context(
    store: Store, decision_id: str, messages: Sequence[EarlierMessage], now: float
) -> list[Command]:
    by_author: defaultdict[str, dict[int, EarlierMessage]] = defaultdict(dict)
    for place, message in enumerate(messages):
        by_author[message.sender_id][place] = message
    key, life = store.key("context", decision_id), store.short_life
    commands: list[Command] = []
    for author, lines in by_author.items():
        # A repeat of the message comes with whatever was said just before the repeat.
        commands.append(("HSETNX", key, pseudonym(author), encode(_Lines(FORMAT, lines))))
        commands += store.listing(store.user_key("quoted", author), decision_id, now + life, now)
    return [*commands, ("EXPIRE", key, life)] if commands else []


async def read_context(store: Store, decision_ids: Sequence[str]) -> list[list[EarlierMessage]]:
    contexts = []
    for authors in await store.run([("HVALS", store.key("context", one)) for one in decision_ids]):
        placed = [line for one in authors for line in decode(one, type=_Lines).messages.items()]
        contexts.append([message for _, message in sorted(placed, key=lambda line: line[0])])
    return contexts
