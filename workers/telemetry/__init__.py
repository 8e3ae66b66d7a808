"""OpenTelemetry. This module imports none of it: the others are loaded only when it is on."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from surefoot.definitions.app import App
    from surefoot.workers.telemetry.interceptor import Telemetry


def telemetry_for(app: App, *, from_environment: bool = True) -> Telemetry | None:
    """`None` unless the process has a provider, or the `OTEL_*` variables ask for one."""
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return None
    wanted = {signal: exporters(signal) for signal in ("traces", "metrics") if from_environment}
    if not (any(wanted.values()) or "opentelemetry.sdk.resources" in sys.modules):
        return None
    from surefoot.workers.telemetry import providers
    from surefoot.workers.telemetry.interceptor import Telemetry

    tracer = providers.tracer(wanted.get("traces", []))
    meter = providers.meter(wanted.get("metrics", []))
    return Telemetry(app, tracer, meter) if tracer or meter else None


def exporters(signal: str) -> list[str]:
    """The names of the exporters that the environment asks for. An endpoint alone means OTLP."""
    env, signal = os.environ.get, signal.upper()
    endpoint = env(f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT") or env("OTEL_EXPORTER_OTLP_ENDPOINT")
    named = env(f"OTEL_{signal}_EXPORTER") or ("otlp" if endpoint else "")
    protocol = env(f"OTEL_EXPORTER_OTLP_{signal}_PROTOCOL") or env("OTEL_EXPORTER_OTLP_PROTOCOL")
    otlp = "otlp_proto_grpc" if (protocol or "").strip() == "grpc" else "otlp_proto_http"
    names = (name.strip().lower() for name in named.split(","))
    return [otlp if name == "otlp" else name for name in names if name not in ("", "none")]
