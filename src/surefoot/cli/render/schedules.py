"""A list of schedules, laid out for reading."""

from __future__ import annotations

from collections.abc import Sequence

from surefoot.cli.render.terminal import Screen, brief, exact_duration, text
from surefoot.records.base import clock_time
from surefoot.records.schedules import ScheduleSummary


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
    return f"every {exact_duration(schedule.every)}" if schedule.every else "see Temporal"
