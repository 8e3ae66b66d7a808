"""What a run waits for, other than a person."""

from __future__ import annotations

from datetime import datetime

from surefoot.records.base import Record, clock_time


class Wait(Record):
    kind: str
    """`outage`: a model or a tool is unavailable, and is tried again from time to time.

    `event`: a `ctx.wait_for`. `pause`: a resume. `key`: another call with the same `once` key.
    `quota`: room in a `Quota(wait=True)`. `child`: a `ctx.start` or a `ctx.map` with a run that
    is still open.
    """
    text: str
    """What is waited for, in words that follow "waiting for"."""
    step: int
    since: datetime
    until: datetime | None = None
    """When the run gives up waiting."""

    def describe(self) -> str:
        until = f", until {clock_time(self.until)} at the latest" if self.until else ""
        return f"Waiting for {self.text}{until}"
