"""Lets a tool heartbeat as any activity would, beside the `Pulse` that Surefoot keeps for it."""

from __future__ import annotations

import asyncio
import dataclasses
from functools import partial
from typing import Any

from temporalio import activity
from temporalio.common import RawValue
from temporalio.worker import ActivityOutboundInterceptor

from surefoot.records.payloads import pack
from surefoot.records.wire import Live


class SharedHeartbeats(ActivityOutboundInterceptor):
    """The first detail of a heartbeat is the live text. The rest are the tool's own."""

    def __init__(self, next: ActivityOutboundInterceptor) -> None:
        super().__init__(next)
        self._loop = asyncio.get_running_loop()
        self._info = info = next.info()
        self._live: RawValue | None = None
        self._own = tuple(info.heartbeat_details[1:])
        if info.heartbeat_details:
            self._info = dataclasses.replace(info, heartbeat_details=list(self._own))

    def info(self) -> activity.Info:
        return self._info

    def heartbeat(self, *details: Any) -> None:
        if len(details) == 1 and isinstance(details[0], RawValue):
            self._live = details[0]
        elif details:
            self._own = details
        live = [self._live or pack(Live())] if self._live or self._own else []
        beat = partial(self.next.heartbeat, *live, *self._own)
        try:
            on_loop = asyncio.get_running_loop() is self._loop
        except RuntimeError:
            on_loop = False
        if on_loop:
            beat()
        else:
            self._loop.call_soon_threadsafe(beat)
