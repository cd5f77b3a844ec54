"""A server in a child process, which cannot outlive this one."""

import random
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import ClassVar

from comity.errors import ComityError

HOST = "127.0.0.1"

# Below the ports that systems give to outgoing connections, which could take one mid-restart.
_PORTS = range(10_000, 32_768)
_START_SECONDS = 180
_STOP_SECONDS = 10  # The last broker of a cluster would wait minutes for its lost quorum.
_handed_out: set[int] = set()


def free_port(preferred: int | None = None) -> int:
    """A loopback port that nothing listens on, and that no earlier call chose by chance."""
    port = preferred
    while port is None or not _is_free(port):
        candidate = random.SystemRandom().choice(_PORTS)
        port = None if candidate in _handed_out else candidate
    _handed_out.add(port)
    return port


def _is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


class Server(ABC):
    """Keeps its data and its log in `directory`, and its ports from one start to the next."""

    name: ClassVar[str]
    ready_line: ClassVar[bytes]

    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self.log = self.directory / "server.log"
        self.process: subprocess.Popen[bytes] | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def prepare(self) -> list[str]:
        """Installs and writes whatever the server needs, and returns its command."""

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def start(self) -> None:
        self.launch()
        self.wait_until_ready()

    def launch(self) -> None:
        """Starts without waiting: no member of a cluster is ready until most are up."""
        self.kill()
        self.directory.mkdir(parents=True, exist_ok=True)
        command = self.prepare()
        # Sessions of their own keep Ctrl-C from reaching the servers before their clients.
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        # The pipe closes when this process ends, even by kill -9.
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", f"read -r _; kill -KILL {self.process.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def wait_until_ready(self) -> None:
        """Reads the log, which works whatever TLS or password guards the port."""
        deadline = time.monotonic() + _START_SECONDS
        while self.ready_line not in self.log.read_bytes():
            if not self.is_running or time.monotonic() > deadline:
                self.kill()
                raise self.failure("did not start")
            time.sleep(0.05)

    def stop(self) -> None:
        """Asks the server to stop, and kills it if it will not."""
        try:
            if self.process is not None:
                self.process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    self.process.wait(_STOP_SECONDS)
        finally:
            self.kill()

    def kill(self) -> None:
        """Ends the server as a crash would."""
        for child in (self.process, self._watchdog):
            if child is not None:
                child.kill()
                child.communicate()
        self.process = self._watchdog = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def failure(self, what: str) -> ComityError:
        """An error that quotes the log, which may be in a folder that is about to be removed."""
        lines = [line for line in self.log.read_text(errors="replace").splitlines() if line.strip()]
        causes = [line for line in lines if "Exception" in line and not line.startswith("\t")]
        last = (causes or lines or ["nothing"])[-1]
        return ComityError(f"{self.name} {what}; {self.log} says: {last.strip()}")


@contextmanager
def running(*servers: Server) -> Iterator[None]:
    """Starts servers side by side, and stops them on the way out."""
    with ExitStack() as stack:
        for server in servers:
            stack.callback(server.stop)
            server.launch()
        for server in servers:
            server.wait_until_ready()
        yield
