"""Checking what a run is to be started with."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from surefoot.definitions.agent import Agent, Target
from surefoot.definitions.flow import Flow, flow_arguments
from surefoot.definitions.starts import check_id, read_task
from surefoot.definitions.target import check_limits
from surefoot.definitions.tool_definition import check_name
from surefoot.errors import UsageError
from surefoot.records.base import FORMAT, JsonObject, checked_json, to_text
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
    text, images, files = read_task(target, task)
    if isinstance(target, Flow):
        flow_arguments(target, text)
    start = Start(
        surefoot=FORMAT,
        task=text,
        images=images,
        files=files,
        caller=checked_caller(caller),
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


def checked_caller(caller: object) -> JsonObject | None:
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
