"""The rendered commands and the Procfile, on real Kafka, Redis and Prometheus."""

import asyncio
import json
import os
import socket
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest

from comity.local.server import Server, running
from comity.local.tools import conda_program
from tests.helm.chart import PATH, ROOT, pods, render, started
from tests.telemetry.scraping import Port, until
from tests.tiny_model import THREAT
from tests.traffic import caught_up, event, publish, read

TOKEN = "a-token-for-this-test"


class Prometheus(Server):
    name = "Prometheus"
    ready_line = b"Server is ready to receive web requests"

    def __init__(self, directory, rules, worker):
        super().__init__(directory)
        self.port, self._rules, self._worker = Port(), rules, worker

    def prepare(self):
        target = {
            "targets": [f"127.0.0.1:{self._worker.number}"],
            "labels": {"namespace": "safety"},
        }
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.json"],
            "scrape_configs": [{"job_name": "comity-worker", "static_configs": [target]}],
        }
        (self.directory / "rules.json").write_text(json.dumps(self._rules))
        (self.directory / "prometheus.yml").write_text(json.dumps(config))
        program = conda_program("prometheus", "prometheus")
        return [str(program), f"--web.listen-address=127.0.0.1:{self.port.number}"]

    def ask(self, path, **parameters):
        status, body = self.port.get(f"/api/v1/{path}?{urlencode(parameters)}")
        assert status == 200, body
        return json.loads(body)["data"]

    def alerts(self):
        return {alert["labels"]["alertname"] for alert in self.ask("alerts")["alerts"]}


async def test_the_rendered_release_moderates_and_alerts(settings, tiny_model, tmp_path):
    settings = settings.model_copy(update={"shadow": True})  # So that the job has topics to make.
    default_policy = (ROOT / "app/comity/policy/default.toml").read_text()
    from_the_chart = ("KAFKA", "REDIS", "GROUP", "MESSAGES_TOPIC", "SHADOW")
    manifests = render(
        {
            "kafka": {"brokers": settings.kafka, "group": settings.group},
            "topics": {"messages": settings.messages_topic, "partitions": 1},
            "shadow": True,
            "policy": default_policy.replace('name = "default"', 'name = "charted"'),
            "model": {"claim": "models"},
            "env": {
                name: value
                for name, value in settings.environment().items()
                if name.removeprefix("COMITY_") not in from_the_chart
            },
            "api": {"enabled": True},
            "console": {"enabled": True},
            "monitoring": {"alerts": True, "dashboard": True},
        }
    )
    secrets = {
        "comity-redis": {"url": settings.redis.get_secret_value()},
        "comity-api": {"COMITY_API_KEYS": TOKEN},
        "comity-console": {"COMITY_CONSOLE_TOKENS": f"mo:{TOKEN}"},
    }
    (tmp_path / "models").mkdir()
    (tmp_path / "models/current").symlink_to(tiny_model)
    specs = pods(manifests)
    with started(specs.pop("topics"), manifests, secrets, tmp_path, {}) as job:
        assert job.wait(120) == 0

    with ExitStack() as stack:
        processes, ports = [], {}
        for name, pod in specs.items():
            (container,) = pod["containers"]
            ports[name] = own = {one["name"]: Port() for one in container["ports"]}
            moves = {str(p["containerPort"]): own[p["name"]].number for p in container["ports"]}
            processes.append(stack.enter_context(started(pod, manifests, secrets, tmp_path, moves)))
            for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
                request = container[probe]["httpGet"]
                await own[request["port"]].answers(request["path"], 200)

        rules = manifests["PrometheusRule", "comity-alerts"]["spec"]
        prometheus = Prometheus(tmp_path / "prometheus", rules, ports["worker"]["health"])
        stack.enter_context(running(prometheus))
        await until(lambda: prometheus.ask("query", query="comity_ready")["result"])
        await publish(settings, [event(THREAT), *[b"junk"] * 60])
        await caught_up(settings)
        (sanction,) = await read(settings)
        assert sanction["policy"].startswith("charted-")

        expected = {"ComityDeadLetterFlood", "ComityDeadLetters"}
        await until(lambda: prometheus.alerts() == expected)
        (group,) = prometheus.ask("rules")["groups"]
        assert {rule["health"] for rule in group["rules"]} == {"ok"}

        dashboard = manifests["ConfigMap", "comity-dashboard"]["data"]["comity.json"]
        filled = {"$namespace": "safety", "$job": "comity-worker", "$__rate_interval": "1m"}
        for variable, value in filled.items():
            dashboard = dashboard.replace(variable, value)
        queries = [t["expr"] for panel in json.loads(dashboard)["panels"] for t in panel["targets"]]

        def unanswered():
            return [one for one in queries if not prometheus.ask("query", query=one)["result"]]

        await until(lambda: all("comity_shift" in query for query in unanswered()))

        processes[list(specs).index("worker")].terminate()
        await until(lambda: "ComityDown" in prometheus.alerts())
    assert [process.returncode for process in processes] == [0, 0, 0]


@pytest.fixture
def procfile_ports():
    """honcho gives each kind of process a port 100 after the last, from a multiple of 1000."""
    for base in range(21_000, 30_000, 1000):
        try:
            with socket.create_server(("127.0.0.1", base + 100)):
                socket.create_server(("127.0.0.1", base + 200)).close()
        except OSError:
            continue
        return base, Port(base + 100), Port(base + 200)
    pytest.fail("no free ports")


async def test_honcho_runs_the_procfile(settings, tiny_model, procfile_ports):
    (base, api, console), health = procfile_ports, Port()
    own = settings.environment() | health.variables | {"COMITY_MODEL": str(tiny_model)}
    command = ["honcho", "--env", os.devnull, "start", "--port", str(base)]
    honcho = await asyncio.create_subprocess_exec(*command, cwd=ROOT, env=os.environ | PATH | own)
    try:
        await health.answers("/readyz", 200)
        await api.answers("/readyz", 200)
        await console.answers("/healthz", 200)
        await publish(settings, [event(THREAT)])
        await health.reports("comity_decisions_total", 1, route="sanction")
    finally:
        honcho.terminate()
        await honcho.wait()
    await health.answers("/livez", 0)
