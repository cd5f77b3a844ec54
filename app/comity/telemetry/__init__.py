"""Metrics, traces, logs and probes. None of them ever holds a message's text.

A service starts like this:

    configure_logs()
    with open_telemetry(settings, "comity-api") as telemetry:
        with serve_probes(settings, telemetry) as probes:
            ...  # Warm up.
            probes.why_unready = lambda: None
            telemetry.record(Metric.HTTP_DURATION, seconds, "POST", "/v1/check", 200)
"""

from comity.telemetry.logs import configure_logs
from comity.telemetry.metrics import Metric
from comity.telemetry.probes import Probes, serve_probes
from comity.telemetry.sdk import Telemetry, open_telemetry

__all__ = ["Metric", "Probes", "Telemetry", "configure_logs", "open_telemetry", "serve_probes"]
