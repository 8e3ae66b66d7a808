"""What a history holds. These names and fields are a stored format: add, but never change."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, Final, Literal

from pydantic import Field

from surefoot.records import legacy
from surefoot.records.base import Json, JsonObject, Known, Record, digest, one_line, to_text
from surefoot.records.children import ChildPlan, Inherited, Outcome, Tally
from surefoot.records.controls import ModelQuota
from surefoot.records.deltas import Delta
from surefoot.records.events import Event
from surefoot.records.forks import Fork, Recording
from surefoot.records.messages import File, Image, Message
from surefoot.records.models import Attempts, Completion, Model, Setup, Usage
from surefoot.records.notifications import Full, MailboxState
from surefoot.records.provenance import Provenance, Source, Trusted
from surefoot.records.requests import Request
from surefoot.records.results import Result, Status, Write
from surefoot.records.specs import Effect, TargetSpec, ToolSpec
from surefoot.records.waits import Wait

DECIDE_SIGNAL: Final = "decide"
SEND_SIGNAL: Final = "send"
NOTIFY_SIGNAL: Final = "notify"
WAKE_SIGNAL: Final = "surefoot.wake"
"""Has a run look again at the pause or the key that it waits for."""
PAUSE_SIGNAL: Final = "surefoot.paused"
"""Has a run look for a pause before its next step, and not only before its next write."""
CHILD_SIGNAL: Final = "surefoot.child"
MEMO_KEY: Final = "surefoot"
WAITING_ATTRIBUTE: Final = "SurefootWaiting"

MODEL_ACTIVITY: Final = "surefoot.model"
BEGIN_ACTIVITY: Final = "surefoot.begin"
CHECK_ACTIVITY: Final = "surefoot.check"
NOTES_ACTIVITY: Final = "surefoot.notes"
REUSE_ACTIVITY: Final = "surefoot.reuse"
LOCAL_CALLS: Final = (BEGIN_ACTIVITY, CHECK_ACTIVITY, NOTES_ACTIVITY, REUSE_ACTIVITY)
ENDING_ACTIVITY: Final = "surefoot.ending"
"""Reads a run's `Ending` for the workflow that started it."""
LOOK_UP_ACTIVITY: Final = "surefoot.look_up"
"""Finds out about the run that has the id which a parent wants for its child."""
FLUSH_ACTIVITY: Final = "surefoot.flush"
"""Does nothing. Once it has ended, Temporal has recorded all that came before it."""
ALIAS_PREFIX: Final = "surefoot.tool."

TOOL_RAISED: Final = "ToolRaised"
"""Type of an activity failure whose details hold the tool's exception."""
WRONG_WORKER: Final = "WrongWorker"
"""Type of an activity failure from a worker that serves another app, and so began nothing."""
STILL_OPEN: Final = "StillOpen"
"""Type of a look-up's failure while the run is open. Its details hold that run's id."""
UNKNOWN_ACTIVITY: Final = "NotFoundError"
"""Temporal's type for the failure of an activity that the worker does not have."""
PAYLOAD_UNREADABLE: Final = "PayloadUnreadable"
"""Type of an activity failure from a worker that could not fetch the input."""
ARCHIVE_UNREADABLE: Final = "ArchiveUnreadable"
"""Type of a local activity's failure to fetch what earlier executions of its run have archived."""

LOG_WORKFLOW: Final = "surefoot.log"
LOG_QUEUE: Final = "surefoot.logs"
LOG_SIGNAL: Final = "entry"

NO_STEP: Final = 0
"""Stands in for the step of `on_finish`, which is no part of a run's work."""

_STEP_ID = re.compile(r"step-(\d+)(?:-\w+)?")


def step_id(step: int, call_digest: str | None = None) -> str:
    """The id of a step's activity. Temporal compares it on replay, and with it the arguments."""
    return f"step-{step}-{call_digest[:10]}" if call_digest else f"step-{step}"


def step_of(activity_id: str) -> int | None:
    """The step whose call this activity makes. An undo or a reconcile has more to its id."""
    found = _STEP_ID.fullmatch(activity_id)
    return int(found[1]) if found else None


def step_name(activity_id: str) -> str:
    """The id without the digest of the call."""
    return step_id(step) if (step := step_of(activity_id)) else activity_id


def model_key(model: Model | None) -> str:
    """It stays the same when a secret in the model's headers is rotated."""
    secrets: Any = {"header_digest": True, "fallback": {"__all__": {"header_digest"}}}
    return (
        digest(model.model_dump_json(exclude_defaults=True, exclude=secrets))
        if model
        else "default"
    )


