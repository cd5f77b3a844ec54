import json
import re
import socket
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from aiokafka import AIOKafkaProducer
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from comity.kafka import client_options
from comity.telemetry import Metric
from tests.telemetry.scraping import Port
from tests.tiny_model import CRASH, DOUBTFUL, THREAT
from tests.traffic import caught_up, event, publish, read, running_worker

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PRIVATE = "zebracrossing"


@pytest.fixture
def collector():
    """Takes OTLP over HTTP, and keeps the bodies by path."""
    bodies = {"/v1/traces": [], "/v1/metrics": []}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies[self.path].append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", bodies
        server.shutdown()


async def test_the_worker_reports_what_it_did_and_no_text(settings, tiny_model, collector):
    endpoint, bodies = collector
    topics, port = settings.topics, Port()
    texts = ["hello", "hi", DOUBTFUL, THREAT, CRASH]
    events = [event(f"{text} {PRIVATE}", f"{PRIVATE}-{n}") for n, text in enumerate(texts)]
    await publish(settings, [*events, None, event("hi", sent_at=PRIVATE)])
    async with AIOKafkaProducer(**client_options(settings)) as producer:
        for parent in (f"00-{TRACE}-{PARENT}-01", f"00-{'1' * 32}-{PARENT}-00", PRIVATE):
            headers = [("traceparent", parent.encode()), ("tracestate", f"a={PRIVATE}".encode())]
            value = json.dumps(event("hello")).encode()
            await producer.send_and_wait(topics.messages, value, headers=headers)

    otlp = {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_SERVICE_NAME": "ours"}
    with running_worker(settings, tiny_model, **port.variables, **otlp) as worker:
        await port.answers("/readyz", 200)
        await caught_up(settings)
        (sanction,) = await read(settings, topics.sanction)
        overturn = {key: sanction[key] for key in ("decision_id", "sender_id")}
        overturn |= {"moderator": "mo", "verdict": "overturn", "note": PRIVATE}
        await publish(settings, [overturn], topic=topics.verdicts)
        await port.reports("comity_actions_total", 1, kind="lift")
        await port.reports("comity_lag", 0)

        source = {"messaging_destination_name": topics.messages}
        for name, labels, expected in [
            ("messaging_client_consumed_messages_total", source, 10),
            ("messaging_client_sent_messages_total", {}, 10),
            ("comity_batch_size_sum", source, 10),
            ("comity_decisions_total", {"route": "pass"}, 5),
            ("comity_decisions_total", {"route": "queue"}, 2),
            ("comity_decisions_total", {"route": "sanction"}, 1),
            ("comity_actions_total", {"kind": "warn"}, 1),
            ("comity_flags_total", {"label": "threat"}, 1),
            ("comity_scores_total", {"label": "insult"}, pytest.approx(0.606, abs=0.001)),
            ("comity_unread_total", {"problem": "model_failed"}, 1),
            ("comity_dead_letters_total", source, 1),
            ("comity_tombstones_total", source, 1),
            ("comity_in_use", {"model": sanction["model"], "policy": sanction["policy"]}, 1),
            ("comity_ready", {}, 1),
            ("comity_brake", {}, 0),
            ("comity_waiting", {}, 0),
        ]:
            assert port.total(name, **labels) == expected, name
        emitted = {re.sub("_(bucket|sum|count)$", "", sample.name) for sample in port.samples()}
        for_the_api = {m.in_prometheus for m in Metric if m.name.startswith(("HTTP_", "API_"))}
        assert {metric.in_prometheus for metric in Metric} - emitted == for_the_api
        scraped = port.get("/metrics")[1]

    assert worker.returncode == 0
    (resource, *_) = exports = [
        one
        for body in bodies["/v1/traces"]
        for one in ExportTraceServiceRequest.FromString(body).resource_spans
    ]
    assert {a.key: a.value.string_value for a in resource.resource.attributes}[
        "service.name"
    ] == "ours"
    spans = [span for one in exports for scope in one.scope_spans for span in scope.spans]
    assert {span.name for span in spans} == {
        f"process {t}" for t in (topics.messages, topics.verdicts)
    }
    links = [(link.trace_id.hex(), link.span_id.hex()) for span in spans for link in span.links]
    assert links == [(TRACE, PARENT)]
    pushed = ExportMetricsServiceRequest.FromString(bodies["/v1/metrics"][-1])
    assert "comity.decisions" in {
        m.name for m in pushed.resource_metrics[0].scope_metrics[0].metrics
    }

    assert {json.loads(line)["level"] for line in worker.log.splitlines()} == {"info"}
    sent = b"".join(body for path in bodies.values() for body in path).decode("latin-1")
    assert PRIVATE not in worker.log + scraped + sent


async def test_a_flood_and_the_brake_are_loud(settings, tiny_model):
    port = Port()
    await publish(settings, [{"id": n, "body": PRIVATE} for n in range(200)])
    with running_worker(settings, tiny_model, **port.variables) as worker:
        await port.reports("comity_dead_letter_flood", 1)
        raid = [event(THREAT if n % 10 == 0 else "hello", f"user-{n}") for n in range(1200)]
        await publish(settings, raid)
        await port.reports("comity_dead_letter_flood", 0)
        await port.reports("comity_brake", 1)
    lines = [json.loads(line) for line in worker.log.splitlines()]
    loud = [(line["level"], line["message"]) for line in lines if line["level"] != "info"]
    assert [level for level, _ in loud] == ["error", "warning"]
    assert "comity redrive" in loud[0][1]
    assert "brake is on" in loud[1][1]


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({"COMITY_HEALTH_PORT": "{taken}"}, "COMITY_HEALTH_PORT"),
        ({"COMITY_KAFKA": "127.0.0.1:{taken}"}, "COMITY_KAFKA"),
        ({"COMITY_REDIS": f"redis://:{PRIVATE}@127.0.0.1:{{taken}}"}, "COMITY_REDIS"),
    ],
)
def test_a_wrong_setting_gives_one_plain_line(settings, run_comity, variables, advice):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        taken = bound.getsockname()[1]
        given = {name: value.format(taken=taken) for name, value in variables.items()}
        result = run_comity("worker", settings=settings, **given)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert line.startswith("comity: ")
    assert advice in line
    assert PRIVATE not in line


def test_the_docs_list_every_metric():
    page = (Path(__file__).parents[2] / "docs/telemetry.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (counter|gauge|histogram) \|(.*?)\| (.*) \|$", page, re.M)
    assert [(name, kind, re.findall(r"\w+", by), what) for name, kind, by, what in rows] == [
        (
            metric.in_prometheus,
            metric.value.kind,
            [name.replace(".", "_") for name in metric.value.attributes],
            metric.value.description,
        )
        for metric in Metric
    ]
