"""Runs the pages and the intake together, until either ends."""

import asyncio
import secrets
import sys
from urllib.parse import urlencode

from pydantic import SecretStr

from comity.console.access import read_tokens
from comity.console.app import build_app
from comity.console.desk import Desk
from comity.console.intake import follow_topics, followed_topics
from comity.console.store import Store
from comity.errors import ComityError
from comity.kafka import require_topics
from comity.kafka.outbox import Outbox
from comity.ledger.connection import RedisConnection, connect_redis
from comity.policy import load_policy
from comity.serving import is_loopback, listen, serve, url_of
from comity.settings import Settings

_VERDICT_SECONDS = 10


async def run_console(settings: Settings, host: str, port: int) -> None:
    """Returns after SIGTERM or SIGINT."""
    policy, path = load_policy(settings.policy), "/"
    if not (read_tokens(settings) or settings.console_proxy_header):
        settings, path = _admit_this_user(settings, host)
    await require_topics(settings, followed_topics(settings))
    async with (
        connect_redis(settings) as redis,
        Outbox(settings, patience=_VERDICT_SECONDS) as outbox,
    ):
        app = build_app(Desk(Store(redis, settings, policy), outbox))
        # In an outage a page fails at once, and the intake waits.
        patient = Store(RedisConnection(redis.client, patient=True), settings, policy)
        with listen(host, port) as listener:
            tasks = [*map(asyncio.create_task, (serve(app, listener), follow_topics(patient)))]
            print(f"The console is at {url_of(listener)}{path}", file=sys.stderr)
            ended, running = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)
            for task in ended:
                task.result()


def _admit_this_user(settings: Settings, host: str) -> tuple[Settings, str]:
    """A token for this run, and the link that carries it. Browsers never send what follows `#`."""
    if not is_loopback(host):
        raise ComityError(
            "to listen beyond this machine, set COMITY_CONSOLE_TOKENS or "
            "COMITY_CONSOLE_PROXY_HEADER"
        )
    name, token = "local", secrets.token_hex(16)
    settings = settings.model_copy(update={"console_tokens": SecretStr(f"{name}:{token}")})
    return settings, f"/sign-in#{urlencode({'name': name, 'token': token})}"
