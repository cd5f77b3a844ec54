"""Whether the worker is ready, whether it is stuck, and what it is waiting for."""

import asyncio
import logging
import time

from comity.judge import Judge
from comity.ledger.connection import RedisConnection
from comity.settings import Settings
from comity.telemetry import Metric, Probes, Telemetry
from comity.telemetry.monitor import Monitor
from comity.worker.backlog import ANSWER_SECONDS, Backlog
from comity.worker.lease import Partition
from comity.worker.worker import Worker

log = logging.getLogger(__name__)

_CHECK_SECONDS = 2
_LONGEST_CHECK_SECONDS = _CHECK_SECONDS + ANSWER_SECONDS + 1
_SLOW_DELIVERY_SECONDS = 2


class Health:
    """Stuck means that there is work, that none gets done, and that no outage explains it.

    A restart mends neither Redis nor Kafka, so waiting for them is not being stuck. The checks run
    on the event loop and the probes do not, so a blocked loop is stuck too.
    """

    def __init__(
        self,
        settings: Settings,
        worker: Worker,
        judge: Judge,
        redis: RedisConnection,
        monitor: Monitor,
    ) -> None:
        self._worker, self._judge, self._redis, self._monitor = worker, judge, redis, monitor
        self._backlog = Backlog(settings)
        self._stall_seconds = settings.stall_seconds
        self._well_at = time.monotonic()
        self._offsets: dict[Partition, int] = {}
        self._lag: dict[Partition, int] = {}
        self._waiting_for_kafka = self._braking = False

    def report_to(self, telemetry: Telemetry, probes: Probes) -> None:
        probes.why_unready, probes.why_stuck = self._why_unready, self._why_stuck
        telemetry.watch(Metric.LAG, lambda: {(t, str(p)): n for (t, p), n in self._lag.items()})
        telemetry.watch(Metric.BRAKE, lambda: {(): int(self._braking)})
        telemetry.watch(
            Metric.WAITING,
            lambda: {
                ("redis",): int(self._redis.waiting > 0),
                ("kafka",): int(self._waiting_for_kafka),
            },
        )

    def _why_unready(self) -> str | None:
        lease = self._worker.lease
        return None if lease and not lease.ended else "not in the consumer group"

    def _why_stuck(self) -> str | None:
        stalled = time.monotonic() - self._well_at
        if stalled > self._stall_seconds + _LONGEST_CHECK_SECONDS:
            return f"no progress for {stalled:.0f} seconds"
        return None

    async def keep_checking(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            await self._check_progress()
            self._check_brake()
            self._monitor.look_for_shifts()

    async def _check_progress(self) -> None:
        lease = self._worker.lease
        partitions, offsets = (lease.partitions, lease.offsets) if lease else (frozenset(), {})
        lag = await self._backlog.measure(partitions, offsets)
        known = self._lag if lag is None else lag
        self._lag = {partition: known[partition] for partition in partitions & known.keys()}

        waiting = lag is None or self._monitor.longest_in("deliver") > _SLOW_DELIVERY_SECONDS
        if waiting != self._waiting_for_kafka:
            if waiting:
                log.warning("waiting: Kafka does not answer")
            else:
                log.info("Kafka answers again")
        self._waiting_for_kafka = waiting

        moved = any(self._offsets.get(at) != offset for at, offset in offsets.items())
        self._offsets = dict(offsets)
        idle = lease is not None and not any(self._lag.values())
        if moved or idle or waiting or self._redis.waiting:
            self._well_at = time.monotonic()

    def _check_brake(self) -> None:
        braking = self._judge.traffic.braking()
        if braking and not self._braking:
            log.warning("the brake is on: sanctions go to the queue")
        elif self._braking and not braking:
            log.info("the brake is off")
        self._braking = braking
