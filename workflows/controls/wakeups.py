"""Waiting for something outside the run, which says when it changes but may fail to."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import TypeVar

from temporalio import workflow

from surefoot.errors import Unavailable
from surefoot.workflows.runtime.parts import Transient

T = TypeVar("T")

_SHORTEST = timedelta(seconds=1)
_LONGEST = timedelta(hours=1)


def next_look(waited: timedelta) -> timedelta:
    """The longer a wait has been, the less often it looks. That bounds its history."""
    return min(max(waited / 2, _SHORTEST), _LONGEST)


class Wakeups(Transient):
    def __init__(self) -> None:
        self._count = 0

    def receive(self) -> None:
        self._count += 1

    async def poll(self, look: Callable[[], Awaitable[T | None]]) -> T:
        """Look until something is found. A look that fails has found nothing."""
        since = workflow.now()
        while True:
            seen = self._count
            with suppress(Unavailable):
                if (found := await look()) is not None:
                    return found
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda seen=seen: self._count != seen,  # type: ignore[misc]
                    timeout=next_look(workflow.now() - since),
                    timeout_summary="Look again",
                )
