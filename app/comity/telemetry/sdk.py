"""OpenTelemetry's SDK, set up from the standard `OTEL_*` variables. It sends only when asked."""

import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from threading import Thread
from typing import Any

from opentelemetry import metrics, trace
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import AlwaysOffExemplarFilter, MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from comity.errors import ComityError
from comity.settings import Settings
from comity.telemetry.metrics import Metric

Value = str | int
Readings = Mapping[tuple[Value, ...], float]
"""A metric's values, by the values of its attributes."""
_Recorder = Callable[[float, Mapping[str, Value]], None]

_FLUSH_SECONDS = 3


class Telemetry:
    """Attribute values follow the order of the metric's definition, and never come from a user.

    A call costs some microseconds, so make one for each batch or request, not for each message.
    `Telemetry()` records nothing.
    """

    def __init__(
        self,
        meter: metrics.Meter | None = None,
        tracer: trace.Tracer | None = None,
        registry: CollectorRegistry | None = None,
    ) -> None:
        self.tracing = tracer is not None
        self.tracer = tracer or trace.NoOpTracer()
        self._meter = meter or metrics.NoOpMeter("comity")
        self._registry = registry or CollectorRegistry()
        self._recorders: dict[Metric, _Recorder] = {}

    def record(self, metric: Metric, amount: float, *attributes: Value) -> None:
        """Add to a counter, or put one observation in a histogram."""
        if metric not in self._recorders:
            self._recorders[metric] = self._create(metric)
        self._recorders[metric](amount, _named(metric, attributes))

    def watch(self, metric: Metric, read: Callable[[], Readings]) -> None:
        """Report a gauge, or a counter's totals. Another thread calls `read` at each collection."""

        def observe(_: metrics.CallbackOptions) -> Iterable[metrics.Observation]:
            return [metrics.Observation(value, _named(metric, of)) for of, value in read().items()]

        name, kind, description, _, unit, _ = metric.value
        if kind == "counter":
            self._meter.create_observable_counter(name, [observe], unit, description)
        else:
            self._meter.create_observable_gauge(name, [observe], unit, description)

    def _create(self, metric: Metric) -> _Recorder:
        name, kind, description, _, unit, buckets = metric.value
        if kind == "counter":
            return self._meter.create_counter(name, unit, description).add
        return self._meter.create_histogram(
            name, unit, description, explicit_bucket_boundaries_advisory=buckets
        ).record

    def prometheus_text(self) -> bytes:
        return generate_latest(self._registry)


def _named(metric: Metric, values: tuple[Value, ...]) -> dict[str, Value]:
    return dict(zip(metric.value.attributes, values, strict=True))


@contextmanager
def open_telemetry(settings: Settings, service: str) -> Iterator[Telemetry]:
    """`service` is the default for `OTEL_SERVICE_NAME`. Leaving sends what is still held."""
    defaults = {
        "service.name": service,
        "service.version": version("comity"),
        "service.instance.id": str(uuid.uuid4()),
    }
    resource = Resource.create(defaults).merge(OTELResourceDetector().detect())
    registry = CollectorRegistry()
    try:
        meters = _meter_provider(resource, registry if settings.health_port else None)
        tracers = _tracer_provider(resource)
    except ValueError:  # Its words may quote a header, and so a token.
        raise ComityError("an OTEL_* variable has a value that OpenTelemetry refuses") from None
    try:
        yield Telemetry(
            meters.get_meter("comity") if meters else None,
            tracers.get_tracer("comity") if tracers else None,
            registry,
        )
    finally:
        _flush(provider for provider in (meters, tracers) if provider)


def _meter_provider(resource: Resource, registry: CollectorRegistry | None) -> MeterProvider | None:
    readers: list[MetricReader] = []
    if registry:
        ProcessCollector(registry=registry)
        readers.append(PrometheusMetricReader(scope_info_enabled=False, registry=registry))
    if _exports("METRICS"):
        from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter

        readers.append(PeriodicExportingMetricReader(OTLPMetricExporter()))
    if not readers:
        return None
    return MeterProvider(readers, resource, AlwaysOffExemplarFilter(), shutdown_on_exit=False)


def _tracer_provider(resource: Resource) -> TracerProvider | None:
    if not _exports("TRACES"):
        return None
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider


def _exports(signal: str) -> bool:
    def option(name: str) -> str | None:
        general = os.environ.get(f"OTEL_EXPORTER_OTLP_{name}")
        return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or general

    exporter = os.environ.get(f"OTEL_{signal}_EXPORTER") or (
        "otlp" if option("ENDPOINT") else "none"
    )
    if exporter == "none":
        return False
    if exporter != "otlp":
        raise ComityError(f"OTEL_{signal}_EXPORTER must be otlp or none")
    if option("PROTOCOL") not in (None, "", "http/protobuf"):
        raise ComityError("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf, usually on port 4318")
    if not (option("ENDPOINT") or "http://").startswith(("http://", "https://")):
        raise ComityError("OTEL_EXPORTER_OTLP_ENDPOINT: write it as http://host:4318")
    return True


def _flush(providers: Iterable[Any]) -> None:
    """A collector that is down must not hold up the exit."""

    def shut_down(provider: Any) -> None:
        with suppress(Exception):
            provider.shutdown()

    threads = [Thread(target=shut_down, args=[one], daemon=True) for one in providers]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(_FLUSH_SECONDS / len(threads))
