"""A fork: a run that starts from the top, and is given what another run got up to some step."""

from __future__ import annotations

import re
from datetime import datetime, timedelta

from surefoot.records.base import Json, JsonObject, Record, canonical, digest
from surefoot.records.children import EarlierChildren
from surefoot.records.events import ApprovalDecided, WaitStatus
from surefoot.records.models import Completion, Model, Setup
from surefoot.records.notifications import Notification
from surefoot.records.trajectory import ToolStep

_LONGEST_STEM = 180
_FORK_ID = re.compile(r"(.+-fork-)([0-9]+)")


class Fork(Record):
    source: str
    at: int
    """The first step of the source that is not reused."""
    origin: str
    """The run that the source goes back to, and that is no fork itself."""
    number: int
    """All forks that go back to one origin are numbered, so that each can find those before it."""
    model: Model | None = None
    instructions: str | None = None
    retry_of: str | None = None
    """For a retry: the run that it supersedes. That is the source, or a fork of the source."""


def fork_id(origin: str, number: int) -> str:
    stem = origin if len(origin) <= _LONGEST_STEM else f"{origin[:150]}-{digest(origin)}"
    return f"{stem}-fork-{number}"


def next_fork_id(id: str) -> str | None:
    """The id of the fork after this one, if this looks like the id of a fork."""
    return f"{found[1]}{int(found[2]) + 1}" if (found := _FORK_ID.fullmatch(id)) else None


def origin_of(id: str) -> str:
    """The id of the run that this one goes back to, if this looks like the id of a fork."""
    return found[1].removesuffix("-fork-") if (found := _FORK_ID.fullmatch(id)) else id


class Doubt(Record):
    """What a retry needs to find out whether a write of its source happened."""

    idempotency_key: str | None = None
    """Not known if the source had itself reused the call."""
    since: datetime
    """When the call can last have begun."""


class Answer(Record):
    """What one step of the source came to: a turn, a tool call, a question, a wait or a sleep."""

    step: int
    """For a sleep, which is no step: the last step that began before it ended."""
    key: str
    """Whatever has the same key asks for the same thing."""
    sleep: bool = False
    completion: Completion | None = None
    error: str | None = None
    error_kind: str | None = None
    call: ToolStep | None = None
    write: str | None = None
    """The `write_id` of the write that the call made, in whichever run made it."""
    decided: ApprovalDecided | None = None
    waited: WaitStatus | None = None
    event: Notification | None = None
    """What a `ctx.wait_for` consumed."""
    heard: tuple[str, ...] = ()
    """What people sent to the source while this step went on."""
    doubt: Doubt | None = None


class Recording(Record):
    """What a fork knows of the runs before it."""

    answers: tuple[Answer, ...] = ()
    reworded: bool = False
    """Whether the instructions have changed, so that turns are matched without them."""
    family: tuple[str, ...] = ()
    """The origin and its earlier forks. Their writes are among the run's `earlier_writes`."""
    accounted: tuple[str, ...] = ()
    """The `write_id`s of those writes that have been reused."""
    after_failure: tuple[str, ...] = ()
    """The `write_id`s of those that began after a failed or abandoned step that is taken anew."""
    events: tuple[Notification, ...] = ()
    """Those that the source received and never consumed."""
    children: tuple[EarlierChildren, ...] = ()
    """The steps of those runs that started child runs, until this one takes them too."""


def write_id(run_id: str, step: int) -> str:
    return f"{step}@{run_id}"


def turn_key(path: tuple[str, ...], setup: Setup, prompt: str, *, reworded: bool) -> str:
    return _key("turn", path, prompt, setup.output_schema, None if reworded else setup.instructions)


def tool_key(path: tuple[str, ...], tool: str, args: JsonObject) -> str:
    return _key("tool", path, tool, args)


def question_key(path: tuple[str, ...], title: str, details: str) -> str:
    return _key("question", path, title, details)


def wait_key(path: tuple[str, ...], name: str) -> str:
    return _key("wait", path, name)


def sleep_key(duration: timedelta) -> str:
    return _key("sleep", round(duration.total_seconds(), 3))


def replay_key(kind: str, path: tuple[str, ...], asked: Json) -> str:
    """For `testing.replay`, which compares more than a fork does, and masks some of it."""
    return _key(kind, path, asked)


def _key(*parts: Json) -> str:
    return digest(canonical(parts))
