"""What happens in a run, in order."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import Field

from surefoot.records.base import Json, JsonObject, Record
from surefoot.records.children import ChildPlan, Outcome, Tally
from surefoot.records.messages import ToolCall
from surefoot.records.models import Usage
from surefoot.records.plans import Plan, StepState
from surefoot.records.requests import Request
from surefoot.records.results import Status
from surefoot.records.specs import Effect
from surefoot.records.waits import Wait

CallStatus = Literal["ok", "error", "rejected", "unknown", "cancelled"]
"""`error`, `rejected` and `cancelled` all mean that a write had no effect."""

WaitStatus = Literal["ok", "timed_out", "cancelled"]


class BaseEvent(Record):
    seq: int = 0
    at: datetime = datetime.min.replace(tzinfo=UTC)
    path: tuple[str, ...] = ()
    """The sub-agents, plan steps and trials that this happened in, outermost first."""


class RunStarted(BaseEvent):
    type: Literal["run_started"] = "run_started"
    name: str
    task: Json = None
    caller: JsonObject | None = None


class ModelStarted(BaseEvent):
    type: Literal["model_started"] = "model_started"
    step: int
    model: str


class ModelFinished(BaseEvent):
    type: Literal["model_finished"] = "model_finished"
    step: int
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    usage: Usage = Usage()
    error: str | None = None
    reused: int | None = None
    """In a fork: the step of the source run that this was taken from."""


class ToolStarted(BaseEvent):
    type: Literal["tool_started"] = "tool_started"
    step: int
    tool: str
    args: JsonObject = {}
    effect: Effect = "read"
    delegated: bool = False
    """Whether the tool is a sub-agent or a flow, whose own steps follow under its path."""


class ToolInDoubt(BaseEvent):
    type: Literal["tool_in_doubt"] = "tool_in_doubt"
    step: int
    tool: str
    reason: str


class ToolFinished(BaseEvent):
    """Ends every call, also one that was refused before it started."""

    type: Literal["tool_finished"] = "tool_finished"
    step: int
    tool: str
    args: JsonObject = {}
    effect: Effect = "read"
    status: CallStatus
    result: Json = None
    error: str | None = None
    attempts: int = 0
    reused: int | None = None
    """In a fork: the step of the source run that this was taken from."""
    doubt_reason: str | None = None
    """Why the outcome is unknown, if it is."""
    error_kind: str | None = None
    """As in `ToolStep`."""
    untrusted: bool = False


class ToolUndone(BaseEvent):
    type: Literal["tool_undone"] = "tool_undone"
    step: int
    tool: str
    error: str | None = None
    """Why the undo failed, if it did."""


class PlanMade(BaseEvent):
    type: Literal["plan_made"] = "plan_made"
    plan: Plan
    """Each step's `after` lists all that it waits for, references included."""


class PlanProgress(BaseEvent):
    type: Literal["plan_progress"] = "plan_progress"
    id: str
    state: StepState


class StatusSet(BaseEvent):
    type: Literal["status"] = "status"
    text: str


class Note(BaseEvent):
    """Something that a strategy wants on record: a draft, a lesson, a node of a search."""

    type: Literal["note"] = "note"
    kind: str
    data: Json = None


class MessageReceived(BaseEvent):
    type: Literal["message_received"] = "message_received"
    text: str


class HandedOff(BaseEvent):
    """Another agent has the conversation from here on."""

    type: Literal["handoff"] = "handoff"
    source: str
    target: str


class ApprovalRequested(BaseEvent):
    """A request of any kind was raised."""

    type: Literal["approval_requested"] = "approval_requested"
    request: Request


class ApprovalEscalated(BaseEvent):
    """A request has waited so long that more people may decide it."""

    type: Literal["approval_escalated"] = "approval_escalated"
    request: Request


class ApprovalDecided(BaseEvent):
    """A request was settled. `withdrawn` means that the run stopped waiting for it."""

    type: Literal["approval_decided"] = "approval_decided"
    request: Request
    outcome: Literal[
        "approved", "rejected", "expired", "withdrawn", "answered", "happened", "not_happened"
    ]
    by: str | None = None
    reason: str = ""
    value: Json = None
    """The answer to a question, the result of a call that happened, or an edit as it was given."""
    decision_id: str | None = None
    public_key: str | None = None
    """The one that the decision's signature was checked with."""
    reused: int | None = None
    """In a fork: the step of the source run that this was taken from."""

    @property
    def standing(self) -> str:
        """What the sender of a later decision is told."""
        how = {"happened": "resolved", "not_happened": "resolved", "expired": "left to expire"}
        by = f" by {self.by}" if self.by else ""
        return f"Request {self.request.id} was already {how.get(self.outcome, self.outcome)}{by}."


