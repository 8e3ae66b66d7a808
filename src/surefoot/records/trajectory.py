"""Everything that a run did."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from surefoot.records import legacy
from surefoot.records.base import FORMAT, Json, JsonObject, Known, Record
from surefoot.records.children import ChildStep
from surefoot.records.events import (
    ApprovalDecided,
    ApprovalEscalated,
    CallStatus,
    ChildrenEnded,
    ChildrenStarted,
    DecisionCounted,
    DecisionIgnored,
    EventIgnored,
    EventReceived,
    HandedOff,
    MessageReceived,
    Note,
    OnFinishCalled,
    PlanMade,
    PlanProgress,
    StatusSet,
    WaitForFinished,
)
from surefoot.records.limits import Limits
from surefoot.records.messages import File, Image, Message
from surefoot.records.models import Finish, Setup, Usage
from surefoot.records.provenance import Provenance
from surefoot.records.requests import Request
from surefoot.records.results import State, Write
from surefoot.records.specs import Effect, TargetSpec
from surefoot.records.waits import Wait


class BaseStep(Record):
    number: int
    """Counts from 1, in the order in which the run asked for its calls."""
    path: tuple[str, ...] = ()
    started_at: datetime
    finished_at: datetime | None = None
    attempts: int = 0
    error: str | None = None
    reused: int | None = None
    """In a fork: the step of the source run whose outcome this repeats, with no call made."""


class ModelStep(BaseStep):
    """One turn. Its input is `Trajectory.prompt(step)`, which shares messages between steps."""

    kind: Literal["model"] = "model"
    model: str
    setup: int
    """Index into `Trajectory.setups`."""
    continues: int | None = None
    """The step whose prompt and reply this prompt starts with, as far as `kept` messages."""
    kept: int = 0
    new_messages: tuple[Message, ...] = ()
    reply: Message | None = None
    finish: Finish = "stop"
    error_kind: str | None = None
    """The `kind` of the `ModelError`, if the endpoint gave no reply."""
    usage: Usage = Usage()


class ToolStep(BaseStep):
    kind: Literal["tool"] = "tool"
    tool: str
    args: JsonObject = {}
    effect: Effect = "read"
    delegated: bool = False
    status: CallStatus | Literal["waiting", "running"]
    result: Json = None
    approved_by: tuple[str, ...] = ()
    undone: bool = False
    error_kind: str | None = None
    """`invalid_arguments`, `quota_exceeded`, `guardrail`, `tool_error` if the tool raised one, or
    else `already_done`, for which `result` describes the first call."""
    doubt_reason: str | None = None
    """Why its outcome is unknown, if it is."""
    untrusted: bool = False
    provenance: Provenance = {}
    """As in `Request`. Recorded for a call that is never repeated, approved or grounded."""


Step = Annotated[ModelStep | ToolStep, Field(discriminator="kind")]


class Trajectory(Record):
    format: int = FORMAT
    run_id: str
    name: str
    task: Json = None
    images: tuple[Image, ...] = ()
    files: tuple[File, ...] = ()
    caller: JsonObject | None = None
    follows: str | None = None
    forked_from: str | None = None
    forked_at: int | None = None
    """The first step of that run which this one was not given."""
    retry_of: str | None = None
    parent: str | None = None
    """The run that started this one, if it is a child run."""
    trusted_in_task: tuple[str, ...] | None = None
    """What its parent trusted in the task. `None` if all of it is trusted."""
    history: tuple[Message, ...] = ()
    """The conversation before this run."""
    limits: Limits | None = None
    targets: tuple[TargetSpec, ...] = ()
    """The agents and flows as they were when the run started."""
    state: State
    stop_reason: str | None = None
    report: str = ""
    why: str = Field(default_factory=lambda fields: legacy.why(fields.get("report", "")))
    """Why the run did not complete, as its report gives it."""
    stalled: str | None = None
    """Why an open run makes no progress, if its code no longer replays."""
    output: Json = None
    agent: str | None = None
    """As in `Result`."""
    reward: float | None = None
    """A judgement from outside the run, such as an eval's. 1 or more is a success."""
    case: str | None = None
    """Runs that name the same case are trials of one task."""
    usage: Usage = Usage()
    started_at: datetime
    finished_at: datetime | None = None
    setups: tuple[Setup, ...] = ()
    steps: Known[Step] = ()
    missing_steps: int = 0
    """How many of the first steps Temporal no longer keeps. `writes` and `usage` include them."""
    writes: tuple[Write, ...] = ()
    children: tuple[ChildStep, ...] = ()
    """Each `ctx.start` and `ctx.map`. `usage` includes their runs, and `writes` does not."""
    pending: Known[Request] = ()
    waits: tuple[Wait, ...] = ()
    """What the run is waiting for now, other than people."""
    decisions: Known[
        Annotated[ApprovalDecided | DecisionCounted | DecisionIgnored, Field(discriminator="type")]
    ] = ()
    notes: Known[
        Annotated[
            PlanMade
            | PlanProgress
            | Note
            | StatusSet
            | MessageReceived
            | HandedOff
            | EventReceived
            | EventIgnored
            | WaitForFinished
            | ChildrenStarted
            | ChildrenEnded
            | ApprovalEscalated
            | OnFinishCalled,
            Field(discriminator="type"),
        ]
    ] = ()

    @property
    def model_calls(self) -> list[ModelStep]:
        return [step for step in self.steps if isinstance(step, ModelStep)]

    @property
    def tool_calls(self) -> list[ToolStep]:
        return [step for step in self.steps if isinstance(step, ToolStep)]

    def prompt(self, step: ModelStep) -> list[Message]:
        """The messages that the model was sent in this step."""
        return prompt_of(step, {earlier.number: earlier for earlier in self.model_calls})


def prompt_of(step: ModelStep, steps: Mapping[int, ModelStep]) -> list[Message]:
    chain = [step]
    while chain[-1].continues is not None:
        chain.append(steps[chain[-1].continues])
    messages: list[Message] = []
    for link in reversed(chain):
        messages[link.kept :] = link.new_messages
        if link is not step and link.reply:
            messages.append(link.reply)
    return messages
