"""The worker's CPU for each message, with telemetry and without.

    python -m bench.telemetry_cost [MESSAGES [ROUNDS]]

It needs COMITY_KAFKA and COMITY_REDIS, as from `comity local`, and makes topics of its own. Real
workers take turns on one backlog. The keyword model and harmless text cost almost nothing, so
telemetry's share is at its largest. Every record has a `traceparent`, and 1% are sampled, so the
search for links runs through most of each batch. Metrics are read every 5 seconds.

On a busy machine the runs differ by more than telemetry costs. `percent_inside` does not suffer
from that: it is the share of a run's own CPU spent in the monitor, the exporters and the scrapes.
"""

import asyncio
import json
import os
import random
import signal
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, nullcontext, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from operator import sub
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from threading import Thread
from typing import NamedTuple
from urllib.request import urlopen

from aiokafka import AIOKafkaProducer

from comity.cli.output import show
from comity.kafka import client_options, create_topics
from comity.kafka.connection import admin_client
from comity.local.server import free_port
from comity.settings import Settings
from tests.tiny_model import build_tiny_model

SCRAPE_SECONDS = 5


class Cost(NamedTuple):
    microseconds: float
    percent_inside: float


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(200)
        self.end_headers()


async def fill(settings, messages):
    await create_topics(settings)
    chance = random.Random(0)
    async with AIOKafkaProducer(**client_options(settings), linger_ms=100) as producer:
        for n in range(messages):
            event = {"id": n, "sender_id": f"user-{n % 20_000}", "text": f"see you at {n % 1000}"}
            parent = f"00-{n + 1:032x}-{n + 1:016x}-0{int(chance.random() < 0.01)}"
            headers = [("traceparent", parent.encode())]
            await producer.send(
                settings.topics.messages, json.dumps(event).encode(), headers=headers
            )


async def delete_topics(settings):
    async with admin_client(settings) as admin:
        await admin.delete_topics(list(settings.topics))


def time_telemetry():
    """Returns a list that grows by the CPU seconds of each call into telemetry."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

    from comity.telemetry.monitor import Monitor
    from comity.telemetry.probes import _Server

    spent, batch = [], Monitor.batch

    def timed(call):
        def timed_call(*arguments, **options):
            began = time.thread_time()
            result = call(*arguments, **options)
            spent.append(time.thread_time() - began)
            return result

        return timed_call

    @contextmanager
    def timed_batch(*arguments):
        inner = batch(*arguments)
        yield timed(inner.__enter__)()
        timed(inner.__exit__)(None, None, None)

    Monitor.batch = timed_batch
    OTLPSpanExporter.export = timed(OTLPSpanExporter.export)
    PeriodicExportingMetricReader.collect = timed(PeriodicExportingMetricReader.collect)
    _Server.finish_request = timed(_Server.finish_request)
    return spent


def be_the_worker(mode, messages):
    """Measures CPU on all threads, from the first batch to the last."""
    from comity.cli.worker import worker
    from comity.telemetry.monitor import Batch, Monitor
    from comity.worker.health import Health
    from comity.worker.lease import Lease

    spent = time_telemetry()
    if mode == "removed":  # No setting turns off the totals, the alarms or the lag.
        Monitor.batch = lambda *_: nullcontext(Batch())
        Health.keep_checking = lambda _: asyncio.Event().wait()
    finish, marks = Lease.finish, []

    def finish_and_mark(lease, chunk):
        finish(lease, chunk)
        if chunk.records:
            done = len(chunk.records) + (marks[-1][0] if marks else 0)
            marks.append((done, time.process_time(), sum(spent)))
            if done >= messages:
                count, cpu, inside = map(sub, marks[-1], marks[0])
                print(1e6 * cpu / count, 100 * inside / cpu, flush=True)
                signal.raise_signal(signal.SIGTERM)

    Lease.finish = finish_and_mark
    worker()


def run(mode, variables, settings, messages):
    own = settings.environment() | variables | {"COMITY_GROUP": uuid.uuid4().hex}
    command = [sys.executable, "-m", "bench.telemetry_cost", "worker", mode, str(messages)]
    with subprocess.Popen(command, env=os.environ | own, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(SCRAPE_SECONDS)
            if port := variables.get("COMITY_HEALTH_PORT"):
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/metrics") as response:
                    response.read()
        return Cost(*map(float, process.stdout.read().split()))


def main(messages=1_000_000, rounds=5):
    with TemporaryDirectory() as folder, ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        own = f"bench-{uuid.uuid4().hex[:8]}"
        topics = {
            name: f"{own}.{name}" for name in Settings.model_fields if name.endswith("_topic")
        }
        model = build_tiny_model(Path(folder, "model"))
        settings = Settings(model=model, device="cpu", threads=1, redis_prefix=own, **topics)
        prometheus = {"COMITY_HEALTH_PORT": str(free_port())}
        otlp = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "OTEL_BSP_SCHEDULE_DELAY": "1000",  # So that few spans are left over at the end.
            "OTEL_METRIC_EXPORT_INTERVAL": str(1000 * SCRAPE_SECONDS),
        }
        modes = {"removed": {}, "prometheus": prometheus, "prometheus and otlp": prometheus | otlp}
        costs = {mode: [] for mode in modes}
        try:
            asyncio.run(fill(settings, messages))
            for _ in range(rounds):
                for mode, variables in modes.items():
                    costs[mode].append(run(mode, variables, settings, messages))
        finally:
            asyncio.run(delete_topics(settings))
    medians = {mode: median(one.microseconds for one in runs) for mode, runs in costs.items()}
    show(
        {
            "telemetry": mode,
            "median_us": round(medians[mode], 2),
            "percent_more": round(100 * (medians[mode] / medians["removed"] - 1), 1),
            "percent_inside": round(median(one.percent_inside for one in runs), 1),
            "runs_us": [round(one.microseconds, 2) for one in runs],
        }
        for mode, runs in costs.items()
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["worker"]:
        be_the_worker(sys.argv[2], int(sys.argv[3]))
    else:
        main(*map(int, sys.argv[1:]))