class DecisionCounted(BaseEvent):
    """An approval was counted, and the request waits for more."""

    type: Literal["decision_counted"] = "decision_counted"
    request: Request
    by: str
    decision_id: str | None = None
    public_key: str | None = None


class DecisionIgnored(BaseEvent):
    type: Literal["decision_ignored"] = "decision_ignored"
    reason: str
    request_id: str | None = None
    by: str | None = None
    decision_id: str | None = None


class EventReceived(BaseEvent):
    """The run has an event from outside, and keeps it until a `ctx.wait_for` consumes it."""

    type: Literal["event_received"] = "event_received"
    number: int
    """Counts the events that the run has received, from 1."""
    name: str
    id: str | None = None
    data: Json = None


class EventIgnored(BaseEvent):
    type: Literal["event_ignored"] = "event_ignored"
    reason: str
    name: str | None = None
    id: str | None = None
    number: int | None = None
    """Set if the event had been received, and then did not fit the `output` of a wait."""


class WaitForFinished(BaseEvent):
    """How a `ctx.wait_for` ended."""

    type: Literal["wait_for_finished"] = "wait_for_finished"
    step: int
    name: str
    status: WaitStatus
    number: int | None = None
    """That of the event which it consumed."""
    reused: int | None = None
    """In a fork: the step of the source run that this was taken from."""


class WaitStarted(BaseEvent):
    type: Literal["wait_started"] = "wait_started"
    wait: Wait


class WaitEnded(BaseEvent):
    """What the run waited for has come, or it has stopped waiting."""

    type: Literal["wait_ended"] = "wait_ended"
    wait: Wait


class ChildrenStarted(BaseEvent):
    """A `ctx.start` or a `ctx.map` begins."""

    type: Literal["children_started"] = "children_started"
    step: int
    name: str
    run_id: str | None = None
    """The child's, unless this is a map."""
    count: int = 1
    key: str
    """A digest of the target, the tasks and the ids that were asked for."""
    plan: ChildPlan


class ChildrenEnded(BaseEvent):
    """A child run has ended, or a batch of those of a map."""

    type: Literal["children_ended"] = "children_ended"
    step: int
    tally: Tally
    first: int = 0
    """The index of the first of these among the map's items."""
    outcomes: tuple[Outcome, ...] = ()
    """Left out once the step's results are large."""
    tainted: bool = False
    """Whether any of these runs has seen something untrusted."""


class ChildrenFinished(BaseEvent):
    """The `ctx.start` or `ctx.map` has no child left open, and will start no more."""

    type: Literal["children_finished"] = "children_finished"
    step: int


class OnFinishCalled(BaseEvent):
    """The run's `on_finish` tool has ended, for better or worse."""

    type: Literal["on_finish_called"] = "on_finish_called"
    tool: str
    error: str | None = None


class RunFinished(BaseEvent):
    type: Literal["run_finished"] = "run_finished"
    status: Status
    stop_reason: str | None = None
    report: str = ""
    usage: Usage = Usage()
    output: Json = None
    """As plain JSON, if the run completed."""


class TextDelta(BaseEvent):
    """More of a reply that is being written. Live only: its `seq` is that of the last event."""

    type: Literal["text_delta"] = "text_delta"
    step: int
    attempt: int
    offset: int
    text: str


class ToolProgress(BaseEvent):
    """What a running tool last said. Live only, like `TextDelta`."""

    type: Literal["progress"] = "progress"
    step: int
    tool: str
    text: str


Event = Annotated[
    RunStarted
    | ModelStarted
    | ModelFinished
    | ToolStarted
    | ToolInDoubt
    | ToolFinished
    | ToolUndone
    | PlanMade
    | PlanProgress
    | StatusSet
    | Note
    | MessageReceived
    | HandedOff
    | ApprovalRequested
    | ApprovalEscalated
    | ApprovalDecided
    | DecisionCounted
    | DecisionIgnored
    | EventReceived
    | EventIgnored
    | WaitForFinished
    | WaitStarted
    | WaitEnded
    | ChildrenStarted
    | ChildrenEnded
    | ChildrenFinished
    | OnFinishCalled
    | RunFinished
    | TextDelta
    | ToolProgress,
    Field(discriminator="type"),
]
