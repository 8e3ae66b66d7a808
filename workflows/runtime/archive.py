"""A run's use of its archive: the writes and sources of the executions before this one.

Only local activities read it. What they find is recorded, so a replay needs none of it.
"""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from temporalio.exceptions import ApplicationError

from surefoot.activities.dispatch import Activities
from surefoot.errors import Unavailable
from surefoot.history.archive import Contents, Segment
from surefoot.provenance.sources import within
from surefoot.records.base import Record
from surefoot.records.identity import CallKeys
from surefoot.records.results import Write
from surefoot.records.specs import Effect
from surefoot.records.wire import ARCHIVE_UNREADABLE, Archived, LedgerEntry, RunSetup, Start
from surefoot.storage.store import StoreError
from surefoot.workflows.gates.loops import call_key
from surefoot.workflows.runtime.parts import Part

if TYPE_CHECKING:
    from surefoot.workflows.runtime.state import RunState

_SUMMARY = "Read earlier writes"


class _Stored(Record):
    key: str | None = None


class _Entries(Record):
    entries: tuple[LedgerEntry, ...]


class _Count(Record):
    count: int


class Archive(Part):
    def __init__(self, run: RunState) -> None:
        self._run = run
        self.archived: Archived | None = None
        self._contents: Contents | None = None
        self._reading = asyncio.Lock()

    def restore(self, start: Start, setup: RunSetup) -> None:
        self.archived = start.carry.archived if start.carry else None

    def snapshot(self) -> dict[str, Any]:
        return {"archived": self.archived}

    async def add(self) -> dict[str, Any]:
        """At a checkpoint: archive what there is. Returns the fields of `Snapshot` that change.

        The run itself keeps all of it, since it may yet be cancelled and not continue as new.
        """
        run, before = self._run, self.archived
        # No other write can ever be undone.
        open_steps = {step for block in run.undo.at_checkpoint for step in block.uncommitted}
        ledger = tuple(
            entry if step in open_steps else LedgerEntry(write=entry.write)
            for step, entry in run.ledger.entries.items()
        )
        seen = tuple(run.sources.seen)

        async def add(on: Activities) -> _Stored:
            after, room = before.key if before else None, run.sources.room
            sources = await asyncio.to_thread(within, seen, room)
            segment = Segment(after=after, ledger=ledger, sources=sources, room=room)
            with suppress(StoreError):
                known = self._contents if before else Contents()
                return _Stored(key=await on.archives.add(run.id, segment, known))
            return _Stored()

        key = None
        with suppress(Unavailable):
            key = (await run.scheduler.call_local(add, _Stored, summary="Archive writes")).key
        if not key:
            return {}
        archived = Archived(
            key=key,
            last_write=max([self._last_write, *run.ledger.entries]),
            undoable=min(run.ledger.undoable, len(open_steps)),
            approved=self.any_approved(),
        )
        run.sources.archived(seen)
        return {"archived": archived, "ledger": ()}

    async def contents(self, on: Activities) -> Contents:
        """For a local activity. If this fails, the run waits and tries that activity again."""
        if not self.archived:
            return Contents()
        async with self._reading:
            try:
                self._contents = self._contents or await on.archives.read(
                    self._run.id, self.archived.key
                )
            except Exception as error:  # A codec may raise anything.
                raise ApplicationError(
                    str(error), type=ARCHIVE_UNREADABLE, non_retryable=True
                ) from error
            return self._contents

    async def alike(
        self, on: Activities, keys: CallKeys, effect: Effect
    ) -> tuple[LedgerEntry, ...]:
        """For a local activity: the writes that a call may repeat, and that the ledger lacks."""
        return tuple(
            entry
            for entry in (await self.contents(on)).alike(keys)
            if (effect == "irreversible" or entry.write.state == "unknown")
            and entry.write.step not in self._run.ledger.entries
        )

    async def all_writes(self, on: Activities, ledger: dict[int, LedgerEntry]) -> tuple[Write, ...]:
        """For a local activity, with a copy of the ledger's entries."""
        entries = (await self.contents(on)).entries | ledger
        return tuple(entry.write for entry in entries.values())

    @property
    def has_writes(self) -> bool:
        return self._last_write > 0

    def any_approved(self) -> bool:
        """Whether a person has approved one of the run's own writes."""
        return bool(self.archived and self.archived.approved) or any(
            write.approved_by and not write.reused for write in self._run.ledger.writes
        )

    async def recall(self, steps: Collection[int]) -> None:
        """Put those of the steps that are archived back in the ledger, to be undone."""
        self._run.ledger.recall(await self._entries(steps, whole=True))

    async def writes(self, steps: Collection[int] | None = None) -> dict[int, Write]:
        """By step: all the run's writes in the order of their ending, or those of these steps."""
        found = {entry.write.step: entry for entry in await self._entries(steps, whole=False)}
        ledger = self._run.ledger.entries
        found |= ledger if steps is None else {s: ledger[s] for s in steps if s in ledger}
        return {step: entry.write for step, entry in found.items()}

    async def distinct_writes(self) -> int:
        """How many different writes stand."""
        if not self.has_writes:
            return _distinct(self._run.ledger.writes)

        ledger = dict(self._run.ledger.entries)

        async def count(on: Activities) -> _Count:
            writes = await self.all_writes(on, ledger)
            return _Count(count=await asyncio.to_thread(_distinct, writes))

        return (await self._run.scheduler.call_local(count, _Count, summary=_SUMMARY)).count

    @property
    def _last_write(self) -> int:
        return self.archived.last_write if self.archived else 0

    async def _entries(
        self, steps: Collection[int] | None, *, whole: bool
    ) -> tuple[LedgerEntry, ...]:
        wanted = None if steps is None else {step for step in steps if step <= self._last_write}
        if not self.has_writes or wanted == set():
            return ()

        async def read(on: Activities) -> _Entries:
            found = (
                entry if whole else LedgerEntry(write=entry.write)
                for step, entry in (await self.contents(on)).entries.items()
                if wanted is None or step in wanted
            )
            return _Entries(entries=tuple(found))

        while True:
            # An undo or an ending has no caller to fail to.
            with suppress(Unavailable):
                found = await self._run.scheduler.call_local(read, _Entries, summary=_SUMMARY)
                return found.entries


def _distinct(writes: Iterable[Write]) -> int:
    return len({call_key(w.tool, w.args) for w in writes if w.state == "stands"})