class Manifest(Record):
    """The definitions that a run goes by, from its start to its end."""

    refusal: str | None = None
    """Why the run cannot start, if it cannot."""
    targets: dict[str, TargetSpec] = {}
    models: dict[str, Model] = {}
    """By `model_key` of the model as it was declared, with its name and price filled in."""

    def including(self, spec: TargetSpec, models: dict[str, Model]) -> Manifest:
        return Manifest(targets=self.targets | {spec.name: spec}, models=self.models | models)


class PreparedAgent(Record):
    """An agent as its `prepare` has left it, or why that failed."""

    spec: TargetSpec | None = None
    models: dict[str, Model] = {}
    problem: str = ""


class RunSetup(Record):
    """What a run finds at its start."""

    manifest: Manifest
    searchable: bool = False
    """Whether `WAITING_ATTRIBUTE` is registered. Setting it otherwise would stall the run."""
    caller: JsonObject | None = None
    transcript: tuple[Message, ...] = ()
    earlier_writes: tuple[Write, ...] = ()
    recording: Recording = Recording()
    conversation: str | None = None
    """Names the first run that this one goes back to, through `follows` and forks."""
    patches: tuple[str, ...] = ()
    """The changes to Surefoot's own workflow code that the run goes by."""
    on_finish: ToolSpec | None = None
    """Beside the manifest, since a run that is refused has none."""
    sources: tuple[Source, ...] | None = None
    """What was seen before this execution, for provenance. `None` if nothing was passed on."""
    handoffs: tuple[str, ...] = ()
    """The agents that the conversation was handed to before this execution. The last has it."""


class LedgerEntry(Record):
    """A write, and what its undo needs."""

    write: Write
    call: ToolInput | None = None
    spec: ToolSpec | None = None


class Archived(Record):
    """Where the writes and sources from before a checkpoint are, and what is known without them."""

    key: str
    """Of the newest segment, in the payload store."""
    last_write: int
    """The highest step among them, or 0."""
    undoable: int
    approved: bool


class AgentChange(Record):
    """The agent as `prepare_next_turn` has left it."""

    model: Model | None
    instructions: str
    tools: tuple[str, ...]


class Snapshot(Record):
    """What a run takes along when it continues as new."""

    opening: RunSetup
    state: Json
    transcript: tuple[Message, ...]
    conversing: bool
    """Whether the root has added to its transcript."""
    usage: Usage
    steps: int
    turns: int
    calls_done: int
    ledger: tuple[LedgerEntry, ...]
    """Those that are not `archived`."""
    archived: Archived | None = None
    blocks: tuple[tuple[int, ...], ...]
    """The steps made in each open `undoing` block, outermost block first."""
    committed: tuple[int, ...] = ()
    """For each of those blocks: how many of its first steps are no longer to be undone."""
    loop: JsonObject
    sent: tuple[str, ...]
    heard: int
    task_at: int = 0
    started_at: datetime
    reset_from: str | None
    agent: AgentChange | None = None
    events: int = 0
    """No event so far has a higher `seq`."""
    mailbox: MailboxState = MailboxState()
    may_be_paused: bool = False
    children: Tally | None = None


class Item(Record):
    """One child run that is to be started."""

    id: str
    task: Json = None
    images: tuple[Image, ...] = ()
    files: tuple[File, ...] = ()
    trusted: Trusted = None


class Batch(Record):
    """Some of the items of a `ctx.map`. The rest of its `Start` is what each of them gets."""

    items: tuple[Item, ...]
    slots: int
    plan: ChildPlan
    is_last: bool


class Start(Record):
    """A run's input. Any other input is taken to be the task itself."""

    surefoot: int
    task: Json = None
    images: tuple[Image, ...] = ()
    files: tuple[File, ...] = ()
    caller: JsonObject | None = None
    limits: JsonObject = {}
    follows: str | None = None
    fork: Fork | None = None
    history: tuple[Message, ...] = ()
    carry: Snapshot | None = None
    traceparent: str | None = None
    """The W3C trace context of whoever started the run."""
    message_id: str | None = None
    """Of the chat message that is the task, by which a repeat of that message is recognized."""
    ancestors: tuple[str, ...] = ()
    """Of a child run: the ids of the runs above it, root first."""
    ancestor_names: tuple[str, ...] = ()
    """Their agents or flows, and those within them that started the children."""
    inherited: Inherited | None = None
    trusted: Trusted = None
    """In the task, as the parent found."""
    batch: Batch | None = None

    @property
    def parent(self) -> str | None:
        return self.ancestors[-1] if self.ancestors else None

    @property
    def attachments(self) -> tuple[Image | File, ...]:
        return (*self.images, *self.files)


