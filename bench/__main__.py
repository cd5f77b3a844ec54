"""`make bench`: Comity and its peers, in turn on the same cores. See docs/performance.md."""

import argparse
from pathlib import Path

import uvloop

from bench import checks, commands, streaming
from bench.report import Report
from bench.traffic import load_traffic
from comity.kafka.connection import quiet_client
from comity.local import local_services

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        streaming.end_to_end,
        streaming.raid,
        streaming.plumbing,
        commands.same_weights,
        checks.api,
        commands.commands,
        streaming.scaling,
        streaming.endurance,
        commands.gpu,
    )
}


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="any file of messages")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    traffic, report = load_traffic(options.file), Report()
    source = options.file or "the model's own training rows; pass FILE= for a fair figure"
    print(f"{len(traffic.events):,} distinct texts, from {source}.")
    with local_services() as services, quiet_client():
        for name in options.only:
            for _ in range(1 if name == "endurance" else options.rounds):
                await BENCHMARKS[name](traffic, services, report)
            report.flush(name)


uvloop.run(main())
