"""The calls that a model asks for in one turn, and what it is told about each."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from surefoot.activities.builtin.read_result import REPLACED_RESULT, read_result
from surefoot.definitions.tool import Tool, as_recorded, missing
from surefoot.definitions.tool_definition import DEFAULT_TIMEOUT
from surefoot.errors import SurefootError
from surefoot.records.attachments import split_result
from surefoot.records.base import Json, call_text, digest, to_text
from surefoot.records.events import Note
from surefoot.records.excerpts import excerpt
from surefoot.records.messages import Message, ToolCall
from surefoot.records.specs import ToolSpec
from surefoot.workflows.gates.loops import LoopGate, call_key
from surefoot.workflows.tools.call import Call, CallSite

LONGEST_RESULT = 30_000
_CUT = "cut"

After = Callable[[Call, ToolCall], Awaitable[Json]]


def with_pager(
    tools: Sequence[Tool[..., Any]], messages: Sequence[Message]
) -> tuple[Tool[..., Any], ...]:
    """The tools, and the one that pages if the model has been shown a result in part."""
    if tools and any(message.kind == _CUT for message in messages if message.role == "tool"):
        return (*tools, as_recorded(read_result, read_result.definition.spec))
    return tuple(tools)


class ToolTurn:
    """One turn's calls. It can say what became of each at any time, also after a stop."""

    def __init__(
        self,
        asked: Sequence[ToolCall],
        offered: Sequence[Tool[..., Any]],
        handoffs: Mapping[str, str],
    ) -> None:
        """`handoffs` has the agent for each tool that is one."""
        self._asked = asked
        self._handoffs = {i: handoffs[c.name] for i, c in enumerate(asked) if c.name in handoffs}
        self._tools = {tool.name: tool for tool in offered}
        self._calls: dict[int, Call] = {}
        self._told: dict[int, Message] = {}

    async def run(
        self, site: Callable[[ToolCall], CallSite], after: After, gate: LoopGate, reason: str
    ) -> list[Message]:
        if not self._asked:
            return []
        scope = site(self._asked[0]).scope
        run, max_repeats = scope.run, scope.limits.max_repeats
        run.lifecycle.check_open()
        judged = {
            index: call_key(asked.name, asked.args)
            for index, asked in enumerate(self._asked)
            if not (asked.name in self._tools and self._tools[asked.name].definition.spec.polls)
        }
        if culprit := gate.repeated(list(judged.values()), max_repeats):
            text = self._text(next(index for index, key in judged.items() if key == culprit))
            why = f"The model asked for the same call {max_repeats} turns in a row."
            run.lifecycle.stop("loop", why, f"{text}, which was not run again")
        for index, asked in enumerate(self._asked):
            tool = self._tools.get(asked.name) or _unknown(asked.name)
            self._calls[index] = Call(site(asked), tool, asked.args, reason)
        told = await asyncio.gather(*(self._make(index, after) for index in self._calls))
        for index, key in judged.items():
            call = self._calls[index]
            wrote = call.status == "ok" and call.found.spec.effect != "read"
            if gate.no_progress(key, told[index].content, wrote=wrote, max_repeats=max_repeats):
                why = f"The same call gave the same result {max_repeats} times."
                run.lifecycle.stop("loop", why, self._text(index))
        return told

    @property
    def handed_to(self) -> str | None:
        made = (index for index in self._handoffs if self._calls[index].status == "ok")
        return next((self._handoffs[index] for index in made), None)

    def result_of(self, asked: ToolCall) -> Message | None:
        index = next((i for i, each in enumerate(self._asked) if each is asked), None)
        if index is None:
            return None
        if index not in self._calls:
            return Message.result(asked, "The run was stopped before this call was made.")
        return self._told.get(index) or _tell(asked, self._calls[index], self._calls[index].result)

    async def _make(self, index: int, after: After) -> Message:
        asked, call = self._asked[index], self._calls[index]
        result = None
        if asked.name not in self._tools:
            call.refuse(f"There is no tool {asked.name}. The tools are: {', '.join(self._tools)}.")
        elif asked.problem:
            call.refuse(asked.problem)
        elif index in self._handoffs and index != min(self._handoffs):
            call.refuse("Only the first handoff of a turn is made.")
        else:
            with suppress(SurefootError):
                await call.start()
            result = await after(call, asked) if call.status == "ok" else None
        self._told[index] = _tell(asked, call, result)
        return self._told[index]

    def _text(self, index: int) -> str:
        return call_text(self._asked[index].name, self._asked[index].args)


def _tell(asked: ToolCall, call: Call, result: Json) -> Message:
    shown, attached = split_result(result)
    if attached and call.status == "ok" and call.run.patches.applies("attachments"):
        result = shown
    else:
        attached = ()
    text = to_text(result) if call.status == "ok" else call.error
    text = f"Error: {text}" if call.status == "error" else text
    kind = None
    if len(text) > LONGEST_RESULT:
        hint = ""
        if call.status == "ok":
            kind, hint = (
                _CUT,
                f'Read on with {read_result.name}(result_id="{digest(text)}", offset=...)',
            )
            if result is not call.result:
                call.run.note(Note(path=call.site.path, kind=REPLACED_RESULT, data=text))
        text = excerpt(text, LONGEST_RESULT, hint=hint)
    elif call.recorded and call.status == "ok" and result is call.result:
        call.run.prompts.stored(text)
    if call.edited:
        text = (
            f"[A person changed this call before approving it. What ran was "
            f"{call_text(asked.name, call.args, 4_000)}. Do not try the original again.]\n{text}"
        )
    return Message.result(asked, text).with_attachments(attached).model_copy(update={"kind": kind})


def _unknown(name: str) -> Tool[..., Any]:
    spec = ToolSpec(name=name, parameters={}, effect="read", timeout=DEFAULT_TIMEOUT, retries=0)
    return missing(spec)
