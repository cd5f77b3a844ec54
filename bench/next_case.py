"""How long the console takes to claim and show the next case, with few open cases and with many.

python -m bench.next_case
"""

import asyncio
import json
import statistics
import time
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from comity.console.access import PROXY_SECRET_HEADER, Access
from comity.console.app import build_app
from comity.console.desk import Desk
from comity.console.filing import News, file_news
from comity.console.queue import EVERYTHING
from comity.console.store import Store
from comity.kafka.outbox import Outbox
from comity.ledger import Account
from comity.ledger.connection import connect_redis
from comity.local import RedisServer, running
from comity.policy import Evidence, History, decide, draft, load_policy
from comity.records import Message, MessageEvent, moment
from comity.settings import Settings

SIZES = (100, 100_000)
ROUNDS = 300
COLLEAGUES = 20
LANGUAGES = ("en", "de", "es", "ja", "ar")
TEXT = "nobody asked for your opinion, you clown"
PROXY = {"X-User": "ada", PROXY_SECRET_HEADER: "only-for-this-benchmark"}


async def fill(store: Store, count: int) -> None:
    """Queues one message from each of `count` senders, through the policy and the ledger."""
    for start in range(0, count, 100):
        now, accounts, news = time.time(), [], []
        for n in range(start, start + 100):
            event = MessageEvent(n, n, TEXT, lang=LANGUAGES[n % len(LANGUAGES)])
            message = Message.from_event(event, now)
            passed = draft(message, {"insult": 0.5 + n % 39 / 100}, [], "", "", moment(now))
            evidence = Evidence(message, passed, TEXT, TEXT, (0, len(TEXT)), None)
            accounts.append(Account(message.sender_id, History(), {}))
            accounts[-1].record(decide(evidence, History(), None, store.policy, braking=False))
            news.append(News(message.sender_id, message.decision_id, now))
        await store.ledger.write(accounts, now)
        await file_news(store, news, now)


async def next_case_seconds(desk: Desk, browser: httpx.AsyncClient) -> float:
    await desk.queue.release(PROXY["X-User"])
    moderator = await Access(desk.store).identify(PROXY, "")
    assert moderator
    start = time.perf_counter()
    page = await browser.post("/next", data={"form_token": moderator.form_token})
    seconds = time.perf_counter() - start
    assert TEXT in page.text
    return seconds


async def main() -> None:
    async with AsyncExitStack() as stack:
        consoles = {}
        for size in SIZES:
            server = RedisServer(Path(stack.enter_context(TemporaryDirectory())))
            stack.enter_context(running(server))
            settings = Settings(
                redis=server.url,
                console_proxy_header="X-User",
                console_proxy_secret=PROXY[PROXY_SECRET_HEADER],
            )
            redis = await stack.enter_async_context(connect_redis(settings))
            desk = Desk(Store(redis, settings, load_policy()), Outbox(settings))
            await fill(desk.store, size)
            assert await desk.queue.length() == size
            browser = httpx.AsyncClient(
                transport=httpx.ASGITransport(build_app(desk)),
                base_url="http://console",
                headers=PROXY,
                follow_redirects=True,
            )
            consoles[size] = desk, browser, (await redis.client.info())["used_memory"]

        for desk, _, _ in consoles.values():
            for colleague in range(COLLEAGUES):
                await desk.take_next(f"colleague {colleague}", EVERYTHING)
        times: dict[int, list[float]] = {size: [] for size in SIZES}
        for _ in range(ROUNDS):  # In turns, so that both meet the same noise.
            for size, (desk, browser, _) in consoles.items():
                times[size].append(await next_case_seconds(desk, browser))

    for size, (_, _, memory) in consoles.items():
        median = statistics.median(times[size])
        ratio = median / statistics.median(times[SIZES[0]])
        figures = {"median_ms": 1000 * median, "ratio": ratio, "redis_mb": memory / 1e6}
        print(json.dumps({"open_cases": size} | {k: round(v, 2) for k, v in figures.items()}))


if __name__ == "__main__":
    asyncio.run(main())
