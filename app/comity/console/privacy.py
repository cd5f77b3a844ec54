"""Who looked at whom, and all that Redis holds on one user: to show it, or to erase it."""

import logging
import secrets
import time
from typing import Any, Literal

from msgspec import Struct, to_builtins
from msgspec.json import decode

from comity.console.context import read_context
from comity.console.filing import read_items, read_reviews
from comity.console.queue import Queue
from comity.console.store import Store
from comity.learning.rows import training_row
from comity.ledger.connection import Command
from comity.policy import pseudonym
from comity.records import FORMAT, Verdict, encode, moment

log = logging.getLogger(__name__)


class View(Struct, frozen=True):
    """A look at a case, or with no `case_id` at the sender's page. `at` is a whole minute."""

    format: Literal[1]
    moderator: str
    case_id: str | None
    at: int


async def record_view(
    store: Store, moderator: str, sender_id: str, case_id: str | None, now: float
) -> None:
    view, key = View(FORMAT, moderator, case_id, int(now // 60 * 60)), _views(store, sender_id)
    await store.run(store.listing(key, encode(view).decode(), now + store.long_life, now))
    log.info("%r viewed case %s of sender %s", moderator, case_id or "-", pseudonym(sender_id))


async def read_views(store: Store, sender_id: str, count: int = 0) -> list[View]:
    """The latest first; all of them, unless `count` is given."""
    views = await store.one("ZREVRANGE", _views(store, sender_id), 0, count - 1)
    return [decode(view, type=View) for view in views]


async def describe_user(store: Store, user_id: str) -> dict[str, Any]:
    """`context` has this user's lines in anyone's case, and no one else's."""
    history = (await store.ledger.read({user_id: ()}))[user_id].history
    standing = history.aged_to(time.time(), store.policy).standing(store.policy)
    items = await read_items(store, await store.ledger.decisions(user_id))
    quoted = await _listed(store, "quoted", user_id)
    contexts = zip(quoted, await read_context(store, quoted), strict=True)
    cases = await Queue(store).cases(await _case_ids(store, user_id))
    return {
        "sender_id": user_id,
        "strikes": standing.strikes,
        "counters": standing.counters,
        "erased_at": history.erased_at and moment(history.erased_at).isoformat(),
        "decisions": [
            to_builtins(item.decision)
            | {"text": item.remembered.first.text, "verdicts": [*map(_dated, item.verdicts)]}
            for item in items
        ],
        "training_rows": [row for item in items if (row := training_row(item.remembered))],
        "cases": [
            {"case_id": case.id, "kind": case.kind, "decision_ids": [*case.members]}
            for case in cases
        ],
        "context": [
            {"decision_id": decision_id, "sent_at": to_builtins(line.sent_at), "text": line.text}
            for decision_id, lines in contexts
            for line in lines
            if line.sender_id == user_id
        ],
        "views": [
            {"at": moment(one.at).isoformat(), "moderator": one.moderator, "case_id": one.case_id}
            for one in await read_views(store, user_id)
        ],
    }


async def erase_user(store: Store, user_id: str) -> None:
    """Erases the ledger's data and the console's. A second try finishes an interrupted one."""
    await store.ledger.erase(user_id, time.time())
    # Any filing that read the ledger before that erasure now conflicts, and reads it again.
    await store.one("SET", store.key("erasures"), secrets.token_hex(8), "EX", store.long_life)

    if case_ids := await _case_ids(store, user_id):
        await Queue(store).drop(case_ids)
    own, quoted = await _listed(store, "reviews", user_id), await _listed(store, "quoted", user_id)
    commands: list[Command] = [
        *(("DEL", store.key("review", one), store.key("context", one)) for one in own),
        *(("HDEL", store.key("context", one), pseudonym(user_id)) for one in quoted),
    ]
    await store.run(commands)
    kinds = ("sender", "reviews", "quoted", "views")
    await store.one("DEL", *(store.user_key(kind, user_id) for kind in kinds))


def _dated(verdict: Verdict) -> dict[str, Any]:
    return {**to_builtins(verdict), "decided_at": moment(verdict.decided_at).isoformat()}


async def _case_ids(store: Store, user_id: str) -> list[str]:
    reviews = await read_reviews(store, await _listed(store, "reviews", user_id))
    return sorted({review.case_id for review in reviews.values() if review.case_id})


async def _listed(store: Store, kind: str, user_id: str) -> list[str]:
    return [one.decode() for one in await store.one("ZRANGE", store.user_key(kind, user_id), 0, -1)]


def _views(store: Store, sender_id: str) -> str:
    return store.user_key("views", sender_id)
