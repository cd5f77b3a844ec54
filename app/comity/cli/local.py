"""`comity local`."""

import signal
import sys
import time
from pathlib import Path
from typing import Annotated

import typer


def local(
    data: Annotated[
        Path | None,
        typer.Option(help="Keep the data in this folder. Without it, all is forgotten on exit."),
    ] = None,
) -> None:
    """Run Apache Kafka and Redis on this machine until stopped."""
    import asyncio

    from comity.kafka import create_topics
    from comity.local import local_services
    from comity.settings import Settings, load_settings

    # The topics' names and retention are the user's; another cluster's credentials are not.
    unguarded = {
        name: field.default
        for name, field in Settings.model_fields.items()
        if name.startswith("kafka_")
    }
    settings = load_settings().model_copy(update=unguarded)
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: sys.exit(0))

    with local_services(data) as services:
        asyncio.run(create_topics(settings.model_copy(update={"kafka": services.kafka})))
        print(f"COMITY_KAFKA={services.kafka}\nCOMITY_REDIS={services.redis}", flush=True)
        if sys.stderr.isatty():
            print("Ready. Export those two in another terminal; Ctrl-C stops.", file=sys.stderr)
        while True:
            time.sleep(0.5)
            for server in services.servers:
                if not server.is_running:
                    raise server.failure("stopped")
