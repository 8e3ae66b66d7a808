"""The pauses of one task queue.

A worker goes by what it read at most `LEASE` seconds ago, and whoever pauses waits that long. So
no write begins after that, though most writes ask Temporal nothing.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from datetime import datetime

from temporalio.client import Client

from surefoot.controls.segmented_log import SegmentedLog, State
from surefoot.errors import Unavailable
from surefoot.records.base import Json, Record, digest
from surefoot.records.controls import Intervention, Pause
from surefoot.records.wire import ToolInput

LEASE = 2.0
_MARGIN = 0.25
_READ_AGAIN_AFTER = 0.5
_MOST_READS = 5
_RESUMED_KEPT = 100


class Subject(Record):
    """A call, by all that a pause may name."""

    task_queue: str
    run_ids: tuple[str, ...]
    names: tuple[str, ...] = ()
    tool: str | None = None

    @classmethod
    def of(cls, call: ToolInput, task_queue: str, run_id: str, name: str | None) -> Subject:
        return cls(
            task_queue=call.run_queue or task_queue,
            run_ids=(run_id, *call.ancestors),
            names=(name or call.owner, call.owner, *call.path, *call.ancestor_names),
            tool=call.tool,
        )

    def is_held_by(self, pause: Pause) -> bool:
        return (
            pause.run_id in (None, *self.run_ids)
            and pause.name in (None, *self.names)
            and pause.tool in (None, self.tool)
        )


class PauseState(State):
    in_force: list[Pause] = []
    resumed: list[Pause] = []

    def apply(self, entry: Json, at: datetime) -> None:
        pause = Pause.model_validate(entry)
        standing = self.like(pause)
        if standing and pause.resumed:
            self.in_force.remove(standing)
            resumed = pause.resumed.model_copy(update={"at": at})
            self.resumed.append(standing.model_copy(update={"resumed": resumed}))
            del self.resumed[:-_RESUMED_KEPT]
        elif not (standing or pause.resumed):
            self.in_force.append(pause.model_copy(update={"at": at}))

    def like(self, pause: Pause) -> Pause | None:
        """The one in force that names the same."""
        scope = pause.name, pause.tool, pause.run_id
        return next((p for p in self.in_force if (p.name, p.tool, p.run_id) == scope), None)

    def holding(self, subject: Subject) -> Pause | None:
        return next(filter(subject.is_held_by, self.in_force), None)


class Pauses:
    def __init__(self, client: Client, task_queue: str) -> None:
        self._log = SegmentedLog(client, f"surefoot-pauses-{digest(task_queue)}", PauseState)
        self.read = self._log.read

    async def pause(
        self, pause: Pause, meanwhile: Callable[[], Awaitable[None]] | None = None
    ) -> Pause:
        standing = (await self._log.append(pause)).like(pause)
        if meanwhile:
            await meanwhile()
        await asyncio.sleep(LEASE + _MARGIN)
        return standing or pause

    async def resume(self, pause: Pause, resumed: Intervention) -> Pause | None:
        """Lift the pause that names the same, and return it."""
        if standing := (await self.read()).like(pause):
            standing = standing.model_copy(update={"resumed": resumed})
            await self._log.append(standing)
        return standing

    async def holding(self, subject: Subject) -> Pause | None:
        """If there is none, the write may begin at once."""
        for _ in range(_MOST_READS):
            pause = (await self.read(stale_by=_READ_AGAIN_AFTER)).holding(subject)
            if pause or time.monotonic() - self._log.read_at < LEASE:
                return pause
        raise Unavailable("Temporal is too slow to say whether writes are paused.")
