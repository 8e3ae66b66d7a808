"""Reading a run again and again, each time from where the last read stopped."""

from __future__ import annotations

from temporalio.client import Client

from surefoot.history.projection import Projection
from surefoot.history.reader import HistoryReader, Position
from surefoot.records.events import Event


class HistoryCursor:
    """For one task at a time. After an error or a cancel, begin a new one."""

    def __init__(self, client: Client, run_id: str) -> None:
        self._reader = HistoryReader(client, run_id)
        self._entries = self._reader.entries(wait=True)
        self._at = Position("", 0)

    @property
    def projection(self) -> Projection:
        return self._reader.projection

    async def advance(self) -> list[Event] | None:
        """Wait for the next entry, and return its events. After the run's last, return `None`."""
        if entry := await anext(self._entries, None):
            self._at, events = entry
            return events
        return None

    async def catch_up(self) -> bool:
        """Read all that has happened so far. It cannot, if the run had ended and was reset."""
        last = await self._reader.last_position()
        while self._at.execution != last.execution or self._at.event_id < last.event_id:
            if await self.advance() is None:
                return False
            if self._at.event_id == 1 and self._at.execution != last.execution:
                # After a reset, the execution that was last is no longer on the way.
                last = await self._reader.last_position()
        return True
