"""A Redis that keeps its data, as the ledger needs."""

from collections.abc import Mapping
from pathlib import Path

from comity.local.server import HOST, Server, free_port
from comity.local.tools import conda_program


class RedisServer(Server):
    """`config` adds to or replaces the directives below, and is read again at each start."""

    name = "Redis"
    ready_line = b"Ready to accept connections"

    def __init__(
        self,
        directory: Path,
        *,
        port: int | None = None,
        config: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__(directory)
        self.port = port or free_port()
        self.config: dict[str, object] = {
            "bind": HOST,
            "port": self.port,
            "appendonly": "yes",
            "save": "",
            "maxmemory-policy": "noeviction",
            **(config or {}),
        }

    @property
    def url(self) -> str:
        return f"redis://{HOST}:{self.port}"

    def prepare(self) -> list[str]:
        command = [str(conda_program("redis-server 8.*", "redis-server"))]
        for directive, value in self.config.items():
            command += [f"--{directive}", str(value)]
        return command
