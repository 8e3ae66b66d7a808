"""The prompt of a model call that lands on another worker than its run is on."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from temporalio.client import Client

from surefoot.errors import Unavailable
from surefoot.history.projection import Projection
from surefoot.history.reader import HistoryReader
from surefoot.records.messages import Message
from surefoot.records.models import Setup

_MOST_BYTES = 64_000_000
# Beside its long texts, an event has a few records around it.
_BYTES_PER_EVENT = 4_000


class Prompts:
    """Keeps its place in the histories that it read last, so that a turn costs only what is new.

    It is only a shortcut: a history that it has let go of is read again from its start.
    """

    def __init__(self) -> None:
        self._readers: dict[str, _Reader] = {}
        """By execution, the one used longest ago first."""

    async def of(
        self, client: Client, run_id: str, execution: str, step: int
    ) -> tuple[Setup, list[Message]]:
        reader = self._readers.pop(execution, None) or _Reader(client, run_id, execution)
        self._readers[execution] = reader
        try:
            with suppress(Unavailable):
                if found := await reader.prompt(step):
                    return found
            self._readers.pop(execution, None)
            history = HistoryReader(client, run_id, with_archive=False)
            return _prompt_in(await history.read(execution), step)
        finally:
            self._trim()

    def _trim(self) -> None:
        excess = sum(reader.bytes for reader in self._readers.values()) - _MOST_BYTES
        while excess > 0:
            excess -= self._readers.pop(next(iter(self._readers))).bytes


class _Reader:
    def __init__(self, client: Client, run_id: str, execution: str) -> None:
        self.bytes = _BYTES_PER_EVENT
        self._history = HistoryReader(client, run_id, with_archive=False)
        self._events = self._history.events(wait=True, execution=execution)
        self._reading = asyncio.Lock()

    async def prompt(self, step: int) -> tuple[Setup, list[Message]] | None:
        """`None` if an earlier read was cancelled or failed, which ends the stream of events."""
        projection = self._history.projection
        async with self._reading:
            # The call was scheduled before it began, so this never has to wait for an event.
            while step not in projection.models:
                if await anext(self._events, None) is None:
                    return None
        texts = sum(map(len, projection.texts.values()))
        # The texts are held twice at most: as read, and in Temporal's last page of events.
        self.bytes = 2 * texts + _BYTES_PER_EVENT * len(projection.events)
        return _prompt_in(projection, step)


def _prompt_in(projection: Projection, step: int) -> tuple[Setup, list[Message]]:
    return projection.setups[projection.models[step].setup], projection.prompt(step)
