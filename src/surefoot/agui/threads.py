"""A thread: a chain of runs, one for each message of the user, that follow each other.

The runs' ids are numbered, behind a digest of the caller and the thread's id. So no request can
name another caller's run, and Temporal's unique workflow ids settle a race for the next number.
"""

from __future__ import annotations

import asyncio
import re
from contextlib import suppress

from surefoot.agui.errors import Refused
from surefoot.agui.inputs import NewMessage
from surefoot.client.client import Client
from surefoot.client.start import make_start
from surefoot.definitions.agent import Target
from surefoot.errors import RunConflict, RunNotFound, UsageError
from surefoot.history import memos
from surefoot.history.projection import Projection
from surefoot.history.reader import HistoryReader
from surefoot.records.base import JsonObject, canonical, digest
from surefoot.records.queries import quoted

_READS_AT_ONCE = 8
_BUSY = "The agent has not finished with an earlier message. Send this one when it has."


class Thread:
    def __init__(self, client: Client, target: Target | str, caller: JsonObject, id: str) -> None:
        self.client, self.caller = client, caller
        self.runs: dict[int, Projection] = {}
        """By number, in order. A run that was retried has given its place to the retry."""
        self._temporal = client.session.temporal
        self._target = target
        self._name = target if isinstance(target, str) else target.name
        key = digest(canonical([client.task_queue, self._name, caller, id]))
        self._prefix = f"{self._name.replace(' ', '-')}-{key}-"

    @property
    def latest(self) -> Projection | None:
        return next(reversed(self.runs.values()), None)

    @property
    def message_ids(self) -> set[str]:
        return {id for run in self.runs.values() if (id := run.start.message_id)}

    async def read(self) -> None:
        """Temporal's list lags, and retention removes the first runs. So both list and count on."""
        numbered = re.compile(rf"{re.escape(self._prefix)}([0-9]+)(-fork-[0-9]+)?")
        listed = memos.listed(self._temporal, f"WorkflowId STARTS_WITH {quoted(self._prefix)}")
        numbers = sorted({int(m[1]) async for id, _ in listed if (m := numbered.fullmatch(id))})
        slots = asyncio.Semaphore(_READS_AT_ONCE)

        async def read(number: int) -> Projection | None:
            async with slots:
                return await self._read_run(number)

        runs = await asyncio.gather(*map(read, numbers))
        self.runs = {number: run for number, run in zip(numbers, runs, strict=True) if run}
        while run := await self._read_run(self._next):
            self.runs[self._next] = run

    def check_free(self) -> None:
        if self.latest and not self.latest.ending:
            raise Refused("busy", _BUSY)

    async def add(self, message: NewMessage) -> None:
        """Start the run for this message, unless a repeat of the request has just done so."""
        task = [message.text, *message.attachments] if message.attachments else message.text
        follows = self.latest.run_id if self.latest else None
        try:
            start = make_start(self._target, task, self.caller, None, follows, None)
        except UsageError as error:
            raise Refused("invalid_message", str(error)) from None
        start = start.model_copy(update={"message_id": message.id})
        try:
            id = await self.client.submit(self._name, start, f"{self._prefix}{self._next}")
        except RunConflict:
            raise Refused("busy", _BUSY) from None
        await (history := HistoryReader(self._temporal, id)).start()
        if history.projection.start.message_id != message.id:
            raise Refused("busy", _BUSY)
        self.runs[self._next] = history.projection

    async def read_again(self, run: Projection) -> Projection:
        return await HistoryReader(self._temporal, run.run_id).read()

    @property
    def _next(self) -> int:
        return max(self.runs, default=0) + 1

    async def _read_run(self, number: int) -> Projection | None:
        id, run = f"{self._prefix}{number}", None
        # Its retry may outlive it.
        with suppress(RunNotFound):
            run = await HistoryReader(self._temporal, id).read()
        while (not run or (run.ending and run.ending.status != "completed")) and (
            retry := await memos.retry_of(self._temporal, id)
        ):
            id, run = retry, await HistoryReader(self._temporal, retry).read()
        # Other code can give a run any id.
        return run if run and run.start.caller == self.caller else None
