"""The console's keys in Redis. All expire, and all share one hash slot, under PREFIX:{console}.

case:ID           Case
review:DECISION   Review
context:DECISION  earlier messages, a field for each author
sender:USER       the version that guards a sender's cases and reviews, and their latest cases
reviews:USER      decision ids, scored by expiry
quoted:USER       the decisions whose context has this user's lines, scored by expiry
views:USER        who looked at this user, scored by time
queue:LABEL:LANG  case ids, worst first; either part may be empty
queues            those keys' endings, scored by expiry
opened, expiring  case ids, scored by time
claims            each moderator's case, and until when
skips:MODERATOR   case ids, scored by expiry
figures:DAY       counts for the overview
session:HASH      a moderator's sign-in
erasures          changes with each erasure

USER and MODERATOR are hashes. Records carry a `format`, and the prefix has one for the indexes.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

from comity.ledger.connection import Command, RedisConnection, connect_redis
from comity.ledger.redis import RedisLedger
from comity.policy import Policy, load_policy, pseudonym
from comity.settings import Settings

ResultT = TypeVar("ResultT")

DAY = 86_400

# KEYS: the guards, then each command's. ARGV: how many guards, their values, then each command as
# its number of arguments, its name and those arguments.
_IF_UNCHANGED = """
local guards = tonumber(ARGV[1])
for key = 1, guards do
    if (redis.call('GET', KEYS[key]) or '') ~= ARGV[key + 1] then return 0 end
end
local at = guards + 2
for key = guards + 1, #KEYS do
    local last = at + 1 + ARGV[at]
    redis.call(ARGV[at + 1], KEYS[key], unpack(ARGV, at + 2, last))
    at = last + 1
end
return 1
"""


class Store:
    def __init__(self, redis: RedisConnection, settings: Settings, policy: Policy) -> None:
        self.run = redis.run
        self.ledger = RedisLedger(redis, settings, policy)
        self.settings = settings
        self.policy = policy
        self.short_life, self.long_life = self.ledger.short_life, self.ledger.long_life

    def key(self, *parts: str) -> str:
        return ":".join((self.settings.key_prefix, "{console}", "1", *parts))

    def user_key(self, kind: str, user_id: str) -> str:
        return self.key(kind, pseudonym(user_id))

    async def one(self, *command: str | bytes | float) -> Any:
        return (await self.run([command]))[0]

    async def get(self, kind: str, ids: Sequence[str]) -> list[bytes | None]:
        return await self.one("MGET", *(self.key(kind, one) for one in ids)) if ids else []

    def listing(self, key: str, member: str, expires_at: float, now: float) -> list[Command]:
        """Adds to an index that is scored by expiry, and drops what has expired from it."""
        return [
            ("ZADD", key, "GT", expires_at, member),
            ("ZREMRANGEBYSCORE", key, "-inf", now - DAY),
            ("EXPIRE", key, self.long_life + DAY),
        ]


async def with_store(
    work: Callable[[Store, str], Awaitable[ResultT]], user_id: str, settings: Settings
) -> ResultT:
    """Connects for one piece of work."""
    async with connect_redis(settings) as redis:
        return await work(Store(redis, settings, load_policy(settings.policy)), user_id)


def if_unchanged(guards: Mapping[str, bytes | None], commands: Sequence[Command]) -> Command:
    """Runs one-key commands as a whole, if each guard still has its value. Replies 1 or 0."""
    keys = [*guards, *(command[1] for command in commands)]
    values = [value or b"" for value in guards.values()]
    arguments = [part for name, _, *rest in commands for part in (len(rest), name, *rest)]
    return ("EVAL", _IF_UNCHANGED, len(keys), *keys, len(guards), *values, *arguments)
