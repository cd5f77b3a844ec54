"""Redis as the API uses it: with a deadline, and to count each recipient's reports."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from math import ceil
from typing import Any

from comity.api.endpoint import Refusal
from comity.errors import ComityError
from comity.ledger import LedgerUnavailable
from comity.ledger.connection import Command, RedisConnection
from comity.policy import pseudonym
from comity.settings import Settings

DEADLINE_SECONDS = 2
# Under the size of redis-py's pool, which fails a call when it has no connection free.
_CONNECTIONS = 32
_HOUR_MS = 3_600_000

# KEYS: the reports, by Redis's own time. ARGV: this one's token, the limit, the window.
# Returns how long to wait, or 0. A repeat of the script finds its token, and so counts once.
_TAKE = """
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - ARGV[3])
if redis.call('ZSCORE', KEYS[1], ARGV[1]) then return 0 end
local blocking = redis.call('ZREVRANGE', KEYS[1], ARGV[2] - 1, ARGV[2] - 1, 'WITHSCORES')[2]
if blocking then return blocking + ARGV[3] - now end
redis.call('ZADD', KEYS[1], now, ARGV[1])
redis.call('PEXPIRE', KEYS[1], ARGV[3])
return 0
"""


class HurriedRedis(RedisConnection):
    """Someone is waiting for each call, so a slow Redis counts as one that is down."""

    def __init__(self, connection: RedisConnection) -> None:
        super().__init__(connection.client, patient=False)
        self._turns = asyncio.Semaphore(_CONNECTIONS)

    async def run(self, commands: Sequence[Command]) -> list[Any]:
        try:
            async with asyncio.timeout(DEADLINE_SECONDS), self._turns:
                return await super().run(commands)
        except TimeoutError:
            raise LedgerUnavailable("Redis does not answer") from None


class ReportLimit:
    """A sliding hour, shared by the replicas, in `PREFIX:{RECIPIENT}:reports`."""

    def __init__(self, redis: RedisConnection, settings: Settings) -> None:
        self._redis = redis
        self._prefix, self._limit = settings.key_prefix, settings.api_reports_per_hour

    @asynccontextmanager
    async def counting(self, recipient_id: str) -> AsyncIterator[None]:
        """A report that an outage stops is given back, so that retries use up no allowance."""
        key, token = f"{self._prefix}:{{{pseudonym(recipient_id)}}}:reports", secrets.token_hex(8)
        (wait_ms,) = await self._redis.run([("EVAL", _TAKE, 1, key, token, self._limit, _HOUR_MS)])
        if wait_ms:
            message = f"a recipient may report {self._limit} messages an hour"
            raise Refusal(429, "too_many_reports", message, retry_after=ceil(wait_ms / 1000))
        try:
            yield
        except (ComityError, Refusal):
            with suppress(LedgerUnavailable):
                await self._redis.run([("ZREM", key, token)])
            raise
