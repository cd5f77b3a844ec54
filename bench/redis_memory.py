"""Redis's memory for each sender: `python -m bench.redis_memory [SENDERS [ROUTE...]]`.

It starts a Redis of its own, and fills it through the real judge and ledger. The tests' keyword
model sets the outcome, and has the default model's seven labels.
"""

import asyncio
import sys
import time
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory

from comity.cli.output import show
from comity.judge import Judge
from comity.ledger.connection import connect_redis
from comity.ledger.redis import RedisLedger
from comity.local.redis import RedisServer
from comity.local.server import running
from comity.policy import load_policy
from comity.records import MessageParser
from comity.settings import Settings
from comity.tagger.tagger import Tagger
from tests.tiny_model import DOUBTFUL, INSULT, MILD, build_tiny_model

WORDS = {"pass": MILD, "queue": DOUBTFUL, "sanction": INSULT}
TEXT_CHARACTERS = 80
BATCH = 500  # Too few to trip the brake.


async def measure(route, senders, tagger, settings):
    policy, parser = load_policy(None), MessageParser()
    text = f"{WORDS[route]} ".ljust(TEXT_CHARACTERS, "x")
    scores = tagger.score(tagger.prepare([text] * BATCH))
    async with connect_redis(settings) as redis:
        before = (await redis.client.info())["used_memory"]
        for number in range(senders // BATCH):
            await redis.client.delete(*(f"comity:{{brake}}:{k}" for k in ("messages", "senders")))
            ids = ("id", "sender_id", "recipient_id", "conversation_id")
            events = [{name: str(uuid.uuid4()) for name in ids} for _ in range(BATCH)]
            messages = [parser.parse_fields(one | {"text": text}, time.time()) for one in events]
            judge = Judge(tagger, policy, RedisLedger(redis, settings, policy))
            routes = {decision.route for decision in await judge.decide(messages, scores)}
            assert routes == {route}, f"batch {number} went to {routes}"
        info, keys = await redis.client.info(), await redis.client.dbsize()
    measured = senders // BATCH * BATCH
    return {
        "route": route,
        "senders": measured,
        "keys": keys,
        "bytes_per_sender": round((info["used_memory"] - before) / measured),
        "redis": f"{info['redis_version']}, {info['mem_allocator']}",
    }


def main(senders=50_000, *routes):
    with TemporaryDirectory() as folder:
        tagger = Tagger(build_tiny_model(Path(folder, "model")), device="cpu", threads=1)
        for route in routes or WORDS:
            server = RedisServer(Path(folder, route), config={"appendonly": "no"})
            with running(server):
                show(
                    [asyncio.run(measure(route, int(senders), tagger, Settings(redis=server.url)))]
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
