"""Each plan that a run has had, and what became of its steps."""

from __future__ import annotations

from collections import defaultdict

from surefoot.records.base import Record
from surefoot.records.events import PlanMade, PlanProgress
from surefoot.records.plans import Plan, PlanStep
from surefoot.records.trajectory import Trajectory


class PlanVersion(Record):
    path: tuple[str, ...]
    version: int
    """Counts from 1, for each path."""
    steps: tuple[PlanStep, ...]
    states: dict[str, str]
    """By id: a `StepState`, `interrupted`, `unknown` or `undone`. Steps yet to come have none."""

    @property
    def done(self) -> list[PlanStep]:
        return [step for step in self.steps if self.states.get(step.id) == "done"]


def plan_versions(run: Trajectory) -> list[PlanVersion]:
    by_path: dict[tuple[str, ...], list[PlanVersion]] = defaultdict(list)
    for note in run.notes:
        if isinstance(note, PlanMade):
            _add(by_path[note.path], note.path, note.plan)
        elif isinstance(note, PlanProgress) and note.path in by_path:
            by_path[note.path][-1].states[note.id] = note.state
    for *_, latest in by_path.values():
        _correct_by_calls(latest, run)
        if run.finished_at:
            _close(latest)
    return [version for versions in by_path.values() for version in versions]


def _add(versions: list[PlanVersion], path: tuple[str, ...], plan: Plan) -> None:
    done = versions[-1].done if versions else []
    if versions:
        # A planner that has nothing to add shows only the steps that it had finished.
        if all(step in done for step in plan.steps):
            return
        _close(versions[-1])
    states = {step.id: "done" for step in plan.steps if step in done}
    versions.append(
        PlanVersion(path=path, version=len(versions) + 1, steps=plan.steps, states=states)
    )


def _close(plan: PlanVersion) -> None:
    """Nothing more happens in a plan that was replaced, or whose run has ended."""
    for step in plan.steps:
        if plan.states.setdefault(step.id, "skipped") == "running":
            plan.states[step.id] = "interrupted"


def _correct_by_calls(plan: PlanVersion, run: Trajectory) -> None:
    """A plan is not told that a call was undone, and takes one in doubt for a failure."""
    calls = {(call.path, call.tool): call for call in run.tool_calls}
    for step in plan.steps:
        call = calls.get(((*plan.path, step.id), step.tool or ""))
        state = plan.states.get(step.id)
        if call and call.undone and state == "done":
            plan.states[step.id] = "undone"
        elif call and call.status == "unknown" and state in ("running", "failed"):
            plan.states[step.id] = "unknown"
