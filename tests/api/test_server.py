import json
import re
import socket
import subprocess
import sys

import httpx
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from comity.http_protocol import MAX_HEAD_BYTES
from comity.local.server import free_port
from comity.telemetry import Telemetry
from tests.tiny_model import CRASH, THREAT

KEY = "private-key-0123456789"
SECRET = "zebrasecret"


def connect(server):
    return socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=60)


def head_for(length):
    lines = f"POST /v1/check?key={KEY} HTTP/1.1", "Host: localhost", "Expect: 100-continue"
    return "\r\n".join([*lines, f"Content-Length: {length}", "", ""]).encode()


def test_it_keeps_keys_and_text_private_and_drains_on_sigterm(running_api):
    health = free_port()
    with running_api(COMITY_API_KEYS=KEY, COMITY_HEALTH_PORT=str(health)) as server:
        with httpx.Client(base_url=server.url, params={"key": KEY}, trust_env=False) as client:
            texts = [f"{SECRET} {THREAT}", f"{SECRET} {CRASH}"]
            assert client.post("/v1/check", json={"text": texts}).status_code == 200
            assert client.post("/v1/check", content=SECRET).status_code == 400
            assert client.get(f"/{SECRET}").status_code == 404
        with connect(server) as garbled:
            garbled.sendall(f"{SECRET} /?key={KEY}\r\n\r\n".encode())
            assert garbled.recv(999).startswith(b"HTTP/1.1 400")
        with connect(server) as too_large:
            too_large.sendall(head_for(10**9))
            assert too_large.recv(999).startswith(b"HTTP/1.1 413")

        metrics = httpx.get(f"http://127.0.0.1:{health}/metrics", trust_env=False).text
        assert 'comity_api_advice_total{advice="block"} 2' in metrics
        assert re.search(r'duration_seconds_count\{.*"413".*"/v1/check"\} 1', metrics)

        with connect(server) as under_way:
            body = json.dumps({"text": THREAT}).encode()
            under_way.sendall(head_for(len(body)))
            assert under_way.recv(999).startswith(b"HTTP/1.1 100")
            server.terminate()
            under_way.sendall(body)
            assert b'"advice":"block"' in under_way.makefile("rb").read()
        assert server.wait(60) == 0
    for private in (KEY, SECRET):
        assert private not in server.log + metrics


def test_the_server_reads_past_an_offer_of_http2_and_bounds_headers(running_api):
    # As Java's own client sends with every request to an http:// address.
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AA"}
    body = json.dumps({"text": THREAT}).encode()
    with running_api() as server:
        with httpx.Client(base_url=server.url, headers=offer, trust_env=False) as client:
            for content in (body, iter([body[:5], body[5:]]), body + b" " * 500_000):
                assert '"advice":"block"' in client.post("/v1/check", content=content).text
        with connect(server) as at_once:
            lines = "POST /v1/check HTTP/1.1", "Host: localhost", "Connection: close, upgrade"
            head = "\r\n".join([*lines, "Upgrade: h2c", f"Content-Length: {len(body)}", "", ""])
            at_once.sendall(head.encode() + body)
            assert b'"advice":"block"' in at_once.makefile("rb").read()
        for start in (
            b"CONNECT localhost:1 HTTP/1.1\r\n\r\n",
            b"GET /".ljust(MAX_HEAD_BYTES + 1, b"a"),
        ):
            with connect(server) as refused:
                refused.sendall(start)
                assert refused.recv(999).startswith(b"HTTP/1.1 400")


def test_it_refuses_the_network_without_keys(run_comity):
    result = run_comity("api", "--host", "0.0.0.0")
    assert result.returncode == 1 and result.stderr.startswith("comity: set COMITY_API_KEYS")


async def test_a_span_joins_the_callers_trace_and_holds_nothing_of_theirs(start_api):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    api = await start_api(telemetry=Telemetry(tracer=provider.get_tracer("test")), api_keys=KEY)
    headers = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01", "tracestate": f"a={SECRET}"}
    await api.post("/v1/check", params={"key": KEY}, json={"text": SECRET}, headers=headers)
    (span,) = exporter.get_finished_spans()
    assert (span.name, span.context.trace_id) == ("POST /v1/check", int("a" * 32, 16))
    assert span.attributes["http.response.status_code"] == 200
    assert KEY not in span.to_json() and SECRET not in span.to_json()


async def test_the_docs_load_nothing_from_elsewhere(start_api):
    api = await start_api(api_keys=KEY)
    page = (await api.get("/", follow_redirects=True)).text
    links = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", page)
    assert len(links) == 4 and "//" not in page
    for link in links:
        assert (await api.get(link)).status_code == 200


def test_schemathesis_finds_no_fault(running_api, settings, tmp_path):
    checks = (
        "not_a_server_error,status_code_conformance,content_type_conformance,"
        "response_schema_conformance,unsupported_method,ignored_auth"
    )
    with running_api(**settings.environment(), COMITY_API_KEYS=KEY) as server:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        options = ["--header", f"Authorization: Bearer {KEY}", "--checks", checks, "--no-color"]
        bounds = ["--seed=7", "--max-examples=50", "--phases=examples,coverage,fuzzing"]
        result = subprocess.run(
            command + options + bounds, cwd=tmp_path, capture_output=True, text=True, timeout=240
        )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Tested: 3" in result.stdout
