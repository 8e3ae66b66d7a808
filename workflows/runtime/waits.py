"""Saying what a run waits for: in its events, in lists of runs, and in the Temporal UI."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

from temporalio import workflow

from surefoot.records.base import one_line, valid_text
from surefoot.records.events import WaitEnded, WaitStarted
from surefoot.records.waits import Wait

if TYPE_CHECKING:
    from surefoot.workflows.runtime.state import RunState

_LONGEST_TEXT = 300


@contextmanager
def waiting(
    run: RunState, kind: str, text: str, *, step: int, path: tuple[str, ...], until: datetime | None
) -> Iterator[None]:
    """A step has one wait at a time. It must be part of a call, so that no checkpoint cuts it."""
    text = one_line(valid_text(text), _LONGEST_TEXT)
    wait = Wait(kind=kind, text=text, step=step, since=workflow.now(), until=until)
    run.note(WaitStarted(path=path, wait=wait))
    try:
        yield
    finally:
        run.note(WaitEnded(path=path, wait=wait))
