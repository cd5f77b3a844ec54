"""`/livez`, `/readyz` and `/metrics`, from a thread, so that a stuck process can still say so."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from threading import Lock, Thread

from comity.errors import ComityError
from comity.settings import Settings
from comity.telemetry.metrics import Metric
from comity.telemetry.sdk import Telemetry

Check = Callable[[], str | None]
"""Returns what is wrong, or None. It is called from another thread."""


@dataclass
class Probes:
    """Replace the checks once the process has started."""

    why_unready: Check = lambda: "starting"
    why_stuck: Check = lambda: None


@contextmanager
def serve_probes(settings: Settings, telemetry: Telemetry) -> Iterator[Probes]:
    """Listens only if `COMITY_HEALTH_PORT` is set."""
    probes = Probes()
    telemetry.watch(Metric.READY, lambda: {(): int(probes.why_unready() is None)})
    if settings.health_port is None:
        yield probes
        return
    with _Server(settings.health_host, settings.health_port, probes, telemetry) as server:
        Thread(target=server.serve_forever, name="probes", daemon=True).start()
        try:
            yield probes
        finally:
            server.shutdown()


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, host: str, port: int, probes: Probes, telemetry: Telemetry) -> None:
        self._probes, self._telemetry = probes, telemetry
        self._collecting = Lock()  # The exporter's scrapes share a queue.
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise ComityError(
                f"cannot listen on {host}, port {port} ({error.strerror}): "
                "check COMITY_HEALTH_HOST and COMITY_HEALTH_PORT"
            ) from None

    def answer(self, path: str) -> tuple[int, bytes]:
        if path == "/metrics":
            with self._collecting:
                return 200, self._telemetry.prometheus_text()
        checks = {"/livez": self._probes.why_stuck, "/readyz": self._probes.why_unready}
        if path not in checks:
            return 404, b"try /livez, /readyz or /metrics\n"
        fault = checks[path]()
        return 503 if fault else 200, f"{fault or 'ok'}\n".encode()

    def handle_error(self, request: object, client_address: object) -> None:
        """A prober that hangs up early is not worth a traceback."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        status, body = self.server.answer(self.path.partition("?")[0])
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Probes come every few seconds."""
