"""The worker's process: checks at start-up, housekeeping, and the way out."""

import asyncio
import gc
import logging
import signal
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from aiokafka.errors import KafkaError

from comity.errors import ComityError
from comity.judge import Judge, load_tagger
from comity.kafka import require_topics
from comity.kafka.outbox import Outbox
from comity.ledger.connection import connect_redis
from comity.ledger.redis import RedisLedger
from comity.policy import load_policy
from comity.settings import Settings
from comity.telemetry import Metric, Probes, Telemetry
from comity.telemetry.monitor import Monitor
from comity.worker.fetching import report_deleted_records
from comity.worker.health import Health
from comity.worker.pipeline import Pipeline
from comity.worker.worker import Worker

log = logging.getLogger(__name__)

_LEAVE_SECONDS = 5


async def run_worker(settings: Settings, telemetry: Telemetry, probes: Probes) -> None:
    """Returns after SIGTERM or SIGINT, and raises after a failure."""
    policy = load_policy(settings.policy)
    await require_topics(settings, settings.topics)
    async with (
        connect_redis(settings, patient=True) as redis,
        Outbox(settings, patience=float("inf")) as outbox,
    ):
        tagger = load_tagger(settings, policy)  # Its check on reference texts warms it up.
        ledger = RedisLedger(redis, settings, policy)
        judge = Judge(tagger, policy, ledger, context_messages=settings.context_messages)
        monitor = Monitor(settings, telemetry, tagger.labels)
        worker = Worker(settings, Pipeline(settings, tagger, judge, outbox, monitor))

        log.info("model %s on %s, policy %s", tagger.version, tagger.device, policy.version)
        telemetry.watch(Metric.IN_USE, lambda: {(tagger.version, policy.version, tagger.device): 1})
        health = Health(settings, worker, judge, redis, monitor)
        health.report_to(telemetry, probes)
        report_deleted_records()
        gc.freeze()  # Or batches would keep making the collector walk all that is imported.
        await _work_until_stopped(settings, worker, _keep_house(judge), health.keep_checking())


async def _work_until_stopped(
    settings: Settings, worker: Worker, *chores: Coroutine[Any, Any, None]
) -> None:
    told_to_stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, told_to_stop.set)
    duties: list[asyncio.Future[Any]] = [
        asyncio.create_task(duty) for duty in (told_to_stop.wait(), _serve(worker), *chores)
    ]
    ended, _ = await asyncio.wait([*duties, worker.failure], return_when="FIRST_COMPLETED")
    for duty in duties:
        duty.cancel()
    with suppress(TimeoutError):  # The broker may be down.
        await asyncio.wait_for(worker.stop(), settings.drain_seconds + _LEAVE_SECONDS)
    for outcome in ended:
        outcome.result()
    if worker.failure.done():
        raise worker.failure.result()


async def _serve(worker: Worker) -> None:
    try:
        await worker.app.start()
        while not worker.app.should_stop:
            await asyncio.sleep(1)
            await worker.app.raise_group_errors()
    except KafkaError as error:
        raise ComityError(f"Kafka refused the consumer: {error}") from None
    raise worker.app.crash_reason or ComityError("Faust stopped by itself")


async def _keep_house(judge: Judge) -> None:
    """Other replicas' brakes need this one's traffic, even when all of it is harmless."""

    async def share_traffic() -> None:
        while True:
            await asyncio.sleep(1)
            await judge.traffic.share(time.time())

    async def forget_conversations() -> None:
        while True:
            await asyncio.sleep(10)
            judge.conversations.forget_old(time.time())

    await asyncio.gather(share_traffic(), forget_conversations())
