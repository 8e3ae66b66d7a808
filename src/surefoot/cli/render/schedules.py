"""A list of schedules, laid out for reading."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta

from surefoot.cli.render.terminal import Screen, brief, text
from surefoot.records.base import clock_time
from surefoot.records.schedules import ScheduleSummary

_UNITS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}


def show_schedules(screen: Screen, schedules: Sequence[ScheduleSummary]) -> None:
    rows = [
        [
            text(each.id),
            text(each.name),
            text(_when(each)),
            text(clock_time(each.next_at) if each.next_at else "paused" if each.paused else ""),
            text(str(each.skipped)),
            text(each.last_run_id or ""),
        ]
        for each in schedules
    ]
    screen.table(["SCHEDULE", "NAME", "WHEN", "NEXT", "SKIPPED", "LAST RUN"], rows)


def _when(schedule: ScheduleSummary) -> str:
    if schedule.cron:
        return f"{brief(schedule.cron)} ({schedule.timezone})"
    return f"every {_exactly(schedule.every)}" if schedule.every else "see Temporal"


def _exactly(interval: timedelta) -> str:
    seconds = int(interval.total_seconds())
    return next(f"{seconds // size}{unit}" for unit, size in _UNITS.items() if not seconds % size)
