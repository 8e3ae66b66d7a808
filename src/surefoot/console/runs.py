"""A run as the API gives it: all of its shape, and only the beginning of each step's values."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from starlette.exceptions import HTTPException

from surefoot.console import inbox
from surefoot.console.decisions import Edit, edits_in
from surefoot.console.previews import preview
from surefoot.console.rejections import Rejection, rejections_in
from surefoot.console.timeline import StepLine, step_lines
from surefoot.history.projection import Projection
from surefoot.history.stalls import explain_stall
from surefoot.history.summaries import trajectory_of
from surefoot.records import events as ev
from surefoot.records import legacy
from surefoot.records.base import Json, JsonObject, Record, count, one_line
from surefoot.records.children import ChildStep
from surefoot.records.models import Usage
from surefoot.records.plan_versions import PlanVersion, plan_versions
from surefoot.records.plans import PlanStep
from surefoot.records.results import State, Write
from surefoot.records.searches import SearchNode, search_trees
from surefoot.records.states import DisplayState, display_state
from surefoot.records.trajectory import Trajectory
from surefoot.records.waits import Wait


class Budget(Record):
    usage: Usage
    max_turns: int | None = None
    max_tokens: int | None = None
    max_cost_usd: float | None = None
    deadline_at: datetime | None = None


class SearchView(Record):
    path: tuple[str, ...]
    method: str
    nodes: tuple[SearchNode, ...]


class Arrival(Record):
    """A message or an event from outside, or one that did not come in time."""

    at: datetime
    kind: Literal["message", "event", "ignored", "timed_out"]
    name: str | None = None
    value: Json = None


class RunView(Record):
    run_id: str
    name: str
    task_queue: str
    state: State
    display_state: DisplayState
    stop_reason: str | None
    stalled: str | None
    cancel_queued: bool
    status: str
    task: Json
    caller: JsonObject | None
    follows: str | None
    forked_from: str | None
    forked_at: int | None
    retry_of: str | None
    superseded_by: str | None
    parent: str | None
    children: tuple[ChildStep, ...]
    output: Json
    report: str
    account: str
    """The report without its advice, which may be out of date."""
    advice: str
    waits: tuple[Wait, ...]
    arrivals: tuple[Arrival, ...]
    missing_steps: int
    started_at: datetime
    finished_at: datetime | None
    budget: Budget
    pending: tuple[inbox.RequestLine, ...]
    steps: tuple[StepLine, ...]
    plans: tuple[PlanVersion, ...]
    searches: tuple[SearchView, ...]
    writes: tuple[Write, ...]
    edits: dict[int, list[Edit]]
    """By step."""
    rejections: tuple[Rejection, ...]
    temporal_url: str | None


def view(run: Projection, task_queue: str, retry: str | None, url: str | None) -> RunView:
    trajectory = trajectory_of(run)
    state = display_state(trajectory, retry)
    statuses = [note.text for note in trajectory.notes if isinstance(note, ev.StatusSet)]
    statuses += [wait.describe() for wait in trajectory.waits[:1]]
    derived = {
        "task_queue": task_queue,
        "display_state": state,
        "superseded_by": retry,
        "stalled": trajectory.stalled and explain_stall(trajectory.stalled, trajectory),
        "cancel_queued": run.cancel_queued,
        "account": legacy.without_advice(trajectory.report),
        "advice": _advice(trajectory, state),
        "arrivals": list(_arrivals(trajectory)),
        "status": one_line(statuses[-1], 300) if statuses else "",
        "budget": _budget(trajectory),
        "pending": [
            inbox.line(each, trajectory.name, task_queue, cancel_queued=run.cancel_queued)
            for each in trajectory.pending
        ],
        "steps": step_lines(trajectory),
        "plans": _plans(trajectory),
        "searches": _searches(trajectory),
        "writes": [
            w.model_copy(update={"args": preview(w.args), "given": None}) for w in trajectory.writes
        ],
        "edits": _edits(run),
        "rejections": rejections_in(run),
        "temporal_url": url,
    }
    return RunView.model_validate(dict(trajectory) | derived)


def whole_step(trajectory: Trajectory, number: int) -> JsonObject:
    for step in trajectory.steps:
        if step.number == number:
            prompt = {"setup": True, "continues": True, "kept": True, "new_messages": True}
            return step.model_dump(mode="json", exclude={**prompt, "reply": {"provider"}})
    # Of a step that Temporal no longer keeps, only its write is known.
    for write in trajectory.writes:
        if write.step == number:
            return {"number": number, "kind": "tool", "tool": write.tool, "args": write.args}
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


def _edits(run: Projection) -> dict[int, list[Edit]]:
    edits = edits_in(run)
    by_step: dict[int, list[Edit]] = {}
    for event in run.events:
        if isinstance(event, ev.ApprovalRequested) and (own := edits.get(event.request.id)):
            by_step.setdefault(event.request.step, []).extend(edit.shortened() for edit in own)
    return by_step


def _plans(trajectory: Trajectory) -> list[PlanVersion]:
    def shortened(step: PlanStep) -> PlanStep:
        return step.model_copy(update={"args": preview(step.args), "task": preview(step.task)})

    return [
        plan.model_copy(update={"steps": tuple(map(shortened, plan.steps))})
        for plan in plan_versions(trajectory)
    ]


def _arrivals(trajectory: Trajectory) -> Iterator[Arrival]:
    for note in trajectory.notes:
        match note:
            case ev.MessageReceived(at=at, text=text):
                yield Arrival(at=at, kind="message", value=text)
            case ev.EventReceived(at=at, name=name, data=data):
                yield Arrival(at=at, kind="event", name=name, value=preview(data))
            case ev.EventIgnored(at=at, name=name, reason=reason):
                yield Arrival(at=at, kind="ignored", name=name, value=reason)
            case ev.WaitForFinished(at=at, name=name, status="timed_out"):
                yield Arrival(at=at, kind="timed_out", name=name)


def _advice(run: Trajectory, state: DisplayState) -> str:
    """What to do about an ended run, as things stand now."""
    if not run.finished_at:
        return ""
    check = "Check by hand what is marked under “What it changed”. " * bool(state.unsettled_writes)
    if state.retried:
        return "It has been retried. Go on from the retry, and not from here."
    if run.state == "completed":
        return check.strip()
    if run.missing_steps:
        return check + "It cannot be retried, because Temporal no longer keeps its first steps."
    if undone := sum(write.state in ("undone", "undo_failed") for write in run.writes):
        return check + (
            f"It tried to undo {count(undone, 'change')}. A retry goes back to before the first of "
            "those, and asks for approval to make each one again."
        )
    return check + "Once the cause is mended, a retry carries on from here."


def _searches(trajectory: Trajectory) -> list[SearchView]:
    return [
        SearchView(
            path=tree.path,
            method=tree.method,
            nodes=tuple(n.model_copy(update={"text": one_line(n.text, 300)}) for n in tree.nodes),
        )
        for tree in search_trees(trajectory.notes)
    ]
