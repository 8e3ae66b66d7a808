"""A worker's sessions with one MCP server."""

from __future__ import annotations

import asyncio
import contextvars
import logging
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from surefoot.activities.mcp.address import Address
from surefoot.activities.mcp.failures import Down, Expired, NotRun, reason
from surefoot.activities.resources import OpenResource

if TYPE_CHECKING:
    from surefoot.activities.mcp.session import Session

logger = logging.getLogger("surefoot")

Wait = Callable[[], Coroutine[Any, Any, object]]


@dataclass(eq=False)
class _Entry:
    address: Address
    held: OpenResource[Session]
    calls: int = 0
    used: float = field(default_factory=time.monotonic)
    retired: asyncio.Event = field(default_factory=asyncio.Event)


class Pool:
    def __init__(self, most: int, idle_timeout: timedelta) -> None:
        self._most = most
        self._idle = idle_timeout.total_seconds()
        self._entries: dict[str, _Entry] = {}
        self._holders: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()

    @asynccontextmanager
    async def session(
        self, key: str, address: Address, until: Wait | None, patience: float
    ) -> AsyncIterator[Session]:
        """The session of this key, which is opened if need be and lasts `until` that returns."""
        entry = None
        try:
            try:
                async with asyncio.timeout(patience):
                    entry = await self._take(key, address, until)
                    session = await entry.held.value()
            except Exception as error:
                if entry:
                    self._retire(key, entry)
                late = f"no {'answer' if entry else 'free session'} in {patience:g} s"
                if isinstance(error, TimeoutError):
                    raise Down(late) from None
                raise (Down if isinstance(error, Down) else NotRun)(reason(error)) from None
            yield session
        except Expired:
            if entry:
                self._retire(key, entry)
            raise
        finally:
            if entry:
                entry.calls, entry.used = entry.calls - 1, time.monotonic()
                self._announce()

    async def close(self) -> None:
        for key, entry in list(self._entries.items()):
            self._retire(key, entry)
        await asyncio.gather(*self._holders)

    async def _take(self, key: str, address: Address, until: Wait | None) -> _Entry:
        from surefoot.activities.mcp.session import connect

        entry = self._entries.get(key)
        if entry and (entry.held.ended or entry.address != address):
            self._retire(key, entry)
        while key not in self._entries and len(self._entries) >= self._most:
            if idle := {k: e for k, e in self._entries.items() if not e.calls}:
                logger.warning(
                    "MCP server %s has max_sessions=%d open, so the longest unused is closed",
                    address.name,
                    self._most,
                )
                self._retire(*min(idle.items(), key=lambda item: item[1].used))
            else:
                await self._changed.wait()
        if key not in self._entries:
            held = OpenResource(f"MCP server {address.name}", lambda: connect(address))
            self._entries[key] = _Entry(address, held)
            keeping = self._keep(key, self._entries[key], until)
            holder = asyncio.create_task(keeping, context=contextvars.Context())
            self._holders.add(holder)
            holder.add_done_callback(self._holders.discard)
        self._entries[key].calls += 1
        return self._entries[key]

    async def _keep(self, key: str, entry: _Entry, until: Wait | None) -> None:
        async def unused() -> None:
            while entry.calls or time.monotonic() < entry.used + self._idle:
                since = 0 if entry.calls else time.monotonic() - entry.used
                await asyncio.sleep(self._idle - since)

        async def finished() -> None:
            try:
                await (until or entry.retired.wait)()
            except Exception:
                await entry.retired.wait()  # Temporal is out of reach, so `unused` has to do.

        waits = [asyncio.create_task(wait()) for wait in (entry.retired.wait, unused, finished)]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        for wait in waits:
            wait.cancel()
        self._retire(key, entry)
        while entry.calls:
            await self._changed.wait()
        await entry.held.close()

    def _retire(self, key: str, entry: _Entry) -> None:
        """No further call gets the session. It is closed once those in flight have ended."""
        if self._entries.get(key) is entry:
            del self._entries[key]
        entry.retired.set()
        self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
