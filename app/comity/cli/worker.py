"""`comity worker`."""

import logging
import os
import sys

from comity.errors import ComityError


def worker() -> None:
    """Moderate the messages topic, and apply verdicts, until stopped."""
    import uvloop

    from comity.settings import load_settings
    from comity.telemetry import configure_logs, open_telemetry, serve_probes
    from comity.worker.run import run_worker

    settings = load_settings()
    configure_logs()
    status = 1
    try:
        with (
            open_telemetry(settings, "comity-worker") as telemetry,
            serve_probes(settings, telemetry) as probes,
        ):
            uvloop.new_event_loop().run_until_complete(run_worker(settings, telemetry, probes))
        status = 0
    except ComityError as error:
        print(f"comity: {error}", file=sys.stderr)
    except BaseException as error:
        # Only the kind and the place are logged: an error's own words might quote a message.
        logging.getLogger(__name__).exception("the worker failed with %s", type(error).__name__)
    sys.stderr.flush()
    # Faust's consumer thread never ends while the broker is down, and would hold the process.
    os._exit(status)
