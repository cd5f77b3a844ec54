import os
import re
import subprocess
import sys
import time
from contextlib import AsyncExitStack, contextmanager
from tempfile import TemporaryFile

import httpx
import pytest

from comity.api.run import open_api
from comity.settings import Settings
from comity.telemetry import Probes, Telemetry


@pytest.fixture
async def start_api(tiny_model):
    """Starts the whole API in this process, and gives a client for it."""
    async with AsyncExitStack() as stack:

        async def start(settings=None, telemetry=None, **changes):
            given = (settings or Settings()).model_dump(exclude_defaults=True)
            settings = Settings(**given | {"model": tiny_model, "threads": 1} | changes)
            opening = open_api(settings, telemetry or Telemetry(), Probes())
            transport = httpx.ASGITransport(await stack.enter_async_context(opening))
            client = httpx.AsyncClient(transport=transport, base_url="http://localhost:8400")
            return await stack.enter_async_context(client)

        yield start


@pytest.fixture
async def api(start_api):
    return await start_api()


class ApiProcess(subprocess.Popen):
    def __init__(self, variables):
        self._log = TemporaryFile()  # noqa: SIM115
        command = [sys.executable, "-m", "comity", "api", "--port", "0"]
        super().__init__(command, env=os.environ | variables, stdout=self._log, stderr=self._log)

    @property
    def log(self):
        return os.pread(self._log.fileno(), 10_000_000, 0).decode()

    @property
    def url(self):
        while not (found := re.search(r"listening on (http://127.0.0.1:\d+)", self.log)):
            assert self.poll() is None, self.log
            time.sleep(0.05)
        return found[1]


@pytest.fixture(scope="session")
def running_api(tiny_model):
    """Runs `comity api` as a user would, on a free loopback port."""

    @contextmanager
    def run(**variables):
        own = {"COMITY_MODEL": str(tiny_model), "COMITY_THREADS": "1"}
        with ApiProcess(own | variables) as process:
            try:
                yield process
            finally:
                process.kill()
                print(process.log)

    return run
