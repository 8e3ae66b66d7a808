"""The metrics."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

from opentelemetry.metrics import CallbackOptions, Histogram, Meter, Observation

_CALL_SECONDS = [0.01 * 2**n for n in range(16)]
_WAIT_SECONDS = [0.1 * 3**n for n in range(16)]
_TOKENS = [float(4**n) for n in range(14)]


class Metrics:
    def __init__(self, meter: Meter) -> None:
        def histogram(name: str, unit: str, about: str, buckets: list[float]) -> Histogram:
            return meter.create_histogram(
                name, unit, about, explicit_bucket_boundaries_advisory=buckets
            )

        self.tokens = histogram(
            "gen_ai.client.token.usage", "{token}", "Tokens of a model call", _TOKENS
        )
        self.model_seconds = histogram(
            "gen_ai.client.operation.duration", "s", "Model calls, retries included", _CALL_SECONDS
        )
        self.tool_seconds = histogram(
            "gen_ai.execute_tool.duration", "s", "Tool calls, retries included", _CALL_SECONDS
        )
        self.run_seconds = histogram(
            "surefoot.run.duration", "s", "Runs, waits for people included", _WAIT_SECONDS
        )
        self.request_seconds = histogram(
            "surefoot.request.duration", "s", "Waits for a person", _WAIT_SECONDS
        )
        self.cost = meter.create_counter("surefoot.cost", "{USD}", "Cost of model calls")
        self.stops = meter.create_counter("surefoot.runs.stopped", "{run}", "Stopped runs")
        self.doubts = meter.create_counter("surefoot.calls.in_doubt", "{call}", "Calls in doubt")
        self.pending: dict[str, int] = {}
        """Open requests by task queue, as Temporal last listed them."""
        meter.create_observable_gauge(
            "surefoot.requests.pending", [self._observe], "{request}", "Open requests"
        )

    def _observe(self, _: CallbackOptions) -> Iterator[Observation]:
        for task_queue, count in list(self.pending.items()):
            yield Observation(count, {"surefoot.task_queue": task_queue})


@cache
def measures_of(meter: Meter) -> Metrics:
    """A meter keeps only the first gauge of a name, so all workers of a process share them."""
    return Metrics(meter)


def labels(*given: dict[str, Any]) -> dict[str, Any]:
    return {name: value for each in given for name, value in each.items() if value is not None}
