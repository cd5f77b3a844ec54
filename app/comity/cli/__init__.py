"""The `comity` command. Each module here imports what is heavy inside its commands."""

import sys

import typer

from comity.cli.local import local
from comity.cli.publish import publish
from comity.cli.tail import tail
from comity.cli.topics import topics
from comity.errors import ComityError

app = typer.Typer(
    help="Moderate a stream of chat messages.",
    no_args_is_help=True,
    add_completion=False,
    # A rich traceback can show local variables, and those hold people's text.
    pretty_exceptions_enable=False,
)
app.command()(local)
app.command()(topics)
app.command()(publish)
app.command()(tail)


def main() -> None:
    try:
        app()
    except ComityError as error:
        print(f"comity: {error}", file=sys.stderr)
        sys.exit(1)
