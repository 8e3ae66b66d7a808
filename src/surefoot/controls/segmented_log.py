"""A log that may grow for ever, read as the state that its entries add up to.

It is a chain of numbered `Log`s, each of which begins with the state that the last one came to.
Only a segment's first entries count, so whoever finds it full can start the next, and all who try
would write the same. The first segment stays open, to show that the log exists.
"""

from __future__ import annotations

import asyncio
import math
import secrets
import time
from abc import abstractmethod
from datetime import datetime
from typing import Generic, TypeVar

from pydantic import BaseModel
from temporalio.client import Client
from temporalio.service import RPCError

from surefoot.controls.log import Contents, Log
from surefoot.errors import Unavailable
from surefoot.records.base import Json, Record
from surefoot.records.payloads import unpack
from surefoot.records.queries import quoted

_SEGMENT_LENGTH = 200
# Past a segment's end, entries are written in vain. This keeps those few.
_APPENDS_AT_ONCE = 32


class State(BaseModel):
    @abstractmethod
    def apply(self, entry: Json, at: datetime) -> None:
        """Take in the next entry. This is part of the stored format: all readers must agree."""


S = TypeVar("S", bound=State)


class _Entry(Record):
    id: str = ""
    value: Json = None
    superseded: bool = False
    """No entry, but word that the next segment has been started."""


class SegmentedLog(Generic[S]):
    def __init__(self, client: Client, id: str, kind: type[S]) -> None:
        self._client, self._id, self._kind = client, id, kind
        self._state = kind()
        self._number = self._length = 0
        self._superseded = False
        self._unconfirmed: set[str] = set()
        self._reading = asyncio.Lock()
        self._appending = asyncio.Semaphore(_APPENDS_AT_ONCE)
        self.read_at = -math.inf
        """The state has all that was appended before this `time.monotonic()`."""

    async def read(self, *, stale_by: float = 0) -> S:
        """The state as it is now, or was at most so many seconds ago. Callers share one request."""
        wanted = time.monotonic() - stale_by
        if self.read_at <= wanted:
            async with self._reading:
                if self.read_at <= wanted:
                    began = time.monotonic()
                    await self._catch_up()
                    self.read_at = began
        return self._state

    async def append(self, value: BaseModel) -> S:
        """Returns a state that has the entry in it."""
        entry = _Entry(id=secrets.token_hex(8), value=value.model_dump(mode="json"))
        self._unconfirmed.add(entry.id)
        try:
            async with self._appending:
                await self.read(stale_by=math.inf)
                while entry.id in self._unconfirmed:
                    number = self._number
                    if not await self._segment(number).append(entry) and number == 0:
                        await self._segment(0).create(self._kind(), again=False)
                    await self.read()
        finally:
            self._unconfirmed.discard(entry.id)
        return self._state

    async def _catch_up(self) -> None:
        behind = False
        while True:
            segment = self._segment(self._number)
            if contents := await segment.read(skip=self._length):
                self._take(contents)
                if contents.is_open and self._length <= _SEGMENT_LENGTH:
                    return
                if not self._superseded:
                    await self._segment(self._number + 1).create(self._state, again=False)
                    await segment.append(_Entry(superseded=True))
                if contents.is_open and self._number:
                    await segment.close(contents.execution)
            elif self._number == 0:
                return
            # Temporal may have deleted the segments between this one and the one in use.
            listed = await self._next_open() if behind or not contents else None
            if not (contents or listed):
                raise Unavailable(f"Temporal does not list an open segment of {self._id} yet.")
            self._number, self._length, self._superseded = listed or self._number + 1, 0, False
            behind = True

    def _take(self, contents: Contents) -> None:
        for raw, at in contents.entries:
            if self._length == 0:
                self._state = unpack(self._kind, raw)
            elif (entry := unpack(_Entry, raw)).superseded:
                self._superseded = True
            elif self._length <= _SEGMENT_LENGTH:
                self._state.apply(entry.value, at)
                self._unconfirmed.discard(entry.id)
            self._length += 1

    async def _next_open(self) -> int | None:
        query = f"WorkflowId STARTS_WITH {quoted(self._id)} AND ExecutionStatus = 'Running'"
        try:
            ids = [each.id async for each in self._client.list_workflows(query)]
        except RPCError as error:
            raise Unavailable(f"Temporal did not list {self._id}: {error.message}") from None
        numbers = (int(id.rpartition("-")[2]) for id in ids)
        return min((number for number in numbers if number > self._number), default=None)

    def _segment(self, number: int) -> Log:
        return Log(self._client, f"{self._id}-{number}")
