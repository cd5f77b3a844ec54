"""`comity console`."""

from typing import Annotated

from typer import Option


def console(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8080,
) -> None:
    """Serve the moderators' console, until stopped."""
    import asyncio

    from comity.console.serve import run_console
    from comity.settings import load_settings
    from comity.telemetry import configure_logs

    configure_logs()
    asyncio.run(run_console(load_settings(), host, port))
