"""The trace that a run is started in."""

from __future__ import annotations

import sys


def current_traceparent() -> str | None:
    """The current span in W3C form, if the process traces at all."""
    if "opentelemetry.trace" not in sys.modules:
        return None
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier)
    return carrier.get("traceparent")
