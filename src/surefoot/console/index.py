"""An index of the runs, in memory. It is only a cache: each console builds its own from Temporal.

Temporal lists a run with its memo, which has the open requests but only the beginning of the task.
So each history is read once in the background, and again whenever an open run has changed.
"""

from __future__ import annotations

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import islice

from temporalio.client import WorkflowExecution
from temporalio.service import RPCError

from surefoot.client.listing import summary_of
from surefoot.console.entries import Details, Entry
from surefoot.console.queues import Queues
from surefoot.errors import RunNotFound, SurefootError, Unavailable, UsageError
from surefoot.history.audit import AuditReader
from surefoot.history.memos import memo_of
from surefoot.records.base import Record
from surefoot.records.queries import quoted, timestamp
from surefoot.records.wire import MEMO_KEY

logger = logging.getLogger("surefoot")

_MOST_ENDED_RUNS = 20_000
_MOST_BYTES = 64_000_000
_PAGE_SIZE = 1000
_READS_AT_ONCE = 8
_CHECKS_PER_ROUND = 40
_ROUND_SECONDS = 2
_IDLE_ROUND_SECONDS = 60
_RELIST_SECONDS = 600
_FRESH_SECONDS = 0.5
_RECENT_SECONDS = 15
_PATIENCE_SECONDS = 0.5
# Temporal's lists lag, and its clock is not ours. What this misses, the next whole listing finds.
_LAG = timedelta(seconds=30)


class Coverage(Record):
    """What a search could not look at."""

    unread: int
    """Runs of which only the memo is known so far."""
    unreadable: int
    since: datetime | None
    """Set if there are too many runs to keep, and those that ended before this are left out."""