class Prepared(Record):
    plan: ChildPlan | None = None
    refusal: str = ""
    trusted: tuple[tuple[str, ...], ...] | None = None
    """In each item's task. `None` if the run has seen nothing untrusted."""


class LookUp(Record):
    id: str
    name: str
    start: Start
    plan: ChildPlan


class Found(Record):
    """With neither an outcome nor a next run, the id has become free."""

    outcome: Outcome | None = None
    tally: Tally = Tally()
    next: tuple[str, Start] | None = None
    """The id and the input of the retry to start."""


class Fingerprint(Record):
    """Of a prompt or a question. It comes back with the answer, so that a replay can compare."""

    text: str
    code: str | None = None
    """The code that worded it, if that code may take things in another order each time."""
    words: str | None = None
    """With `code`: its words in any order, since it may list a set."""


class Question(Record):
    request: Request
    fingerprint: Fingerprint


class KeyLookup(Record):
    """What a worker needs to call a model's `api_key=` function."""

    owner: str
    """The agent or flow that has the function."""
    caller: JsonObject | None = None


class ModelInput(Record):
    step: int
    path: tuple[str, ...] = ()
    prompt: Delta
    setup: Setup | int
    """The setup, or the number of an earlier step that had the same."""
    max_output_tokens: int
    fingerprint: Fingerprint | None = None
    attempts: Attempts | None = None
    """Those made so far. If given, no attempt follows one that was paid for."""
    owner: str | None = None
    """The agent or flow that declares the model, if it has secret headers."""
    keys: KeyLookup | None = None
    withheld: bool = False
    """Whether the reply's text stays out of the run's events, because of a guardrail."""
    may_wait: bool = False
    """Whether the run will wait and ask again if the model is unavailable."""
    waited: bool = False
    """Whether it has, so that one attempt at each model is enough."""
    quota: ModelQuota | None = None
    dollars: float = 0
    """With a quota: the most that the call can cost."""


class LocalTurn(Record):
    """What Temporal records of any other model call, and not of a local one."""

    asked: ModelInput
    started_at: datetime
    finished_at: datetime


class ModelOutcome(Record):
    completion: Completion | None = None
    error: str | None = None
    kind: str = "unavailable"
    fingerprint: Fingerprint | None = None
    wasted: Usage | None = None
    """What attempts that broke off have cost."""
    attempts: Attempts | None = None
    """The call has not ended: it goes on from here, if the budget allows."""
    later: bool = False
    """The call has not ended: the run waits, and asks again."""
    over_quota: bool = False
    room_in: timedelta = timedelta()
    """If it is over its quota: how long until it may fit."""
    local: LocalTurn | None = Field(default=None, exclude_if=lambda it: it is None)

    @property
    def usage(self) -> Usage:
        return (self.completion.usage if self.completion else Usage()) + (self.wasted or Usage())


class ToolInput(Record):
    step: int
    path: tuple[str, ...] = ()
    owner: str
    """The agent or flow whose tool this is."""
    tool: str
    loose: bool = False
    """Whether the owner does not declare the tool, which must then be found by name alone."""
    routed: bool = False
    """Whether the tool names a task queue of its own."""
    args: JsonObject = {}
    given: JsonObject | None = None
    """The arguments before validation, where `args` are the validated ones and differ."""
    checked: bool = False
    effect: Effect = "read"
    approved: bool = False
    caller: JsonObject | None = None
    key: str
    execution: str | None = None
    """The only execution in which this write may begin. A reset makes another."""
    action: Literal["call", "undo", "reconcile", "on_finish"] = "call"
    result: Json = None
    """For an undo: what the call returned."""
    repeated: bool = False
    """Whether an earlier activity may have made this idempotent call."""
    earlier_attempts: int = 0
    """Those before the run last waited out an outage."""
    grounded: tuple[str, ...] = ()
    """The arguments that were found to come from trusted places."""
    provenance: Provenance = {}
    untrusted: bool = False
    business_key: str | None = None
    """The one that the call holds."""
    run_queue: str | None = None
    """The run's task queue, if the tool has another."""
    ancestors: tuple[str, ...] = ()
    ancestor_names: tuple[str, ...] = ()
    """As in `Start`. A pause of any of them holds this call."""

    @property
    def writes(self) -> bool:
        return self.effect != "read" and self.action != "reconcile"


