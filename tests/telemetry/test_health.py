"""Ready and live, on a real worker whose Redis, Kafka or model stops."""

import asyncio

from comity.kafka import create_topics
from comity.local.kafka import KafkaBroker
from comity.local.redis import RedisServer
from comity.local.server import running
from tests.telemetry.scraping import Port
from tests.tiny_model import THREAT
from tests.traffic import caught_up, event, publish, running_worker

STALL = {"COMITY_STALL_SECONDS": "3"}
LONGER_THAN_A_STALL = 13  # The probe also allows 8 seconds for one check.

# Loaded by the worker's Python: a model that never returns from one text.
HANGING_MODEL = """
import threading
from comity.tagger.tagger import Tagger

score = Tagger.score
Tagger.score = lambda self, batch: (
    threading.Event().wait() if "hang" in batch.texts else score(self, batch)
)
"""


async def test_a_redis_outage_is_not_a_stall_and_a_hung_model_is(settings, tiny_model, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(HANGING_MODEL)
    redis, port = RedisServer(tmp_path / "redis"), Port()
    own = {"COMITY_REDIS": redis.url, "PYTHONPATH": str(tmp_path), "COMITY_DRAIN_SECONDS": "1"}
    with running(redis), running_worker(settings, tiny_model, **port.variables, **STALL, **own):
        await port.answers("/livez", 200)
        await port.answers("/readyz", 200)

        redis.stop()
        for _ in range(5):  # More than it fetches ahead, so the lag cannot come from its fetches.
            await publish(settings, [event(THREAT), event("hello")])
        await port.reports("comity_waiting", 1, service="redis")
        await asyncio.sleep(LONGER_THAN_A_STALL)
        assert port.get("/livez") == port.get("/readyz") == (200, "ok\n")
        await port.reports("comity_lag", 10)

        redis.start()
        await caught_up(settings)
        await port.reports("comity_waiting", 0)

        await publish(settings, [event("hang")])
        await port.answers("/livez", 503)
        assert "no progress" in port.get("/livez")[1]


async def test_a_kafka_outage_is_not_a_stall(settings, tiny_model, tmp_path):
    broker, port = KafkaBroker(tmp_path), Port()
    settings = settings.model_copy(update={"kafka": broker.address})
    with running(broker):
        await create_topics(settings, partitions=1)
        with running_worker(settings, tiny_model, **port.variables, **STALL) as worker:
            await port.answers("/readyz", 200)
            broker.kill()
            await port.reports("comity_waiting", 1, service="kafka")
            await asyncio.sleep(LONGER_THAN_A_STALL)
            assert port.get("/livez") == (200, "ok\n")
    assert "waiting: Kafka does not answer" in worker.log
