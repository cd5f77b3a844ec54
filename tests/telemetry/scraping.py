"""Asking a running process for its probes and metrics."""

import asyncio
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from comity.local.server import free_port
from tests.traffic import eventually


class Port:
    def __init__(self, number=None):
        self.number = number or free_port()
        self.variables = {"COMITY_HEALTH_PORT": str(self.number)}

    def get(self, path):
        """The status and the body, or 0 while nothing listens."""
        try:
            url = f"http://127.0.0.1:{self.number}{path}"
            with build_opener(ProxyHandler({})).open(url, timeout=20) as response:
                return response.status, response.read().decode()
        except HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def samples(self):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples]

    def total(self, name, **labels):
        """The sum of the matching series, or None if there are none."""
        values = [
            sample.value
            for sample in self.samples()
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    async def answers(self, path, status):
        await until(lambda: self.get(path)[0] == status)

    async def reports(self, name, value, **labels):
        await until(lambda: self.total(name, **labels) == value)


async def until(check):
    return await eventually(lambda: asyncio.to_thread(check), 90)
