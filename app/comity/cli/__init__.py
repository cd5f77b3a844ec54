"""The `comity` command. Each module here imports what is heavy inside its commands."""

import sys

import typer

from comity.cli.api import api
from comity.cli.console import console
from comity.cli.demo import demo
from comity.cli.learning import export, promote, retrain
from comity.cli.local import local
from comity.cli.model_import import model_import
from comity.cli.publish import publish
from comity.cli.redrive import redrive
from comity.cli.replay import replay
from comity.cli.tag import tag
from comity.cli.tail import tail
from comity.cli.topics import topics
from comity.cli.user import user
from comity.cli.worker import worker
from comity.cli.workshop import adapt, distill, evaluate, probe, self_train, train
from comity.errors import ComityError

app = typer.Typer(
    help="Moderate a stream of chat messages.",
    no_args_is_help=True,
    add_completion=False,
    # A rich traceback can show local variables, and those hold people's text.
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.command()(local)
app.command()(worker)
app.command()(console)
app.command()(api)
app.command()(topics)
app.command()(publish)
app.command()(tail)
app.command()(redrive)
app.command()(replay)
app.add_typer(user, name="user")
app.command()(tag)

model = typer.Typer(help="Make and study models.", no_args_is_help=True)
app.add_typer(model, name="model")
model.command("import")(model_import)
model.command()(train)
model.command()(adapt)
model.command()(self_train)
model.command()(distill)
model.command()(evaluate)
model.command()(probe)
model.command()(export)
model.command()(promote)
model.command()(retrain)


def main() -> None:
    try:
        app()
    except ComityError as error:
        print(f"comity: {error}", file=sys.stderr)
        sys.exit(1)
