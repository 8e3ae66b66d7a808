"""A plan, as a planner writes it."""

from __future__ import annotations

from typing import Literal

from surefoot.records.base import JsonObject, Record

StepState = Literal["running", "done", "failed", "skipped"]


class PlanStep(Record):
    """Either a `tool` with its `args`, or a `task` for the executor model."""

    id: str
    tool: str | None = None
    args: JsonObject = {}
    task: str | None = None
    after: tuple[str, ...] = ()


class Plan(Record):
    steps: tuple[PlanStep, ...]
