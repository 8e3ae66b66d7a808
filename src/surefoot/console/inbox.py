"""Requests as the API gives them: a line in the inbox, or all that a decision needs."""

from __future__ import annotations

from datetime import datetime

from starlette.exceptions import HTTPException
from temporalio.client import Client

from surefoot.console.decisions import CallOutcome, Edit, edits_in, outcome_of
from surefoot.console.previews import preview
from surefoot.console.rejections import Source, source_of
from surefoot.console.timeline import StepLine, step_lines
from surefoot.history.audit import AuditReader
from surefoot.history.projection import Projection
from surefoot.history.summaries import trajectory_of
from surefoot.records.audit import AuditDecision
from surefoot.records.base import Json, JsonObject, Record, one_line
from surefoot.records.events import ApprovalDecided, MessageReceived, PlanMade
from surefoot.records.requests import Request, RequestKind
from surefoot.records.specs import Effect, TargetSpec, ToolSpec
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
    task_queue: str
    escalated: bool
    untrusted: bool
    """Whether a value in its arguments was found only in places that are not trusted."""
    queued: int
    """How many decisions wait for a worker."""
    cancel_queued: bool
    """Whether a cancel of the run does."""
    twins: int = 0
    """How many other open requests are about the very same call."""


class RequestView(Record):
    request: Request
    decided: JsonObject | None
    """How the request was settled, if it was."""
    decisions: tuple[AuditDecision, ...]
    """Each that was sent, with what became of it."""
    edits: tuple[Edit, ...]
    call: CallOutcome | None
    cancel_queued: bool
    source: Source | None
    needs_result: bool
    """Whether the run would use the result of this call, if it is in doubt."""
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


def line(
    request: Request, name: str, task_queue: str, queued: int = 0, *, cancel_queued: bool
) -> RequestLine:
    places = request.provenance.values()
    derived = {
        "name": name,
        "task_queue": task_queue,
        "title": one_line(request.title, 300),
        "preview": preview(request.args),
        "untrusted": any(each and not any(place.trusted for place in each) for each in places),
        "queued": queued,
        "cancel_queued": cancel_queued,
    }
    return RequestLine.model_validate(dict(request) | derived)


async def view(temporal: Client, reader: AuditReader, id: str, url: str | None) -> RequestView:
    run, rows = reader.projection, reader.rows()
    trajectory = trajectory_of(run)
    row = next((row for row in rows if row.kind != "write" and row.request_id == id), None)
    request, decided = _find(run, id)
    write = next(
        (each for each in rows if each.kind == "write" and each.step == request.step), None
    )
    spec = _tool(trajectory, request)
    leading = [
        step
        for step in step_lines(trajectory)
        if _came_before(step, request)
        if step.kind != "model" and step.number != request.step
    ]
    told = {"outcome", "by", "at", "reason", "value"}
    return RequestView(
        request=request,
        decided=decided.model_dump(mode="json", include=told) if decided else None,
        decisions=row.decisions if row else (),
        edits=tuple(edits_in(run).get(id, ())),
        call=outcome_of(run, row, write) if row else None,
        cancel_queued=run.cancel_queued,
        source=await source_of(temporal, run, request),
        needs_result=_needs_result(trajectory, request),
        name=trajectory.name,
        task=trajectory.task,
        messages=tuple(note.text for note in trajectory.notes if isinstance(note, MessageReceived)),
        description=spec.description if spec else "",
        effect=spec.effect if spec else None,
        steps=tuple(leading[-_MOST_LEADING:]),
        earlier_steps=max(len(leading) - _MOST_LEADING, 0),
        temporal_url=url,
    )


def _came_before(step: StepLine, request: Request) -> bool:
    # A reused step has the time at which Temporal stored it, which may be after the request's.
    if step.reused:
        return step.number < request.step
    return step.finished_at is not None and step.finished_at <= request.requested_at


def _find(run: Projection, id: str) -> tuple[Request, ApprovalDecided | None]:
    if id in run.pending:
        return run.pending[id], None
    for event in reversed(run.events):
        request = getattr(event, "request", None)
        if isinstance(request, Request) and request.id == id:
            # A run that was terminated has said nothing of the requests that it had open.
            withdrawn = ApprovalDecided(request=request, outcome="withdrawn", at=run.events[-1].at)
            return request, event if isinstance(event, ApprovalDecided) else withdrawn
    raise HTTPException(404, f"Run {run.run_id} has no request {id}.")


def _needs_result(trajectory: Trajectory, request: Request) -> bool:
    """A model can be told that a result is not known. Code, or a plan's next step, would use it."""
    owners = _owners(trajectory, request)
    is_planned = any(isinstance(note, PlanMade) for note in trajectory.notes)
    return is_planned or not owners or owners[0].kind == "flow"


def _owners(trajectory: Trajectory, request: Request) -> list[TargetSpec]:
    """The agents and flows that the call may have been made in, likeliest first."""
    targets = {target.name: target for target in trajectory.targets}
    handed_to = [note.target for note in trajectory.notes if note.type == "handoff"]
    names = (*reversed(request.path), *reversed(handed_to), trajectory.name, *targets)
    return [targets[name] for name in names if name in targets]


def _tool(trajectory: Trajectory, request: Request) -> ToolSpec | None:
    """Two agents may have different tools of one name. The innermost on the path made the call."""
    owners = _owners(trajectory, request)
    specs = (spec for owner in owners for spec in (*owner.tools, *owner.helpers))
    return next((spec for spec in specs if spec.name == request.tool), None)
