"""Requests as the API gives them: a line in the inbox, or all that a decision needs."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime

from starlette.exceptions import HTTPException

from surefoot.console.previews import preview
from surefoot.console.timeline import StepLine, step_lines
from surefoot.records.base import Json, JsonObject, Record, one_line
from surefoot.records.events import ApprovalDecided, MessageReceived
from surefoot.records.requests import Request, RequestKind
from surefoot.records.results import RunSummary
from surefoot.records.specs import Effect, ToolSpec
from surefoot.records.trajectory import Trajectory

_MOST_LEADING = 8


class RequestLine(Record):
    id: str
    run_id: str
    name: str
    """The run's agent or flow."""
    kind: RequestKind
    title: str
    tool: str | None
    preview: Json
    """The beginning of the arguments. Never enough to decide on."""
    caller: JsonObject | None
    requested_at: datetime
    expires_at: datetime | None
    quorum: int
    approved_by: tuple[str, ...]
    approvers: tuple[str, ...] | None


class RequestView(Record):
    request: Request
    decided: JsonObject | None
    """How the request was settled, if it was."""
    name: str
    task: Json
    messages: tuple[str, ...]
    """What people sent to the run since it started."""
    description: str
    effect: Effect | None
    steps: tuple[StepLine, ...]
    """The latest of the steps that had finished when the request was raised."""
    earlier_steps: int
    temporal_url: str | None


def lines(waiting: Iterable[RunSummary]) -> list[RequestLine]:
    found = [line(request, run.name) for run in waiting for request in run.pending]
    return sorted(found, key=lambda each: each.requested_at)


def line(request: Request, name: str) -> RequestLine:
    shortened = {
        "name": name,
        "title": one_line(request.title, 300),
        "preview": preview(request.args),
    }
    return RequestLine.model_validate(dict(request) | shortened)


def view(trajectory: Trajectory, id: str, url: str | None) -> RequestView:
    request, decided = _find(trajectory, id)
    spec = _tool(trajectory, request)
    leading = [
        step
        for step in step_lines(trajectory)
        if step.finished_at and step.finished_at <= request.requested_at
        if step.kind != "model" and step.number != request.step
    ]
    told = {"outcome", "by", "at", "reason", "value"}
    return RequestView(
        request=request,
        decided=decided.model_dump(mode="json", include=told) if decided else None,
        name=trajectory.name,
        task=trajectory.task,
        messages=tuple(note.text for note in trajectory.notes if isinstance(note, MessageReceived)),
        description=spec.description if spec else "",
        effect=spec.effect if spec else None,
        steps=tuple(leading[-_MOST_LEADING:]),
        earlier_steps=max(len(leading) - _MOST_LEADING, 0),
        temporal_url=url,
    )


def _find(trajectory: Trajectory, id: str) -> tuple[Request, ApprovalDecided | None]:
    for request in trajectory.pending:
        if request.id == id:
            return request, None
    for event in trajectory.decisions:
        if isinstance(event, ApprovalDecided) and event.request.id == id:
            return event.request, event
    raise HTTPException(404, f"Run {trajectory.run_id} has no request {id}.")


def _tool(trajectory: Trajectory, request: Request) -> ToolSpec | None:
    """Two agents may have different tools of one name. The innermost on the path made the call."""
    targets = {target.name: target for target in trajectory.targets}
    handed_to = [note.target for note in trajectory.notes if note.type == "handoff"]
    names = (*reversed(request.path), *reversed(handed_to), trajectory.name, *targets)
    owners = [targets[name] for name in names if name in targets]
    specs = (spec for owner in owners for spec in (*owner.tools, *owner.helpers))
    return next((spec for spec in specs if spec.name == request.tool), None)
