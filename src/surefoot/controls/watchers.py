"""Who watches which run, so that a call sends its live text only while someone reads it.

Temporal cannot tell a running activity anything but in answer to its heartbeat. So each worker
follows a log named after its identity, and a watcher writes to the log of the worker that has a
call of its run. The run itself is not touched.
"""

from __future__ import annotations

import asyncio
import contextvars
import logging
import math
import time
from contextlib import suppress
from datetime import timedelta
from typing import Final

from temporalio.client import Client

from surefoot.controls.log import Log
from surefoot.errors import Unavailable
from surefoot.records.base import digest
from surefoot.records.payloads import unpack
from surefoot.records.wire import Watch

logger = logging.getLogger("surefoot")

CATCH_UP: Final = 1.0
"""For so many seconds after a watcher has spoken up, a call sends its text from the start."""

_LEASE = 10.0
_RENEW_AFTER = 7.0
# Only the log of a worker that has died stays so long.
_KEEP = timedelta(days=1)
# Temporal takes 10,000 signals for one execution.
_MOST_ENTRIES = 2_000
_SECONDS_TO_WRITE = 2
_SECONDS_AFTER_A_FAILURE = 5


def _log_of(client: Client, worker: str) -> Log:
    return Log(client, f"surefoot-watchers-{digest(worker)}")


class Watcher:
    """A client's side, for one run."""

    def __init__(self, client: Client, run_id: str) -> None:
        self._client, self._watch = client, Watch(run_id=run_id)
        self._told: dict[str, float] = {}

    async def tell(self, worker: str) -> None:
        """Have the worker send text for a while. If that fails, its rare heartbeats still do."""
        if time.monotonic() - self._told.get(worker, -math.inf) < _RENEW_AFTER:
            return
        log, watch = _log_of(self._client, worker), self._watch
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_WRITE):
                if not (await log.append(watch) or await log.create(watch, keep=_KEEP)):
                    await log.append(watch)
        self._told[worker] = time.monotonic()

    def is_catching_up(self, worker: str) -> bool:
        """Whether the start of a long text may still be on its way from that worker."""
        return time.monotonic() - self._told.get(worker, -math.inf) < CATCH_UP


class Watchers:
    """A worker's side. It makes no call to Temporal until it is first asked."""

    def __init__(self, client: Client, worker: str) -> None:
        self._log = _log_of(client, worker)
        self._heard: dict[str, float] = {}
        """By run: when a watcher last spoke up. The earliest is first."""
        self._following: asyncio.Task[None] | None = None
        self._failing = False

    def is_watched(self, run_id: str) -> bool:
        """While the log cannot be read, every run counts as watched."""
        if not self._following:
            # It outlives the activity that asks, and must not pass for a part of it.
            self._following = asyncio.create_task(self._follow(), context=contextvars.Context())
        return self._failing or self._since(run_id) < _LEASE

    def is_catching_up(self, run_id: str) -> bool:
        return self._since(run_id) < CATCH_UP

    async def close(self) -> None:
        if self._following:
            self._following.cancel()
            await asyncio.wait([self._following])
            with suppress(Unavailable, TimeoutError):
                await asyncio.wait_for(self._log.close(), _SECONDS_TO_WRITE)

    def _since(self, run_id: str) -> float:
        return time.monotonic() - self._heard.get(run_id, -math.inf)

    async def _follow(self) -> None:
        while True:
            try:
                await self._follow_until_closed()
            except Exception as error:
                if not self._failing:
                    logger.warning("All runs send live text, watched or not, for now: %s", error)
                self._failing = True
                await asyncio.sleep(_SECONDS_AFTER_A_FAILURE)

    async def _follow_until_closed(self) -> None:
        await self._log.create(Watch(), keep=_KEEP)
        entries = 0
        async for entry in self._log.follow():
            self._failing = False
            self._hear(unpack(Watch, entry).run_id)
            if (entries := entries + 1) == _MOST_ENTRIES:
                await self._log.close()

    def _hear(self, run_id: str) -> None:
        self._heard.pop(run_id, None)
        self._heard[run_id] = time.monotonic()
        while self._since(earliest := next(iter(self._heard))) > _LEASE:
            del self._heard[earliest]
