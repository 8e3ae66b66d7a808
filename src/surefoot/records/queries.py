"""Parts of queries for Temporal's lists of workflows."""

from __future__ import annotations

import json
from datetime import UTC, datetime


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def timestamp(moment: datetime) -> str:
    return quoted(moment.astimezone(UTC).isoformat())


def open_on(task_queue: str) -> str:
    return f"TaskQueue = {quoted(task_queue)} AND ExecutionStatus = 'Running'"
