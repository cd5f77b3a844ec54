"""`comity topics`."""

from typing import Annotated

import typer


def topics(
    partitions: Annotated[
        int, typer.Option(min=1, help="For each topic. It is the most workers that can share one.")
    ] = 12,
    replicas: Annotated[
        int | None,
        typer.Option(
            min=1, max=32767, help="Copies of each partition.", show_default="the broker's"
        ),
    ] = None,
) -> None:
    """Create the topics that are missing, keeping records for COMITY_RETENTION_DAYS."""
    import asyncio

    from comity.cli.output import show
    from comity.kafka import create_topics
    from comity.settings import load_settings

    states = asyncio.run(create_topics(load_settings(), partitions=partitions, replicas=replicas))
    show(state._asdict() for state in states)
