"""`comity worker`."""

import logging
import os
import sys
import traceback

from comity.errors import ComityError


def worker() -> None:
    """Moderate the messages topic, and apply verdicts, until stopped."""
    import uvloop

    from comity.settings import load_settings
    from comity.worker.run import run_worker

    settings = load_settings()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.CRITICAL)
    logging.getLogger("comity").setLevel(logging.INFO)
    status = 1
    try:
        uvloop.new_event_loop().run_until_complete(run_worker(settings))
        status = 0
    except ComityError as error:
        print(f"comity: {error}", file=sys.stderr)
    except BaseException as error:
        # Only the kind and the place: an error's own words might quote a message.
        traceback.print_tb(error.__traceback__)
        print(f"comity: the worker failed with {type(error).__name__}", file=sys.stderr)
    sys.stderr.flush()
    # Faust's consumer thread never ends while the broker is down, and would hold the process.
    os._exit(status)
