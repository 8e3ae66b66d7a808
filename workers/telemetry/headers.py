"""Trace contexts in Temporal's headers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanContext
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from surefoot.records.base import to_text
from surefoot.records.payloads import pack_json, unpack_json
from surefoot.workers.telemetry.span_export import under

STEP_HEADER: Final = "surefoot-trace"
TEMPORALS_HEADER: Final = "_tracer-data"
"""Where the tracing interceptors of Temporal's SDKs put the starter's context."""

_W3C = TraceContextTextMapPropagator()


def written(span: SpanContext) -> Payload:
    carrier: dict[str, str] = {}
    _W3C.inject(carrier, under(span))
    return pack_json(to_text(carrier)).payload


def read(header: Payload | None) -> SpanContext | None:
    carrier = unpack_json(RawValue(header)) if header else None
    return _parsed(carrier.get("traceparent")) if isinstance(carrier, dict) else None


def starter(traceparent: str | None, headers: Mapping[str, Payload]) -> SpanContext | None:
    return _parsed(traceparent) or read(headers.get(TEMPORALS_HEADER))


def _parsed(traceparent: object) -> SpanContext | None:
    if not isinstance(traceparent, str):
        return None
    context = _W3C.extract({"traceparent": traceparent}, Context())
    span = trace.get_current_span(context).get_span_context()
    return span if span.is_valid else None
