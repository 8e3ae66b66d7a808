"""The process's providers: the app's own, or else ones made from the `OTEL_*` variables."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from importlib.metadata import entry_points
from typing import Any

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Tracer, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from surefoot.errors import needs_extra

logger = logging.getLogger("surefoot")

_FIXES = {
    "otlp_proto_http": needs_extra("It", "otel"),
    "otlp_proto_grpc": "Install opentelemetry-exporter-otlp-proto-grpc.",
}


def tracer(exporters: list[str]) -> Tracer | None:
    unset = isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    if unset and (made := list(_made("traces", exporters))):
        provider = TracerProvider(resource=_resource())
        for exporter in made:
            provider.add_span_processor(BatchSpanProcessor(exporter))
        trace.set_tracer_provider(provider)
    found = trace.get_tracer("surefoot")
    if not isinstance(found, Tracer | trace.ProxyTracer | trace.NoOpTracer):
        logger.warning("Runs are not traced: that needs the OpenTelemetry SDK's TracerProvider.")
    return found if isinstance(found, Tracer) else None


def meter(exporters: list[str]) -> metrics.Meter | None:
    def ready() -> bool:
        return isinstance(metrics.get_meter_provider(), MeterProvider)

    if not ready() and (made := list(_made("metrics", exporters))):
        readers = [
            each if isinstance(each, MetricReader) else PeriodicExportingMetricReader(each)
            for each in made
        ]
        metrics.set_meter_provider(MeterProvider(readers, resource=_resource()))
    return metrics.get_meter("surefoot") if ready() else None


def _resource() -> Resource:
    given = os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
    named = os.environ.get("OTEL_SERVICE_NAME") or "service.name=" in given
    return Resource.create({} if named else {"service.name": "surefoot"})


def _made(signal: str, names: list[str]) -> Iterator[Any]:
    """A platform may set these variables for every process, so a fault stops no worker."""
    for name in names:
        found = entry_points(group=f"opentelemetry_{signal}_exporter", name=name)
        if not found:
            fix = _FIXES.get(name, "Install its package.")
            logger.warning("There is no exporter %s for %s. %s", name, signal, fix)
            continue
        try:
            yield found[name].load()()
        except Exception as error:
            logger.warning("The exporter %s for %s did not start: %s", name, signal, error)
