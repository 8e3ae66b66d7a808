"""A run's steps as short lines, with the time that each spent waiting for people."""

from __future__ import annotations

from collections import defaultdict
from datetime import datetime
from typing import Literal

from surefoot.console.previews import preview
from surefoot.records.base import Json, Record, one_line, parse_json
from surefoot.records.events import ApprovalDecided
from surefoot.records.requests import Request
from surefoot.records.trajectory import ModelStep, ToolStep, Trajectory

_WIDTH = 300


class Wait(Record):
    request_id: str
    started_at: datetime
    finished_at: datetime | None = None
    outcome: str | None = None
    by: tuple[str, ...] = ()
    reason: str = ""


class StepLine(Record):
    """Its `args`, `result` and `error` are previews."""

    number: int
    kind: Literal["model", "tool", "question"]
    name: str
    path: tuple[str, ...]
    status: str
    started_at: datetime
    finished_at: datetime | None
    args: Json = None
    result: Json = None
    error: str | None = None
    calls: tuple[str, ...] = ()
    """The tools that a model asked for."""
    waits: tuple[Wait, ...] = ()
    reused: bool = False
    """Whether the run is a fork, and was given this step by its source."""


def step_lines(trajectory: Trajectory) -> list[StepLine]:
    waits: dict[int, list[Wait]] = defaultdict(list)
    questions = []
    settled = [(e.request, e) for e in trajectory.decisions if isinstance(e, ApprovalDecided)]
    for request, decided in [*settled, *((request, None) for request in trajectory.pending)]:
        waits[request.step].append(_wait(request, decided))
        if request.kind == "question":
            questions.append(_question(request, decided))
    lines = [
        _turn(step) if isinstance(step, ModelStep) else _call(step, waits[step.number])
        for step in trajectory.steps
    ]
    if trajectory.finished_at:
        unknown = {write.step for write in trajectory.writes if write.state == "unknown"}
        lines = [_cut_off(line, unknown) for line in lines]
    return sorted([*lines, *questions], key=lambda line: line.number)


def _cut_off(line: StepLine, unknown: set[int]) -> StepLine:
    """A terminated run leaves its steps as they were."""
    if line.status not in ("running", "waiting"):
        return line
    return line.model_copy(
        update={"status": "unknown" if line.number in unknown else "interrupted"}
    )


def _wait(request: Request, decided: ApprovalDecided | None) -> Wait:
    if decided is None:
        return Wait(request_id=request.id, started_at=request.requested_at)
    alone = (decided.by,) if decided.by else ()
    return Wait(
        request_id=request.id,
        started_at=request.requested_at,
        finished_at=decided.at,
        outcome=decided.outcome,
        by=request.approved_by if decided.outcome == "approved" else alone,
        reason=one_line(decided.reason, _WIDTH),
    )


def _question(request: Request, decided: ApprovalDecided | None) -> StepLine:
    statuses = {"answered": "ok", "withdrawn": "cancelled"}
    return StepLine(
        number=request.step,
        kind="question",
        name=one_line(request.title, _WIDTH),
        path=request.path,
        status=statuses.get(decided.outcome, "rejected") if decided else "waiting",
        started_at=request.requested_at,
        finished_at=decided.at if decided else None,
        result=preview(decided.value) if decided else None,
        waits=(_wait(request, decided),),
        reused=bool(decided and decided.reused),
    )


def _turn(step: ModelStep) -> StepLine:
    return StepLine(
        number=step.number,
        kind="model",
        name=step.model,
        path=step.path,
        status="error" if step.error else "ok" if step.finished_at else "running",
        started_at=step.started_at,
        finished_at=step.finished_at,
        result=_said(step.reply.content) if step.reply else None,
        error=step.error and one_line(step.error, _WIDTH),
        calls=tuple(dict.fromkeys(c.name for c in step.reply.tool_calls)) if step.reply else (),
        reused=step.reused is not None,
    )


def _said(text: str) -> Json:
    """A plan or a typed output is JSON, which people would rather not read."""
    (value,) = (text.startswith("{") and parse_json(text)) or (text,)
    return preview(value)


def _call(step: ToolStep, waits: list[Wait]) -> StepLine:
    return StepLine(
        number=step.number,
        kind="tool",
        name=step.tool,
        path=step.path,
        status="undone" if step.undone else step.status,
        started_at=step.started_at,
        finished_at=step.finished_at,
        args=preview(step.args),
        result=preview(step.result),
        error=step.error and one_line(step.error, _WIDTH),
        waits=tuple(waits),
        reused=step.reused is not None,
    )
