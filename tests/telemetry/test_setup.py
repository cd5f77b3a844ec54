import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from opentelemetry.sdk.trace import TracerProvider

from comity.errors import ComityError
from comity.settings import Settings
from comity.telemetry import open_telemetry, serve_probes
from comity.telemetry.spans import BatchSpans
from tests.telemetry.scraping import Port

LEAKY_LIBRARIES = """
import asyncio, logging, threading, warnings
from comity.telemetry import configure_logs

configure_logs()
text = "zebra" + "crossing"
for _ in range(100):
    logging.getLogger("aiokafka.producer").error("batch %r: %s", text, KeyError(text))
logging.getLogger("faust").critical(f"event {text}", exc_info=ValueError(text))
logging.getLogger("comity.worker.transport").error(f"Faust, in a subclass of ours: {text}")
logging.getLogger("redis").warning("too few %s %s", text, extra={"command": text})
warnings.warn(text)
thread = threading.Thread(target=int, args=[text])
thread.start(), thread.join()

async def forget_a_task():
    asyncio.ensure_future(asyncio.to_thread(float, text))
    await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()})

asyncio.run(forget_a_task())
raise LookupError(text)
"""


@pytest.fixture(autouse=True)
def _no_ambient_collector(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


def test_only_the_kind_and_place_of_other_peoples_words_are_logged():
    result = subprocess.run([sys.executable, "-c", LEAKY_LIBRARIES], capture_output=True, text=True)
    assert "zebracrossing" not in result.stderr
    lines = [json.loads(line) for line in result.stderr.splitlines()]
    assert [(line["logger"], line.get("error")) for line in lines] == [
        ("aiokafka.producer", "KeyError"),
        ("faust", "ValueError"),
        ("comity.worker.transport", None),
        ("redis", None),
        ("py.warnings", None),
        ("comity.telemetry.logs", "ValueError"),
        ("asyncio", "ValueError"),
        ("comity.telemetry.logs", "LookupError"),
    ]


def test_by_default_nothing_is_exported_and_only_loopback_could_ask():
    settings = Settings()
    with open_telemetry(settings, "test") as telemetry:
        assert not telemetry.tracing
        assert telemetry.prometheus_text() == b""
    assert (settings.health_host, settings.health_port) == ("127.0.0.1", None)


def test_probes_say_why_they_fail():
    port = Port()
    settings = Settings(health_port=port.number)
    with open_telemetry(settings, "test") as telemetry, serve_probes(settings, telemetry) as probes:
        assert port.get("/readyz") == (503, "starting\n")
        assert port.get("/livez") == (200, "ok\n")
        assert port.total("comity_ready") == 0
        probes.why_unready, probes.why_stuck = lambda: None, lambda: "wedged"
        assert port.get("/readyz?verbose") == (200, "ok\n")
        assert port.get("/livez") == (503, "wedged\n")
        assert port.get("/")[0] == 404


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "127.0.0.1:4318"),
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "-1"),
    ],
)
def test_an_unusable_otel_variable_is_refused(monkeypatch, name, value):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{Port().number}")
    monkeypatch.setenv(name, value)
    with pytest.raises(ComityError, match="OTEL_"), open_telemetry(Settings(), "test"):
        pass


def test_links_are_rationed_by_span_and_by_cpu_time():
    parents = [None, *(f"00-{n:032x}-{1:016x}-01".encode() for n in range(300))]
    records = [
        SimpleNamespace(headers=[("traceparent", p)], partition=0, offset=0) for p in parents
    ]
    spans = BatchSpans(TracerProvider().get_tracer("test"), "group")
    first, soon, later = (spans.start("topic", records, now).links for now in (1, 1.125, 60))
    assert [link.context.trace_id for link in first] == list(range(1, 129))
    assert (len(soon), len(later)) == (1 + 40 / 8, 128)
