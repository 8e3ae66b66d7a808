"""A schedule, as a client gets it back."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Literal

from surefoot.records.base import Json, JsonObject, Record

Overlap = Literal["skip", "buffer_one", "buffer_all", "allow_all"]
"""What becomes of a firing while the schedule's last run is open. The names are Temporal's."""


class ScheduleSummary(Record):
    id: str
    name: str
    """The agent or flow that it starts."""
    task: Json = None
    caller: JsonObject | None = None
    cron: str | None = None
    """`None` also if the times have been edited outside Surefoot."""
    every: timedelta | None = None
    timezone: str = "UTC"
    overlap: str = "skip"
    paused: bool = False
    next_at: datetime | None = None
    last_run_id: str | None = None
    skipped: int = 0
    """How many firings started no run, because an earlier one was still open."""
