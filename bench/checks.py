"""`comity api` beside FastAPI with PyTorch, from a client that shares their cores."""

import asyncio
import json
import re
import time
from collections.abc import Iterator
from statistics import median

from bench.contender import COMITY, PEER_PYTHON, PEERS, started
from bench.report import Report
from bench.traffic import Event, Traffic
from comity.local import Services
from comity.local.server import HOST, free_port

_SERVERS = {
    "Comity": (*COMITY, "api", "--port"),
    "FastAPI": (PEER_PYTHON, str(PEERS / "server.py")),
}
_HEAD = (
    f"POST /v1/check HTTP/1.1\r\nHost: {HOST}\r\n"
    "Content-Type: application/json\r\nContent-Length: %d\r\n\r\n"
).encode()


async def _client(port: int, events: Iterator[Event], seconds: float) -> list[float]:
    """One connection, one request at a time. A library's client would cost more than the server."""
    reader, writer = await asyncio.open_connection(HOST, port)
    latencies, end = [], time.perf_counter() + seconds
    while (began := time.perf_counter()) < end:
        body = json.dumps({"text": next(events)["text"]}).encode()
        writer.write(_HEAD % len(body) + body)
        head = await reader.readuntil(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"the server said {head.splitlines()[0]!r}")
        await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", head)[0]))
        latencies.append(time.perf_counter() - began)
    writer.close()
    return latencies


async def _warm_up(port: int, events: Iterator[Event]) -> None:
    async with asyncio.timeout(300):
        while True:
            try:
                await _client(port, events, 0.5)
                return
            except ConnectionRefusedError:
                await asyncio.sleep(0.2)


async def api(traffic: Traffic, _: Services, report: Report) -> None:
    latency, rate = {}, {}
    for name, command in _SERVERS.items():
        port, events = free_port(), traffic.endless()
        with started([*command, str(port)]):
            await _warm_up(port, events)
            alone = median(await _client(port, events, 3))
            latency[name] = report.add(f"{name}: median ms, one client", 1000 * alone)
            began = time.perf_counter()
            crowd = await asyncio.gather(*(_client(port, events, 5) for _ in range(64)))
            served = sum(map(len, crowd)) / (time.perf_counter() - began)
            rate[name] = report.add(f"{name}: requests a second, 64 clients", served)
    report.add("FastAPI's latency over Comity's", latency["FastAPI"] / latency["Comity"])
    report.add("Comity's rate over FastAPI's", rate["Comity"] / rate["FastAPI"])
