"""Turns eager execution off while a run has many calls in flight.

Temporal's SDK hands a worker its eager activities before those that it polled for. A wide run can
keep the first kind coming for so long that the second, whose timeouts already run, are given up
for dead before they begin.
"""

from __future__ import annotations

import time
from typing import Any, Final

from temporalio import worker, workflow

from surefoot.activities.heartbeat import HEARTBEAT_TIMEOUT

MOST_EAGER: Final = 32


class Fairness(worker.Interceptor):
    def __init__(self) -> None:
        self.crowded_until = 0.0

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        fairness = self

        class Inbound(worker.WorkflowInboundInterceptor):
            def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
                super().init(_Calls(outbound, fairness))

        return Inbound


class _Calls(worker.WorkflowOutboundInterceptor):
    """Replay does not compare eagerness, so it may depend on the clock and on other runs."""

    def __init__(self, next: worker.WorkflowOutboundInterceptor, fairness: Fairness) -> None:
        super().__init__(next)
        self._fairness = fairness
        self._in_flight: list[workflow.ActivityHandle[Any]] = []

    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
        self._in_flight = [call for call in self._in_flight if not call.done()]
        now = time.monotonic()
        if len(self._in_flight) >= MOST_EAGER:
            self._fairness.crowded_until = now + HEARTBEAT_TIMEOUT.total_seconds()
        if now < self._fairness.crowded_until:
            input.disable_eager_execution = True
        self._in_flight.append(call := super().start_activity(input))
        return call