class RunIndex:
    def __init__(self, queues: Queues) -> None:
        self.is_built = False
        """Whether it has read the runs that there were when it began."""
        self._queues = queues
        self._entries: dict[str, Entry] = {}
        self._stale: dict[str, None] = {}
        """The runs whose history is to be read, the most urgent last."""
        self._reading: dict[str, asyncio.Task[None]] = {}
        self._unreadable: dict[str, Exception] = {}
        self._checked: dict[str, float] = {}
        self._since: datetime | None = None
        self._added_bytes = 0
        """Since it was last trimmed."""
        self._listed_until = datetime.now(UTC)
        self._listed_at = self._relisted_at = self._used_at = -math.inf
        self._listing: asyncio.Task[None] | None = None
        self._relisting = asyncio.Lock()
        self._used, self._has_work, self._caught_up = (asyncio.Event() for _ in range(3))

    @asynccontextmanager
    async def kept_up(self) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(each) for each in (self._keep_listing(), self._keep_reading())]
        try:
            yield
        finally:
            tasks += [*self._reading.values(), *filter(None, [self._listing])]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def waiting(self, *, to_search: bool = False) -> list[Entry]:
        """The runs that have open requests. It does not wait for the rest of the index."""
        await self._refresh()
        if to_search:
            await self._catch_up()
        lacking = [id for id, entry in self._entries.items() if entry.lacks_requests]
        await _for_each([id for id in lacking if self._is_behind(id)], self._read)
        return [entry for entry in self._entries.values() if entry.requests]

    async def runs(self, *, fresh: bool = False) -> list[Entry]:
        """All of them, newest first. `fresh` is for those who ask once: it lists them anew."""
        asked_at = time.monotonic()
        while fresh and self._listed_at < asked_at and (listing := self._listing_since(0)):
            await asyncio.shield(listing)
        await self._refresh()
        if self._relisted_at == -math.inf:
            await self._relist()
        await self._catch_up()
        return sorted(self._entries.values(), key=lambda e: e.summary.started_at, reverse=True)

    def coverage(self, among: Iterable[Entry]) -> Coverage:
        return Coverage(
            unread=sum(not e.details and e.listed.id not in self._unreadable for e in among),
            unreadable=len(self._unreadable),
            since=self._since,
        )

    def has_ended(self, id: str | None) -> bool:
        return id in self._entries and self._entries[id].listed.finished_at is not None

    def unseen(self, *names: str | None) -> list[str]:
        """Those that no run has had as an agent, a flow or a tool, and so may be misspelt."""
        read = [entry.details for entry in self._entries.values() if entry.details]
        return [name for name in names if name and not any(name in each.names for each in read)]

    def changed(self, id: str, version: str | None = None) -> None:
        """Have the run read again, unless it was last read at this version."""
        details = self._entries[id].details if id in self._entries else None
        if not (version and details and details.version in (None, version)):
            self._mark(id)

    async def _refresh(self) -> None:
        """If Temporal is slow to list the runs, a listing of a few seconds ago will do."""
        self._used_at = time.monotonic()
        self._used.set()
        if listing := self._listing_since(_FRESH_SECONDS):
            is_recent = time.monotonic() - self._listed_at < _RECENT_SECONDS
            if (await asyncio.wait([listing], timeout=_PATIENCE_SECONDS if is_recent else None))[0]:
                listing.result()
        # With no run to show, a wrong key is the likely cause, and must not pass for an empty list.
        for error in () if self._entries else self._unreadable.values():
            if isinstance(error, UsageError):
                raise UsageError(str(error))

    async def _catch_up(self) -> None:
        """Give the histories that are yet to be read a moment."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._caught_up.wait(), _PATIENCE_SECONDS)

    def _listing_since(self, seconds: float) -> asyncio.Task[None] | None:
        """The listing under way, which callers share, unless the last one is new enough."""
        if time.monotonic() - self._listed_at < seconds:
            return None
        if not self._listing or self._listing.done():
            self._listing = asyncio.create_task(self._list_recent())
            # Nobody may be waiting when it fails, and the next one then tells of the same error.
            self._listing.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._listing

    async def _list_recent(self) -> None:
        """The open runs, and those that have just ended."""
        began, now = time.monotonic(), datetime.now(UTC)
        ended = f"CloseTime >= {timestamp(self._listed_until - _LAG)}"
        found = await self._list(f"(ExecutionStatus = 'Running' OR {ended})")
        for id, entry in list(self._entries.items()):
            if not entry.listed.finished_at and id not in found:
                self._forget(id)
        for execution in reversed(found.values()):
            is_dropped = self._since and (execution.close_time or now) <= self._since
            if not is_dropped and await self._take(execution):
                self._mark(execution.id)
        self._listed_at, self._listed_until = began, now

    async def _relist(self) -> None:
        """All the ended runs. It also drops those whose retention has passed."""
        async with self._relisting:
            if time.monotonic() - self._relisted_at < _RELIST_SECONDS:
                return
            known = {id for id, entry in self._entries.items() if entry.listed.finished_at}
            known |= self._unreadable.keys() - self._entries.keys()
            kept = f" AND CloseTime > {timestamp(self._since)}" if self._since else ""
            found = await self._list(f"ExecutionStatus != 'Running'{kept}", _MOST_ENDED_RUNS + 1)
            for id in known - found.keys():
                self._forget(id)
            behind = []
            for execution in reversed(found.values()):
                entry = self._entries.get(execution.id)
                # One that is open there has been reset, or will be in the next recent listing.
                if not (entry and not entry.listed.finished_at) and await self._take(execution):
                    behind.append(execution.id)
            self._stale = dict.fromkeys(behind) | self._stale
            self._wake()
            self._trim()
            self._relisted_at = time.monotonic()

    async def _list(self, where: str, most: int | None = None) -> dict[str, WorkflowExecution]:
        """By id: each run's latest execution, newest first."""
        names = ", ".join(quoted(client.task_queue) for client in self._queues)
        query = f"TaskQueue IN ({names}) AND ExecutionStatus != 'ContinuedAsNew' AND {where}"
        found: dict[str, WorkflowExecution] = {}
        try:
            async for execution in self._queues.temporal.list_workflows(
                query, page_size=_PAGE_SIZE
            ):
                # A reset leaves a terminated execution behind, listed after the one that goes on.
                found.setdefault(execution.id, execution)
                if len(found) == most:
                    break
        except RPCError as error:
            raise Unavailable(f"Temporal did not list the runs: {error.message}") from None
        return found

    async def _take(self, execution: WorkflowExecution) -> bool:
        """Whether it is a run, and is new or has changed."""
        fields, known = execution.raw_info.memo.fields, self._entries.get(execution.id)
        if MEMO_KEY not in fields:
            return False
        stamp = hash(fields[MEMO_KEY].data)
        now = execution.run_id, stamp, execution.close_time
        if known and now == (known.execution, known.memo, known.listed.finished_at):
            return False
        try:
            memo = await memo_of(self._queues.temporal, execution)
        except Exception as error:
            self._give_up(execution.id, error)
            return False
        if not memo or memo.is_batch:
            return False
        # Decoding may have taken long enough for its history to be read.
        known = self._entries.get(execution.id)
        self._entries[execution.id] = Entry(
            listed=summary_of(execution, memo),
            task_queue=execution.task_queue,
            execution=execution.run_id,
            memo=stamp,
            retry_of=memo.retry_of,
            details=known.details if known else None,
        )
        return True

    async def _read(self, id: str) -> None:
        """One read of a run at a time, so that an older reading never replaces a newer one."""
        if under_way := self._reading.get(id):
            await asyncio.shield(under_way)
        if id in self._stale and id not in self._reading:
            del self._stale[id]
            self._reading[id] = asyncio.create_task(self._read_now(id))
        if id in self._reading:
            await asyncio.shield(self._reading[id])

    async def _read_now(self, id: str) -> None:
        try:
            if not (entry := self._entries.get(id)):
                return
            version = None if entry.listed.finished_at else (await self._queues.locate(id)).version
            await (reader := AuditReader(self._queues.temporal, id)).read()
            if id in self._entries:
                details = Details.of(reader, version)
                self._entries[id] = replace(self._entries[id], details=details)
                self._added_bytes += details.size
            self._unreadable.pop(id, None)
        except RunNotFound:
            self._forget(id)
        except Exception as error:
            self._give_up(id, error)
        finally:
            del self._reading[id]

    async def _check(self, id: str) -> None:
        """A queued decision, a stall and a call's arguments all leave the memo as it was."""
        self._checked[id] = time.monotonic()
        with suppress(SurefootError):
            version, entry = (await self._queues.locate(id)).version, self._entries.get(id)
            if entry and not (entry.details and entry.details.version == version):
                self._mark(id)

    async def _keep_listing(self) -> None:
        trouble = None
        while True:
            try:
                if listing := self._listing_since(2 * _ROUND_SECONDS):
                    await listing
                await self._relist()
                await _for_each(self._due_for_a_check(), self._check)
                trouble = None
            except Exception as error:
                if trouble != (trouble := str(error)):
                    logger.warning("The console's index is not up to date. %s", error)
            await asyncio.sleep(_ROUND_SECONDS)
            if time.monotonic() - self._used_at > _IDLE_ROUND_SECONDS:
                self._used.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._used.wait(), _IDLE_ROUND_SECONDS)

    async def _keep_reading(self) -> None:
        while True:
            while self._stale:
                await _for_each(list(islice(reversed(self._stale), 4 * _READS_AT_ONCE)), self._read)
                if self._added_bytes > _MOST_BYTES // 20:
                    self._trim()
            self.is_built = self._relisted_at > -math.inf
            self._has_work.clear()
            self._caught_up.set()
            await self._has_work.wait()

    def _trim(self) -> None:
        """Drop the runs that ended first, until the rest fit."""
        self._added_bytes = size = 0
        ended = [entry for entry in self._entries.values() if entry.listed.finished_at]
        ended.sort(key=lambda entry: entry.time, reverse=True)
        for number, entry in enumerate(ended):
            size += entry.details.size if entry.details else 0
            if size > _MOST_BYTES or number == _MOST_ENDED_RUNS:
                self._since = entry.time
                for each in ended[number:]:
                    self._forget(each.listed.id)
                return

    def _due_for_a_check(self) -> list[str]:
        """Open runs take turns. One that could not be read is tried again now and then."""
        lately = time.monotonic() - _IDLE_ROUND_SECONDS

        def last_check(id: str) -> float:
            return self._checked.get(id, -math.inf)

        def is_due(id: str) -> bool:
            if id in self._unreadable:
                return last_check(id) < lately
            return not (self._entries[id].listed.finished_at or self._is_behind(id))

        return sorted(filter(is_due, self._entries), key=last_check)[:_CHECKS_PER_ROUND]

    def _is_behind(self, id: str) -> bool:
        return id in self._stale or id in self._reading

    def _mark(self, id: str) -> None:
        self._stale.pop(id, None)
        self._stale[id] = None
        self._wake()

    def _wake(self) -> None:
        self._caught_up.clear()
        self._has_work.set()

    def _give_up(self, id: str, error: Exception) -> None:
        if id not in self._unreadable:
            logger.warning("Run %s cannot be read, so searches may miss it. %s", id, error)
        self._unreadable[id] = error

    def _forget(self, id: str) -> None:
        for each in (self._entries, self._stale, self._unreadable, self._checked):
            each.pop(id, None)


async def _for_each(ids: Iterable[str], do: Callable[[str], Awaitable[None]]) -> None:
    left = iter(ids)

    async def work() -> None:
        for id in left:
            await do(id)

    await asyncio.gather(*(work() for _ in range(_READS_AT_ONCE)))
