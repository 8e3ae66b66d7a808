"""Heartbeats. They show that a worker lives, bring cancels, and carry live text to watchers."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from contextvars import ContextVar
from datetime import timedelta
from typing import Final

from temporalio import activity

from surefoot.controls.watchers import Watchers
from surefoot.records.base import valid_text
from surefoot.records.payloads import pack
from surefoot.records.wire import LiveText

HEARTBEAT_TIMEOUT: Final = timedelta(seconds=10)
"""A call is given up this long after its worker's last sign of life."""

_TICK = 0.1
# Temporal stores a run's heartbeats one at a time. If they queue up, results wait behind them and
# calls that are alive time out. So the calls of one run share this many a second.
_BEATS_PER_RUN = 40
# Temporal Cloud bills every heartbeat. Two in a row may still be lost without a timeout.
_LONGEST_SILENCE = 2.6
_LATE = 0.4
_TAIL = 16_000
_WHOLE = 100_000

watchers: ContextVar[Watchers] = ContextVar("watchers")
"""Those of the worker that runs the current activity."""

_beating: Counter[str] = Counter()
"""By run: how many of its calls are on this worker."""


def longest_gap(calls: int) -> float:
    """Seconds between a call's beats on a loop that keeps up, if its run has so many calls."""
    return max(_LONGEST_SILENCE + _LATE, calls / _BEATS_PER_RUN + _TICK)


class Heartbeat:
    """Beats for as long as its `with` block lasts. `write` and `say` work from any thread.

    Every beat has the text so far, but new text is a reason to beat only if the run is watched.
    """

    def __init__(self) -> None:
        self._run = activity.info().workflow_id or ""
        self._said = self._sent = (1, 0, "")
        self._sent_tail = False
        self._due = time.monotonic() + _LONGEST_SILENCE
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> Heartbeat:
        if not activity.info().is_local:
            _beating[self._run] += 1
            self._wait()
        return self

    def __exit__(self, *_: object) -> None:
        if self._timer:
            self._timer.cancel()
            _beating[self._run] -= 1
            if not _beating[self._run]:
                del _beating[self._run]

    def write(self, attempt: int, more: str) -> None:
        """Add to the text of this attempt."""
        _, offset, text = self._said if self._said[0] == attempt else (attempt, 0, "")
        text += more
        self._said = (attempt, offset + max(0, len(text) - _WHOLE), text[-_WHOLE:])

    def say(self, text: str) -> None:
        """Replace the text."""
        self._said = (1, 0, str(text)[:_TAIL])

    def _wait(self) -> None:
        pause = max(_TICK, _beating[self._run] / _BEATS_PER_RUN)
        self._timer = asyncio.get_running_loop().call_later(pause, self._tick)

    def _tick(self) -> None:
        self._wait()
        known = watchers.get()
        catching_up = known.is_catching_up(self._run)
        is_new = self._said is not self._sent or (catching_up and self._sent_tail)
        if is_new and known.is_watched(self._run):
            self._beat(_WHOLE if catching_up else _TAIL)
        elif time.monotonic() >= self._due:
            self._beat(_WHOLE)

    def _beat(self, longest: int) -> None:
        attempt, offset, text = self._sent = self._said
        left_out = max(0, len(text) - longest)
        self._sent_tail = left_out > 0
        self._due = time.monotonic() + _LONGEST_SILENCE
        live = LiveText(attempt=attempt, offset=offset + left_out, text=valid_text(text[left_out:]))
        activity.heartbeat(*([pack(live)] if text else []))
