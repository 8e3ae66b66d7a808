"""Writes that a run has asked for and not yet begun, so that a repeat among them is noticed."""

from __future__ import annotations

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from surefoot.records.wire import Similar
from surefoot.workflows.runtime.parts import Transient


class PendingCalls(Transient):
    def __init__(self) -> None:
        self._waiting: dict[str, dict[int, Similar]] = defaultdict(dict)
        self._keys: dict[int, tuple[str, ...]] = {}
        self._checking: Counter[str] = Counter()
        self._checked: dict[str, asyncio.Event] = defaultdict(asyncio.Event)

    @contextmanager
    def checking(self, tool: str) -> Iterator[None]:
        """Until its arguments are validated, any call of the tool may turn out to be a twin."""
        self._checking[tool] += 1
        self._checked[tool].clear()
        try:
            yield
        finally:
            self._checking[tool] -= 1
            if not self._checking[tool]:
                self._checked[tool].set()

    async def all_checked(self, tool: str) -> None:
        if self._checking[tool]:
            await self._checked[tool].wait()

    def add(self, call: Similar, keys: tuple[str, ...]) -> None:
        self.remove(call.step)
        self._keys[call.step] = keys
        for key in keys:
            self._waiting[key][call.step] = call

    def remove(self, step: int) -> None:
        for key in self._keys.pop(step, ()):
            del self._waiting[key][step]
            if not self._waiting[key]:
                del self._waiting[key]

    def of(self, step: int, keys: Iterable[str]) -> list[Similar]:
        found = {at: call for key in keys for at, call in self._waiting.get(key, {}).items()}
        return [found[at] for at in sorted(found) if at != step]
