"""The API's process: what it checks and connects to at start-up."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from comity.api.access import Access
from comity.api.app import Api
from comity.api.batching import Batcher
from comity.api.checks import Checks
from comity.api.pages import build_pages
from comity.api.perspective import Perspective
from comity.api.redis import HurriedRedis, ReportLimit
from comity.api.reports import Reports
from comity.judge import Judge, load_tagger
from comity.kafka import require_topics
from comity.kafka.outbox import Outbox
from comity.ledger import MemoryLedger
from comity.ledger.connection import connect_redis
from comity.ledger.redis import RedisLedger
from comity.policy import load_policy
from comity.serving import listen, serve, url_of
from comity.settings import Settings
from comity.telemetry import Metric, Probes, Telemetry, open_telemetry, serve_probes

log = logging.getLogger(__name__)

KAFKA_PATIENCE_SECONDS = 5


async def run_api(settings: Settings) -> None:
    """Returns after SIGTERM or SIGINT."""
    with (
        open_telemetry(settings, "comity-api") as telemetry,
        serve_probes(settings, telemetry) as probes,
    ):
        async with open_api(settings, telemetry, probes) as api:
            with listen(settings.api_host, settings.api_port) as listener:
                log.info("listening on %s", url_of(listener))
                await serve(api, listener)


@asynccontextmanager
async def open_api(settings: Settings, telemetry: Telemetry, probes: Probes) -> AsyncIterator[Api]:
    access = Access(settings)
    policy = load_policy(settings.policy)
    tagger = load_tagger(settings, policy)
    log.info("model %s on %s, policy %s", tagger.version, tagger.device, policy.version)
    telemetry.watch(Metric.IN_USE, lambda: {(tagger.version, policy.version, tagger.device): 1})
    batcher = Batcher(tagger, settings, telemetry)
    analyze = Perspective(batcher, tagger.labels).endpoint
    forgetful, remembering = Judge(tagger, policy, MemoryLedger(policy)), None
    reporting = []

    async with AsyncExitStack() as stack:
        if settings.redis:
            redis = HurriedRedis(await stack.enter_async_context(connect_redis(settings)))
            remembering = Judge(tagger, policy, RedisLedger(redis, settings, policy))
        if remembering and settings.kafka:
            await require_topics(settings, settings.topics.by_route().values())
            outbox = Outbox(settings, patience=KAFKA_PATIENCE_SECONDS)
            await stack.enter_async_context(outbox)
            limit = ReportLimit(redis, settings)
            reporting.append(Reports(batcher, remembering, limit, outbox, settings).endpoint)
        else:
            log.info("reports are off, since they need COMITY_KAFKA and COMITY_REDIS")

        check = Checks(batcher, forgetful, remembering, telemetry).endpoint
        endpoints = [check, *reporting, analyze]
        pages = build_pages(endpoints, analyze, probes, needs_key=access.needs_key)
        # Not Redis or Kafka: an outage would unready every replica, though most checks use neither.
        probes.why_unready = probes.why_stuck = batcher.why_stuck
        yield Api(endpoints, pages, access, telemetry)
