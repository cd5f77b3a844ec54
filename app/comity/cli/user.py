"""`comity user`."""

import sys
from typing import Annotated

import typer

user = typer.Typer(help="Show or erase what is kept about a user.", no_args_is_help=True)

UserId = Annotated[str, typer.Argument(metavar="ID", help="The id that they send messages with.")]


@user.command()
def show(user_id: UserId) -> None:
    """Print a user's strikes, decisions, verdicts, cases, quoted lines and training rows."""
    import asyncio

    from comity.cli import output
    from comity.cli.replay import DECISION_COLUMNS
    from comity.console.privacy import describe_user
    from comity.console.store import with_store
    from comity.settings import load_settings

    record = asyncio.run(with_store(describe_user, user_id, load_settings()))
    if not sys.stdout.isatty():
        output.show([record])
        return
    lists = {name: value for name, value in record.items() if isinstance(value, list)}
    lists["verdicts"] = [one for decision in lists["decisions"] for one in decision["verdicts"]]
    output.show([{name: record[name] for name in record if name not in lists}])
    for name, rows in lists.items():
        if rows:
            print(f"\n{name.replace('_', ' ').capitalize()}")
            output.show(rows, DECISION_COLUMNS if name == "decisions" else None)


@user.command()
def erase(user_id: UserId) -> None:
    """Delete a user's data from Redis. A replay of their messages does not bring it back."""
    import asyncio

    from comity.cli import output
    from comity.console.privacy import erase_user
    from comity.console.store import with_store
    from comity.settings import load_settings

    for shadow in (False, True):  # A shadow worker keeps copies of its own.
        settings = load_settings().model_copy(update={"shadow": shadow})
        asyncio.run(with_store(erase_user, user_id, settings))
    output.show([{"sender_id": user_id, "erased": True}])
