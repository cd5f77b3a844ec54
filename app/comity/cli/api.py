"""`comity api`."""

from typing import Annotated

import typer


def api(
    host: Annotated[
        str | None, typer.Option(help="The address, in place of COMITY_API_HOST (127.0.0.1).")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The port, in place of COMITY_API_PORT (8400)."),
    ] = None,
) -> None:
    """Serve real-time checks, reports and the Perspective API over HTTP, until stopped."""
    import uvloop

    from comity.api.run import run_api
    from comity.settings import load_settings
    from comity.telemetry import configure_logs

    given = {"api_host": host, "api_port": port}
    changes = {name: value for name, value in given.items() if value is not None}
    settings = load_settings().model_copy(update=changes)
    configure_logs()
    uvloop.run(run_api(settings))
