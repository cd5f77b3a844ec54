"""The connection to Redis: its checks at start-up, and what happens in an outage."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from redis import exceptions
from redis.asyncio import Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from comity.errors import ComityError
from comity.ledger.contract import LedgerUnavailable
from comity.settings import Settings

log = logging.getLogger(__name__)

Command = Sequence[str | bytes | int | float]

_FAILURES = (exceptions.RedisError, exceptions.RedisClusterException, OSError)
_TIMEOUT_SECONDS = 5


class RedisConnection:
    """A `patient` connection retries for as long as it takes, so commands must bear repeating."""

    def __init__(self, client: Redis | RedisCluster, *, patient: bool) -> None:
        self.client = client
        self.patient = patient
        self.waiting = 0
        """How many calls are waiting for Redis to come back."""

    async def run(self, commands: Sequence[Command]) -> list[Any]:
        """Send the commands in one round trip, and return their replies."""
        try:
            return await self.try_once(commands)
        except LedgerUnavailable:
            if not self.patient:
                raise
        self.waiting += 1
        pause = 0.05
        try:
            while True:
                await asyncio.sleep(pause)
                try:
                    return await self.try_once(commands)
                except LedgerUnavailable as error:
                    log.warning("waiting: %s", error)
                    pause = min(2 * pause, 2)
        finally:
            self.waiting -= 1

    async def try_once(self, commands: Sequence[Command]) -> list[Any]:
        pipeline: Any = self.client.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        try:
            return list(await pipeline.execute())
        except _FAILURES as error:
            if isinstance(error, exceptions.ReadOnlyError) and isinstance(self.client, Redis):
                # After a failover, only a new connection finds the new primary.
                await self.client.connection_pool.disconnect(inuse_connections=False)
            # redis-py's own text quotes the command, and so a message.
            raise LedgerUnavailable(f"Redis cannot be used ({type(error).__name__})") from None


@asynccontextmanager
async def connect_redis(
    settings: Settings, *, patient: bool = False
) -> AsyncIterator[RedisConnection]:
    """Fails at once, with what to fix, unless Redis answers and keeps its keys."""
    if settings.redis is None:
        raise ComityError("set COMITY_REDIS to a Redis URL (`comity local` prints one)")
    kind = RedisCluster if settings.redis_cluster else Redis
    try:
        client = kind.from_url(
            settings.redis.get_secret_value(),
            socket_timeout=_TIMEOUT_SECONDS,
            socket_connect_timeout=_TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 1),
        )
    except (ValueError, TypeError, exceptions.RedisClusterException):
        raise ComityError("COMITY_REDIS: write it as redis://host:6379") from None
    try:
        await _check(client, settings)
        yield RedisConnection(client, patient=patient)
    finally:
        await client.aclose()


async def _check(client: Any, settings: Settings) -> None:
    try:
        await client.ping()
        nodes = client.get_primaries() if settings.redis_cluster else [None]
        reports = [await _info(client, node) for node in nodes]
    except (*_FAILURES, TypeError) as error:
        raise ComityError(_advice(error)) from None
    for report in reports:
        if report.get("cluster_enabled") and not settings.redis_cluster:
            raise ComityError("this Redis is a cluster: set COMITY_REDIS_CLUSTER=true")
        eviction = report.get("maxmemory_policy", "noeviction")
        if eviction != "noeviction" and not settings.redis_allow_eviction:
            raise ComityError(
                f"Redis evicts keys ({eviction}), so a repeat could count twice: "
                "set its maxmemory-policy to noeviction"
            )


def _advice(error: BaseException) -> str:
    """redis-py wraps the cause, and twice over for a cluster."""
    causes = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)
    for cause in causes:
        if isinstance(cause, exceptions.AuthenticationError | exceptions.NoPermissionError):
            return "Redis refused the user or password: check COMITY_REDIS"
        if isinstance(cause, ssl.SSLCertVerificationError):
            return (
                f"Redis's certificate is not trusted ({cause.verify_message}): "
                "check the host name in COMITY_REDIS, and add ?ssl_ca_certs=FILE to it"
            )
        if "Cluster mode is not enabled" in str(cause):
            return "this Redis is not a cluster: unset COMITY_REDIS_CLUSTER"
    return f"cannot reach Redis: check COMITY_REDIS, which for TLS starts with rediss:// ({error})"


async def _info(client: Any, node: object) -> dict[str, Any]:
    """Managed services often forbid CONFIG, and some forbid INFO too."""
    try:
        return dict(await (client.info(target_nodes=node) if node else client.info()))
    except exceptions.ResponseError:
        log.warning("Redis does not report whether it evicts keys: make sure that it does not")
        return {}
