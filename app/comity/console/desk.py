"""What a moderator does: open a case, and give verdicts."""

import time
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from comity.console.cases import Case, Item
from comity.console.filing import News, file_news, read_items
from comity.console.queue import Filter, Queue
from comity.console.store import Store
from comity.kafka.outbox import Outbox
from comity.policy import History
from comity.records import FORMAT, Verdict, VerdictEvent, encode
from comity.records.verdict import VerdictKind

Choice = Literal["confirm", "dismiss", "keep"]


class OpenCase(NamedTuple):
    case: Case
    items: list[Item]
    history: History


class Seen(NamedTuple):
    """A message as the moderator's page showed it, and the labels that they left ticked."""

    revision: int
    labels: list[str]


class Desk:
    def __init__(self, store: Store, outbox: Outbox) -> None:
        self.store = store
        self.queue = Queue(store)
        self._outbox = outbox

    async def open(self, case_id: str) -> OpenCase | None:
        """None if nothing in the case waits any more."""
        case = await self.queue.case(case_id)
        if case is None:
            return None
        items, history = await self.look_up(case.sender_id, [*case.members])
        waiting = [item for item in items if item.waits_as == case.kind]
        return OpenCase(case, waiting, history) if waiting else None

    async def look_up(self, sender_id: str, ids: Sequence[str]) -> tuple[list[Item], History]:
        account = (await self.store.ledger.read({sender_id: ids}))[sender_id]
        return await read_items(self.store, account.decisions.values()), account.history

    async def take_next(self, moderator: str, among: Filter) -> str | None:
        while case_id := await self.queue.claim_next(moderator, among, time.time()):
            if await self.open(case_id):
                return case_id
            await self._clear(case_id)
        return None

    async def decide(
        self, moderator: str, case_id: str, choice: Choice, seen: Mapping[str, Seen], note: str
    ) -> bool:
        """Judges only what the moderator saw. False if that has changed, or is another's."""
        if not await self.queue.claim(moderator, case_id, time.time()):
            return False
        opened = await self.open(case_id)
        if opened is None or (choice == "keep" and opened.case.kind != "suspension"):
            return False
        verdicts = []
        for item in opened.items:
            shown = seen.get(item.decision.decision_id)
            if shown and shown.revision == item.decision.revision:
                kind, labels = _meaning(item, choice, shown.labels)
                verdicts.append(verdict_on(item, moderator, kind, labels, note))
        await self.give(verdicts, keeping_mute=choice == "keep")
        return bool(verdicts)

    async def give(self, verdicts: Sequence[Verdict], *, keeping_mute: bool = False) -> None:
        """Kafka has a verdict before its case closes, so a crash in between loses nothing."""
        news = []
        for verdict in verdicts:
            about = News(verdict.sender_id, verdict.decision_id, verdict.decided_at)
            kept = keeping_mute and verdict.verdict == "confirm"
            news.append(
                about._replace(kept_mute=verdict) if kept else about._replace(verdict=verdict)
            )
        topic = self.store.settings.topics.verdicts
        records = [(topic, n.sender_id.encode(), _spell(n.verdict)) for n in news if n.verdict]
        await (await self._outbox.send(records))
        await file_news(self.store, news, time.time())

    async def _clear(self, case_id: str) -> None:
        """The ledger is ahead of the topics, or has forgotten the case's decisions."""
        now = time.time()
        if case := await self.queue.case(case_id):
            await file_news(
                self.store, [News(case.sender_id, one, now) for one in case.members], now
            )
        if not await self.open(case_id):
            await self.queue.drop([case_id])


def verdict_on(
    item: Item, moderator: str, kind: VerdictKind, labels: list[str] | None, note: str
) -> Verdict:
    # In whole milliseconds, like the record's timestamp, so that it reads back the same.
    now = int(time.time() * 1000) / 1000
    decision = item.decision
    return Verdict(
        decision.decision_id, decision.sender_id, moderator, kind, now, labels, note or None
    )


def offered_labels(item: Item) -> list[str]:
    return [*dict.fromkeys([*item.decision.scores, *item.labels])]


def ticked_at_first(item: Item) -> list[str]:
    """Labels on talk of self-harm would earn a strike, so a moderator must choose them."""
    return [] if item.waits_as == "self_harm" else item.labels


def _meaning(item: Item, choice: Choice, ticked: list[str]) -> tuple[VerdictKind, list[str] | None]:
    if choice == "dismiss":
        return "overturn", None
    ticked = [label for label in offered_labels(item) if label in ticked]
    if set(ticked) == set(ticked_at_first(item)):
        return "confirm", None
    return ("confirm", ticked) if ticked else ("overturn", None)


def _spell(verdict: Verdict) -> bytes:
    fields = {name: getattr(verdict, name) for name in verdict.__struct_fields__}
    return encode(VerdictEvent(**fields, format=FORMAT))
