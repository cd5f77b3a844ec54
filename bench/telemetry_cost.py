"""The worker's throughput, and its CPU for each message, with telemetry and without.

    python -m bench.telemetry_cost [--model keyword|default] [--messages N] [--rounds N]

It needs COMITY_KAFKA and COMITY_REDIS, as from `comity local`, and makes topics of its own. Real
workers take turns on one backlog. The keyword model gets harmless text, which together cost almost
nothing, so telemetry's share is at its largest. The default model gets distinct chat messages.
Every record has a `traceparent`, and 1% are sampled. Metrics are read every 5 seconds.

On a busy machine the runs differ by more than telemetry costs. `percent_inside` suffers less from
that: it is the share of a run's own CPU spent in the monitor, the exporters and the scrapes.
"""

import argparse
import asyncio
import os
import random
import signal
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, nullcontext, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, islice
from operator import sub
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from threading import Thread
from typing import NamedTuple
from urllib.request import urlopen

from aiokafka import AIOKafkaProducer

from bench.traffic import as_line, load_traffic
from comity.cli.output import show
from comity.kafka import client_options, create_topics
from comity.kafka.connection import admin_client
from comity.ledger.connection import connect_redis
from comity.local.server import free_port
from comity.settings import Settings
from tests.tiny_model import build_tiny_model

SCRAPE_SECONDS = 5
MESSAGES = {"keyword": 1_000_000, "default": 100_000}


class Cost(NamedTuple):
    per_second: float
    microseconds: float
    percent_inside: float


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(200)
        self.end_headers()


def events_for(model):
    if model == "default":
        return load_traffic(None).endless()
    return ({"sender_id": f"user-{n % 20_000}", "text": f"see you at {n % 1000}"} for n in count())


async def fill(settings, events):
    await create_topics(settings)
    chance = random.Random(0)
    async with AIOKafkaProducer(**client_options(settings), linger_ms=100) as producer:
        for n, event in enumerate(events):
            parent = f"00-{n + 1:032x}-{n + 1:016x}-0{int(chance.random() < 0.01)}"
            headers = [("traceparent", parent.encode())]
            await producer.send(settings.topics.messages, as_line(event, n), headers=headers)


async def delete_topics(settings):
    async with admin_client(settings) as admin:
        await admin.delete_topics(list(settings.topics))


async def delete_keys(settings):
    async with connect_redis(settings) as redis:
        keys = redis.client.scan_iter(f"{settings.key_prefix}:*", 1000)
        await redis.run([("DEL", key) async for key in keys])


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
    """Measures time, and CPU on all threads, from the first batch to the last."""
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
            marks.append((done, time.monotonic(), time.process_time(), sum(spent)))
            if done >= messages:
                timed, seconds, cpu, inside = map(sub, marks[-1], marks[0])
                print(timed / seconds, 1e6 * cpu / timed, 100 * inside / cpu, flush=True)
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
        cost = Cost(*map(float, process.stdout.read().split()))
    asyncio.run(delete_keys(settings))  # Or the next run would find its decisions already made.
    return cost


def main(model, messages, rounds):
    with TemporaryDirectory() as folder, ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        own = f"bench-{uuid.uuid4().hex[:8]}"
        topics = {
            name: f"{own}.{name}" for name in Settings.model_fields if name.endswith("_topic")
        }
        path = build_tiny_model(Path(folder, "model")) if model == "keyword" else None
        settings = Settings(model=path, device="cpu", threads=1, redis_prefix=own, **topics)
        prometheus = {"COMITY_HEALTH_PORT": str(free_port())}
        otlp = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "OTEL_BSP_SCHEDULE_DELAY": "1000",  # So that few spans are left over at the end.
            "OTEL_METRIC_EXPORT_INTERVAL": str(1000 * SCRAPE_SECONDS),
        }
        modes = {"removed": {}, "prometheus": prometheus, "prometheus and otlp": prometheus | otlp}
        costs = {mode: [] for mode in modes}
        try:
            asyncio.run(fill(settings, islice(events_for(model), messages)))
            for _ in range(rounds):
                for mode, variables in modes.items():
                    costs[mode].append(run(mode, variables, settings, messages))
        finally:
            asyncio.run(delete_topics(settings))
    medians = {mode: Cost(*map(median, zip(*runs, strict=True))) for mode, runs in costs.items()}
    without = medians["removed"]
    show(
        {
            "telemetry": mode,
            "per_second": round(cost.per_second),
            "percent_slower": round(100 * (1 - cost.per_second / without.per_second), 1),
            "cpu_us": round(cost.microseconds, 2),
            "percent_more_cpu": round(100 * (cost.microseconds / without.microseconds - 1), 1),
            "percent_inside": round(cost.percent_inside, 1),
            "runs_per_second": [round(one.per_second) for one in costs[mode]],
        }
        for mode, cost in medians.items()
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["worker"]:
        be_the_worker(sys.argv[2], int(sys.argv[3]))
    else:
        parser = argparse.ArgumentParser(prog="python -m bench.telemetry_cost")
        parser.add_argument("--model", choices=MESSAGES, default="keyword")
        parser.add_argument("--messages", type=int, help="enough for a run to span several scrapes")
        parser.add_argument("--rounds", type=int, default=5)
        options = parser.parse_args()
        main(options.model, options.messages or MESSAGES[options.model], options.rounds)