class ToolOutcome(Record):
    status: Literal["ok", "error", "policy", "reset", "later"]
    """All but `ok` mean that nothing happened."""
    result: Json = None
    error: str = ""
    error_kind: str | None = None
    """As in `ToolStep`."""
    attempts: int = 1
    args: JsonObject | None = None
    """The validated arguments, if they differ from those sent."""
    spec: ToolSpec | None = None
    """With `policy`: the tool as it is today, which asks for more than this call came with."""
    reread: bool = False
    """With `policy`: today's tool reads the arguments differently than they were checked."""
    execution: str | None = None
    """With `reset`: the execution that the run is in now."""
    after: timedelta | None = None
    """With `later`: the least that the tool asks the run to wait."""
    held_by: Literal["pause", "quota"] | None = None
    """With `later`: the tool was not called, and the run waits for as long as it takes."""
    repeated: bool = False
    """With `later`: an earlier attempt broke off, and may have made this idempotent call."""
    call: ToolInput | None = None
    """A local activity's input, which Temporal does not store."""
    started_at: datetime | None = None
    finished_at: datetime | None = None


class ToolFailure(Record):
    error: str
    attempts: int


class Claim(Record):
    """A run is about to make an irreversible call, or to ask for its approval."""

    run_id: str
    execution: str
    step: int
    call: str
    """The `call_digest`."""


class Similar(Record):
    """Another call that this one may be repeating."""

    run_id: str
    step: int
    tool: str
    args: JsonObject
    state: str
    """That of a `Write`, or `waiting` if it has not begun."""
    note: str = ""

    @classmethod
    def of(cls, write: Write) -> Similar:
        return cls.model_validate(dict(write))


class Claimed(Record):
    others: tuple[Similar, ...] = ()


class LastActive(Record):
    """When a call of an execution that a reset left behind can last have begun."""

    at: datetime | None = None


class Reused(Record):
    """A fork took the `answer` of this step of its source, in place of a turn or a call."""

    answer: int
    turn: ModelInput | None = None
    call: int | None = None
    """The number of the call's step in the fork."""


class Ending(Record):
    """A run's result, or the details of its failure."""

    surefoot: int
    status: Status
    stop_reason: str | None = None
    report: str = ""
    why: str = Field(default_factory=lambda fields: legacy.why(fields.get("report", "")))
    output: Json = None
    usage: Usage
    writes: tuple[Write, ...] = ()
    transcript: Delta = Delta()
    notes: Known[Event] = ()
    children: Tally | None = None
    trusted: Trusted = ()
    """In the output of a child run."""
    agent: str | None = None

    def outcome(self, run_id: str) -> Outcome:
        return Outcome.model_validate(dict(self, run_id=run_id))

    def result(self, run_id: str, restore: Callable[[Json], Any] | None) -> Result[Any]:
        """`restore` gives the output its type."""
        output = restore(self.output) if restore and self.status == "completed" else self.output
        return Result(
            run_id,
            self.status,
            self.stop_reason,
            self.report,
            self.usage,
            self.writes,
            output,
            agent=self.agent,
        )


class Notes(Record):
    """Events that Temporal does not record by itself. Their `seq` counts only such events."""

    events: Known[Event] = ()
    ending: Ending | None = None
    """Of a cancelled run, which has no result to put it in, or of one that calls `on_finish`."""
    turn: LocalTurn | None = Field(default=None, exclude_if=lambda it: it is None)
    """A local model call that has no result to be recorded in."""


class Memo(Record):
    """The memo: what lists of runs and the inbox show without reading a history."""

    task: str = ""
    caller: JsonObject | None = None
    waiting: int = 0
    pending: Known[Request] = ()
    """All `waiting` requests, or none if they are too many or too large."""
    waits: tuple[Wait, ...] = ()
    """Some of them, if there are any."""
    full: Full | None = None
    """Set while the run refuses events."""
    status: Status | None = None
    stop_reason: str | None = None
    usage: Usage | None = None
    follows: str | None = None
    retry_of: str | None = None
    parent: str | None = None
    is_batch: bool = False
    started_at: datetime | None = None
    """Set once the run has continued as new, since Temporal lists only its latest execution."""
    unsettled_writes: int = 0

    @classmethod
    def of(cls, start: Start, caller: JsonObject | None) -> Memo:
        return cls(
            task=one_line(to_text(start.task), 200),
            caller=caller,
            follows=start.follows,
            retry_of=start.fork.retry_of if start.fork else None,
            parent=start.parent,
            is_batch=start.batch is not None,
            started_at=start.carry.started_at if start.carry else None,
        )


class Watch(Record):
    """An entry in a worker's log of watchers: someone reads this run's live text."""

    run_id: str = ""


class LiveText(Record):
    """Heartbeat details: the end of what a call has said so far."""

    attempt: int = 1
    offset: int = 0
    text: str = ""
