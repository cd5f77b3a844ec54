"""How often moderators overturn each rule and language, and how often they agree."""

from collections import Counter
from typing import NamedTuple

from comity.console.cases import Counted, Item
from comity.console.store import DAY, Store
from comity.ledger.connection import Command

DAYS = 30


class Rate(NamedTuple):
    name: str
    part: int
    whole: int


class Figures(NamedTuple):
    overturned: Rate
    by_rule: list[Rate]
    by_language: list[Rate]
    agreed: Rate


def count(item: Item) -> Counted | None:
    """A decision counts once, by its latest verdict, on that verdict's day."""
    judged = [one for one in item.verdicts if one.verdict != "appeal"]
    if not judged:
        return None
    last = judged[-1]
    rules = [f"rule:{reason.code}" for reason in item.remembered.first.reasons or ()]
    groups = ["all:", f"language:{item.language}", *rules]
    fields = [f"{last.verdict}:{group}" for group in groups]
    if others := [one for one in judged if one.moderator != last.moderator]:
        fields.append("agreed" if others[-1].verdict == last.verdict else "disagreed")
    return Counted(int(last.decided_at // DAY), tuple(fields))


def recount(store: Store, old: Counted | None, new: Counted | None, now: float) -> list[Command]:
    commands: list[Command] = []
    for counted, step in ((old, -1), (new, 1)) if old != new else ():
        if counted and counted.day > now // DAY - DAYS:
            key = store.key("figures", str(counted.day))
            commands += [("HINCRBY", key, field, step) for field in counted.fields]
            commands.append(("EXPIRE", key, (DAYS + 1) * DAY))
    return commands


async def read_figures(store: Store, now: float) -> Figures:
    days = (str(int(now // DAY) - back) for back in range(DAYS))
    totals: Counter[str] = Counter()
    for day in await store.run([("HGETALL", store.key("figures", day)) for day in days]):
        totals.update({field.decode(): int(number) for field, number in day.items()})

    def rate(kind: str, name: str) -> Rate:
        overturned = totals[f"overturn:{kind}:{name}"]
        return Rate(name, overturned, overturned + totals[f"confirm:{kind}:{name}"])

    def rates(kind: str) -> list[Rate]:
        fields = (field.split(":", 2) for field in +totals)
        names = {field[2] for field in fields if field[1:2] == [kind]}
        return sorted((rate(kind, name) for name in names), key=lambda one: (-one.whole, one.name))

    agreed = Rate("", totals["agreed"], totals["agreed"] + totals["disagreed"])
    return Figures(rate("all", ""), rates("rule"), rates("language"), agreed)
