"""Brings cases up to date with the ledger.

A record on a topic only says which decision to look at. Repeats and the order of records therefore
change nothing, and what the ledger has forgotten or erased makes no case.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.json import decode
from msgspec.structs import replace

from comity.console.cases import Case, Item, Kind, Member, Review
from comity.console.context import keep_context
from comity.console.figures import count, recount
from comity.console.queue import Queue
from comity.console.store import Store, if_unchanged
from comity.ledger import Account
from comity.ledger.connection import Command
from comity.policy import Remembered, pseudonym
from comity.records import FORMAT, EarlierMessage, Verdict, encode

_MAX_VERDICTS = 20


class News(NamedTuple):
    """Something happened to a decision at this time."""

    sender_id: str
    decision_id: str
    at: float
    context: Sequence[EarlierMessage] = ()
    verdict: Verdict | None = None
    kept_mute: Verdict | None = None


class _Sender(Struct):
    format: Literal[1] = FORMAT
    version: int = 0
    latest_cases: dict[Kind, str] = {}


async def read_items(store: Store, decisions: Iterable[Remembered]) -> list[Item]:
    """Oldest first."""
    decisions = sorted(decisions, key=lambda one: one.first.sent_at)
    reviews = await read_reviews(store, [one.first.decision_id for one in decisions])
    return [Item(one, reviews.get(one.first.decision_id, Review(FORMAT))) for one in decisions]


async def read_reviews(store: Store, decision_ids: Sequence[str]) -> dict[str, Review]:
    stored = zip(decision_ids, await store.get("review", decision_ids), strict=True)
    return {decision_id: decode(value, type=Review) for decision_id, value in stored if value}


async def file_news(store: Store, news: Iterable[News], now: float) -> None:
    """Read, revise and write; and again for the senders that someone else changed meanwhile."""
    pending: defaultdict[str, list[News]] = defaultdict(list)
    for one in news:
        pending[one.sender_id].append(one)
    while pending:
        writes = await _plan(store, pending, now)
        for sender_id, written in zip(writes, await store.run([*writes.values()]), strict=True):
            if written:
                del pending[sender_id]


async def _plan(store: Store, news: Mapping[str, list[News]], now: float) -> dict[str, Command]:
    # The guards are read before the ledger, so that an erasure is either seen there or conflicts.
    erasures = await store.one("GET", store.key("erasures"))
    guards = dict(zip(news, await store.get("sender", [*map(pseudonym, news)]), strict=True))
    senders = {who: decode(raw, type=_Sender) if raw else _Sender() for who, raw in guards.items()}

    everything = [one for some in news.values() for one in some]
    authors: dict[str, set[str]] = {m.sender_id: set() for one in everything for m in one.context}
    wanted = {who: {one.decision_id for one in some} for who, some in news.items()}
    accounts = await store.ledger.read(authors | wanted)
    reviews = await read_reviews(store, [one.decision_id for one in everything])
    case_ids = {review.case_id for review in reviews.values() if review.case_id}
    case_ids.update(*(sender.latest_cases.values() for sender in senders.values()))
    cases = {case.id: case for case in await Queue(store).cases([*case_ids])}

    writes = {}
    for sender_id, some in news.items():
        filing = _Filing(store, senders[sender_id], accounts, reviews, cases, now)
        for one in some:
            filing.take(one)
        key = store.user_key("sender", sender_id)
        unchanged = {key: guards[sender_id], store.key("erasures"): erasures}
        writes[sender_id] = if_unchanged(unchanged, filing.commands(key))
    return writes


class _Filing:
    """One sender's changes. It revises the reviews and cases that it is given in place."""

    def __init__(
        self,
        store: Store,
        sender: _Sender,
        accounts: Mapping[str, Account],
        reviews: dict[str, Review],
        cases: dict[str, Case],
        now: float,
    ) -> None:
        self._store, self._sender, self._now = store, sender, now
        self._accounts, self._reviews, self._cases = accounts, reviews, cases
        self._cases_before: dict[str, Case | None] = {}
        self._commands: list[Command] = []

    def take(self, news: News) -> None:
        store, now, decision_id = self._store, self._now, news.decision_id
        account = self._accounts[news.sender_id]
        remembered = account.decisions.get(decision_id)
        if remembered is None or account.history.erased(news.at):
            return
        before = self._reviews.get(decision_id)
        item = Item(remembered, _noting(before or Review(FORMAT), news))
        review = replace(item.review, case_id=self._place(item), counted=count(item))
        self._reviews[decision_id] = review

        life = store.ledger.life_of(remembered)
        index = store.user_key("reviews", news.sender_id)
        self._commands += store.listing(index, decision_id, now + life, now)
        self._commands.append(("SET", store.key("review", decision_id), encode(review), "EX", life))
        self._commands += recount(store, before.counted if before else None, review.counted, now)
        context = [
            line
            for line in news.context
            if not self._accounts[line.sender_id].history.erased(
                min(line.sent_at.timestamp(), news.at)
            )
        ]
        self._commands += keep_context(store, decision_id, context, now)

    def commands(self, sender_key: str) -> list[Command]:
        if not self._commands:
            return []
        self._sender.version += 1
        commands = [("SET", sender_key, encode(self._sender), "EX", self._store.long_life)]
        for case_id, before in self._cases_before.items():
            self._commands += Queue(self._store).changes(before, self._cases[case_id], self._now)
        return [*commands, *self._commands]

    def _place(self, item: Item) -> str | None:
        """Puts a decision in the case where it belongs, or in none."""
        decision, kind = item.decision, item.waits_as
        case = self._cases.get(item.review.case_id or "")
        if case and case.kind != kind:
            self._changing(case).members.pop(decision.decision_id, None)
        if kind is None:
            return None
        if case is None or case.kind != kind:
            case = self._case_for(item, kind)
        since = decision.decided_at.timestamp()
        expires_at = since + self._store.ledger.life_of(item.remembered)
        member = Member(decision.priority or 0, item.labels, item.language, since, expires_at)
        self._changing(case).members[decision.decision_id] = member
        return case.id

    def _case_for(self, item: Item, kind: Kind) -> Case:
        latest = self._cases.get(self._sender.latest_cases.get(kind, ""))
        if latest and latest.has_room_for(item, self._store.policy):
            return latest
        sender_id = item.decision.sender_id
        case = Case(FORMAT, secrets.token_hex(8), sender_id, kind, item.remembered.at, {})
        self._cases[case.id], self._cases_before[case.id] = case, None
        self._sender.latest_cases[kind] = case.id
        return case

    def _changing(self, case: Case) -> Case:
        if case.id not in self._cases_before:
            self._cases_before[case.id] = deepcopy(case)
        return case


def _noting(review: Review, news: News) -> Review:
    if news.verdict and news.verdict not in review.verdicts:
        verdicts = sorted((*review.verdicts, news.verdict), key=lambda one: one.decided_at)
        review = replace(review, verdicts=tuple(verdicts[-_MAX_VERDICTS:]))
    return replace(review, kept_mute=news.kept_mute or review.kept_mute)
