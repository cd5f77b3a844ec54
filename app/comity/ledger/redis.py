"""The ledger in Redis. Every key expires, and one sender's keys share a hash slot.

PREFIX:{SENDER}:history      History, in JSON. SENDER is a hash of the id.
PREFIX:{SENDER}:decision:ID  Remembered, in JSON
PREFIX:{SENDER}:decisions    those ids, scored by expiry
PREFIX:{brake}:messages      messages in each bucket of the window
PREFIX:{brake}:senders       sanctioned senders, scored by bucket
"""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from math import ceil
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from comity.errors import ComityError
from comity.ledger.connection import Command, RedisConnection
from comity.ledger.contract import BRAKE_BUCKETS, Account
from comity.policy import History, Policy, Remembered, Tally, pseudonym
from comity.records import encode
from comity.settings import Settings

StoredT = TypeVar("StoredT")

_KEYS_PER_READ = 1000

# KEYS: history, index, decisions. ARGV: version, history, its life, now, then (id, value, life)s.
# Redis refuses a script for lack of memory only at its first write, so none is left half done.
_WRITE = """
local stored = redis.call('GET', KEYS[1])
if (stored and string.match(stored, '"version":(%d+)') or '0') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2], 'EX', ARGV[3])
for key = 3, #KEYS do
    local id, value, life = unpack(ARGV, 3 * key - 4, 3 * key - 2)
    redis.call('SET', KEYS[key], value, 'EX', life)
    redis.call('ZADD', KEYS[2], ARGV[4] + life, id)
    if redis.call('TTL', KEYS[2]) < tonumber(life) then redis.call('EXPIRE', KEYS[2], life) end
end
redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', ARGV[4] - 86400)
return 1
"""

# KEYS: messages, senders. ARGV: this bucket, the oldest, the keys' life, messages, then senders.
_TALLY = """
redis.call('HINCRBY', KEYS[1], ARGV[1], ARGV[4])
for sender = 5, #ARGV do redis.call('ZADD', KEYS[2], ARGV[1], ARGV[sender]) end
redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', '(' .. ARGV[2])
local messages, buckets = 0, redis.call('HGETALL', KEYS[1])
for at = 1, #buckets, 2 do
    if tonumber(buckets[at]) < tonumber(ARGV[2]) then redis.call('HDEL', KEYS[1], buckets[at])
    else messages = messages + buckets[at + 1] end
end
redis.call('EXPIRE', KEYS[1], ARGV[3])
redis.call('EXPIRE', KEYS[2], ARGV[3])
return {messages, redis.call('ZCARD', KEYS[2])}
"""


class RedisLedger:
    def __init__(self, connection: RedisConnection, settings: Settings, policy: Policy) -> None:
        self._redis = connection
        self._prefix = settings.key_prefix
        self._window = policy.brake.window
        self.short_life = ceil(settings.remember_days * 86_400)
        self.long_life = max(self.short_life, ceil(policy.history_lasts))

    def life_of(self, remembered: Remembered) -> int:
        """In seconds. A sanction lasts for as long as it can be appealed."""
        return self.long_life if remembered.latest.action else self.short_life

    async def read(self, wanted: Mapping[str, Collection[str]]) -> dict[str, Account]:
        commands: list[Command] = []
        for sender_id, decision_ids in wanted.items():
            home = self._home(sender_id)
            keys = (f"{home}:decision:{decision_id}" for decision_id in decision_ids)
            commands.append(("MGET", f"{home}:history", *keys))
        accounts = {}
        replies = await self._redis.run(commands)
        for sender_id, (history, *stored) in zip(wanted, replies, strict=True):
            decisions = (_decode(value, Remembered) for value in stored if value)
            accounts[sender_id] = Account(
                sender_id,
                _decode(history, History) if history else History(),
                {remembered.first.decision_id: remembered for remembered in decisions},
            )
        return accounts

    async def write(self, accounts: Sequence[Account], now: float) -> set[str]:
        written = await self._redis.run([self._write_command(one, now) for one in accounts])
        return {one.sender_id for one, done in zip(accounts, written, strict=True) if not done}

    def _write_command(self, account: Account, now: float) -> Command:
        home, version = self._home(account.sender_id), account.version_read
        history = replace(account.history, version=version + 1, written_at=now)
        keys = [f"{home}:history", f"{home}:decisions"]
        values: list[str | bytes | int] = [version, encode(history), self.long_life, int(now)]
        for decision_id in account.changed:
            remembered = account.decisions[decision_id]
            life = self.life_of(remembered)
            keys.append(f"{home}:decision:{decision_id}")
            values += (decision_id, encode(remembered), life)
        # EVAL, since pipelines do not load scripts, and a restart or a failover forgets them.
        return ("EVAL", _WRITE, len(keys), *keys, *values)

    async def decisions(self, sender_id: str) -> list[Remembered]:
        accounts = await self.read({sender_id: await self._decision_ids(sender_id)})
        return list(accounts[sender_id].decisions.values())

    async def everything(self) -> AsyncIterator[Remembered]:
        """Every sender's decisions, in no set order, and some perhaps twice."""
        pattern = f"{self._prefix}:{{*}}:decision:*"
        keys = [key async for key in self._redis.client.scan_iter(pattern, _KEYS_PER_READ)]
        for start in range(0, len(keys), _KEYS_PER_READ):
            reads = [("GET", key) for key in keys[start : start + _KEYS_PER_READ]]
            for stored in filter(None, await self._redis.run(reads)):
                yield _decode(stored, Remembered)

    async def erase(self, sender_id: str, now: float) -> None:
        home = self._home(sender_id)
        while True:
            account = (await self.read({sender_id: ()}))[sender_id]
            decision_ids = await self._decision_ids(sender_id)
            account.history = History(erased_at=now)
            if not await self.write([account], now):
                break
        # The index is cleared last, so that a second try finishes an interrupted erasure.
        commands: list[Command] = [("DEL", f"{home}:decision:{key}") for key in decision_ids]
        await self._redis.run(commands)
        await self._redis.run([("ZREM", f"{home}:decisions", key) for key in decision_ids])

    async def tally(self, messages: int, senders: Collection[str], now: float) -> Tally:
        bucket = int(now // (self._window / BRAKE_BUCKETS))
        keys = (f"{self._prefix}:{{brake}}:messages", f"{self._prefix}:{{brake}}:senders")
        window = (bucket, bucket - BRAKE_BUCKETS + 1, ceil(self._window))
        command: Command = ["EVAL", _TALLY, 2, *keys, *window, messages, *map(pseudonym, senders)]
        return Tally(*(await self._redis.run([command]))[0])

    async def _decision_ids(self, sender_id: str) -> list[str]:
        (ids,) = await self._redis.run([("ZRANGE", f"{self._home(sender_id)}:decisions", 0, -1)])
        return [decision_id.decode() for decision_id in ids]

    def _home(self, sender_id: str) -> str:
        return f"{self._prefix}:{{{pseudonym(sender_id)}}}"


def _decode(value: bytes, kind: type[StoredT]) -> StoredT:
    try:
        return msgspec.json.decode(value, type=kind)
    except msgspec.DecodeError as error:
        raise ComityError(
            f"Redis holds a {kind.__name__} record that this release cannot read ({error}): "
            "upgrade Comity, or check COMITY_REDIS_PREFIX"
        ) from None
