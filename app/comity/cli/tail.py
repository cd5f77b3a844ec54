"""`comity tail`."""

from collections.abc import Mapping, Sequence
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from comity.cli.replay import DECISION_COLUMNS

if TYPE_CHECKING:
    from comity.cli.output import Columns
    from comity.settings import Settings, Topics


def tail(
    topics: Annotated[
        list[str],
        typer.Argument(
            metavar="TOPIC...",
            help="Full names, or messages, pass, queue, sanction, verdicts or dead-letter.",
        ),
    ],
    new: Annotated[bool, typer.Option("--new", help="Skip the records already there.")] = False,
    stop_at_end: Annotated[
        bool, typer.Option("--stop-at-end", "-e", help="Exit instead of waiting for more.")
    ] = False,
) -> None:
    """Print topics' records from the start, and keep watching. No consumer group is joined."""
    import asyncio

    from comity.kafka.connection import quiet_client
    from comity.settings import load_settings

    settings = load_settings()
    ours = settings.topics
    short = ours.by_route() | {
        "messages": ours.messages,
        "verdicts": ours.verdicts,
        "dead-letter": ours.dead_letter,
    }
    names = [name if name in ours else short.get(name, name) for name in topics]
    with quiet_client():
        asyncio.run(_print_records(settings, names, only_new=new, stop_at_end=stop_at_end))


async def _print_records(settings: "Settings", names: Sequence[str], **bounds: bool) -> None:
    from comity.cli.output import Results
    from comity.kafka.reading import read_topics

    results = Results(_columns(settings.topics, names, settings.fields))
    async with aclosing(read_topics(settings, names, **bounds)) as batches:
        async for batch in batches:
            results.write([_decode(record.value) for record in batch if record.value is not None])


def _decode(value: bytes) -> dict[str, Any]:
    import orjson

    from comity.records.wire import BadRecord, load_object

    try:
        if isinstance(record := orjson.loads(value), dict):
            return record
    except orjson.JSONDecodeError:
        pass  # The lenient reader takes it, or names the cause.
    try:
        return load_object(value)
    except BadRecord as cause:
        return {"unreadable": value.decode(errors="replace"), "cause": str(cause)}


def _columns(topics: "Topics", names: Sequence[str], fields: Mapping[str, str]) -> "Columns":
    """Whole records are too wide for a terminal; a pipe gets them in full."""
    from comity.records.message import look_up

    def showing(*paths: str) -> "Columns":
        return {path: partial(look_up, path=path) for path in paths}

    if set(names) <= set(topics.by_route().values()):
        columns = DECISION_COLUMNS
    elif set(names) == {topics.messages}:
        ours = ("id", "sender_id", "conversation_id", "text")
        columns = showing(*(fields.get(name, name) for name in ours))
    elif set(names) == {topics.verdicts}:
        columns = showing("decision_id", "sender_id", "moderator", "verdict", "note")
    elif set(names) == {topics.dead_letter}:
        columns = showing("topic", "partition", "offset", "cause")
    else:
        return {"record": lambda record: record}

    *_, (heading, last) = columns.items()
    return {**columns, heading: lambda record: record.get("unreadable") or last(record)}
