"""Workers end to end, on real Kafka and Redis."""

from itertools import islice

from numpy import percentile

from bench.contender import Drained, contender
from bench.report import Report
from bench.traffic import Event, Traffic
from comity.local import Services

# Enough for each to run for several seconds.
_BACKLOG = {"Comity": 48_000, "Stock": 320, "Tuned": 3072}
_CONSTANT_BACKLOG = {"Comity": 200_000, "Stock": 30_000, "Tuned": 200_000}
_LOADS = {"Comity": {"half load": 0.5, "a tenth load": 0.1}, "Stock": {"half load": 0.5}}
_LATENCY_SECONDS = 12


async def _drain(name: str, events: list[Event], services: Services) -> Drained:
    async with contender(name, services) as worker:
        return await worker.drain(events)


async def end_to_end(traffic: Traffic, services: Services, report: Report) -> None:
    rate, p99, memory = {}, {}, {}
    for name, backlog in _BACKLOG.items():
        events = traffic.take(min(backlog, len(traffic.events)))
        unseen = islice(traffic.endless(), len(events), None)
        async with contender(name, services) as worker:
            drained = await worker.drain(events)
            rate[name] = report.add(f"{name}: messages a second", drained.per_second)
            memory[name] = report.add(f"{name}: peak MB", drained.peak_megabytes)
            for load, share in _LOADS.get(name, {}).items():
                pace = share * rate[name]
                paced = list(islice(unseen, int(_LATENCY_SECONDS * pace)))
                found = await worker.latencies(paced, pace)
                report.add(f"{name}: median ms at {load}", percentile(found, 50))
                p99[name, load] = report.add(f"{name}: p99 ms at {load}", percentile(found, 99))
    report.add("Comity's rate over Stock's", rate["Comity"] / rate["Stock"])
    report.add("Comity's rate over Tuned's", rate["Comity"] / rate["Tuned"])
    report.add("Stock's p99 over Comity's", p99["Stock", "half load"] / p99["Comity", "half load"])
    report.add("Stock's memory over Comity's", memory["Stock"] / memory["Comity"])


async def raid(traffic: Traffic, services: Services, report: Report) -> None:
    """Half of the messages are toxic."""
    if not traffic.toxic:
        return
    events = traffic.raid()
    ours, tuned = [
        (await _drain(name, events, services)).per_second for name in ("Comity", "Tuned")
    ]
    report.add("Comity: messages a second", ours)
    report.add("Tuned: messages a second", tuned)
    report.add("Comity's rate over Tuned's", ours / tuned)


async def plumbing(traffic: Traffic, services: Services, report: Report) -> None:
    cpu = {}
    for name, backlog in _CONSTANT_BACKLOG.items():
        drained = await _drain(f"{name}, constant", traffic.take(backlog), services)
        cpu[name] = report.add(f"{name}: CPU µs a message", drained.cpu_microseconds)
        report.add(f"{name}: messages a second", drained.per_second)
    report.add("Stock's CPU over Comity's", cpu["Stock"] / cpu["Comity"])


async def scaling(traffic: Traffic, services: Services, report: Report) -> None:
    def lengthened(texts_each: int) -> list[Event]:
        events = traffic.endless()
        return [
            next(events) | {"text": " ".join(one["text"] for one in islice(events, texts_each))}
            for _ in range(400)
        ]

    pairs = {
        "backlog": (traffic.take(4800), traffic.take(48_000)),
        "senders in a raid": (traffic.raid(senders=100), traffic.raid(senders=1000)),
        "text length": (lengthened(8), lengthened(80)),
    }
    for what, pair in pairs.items():
        if pair[0]:
            small, large = [(await _drain("Comity", events, services)).seconds for events in pair]
            report.add(f"Time for ten times the {what}", large / small)


async def endurance(traffic: Traffic, services: Services, report: Report) -> None:
    events = traffic.endless()
    async with contender("Comity", services) as worker:
        for tenth in range(1, 11):
            drained = await worker.drain(list(islice(events, 100_000)))
            if tenth in (1, 2, 5, 10):
                report.add(f"Peak MB by message {tenth * 100_000:,}", drained.peak_megabytes)
