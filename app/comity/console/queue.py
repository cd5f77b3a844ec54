"""Open cases, worst first, and who has claimed which."""

from itertools import product
from math import ceil
from typing import NamedTuple

from msgspec.json import decode

from comity.console.cases import Case
from comity.console.store import Store
from comity.ledger.connection import Command
from comity.records import encode

SKIP_SECONDS = 3600
_RANKS_PER_PRIORITY = 1e10  # More than any time in seconds, so time only breaks ties.
_SWEEP = 500

# KEYS: claims, a queue, skips. ARGV: moderator, now, the claim's end, its life, a case or ''.
# It steps over only what is claimed or skipped, so the queue's length does not matter.
_CLAIM = """
local moderator, now, wanted = ARGV[1], tonumber(ARGV[2]), ARGV[5]
local holders, held, claims = {}, nil, redis.call('HGETALL', KEYS[1])
for at = 1, #claims, 2 do
    local ends, case = string.match(claims[at + 1], '(%S+) (%S+)')
    if tonumber(ends) <= now then redis.call('HDEL', KEYS[1], claims[at])
    elseif claims[at] == moderator then held = case
    else holders[case] = true end
end
local function take(case)
    if holders[case] or not redis.call('ZSCORE', KEYS[2], case) then return false end
    redis.call('HSET', KEYS[1], moderator, ARGV[3] .. ' ' .. case)
    redis.call('EXPIRE', KEYS[1], ARGV[4])
    return case
end
if wanted ~= '' then return take(wanted) end
if held and take(held) then return held end
redis.call('HDEL', KEYS[1], moderator)
redis.call('ZREMRANGEBYSCORE', KEYS[3], '-inf', now)
for start = 0, redis.call('ZCARD', KEYS[2]) - 1, 32 do
    for _, case in ipairs(redis.call('ZRANGE', KEYS[2], start, start + 31)) do
        if not redis.call('ZSCORE', KEYS[3], case) and take(case) then return case end
    end
end
return false
"""


class Filter(NamedTuple):
    """An empty part matches every case."""

    label: str = ""
    lang: str = ""

    def __str__(self) -> str:
        return f"{self.label}:{self.lang}"


EVERYTHING = Filter()


class Queue:
    """A moderator holds one claim at a time. Each filter has a sorted set of its own."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def case(self, case_id: str) -> Case | None:
        return next(iter(await self.cases([case_id])), None)

    async def cases(self, case_ids: list[str]) -> list[Case]:
        return [decode(one, type=Case) for one in await self._store.get("case", case_ids) if one]

    async def worst(self, among: Filter, count: int) -> list[Case]:
        ids = await self._store.one("ZRANGE", self._key(among), 0, count - 1)
        return await self.cases([case_id.decode() for case_id in ids])

    async def length(self, among: Filter = EVERYTHING) -> int:
        return int(await self._store.one("ZCARD", self._key(among)))

    async def oldest(self) -> Case | None:
        ids = await self._store.one("ZRANGE", self._store.key("opened"), 0, 0)
        return await self.case(ids[0].decode()) if ids else None

    async def filters(self) -> list[Filter]:
        """Those that have had a case."""
        names = await self._store.one("ZRANGE", self._store.key("queues"), 0, -1)
        return [Filter(*name.decode().rsplit(":", 1)) for name in names]

    async def holders(self, now: float) -> dict[str, str]:
        """The moderator of each claimed case."""
        claims = await self._store.one("HGETALL", self._store.key("claims"))
        parts = ((name.decode(), *claim.decode().split()) for name, claim in claims.items())
        return {case_id: name for name, ends, case_id in parts if float(ends) > now}

    async def claim(self, moderator: str, case_id: str, now: float) -> bool:
        """False if the case is closed, or another moderator's."""
        return bool(case_id and await self._claim(moderator, EVERYTHING, case_id, now))

    async def claim_next(self, moderator: str, among: Filter, now: float) -> str | None:
        """The case that the moderator holds already, or else the worst that is free."""
        return await self._claim(moderator, among, "", now)

    async def release(self, moderator: str) -> None:
        await self._store.one("HDEL", self._store.key("claims"), moderator)

    async def skip(self, moderator: str, case_id: str, now: float) -> None:
        """Leaves a case to the others for a while."""
        skips = self._store.user_key("skips", moderator)
        await self._store.run(
            [("ZADD", skips, now + SKIP_SECONDS, case_id), ("EXPIRE", skips, SKIP_SECONDS)]
        )
        await self.release(moderator)

    async def sweep(self, now: float) -> None:
        """Drops the cases whose decisions the ledger has forgotten, since no verdict can apply."""
        due = ("ZRANGEBYSCORE", self._store.key("expiring"), "-inf", now, "LIMIT", 0, _SWEEP)
        while ids := await self._store.one(*due):
            await self.drop([case_id.decode() for case_id in ids])

    async def drop(self, case_ids: list[str]) -> None:
        """Takes cases out of every queue, even if their own records are gone."""
        key = self._store.key
        indexes = [*map(self._key, await self.filters()), key("opened"), key("expiring")]
        records: list[Command] = [("DEL", key("case", case_id)) for case_id in case_ids]
        await self._store.run([*records, *(("ZREM", index, *case_ids) for index in indexes)])

    def changes(self, before: Case | None, case: Case, now: float) -> list[Command]:
        """The commands that store a case, or close it if it has no members left."""
        store, key = self._store, self._store.key
        was, places = self._places(before), self._places(case)
        commands: list[Command] = [("ZREM", index, case.id) for index in was.keys() - places.keys()]
        if not case.members:
            return [*commands, ("DEL", key("case", case.id))]
        life = max(ceil(case.expires_at - now), 1)
        commands.append(("SET", key("case", case.id), encode(case), "EX", life))
        for index, score in places.items():
            commands += [("ZADD", index, score, case.id), ("EXPIRE", index, store.long_life)]
        for among in _filters(case):
            commands += store.listing(key("queues"), str(among), now + store.long_life, now)
        return commands

    def _places(self, case: Case | None) -> dict[str, float]:
        if not (case and case.members):
            return {}
        # At equal priority, someone who may be in danger comes before a sanction already in force.
        urgency = case.priority - 0.5 * (case.kind in ("appeal", "suspension"))
        rank = case.opened_at - urgency * _RANKS_PER_PRIORITY
        return dict.fromkeys(map(self._key, _filters(case)), rank) | {
            self._store.key("opened"): case.opened_at,
            self._store.key("expiring"): case.expires_at,
        }

    async def _claim(self, moderator: str, among: Filter, case_id: str, now: float) -> str | None:
        store, seconds = self._store, self._store.settings.console_claim_seconds
        keys = (store.key("claims"), self._key(among), store.user_key("skips", moderator))
        terms = (moderator, now, now + seconds, ceil(seconds), case_id)
        claimed = await store.one("EVAL", _CLAIM, len(keys), *keys, *terms)
        return claimed.decode() if claimed else None

    def _key(self, among: Filter) -> str:
        return self._store.key("queue", str(among))


def _filters(case: Case) -> list[Filter]:
    return [Filter(*parts) for parts in product(("", *case.labels), ("", *case.languages))]
