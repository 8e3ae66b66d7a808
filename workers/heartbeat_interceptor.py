"""Lets a tool heartbeat as any activity would, beside Surefoot's own `Heartbeat`."""

from __future__ import annotations

import asyncio
import dataclasses
import threading
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio import activity
from temporalio.common import RawValue
from temporalio.worker import (
    ActivityInboundInterceptor,
    ActivityOutboundInterceptor,
    ExecuteActivityInput,
)

from surefoot.definitions.threads import Call, current_call
from surefoot.records.payloads import pack
from surefoot.records.wire import LiveText


class SharingHeartbeats(ActivityInboundInterceptor):
    """Applies to the activity function `ours`, and leaves a worker's others as they are."""

    def __init__(self, next: ActivityInboundInterceptor, ours: object) -> None:
        super().__init__(next)
        self._ours = ours

    def init(self, outbound: ActivityOutboundInterceptor) -> None:
        self._heartbeats = _Heartbeats(outbound)
        super().init(self._heartbeats)

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        self._heartbeats.shared = input.fn == self._ours
        if self._heartbeats.shared:
            info = activity.info()
            # A write must not time out, and so be in doubt, only because it was held back.
            begin_by = info.started_time + (info.start_to_close_timeout or timedelta()) / 2
            current_call.set(Call(info.activity_type, info.workflow_id, begin_by.timestamp()))
        return await super().execute_activity(input)


class _Heartbeats(ActivityOutboundInterceptor):
    """The first detail of a shared heartbeat is the live text. The rest are the tool's own."""

    def __init__(self, next: ActivityOutboundInterceptor) -> None:
        super().__init__(next)
        self.shared = False
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self._live: RawValue | None = None
        self._own = tuple(next.info().heartbeat_details[1:])

    def info(self) -> activity.Info:
        info = super().info()
        if self.shared and info.heartbeat_details:
            return dataclasses.replace(info, heartbeat_details=info.heartbeat_details[1:])
        return info

    def heartbeat(self, *details: Any) -> None:
        if not self.shared:
            super().heartbeat(*details)
            return
        if len(details) == 1 and isinstance(details[0], RawValue):
            self._live = details[0]
        elif details:
            self._own = details
        live = [self._live or pack(LiveText())] if self._live or self._own else []
        beat = partial(self.next.heartbeat, *live, *self._own)
        if threading.get_ident() == self._thread:
            beat()
        else:
            self._loop.call_soon_threadsafe(beat)
