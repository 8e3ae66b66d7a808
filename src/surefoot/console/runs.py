"""A run as the API gives it: all of its shape, and only the beginning of each step's values."""

from __future__ import annotations

from datetime import datetime

from starlette.exceptions import HTTPException

from surefoot.console import inbox
from surefoot.console.previews import preview
from surefoot.console.timeline import StepLine, step_lines
from surefoot.records import events as ev
from surefoot.records.base import Json, JsonObject, Record, one_line
from surefoot.records.children import ChildStep
from surefoot.records.models import Usage
from surefoot.records.plans import PlanStep
from surefoot.records.results import State, Write
from surefoot.records.searches import SearchNode, search_trees
from surefoot.records.trajectory import Trajectory


class Budget(Record):
    usage: Usage
    max_turns: int | None = None
    max_tokens: int | None = None
    max_cost_usd: float | None = None
    deadline_at: datetime | None = None


class PlanView(Record):
    path: tuple[str, ...]
    version: int
    """Counts from 1. Only the latest plan of each agent is given."""
    steps: tuple[PlanStep, ...]
    states: dict[str, str]


class SearchView(Record):
    path: tuple[str, ...]
    method: str
    nodes: tuple[SearchNode, ...]


class RunView(Record):
    run_id: str
    name: str
    state: State
    stop_reason: str | None
    stalled: str | None
    status: str
    task: Json
    caller: JsonObject | None
    follows: str | None
    parent: str | None
    children: tuple[ChildStep, ...]
    output: Json
    report: str
    started_at: datetime
    finished_at: datetime | None
    budget: Budget
    pending: tuple[inbox.RequestLine, ...]
    steps: tuple[StepLine, ...]
    plans: tuple[PlanView, ...]
    searches: tuple[SearchView, ...]
    writes: tuple[Write, ...]
    temporal_url: str | None


def view(trajectory: Trajectory, url: str | None) -> RunView:
    statuses = [note.text for note in trajectory.notes if isinstance(note, ev.StatusSet)]
    statuses += [wait.describe() for wait in trajectory.waits[:1]]
    derived = {
        "status": one_line(statuses[-1], 300) if statuses else "",
        "budget": _budget(trajectory),
        "pending": [inbox.line(request, trajectory.name) for request in trajectory.pending],
        "steps": step_lines(trajectory),
        "plans": _plans(trajectory),
        "searches": _searches(trajectory),
        "writes": [
            w.model_copy(update={"args": preview(w.args), "given": None}) for w in trajectory.writes
        ],
        "temporal_url": url,
    }
    return RunView.model_validate(dict(trajectory) | derived)


def whole_step(trajectory: Trajectory, number: int) -> JsonObject:
    for step in trajectory.steps:
        if step.number == number:
            prompt = {"setup": True, "continues": True, "kept": True, "new_messages": True}
            return step.model_dump(mode="json", exclude={**prompt, "reply": {"provider"}})
    raise HTTPException(404, f"Run {trajectory.run_id} has no step {number}.")


def _budget(trajectory: Trajectory) -> Budget:
    limits = trajectory.limits
    caps = limits.model_dump(include={"max_tokens", "max_cost_usd"}) if limits else {}
    if limits and limits.deadline:
        caps["deadline_at"] = trajectory.started_at + limits.deadline
    # Sub-agents have caps of their own and a flow's calls have none, so no one cap fits those.
    lone_agent = [target.kind for target in trajectory.targets] == ["agent"]
    if limits and lone_agent:
        caps["max_turns"] = limits.max_turns
    return Budget(usage=trajectory.usage, **caps)


def _plans(trajectory: Trajectory) -> list[PlanView]:
    plans: dict[tuple[str, ...], PlanView] = {}
    for note in trajectory.notes:
        if isinstance(note, ev.PlanMade):
            version = plans[note.path].version + 1 if note.path in plans else 1
            steps = tuple(
                step.model_copy(update={"args": preview(step.args), "task": preview(step.task)})
                for step in note.plan.steps
            )
            plans[note.path] = PlanView(path=note.path, version=version, steps=steps, states={})
        elif isinstance(note, ev.PlanProgress) and note.path in plans:
            plans[note.path].states[note.id] = note.state
    return list(plans.values())


def _searches(trajectory: Trajectory) -> list[SearchView]:
    return [
        SearchView(
            path=tree.path,
            method=tree.method,
            nodes=tuple(n.model_copy(update={"text": one_line(n.text, 300)}) for n in tree.nodes),
        )
        for tree in search_trees(trajectory.notes)
    ]
