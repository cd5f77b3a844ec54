"""`comity demo`."""

import signal
import sys


def demo() -> None:
    """Start everything here, and play a short conversation. On a terminal, serve its cases too."""
    import asyncio

    from pydantic import SecretStr

    from comity.cli.output import show
    from comity.cli.replay import DECISION_COLUMNS
    from comity.console.serve import run_console
    from comity.kafka import create_topics
    from comity.kafka.connection import quiet_client
    from comity.local import local_services
    from comity.local.demo import play, running_command
    from comity.settings import Settings, load_settings

    chosen = load_settings().model_dump(include={"model", "policy", "device", "threads"})
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    print("Starting Kafka, Redis and a worker...", file=sys.stderr)
    with local_services() as services:
        # Built without the environment, whose credentials and names are another cluster's.
        settings = Settings.model_construct(
            kafka=services.kafka, redis=SecretStr(services.redis), **chosen
        )
        asyncio.run(create_topics(settings, partitions=3))
        with quiet_client(), running_command(settings, "worker") as worker:
            show(asyncio.run(play(settings, worker)), DECISION_COLUMNS)
            if sys.stdout.isatty():
                print(
                    "\nNow review the cases as a moderator. Ctrl-C stops it all.", file=sys.stderr
                )
                asyncio.run(run_console(settings, "127.0.0.1", 0))
