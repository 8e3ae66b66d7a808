"""Checking what a run is to be started with."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

from surefoot.definitions.agent import Agent, Target
from surefoot.definitions.flow import Flow, flow_arguments
from surefoot.definitions.target import check_limits
from surefoot.definitions.tool_definition import check_name
from surefoot.errors import UsageError
from surefoot.records.attachments import Attachment, File, Image, split_task
from surefoot.records.base import FORMAT, Json, JsonObject, checked_json, to_text, visible
from surefoot.records.limits import MAX_CALLER_BYTES, MAX_TASK_BYTES, Limits
from surefoot.records.messages import Message
from surefoot.records.transcripts import imported
from surefoot.records.wire import Start

Earlier = Iterable[Message | Mapping[str, Any]]


def make_start(
    target: Target | str,
    task: object,
    caller: object,
    limits: Limits | None,
    follows: str | None,
    history: Iterable[Message | Mapping[str, Any]] | None,
) -> Start:
    if not isinstance(target, Agent | Flow):
        check_name(target, "an agent or a flow")
    check_limits(limits, "a run")
    if follows is not None and history is not None:
        raise UsageError("Pass follows= or history=, not both: each is the conversation so far.")
    text, attached = _task(target, task)
    start = Start(
        surefoot=FORMAT,
        task=text,
        images=tuple(each for each in attached if isinstance(each, Image)),
        files=tuple(each for each in attached if isinstance(each, File)),
        caller=_caller(caller),
        limits=limits.overrides() if limits else {},
        follows=None if follows is None else check_id(follows),
        history=tuple(imported(history or ())),
    )
    if (size := len(start.model_dump_json().encode())) > MAX_TASK_BYTES:
        raise UsageError(
            f"The task and its history have {size:,} bytes, and the limit is {MAX_TASK_BYTES:,}. "
            "Pass a path or a link, and give the agent a tool that reads it in parts."
        )
    return start


def check_id(id: object) -> str:
    if not (isinstance(id, str) and id.strip() and len(id) <= 200 and visible(id) == id):
        raise UsageError(f"{id!r} cannot be the id of a run. Use 1 to 200 printable characters.")
    return id


def _task(target: Target | str, task: object) -> tuple[Json, Sequence[Attachment]]:
    task, attached = (task, ()) if isinstance(target, Flow) else split_task(task)
    if isinstance(target, Agent) and not isinstance(task, str):
        raise UsageError(
            f"The task of agent {target.name} must be a string, or a list of strings, Images and "
            f"Files, not {type(task).__name__}. For structured input, write a @flow."
        )
    given = checked_json(task, "The task")
    if isinstance(target, Flow):
        flow_arguments(target, given)
    return given, attached


def _caller(caller: object) -> JsonObject | None:
    given = checked_json(caller, "caller")
    if not isinstance(given, dict | None):
        raise UsageError(f'caller must be a JSON object, such as {{"user": {given!r}}}.')
    if len(to_text(given).encode()) > MAX_CALLER_BYTES:
        raise UsageError(
            f"caller is over {MAX_CALLER_BYTES:,} bytes. Pass ids, and look up the rest."
        )
    return given or None


class StartOptions(TypedDict, total=False):
    id: str | None
    caller: object
    limits: Limits | None
    follows: str | None
    history: Earlier | None
