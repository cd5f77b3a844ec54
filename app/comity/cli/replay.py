"""`comity replay`."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from comity.cli.output import Columns, Results, field, warn

if TYPE_CHECKING:
    from comity.records import Decision, Message

DECISION_COLUMNS: Columns = {
    "sender": field("sender_id"),
    "message": field("message_id"),
    "route": field("route"),
    "action": field("action", "kind"),
    "labels": field("labels"),
    "text": field("text"),
}


def replay(
    file: Annotated[
        str, typer.Argument(help="JSON Lines, CSV or plain lines, gzipped or not; - for a pipe.")
    ],
    against: Annotated[
        Path | None, typer.Option(metavar="POLICY", help="Show only what this policy would change.")
    ] = None,
) -> None:
    """Print the worker's decisions for a file of messages, with no Kafka or Redis."""
    import asyncio

    import msgspec

    from comity.files.messages import read_messages
    from comity.judge import load_tagger
    from comity.judge.replay import replay as replay_messages
    from comity.policy import load_policy
    from comity.settings import load_settings

    settings = load_settings()
    policies = [load_policy(settings.policy), *([load_policy(against)] if against else [])]
    tagger = load_tagger(settings, *policies)
    totals: Counter[str] = Counter()

    def messages() -> "Iterator[Message]":
        for row in read_messages(file, settings.fields):
            if row.message:
                yield row.message
            else:
                warn(totals, "dead-letter", str(row.error))

    async def run() -> None:
        results = Results(None if against else DECISION_COLUMNS)
        batches = replay_messages(messages(), tagger, policies, settings.context_messages)
        async for current, *others in batches:
            if others:
                pairs = zip(current, others[0], strict=True)
                changes = [_change(*pair) for pair in pairs if len(set(map(_outcome, pair))) > 1]
                totals["unchanged"] += len(current) - len(changes)
                totals.update(f"{change['was']} -> {change['now']}" for change in changes)
                results.write(changes)
            else:
                totals.update(decision.route for decision in current)
                results.write(msgspec.to_builtins(current))

    asyncio.run(run())
    summary = ", ".join(f"{count:,} {name}" for name, count in totals.most_common())
    print(summary or "no messages", file=sys.stderr)
    if totals and totals.keys() == {"dead-letter"}:
        raise typer.Exit(1)


def _outcome(decision: "Decision") -> str:
    """Such as `pass+nudge`, `queue+block` or `mute 24h`."""
    action = decision.action
    if action is None:
        return decision.route + "+block" * decision.block + "+nudge" * decision.nudge
    if action.expires_at is None:
        return action.kind
    hours = (action.expires_at - decision.decided_at).total_seconds() / 3600
    return f"{action.kind} {hours:.4g}h"


def _change(current: "Decision", other: "Decision") -> dict[str, Any]:
    return {
        "decision_id": current.decision_id,
        "sender_id": current.sender_id,
        "message_id": current.message_id,
        "was": _outcome(current),
        "now": _outcome(other),
        "text": current.text or other.text,
    }
