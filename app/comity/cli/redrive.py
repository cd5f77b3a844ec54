"""`comity redrive`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from comity.records.dead_letter import Record


def redrive(
    from_start: Annotated[
        bool, typer.Option("--from-start", help="Also send those that an earlier run sent.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and send nothing.")] = False,
) -> None:
    """Send dead letters back to their topics, once their cause is fixed. Safe to repeat."""
    import asyncio

    from comity.cli.output import printable, show
    from comity.kafka.connection import quiet_client
    from comity.kafka.redrive import redrive as send_back
    from comity.settings import load_settings

    skipped = 0

    def report(record: "Record", cause: str) -> None:
        nonlocal skipped
        skipped += 1
        place = f"partition {record.partition}, offset {record.offset}"
        print(f"comity: skipped the letter at {place}: {printable(cause)}", file=sys.stderr)

    settings = load_settings()
    with quiet_client():
        sent = asyncio.run(send_back(settings, report, from_start=from_start, dry_run=dry_run))
    show([{"would_send" if dry_run else "sent": sent, "skipped": skipped}])
