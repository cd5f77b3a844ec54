"""`comity user`."""

import time
from typing import Annotated, Any

import typer

user = typer.Typer(help="Show or erase what is kept about a sender.", no_args_is_help=True)

SenderId = Annotated[str, typer.Argument(metavar="ID", help="The sender's id.")]


@user.command()
def show(sender_id: SenderId) -> None:
    """Print a sender's strikes, counters and remembered decisions."""
    import asyncio
    import sys

    from comity.cli import output
    from comity.cli.replay import DECISION_COLUMNS

    record = asyncio.run(_read(sender_id))
    if sys.stdout.isatty():
        decisions = record.pop("decisions")
        output.show([record])
        output.show(decisions, DECISION_COLUMNS)
    else:
        output.show([record])


@user.command()
def erase(sender_id: SenderId) -> None:
    """Delete a sender's data from Redis. A replay of their messages does not bring it back."""
    import asyncio

    from comity.cli import output

    asyncio.run(_erase(sender_id))
    output.show([{"sender_id": sender_id, "erased": True}])


async def _read(sender_id: str) -> dict[str, Any]:
    import msgspec

    from comity.ledger.connection import connect_redis
    from comity.ledger.redis import RedisLedger
    from comity.policy import load_policy
    from comity.records import moment
    from comity.settings import load_settings

    settings = load_settings()
    policy = load_policy(settings.policy)
    async with connect_redis(settings) as redis:
        ledger = RedisLedger(redis, settings, policy)
        history = (await ledger.read({sender_id: ()}))[sender_id].history
        remembered = await ledger.decisions(sender_id)
    standing = history.aged_to(time.time(), policy).standing(policy)
    decisions = [
        msgspec.to_builtins(one.latest)
        | {"text": one.first.text, "verdicts": msgspec.to_builtins(one.verdicts)}
        for one in sorted(remembered, key=lambda one: one.first.sent_at)
    ]
    return {
        "sender_id": sender_id,
        "strikes": standing.strikes,
        "counters": standing.counters,
        "erased_at": history.erased_at and moment(history.erased_at).isoformat(),
        "decisions": decisions,
    }


async def _erase(sender_id: str) -> None:
    from comity.ledger.connection import connect_redis
    from comity.ledger.redis import RedisLedger
    from comity.policy import load_policy
    from comity.settings import load_settings

    settings = load_settings()
    async with connect_redis(settings) as redis:
        ledger = RedisLedger(redis, settings, load_policy(settings.policy))
        await ledger.erase(sender_id, time.time())
