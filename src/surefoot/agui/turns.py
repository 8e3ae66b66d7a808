"""One run as the browser sees it: its events, folded into AG-UI messages and events. Pure."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from ag_ui import core as ag

from surefoot.agui.interrupts import interrupt, may_decide
from surefoot.history.projection import Projection
from surefoot.records import events as ev
from surefoot.records.attachments import Image
from surefoot.records.base import JsonObject, to_text
from surefoot.records.requests import Request
from surefoot.records.wire import Start


@dataclass(frozen=True)
class Viewer:
    name: str | None
    """What they approve under, if they may."""
    tools: Collection[str] | None
    """Those whose calls they are shown. `None` means all."""
    sees_text: bool
    """Whether they are shown the model's text, or only the output."""


@dataclass
class _Draft:
    """Text that was streamed, and is not yet known to be part of the conversation."""

    step: int
    attempt: int
    text: str = ""
    is_open: bool = True


class Turn:
    """A reply joins the messages if it leads to tool calls, or is the run's output.

    Any other may be a plan, a first draft, or something that a check goes on to refuse.
    """

    def __init__(
        self, number: int, run: Projection, viewer: Viewer, earlier: Sequence[ag.Message]
    ) -> None:
        self.run_id = run.run_id
        self.seq = 0
        self.ending: ev.RunFinished | None = None
        self.pending: dict[str, Request] = {}
        self._number, self._viewer = number, viewer
        self._before = [*earlier, _user_message(run.start, f"{number}-task")]
        self._steps: dict[int, list[ag.Message]] = {}
        self._last_reply = 0
        """The step of the latest reply that made no call. The output takes its message's id."""
        self._requested: set[str] = set()
        self._waits: dict[int, str] = {}
        self._status = ""
        self._draft: _Draft | None = None
        for event in run.events:
            self.take(event)

    @property
    def messages(self) -> list[ag.Message]:
        return [*self._before, *(message for step in self._steps.values() for message in step)]

    @property
    def state(self) -> JsonObject:
        waits = {*self._waits.values(), *(request.kind for request in self.pending.values())}
        return {
            "runId": self.run_id,
            "state": self.ending.status if self.ending else "waiting" if waits else "running",
            "status": self._status,
            "waitingFor": [*sorted(waits)],
        }

    def interrupts(self, but: Collection[str]) -> list[ag.Interrupt]:
        return [
            interrupt(request, self._call_id(request.step))
            for request in self.pending.values()
            if request.id not in but and may_decide(request, self._viewer.name)
        ]

    def take(self, event: ev.Event) -> list[ag.BaseEvent]:
        if event.seq <= self.seq and not isinstance(event, ev.TextDelta | ev.ToolProgress):
            return []
        self.seq, state = max(self.seq, event.seq), self.state
        news = list(self._translate(event))
        return news if self.state == state else [*news, ag.StateSnapshotEvent(snapshot=self.state)]

    def snapshot(self) -> Iterator[ag.BaseEvent]:
        """The messages, which take the place of the browser's. That removes a draft."""
        yield from self._close_draft()
        self._draft = None
        yield ag.MessagesSnapshotEvent(messages=self.messages)

    def _translate(self, event: ev.Event) -> Iterator[ag.BaseEvent]:
        match event:
            case ev.TextDelta(path=()) if self._viewer.sees_text:
                yield from self._stream(event)
            case ev.ModelFinished(path=(), step=step, text=text) if self._viewer.sees_text:
                if not event.calls:
                    self._last_reply = step
                elif text.strip():
                    yield from self._say(step, text)
                if self._draft and self._draft.step == step:
                    yield from self._close_draft()
            case ev.ToolStarted():
                yield from self._call(event.step, event.tool, event.args)
            case ev.ToolFinished():
                yield from self._call(event.step, event.tool, event.args)
                yield from self._result(event)
            case (
                ev.ApprovalRequested(request=request)
                | ev.DecisionCounted(request=request)
                | ev.ApprovalEscalated(request=request)
            ):
                self.pending[request.id] = request
                self._requested.add(request.id)
                if request.kind == "approval" and request.tool:
                    asked = may_decide(request, self._viewer.name)
                    yield from self._call(request.step, request.tool, request.args, asked=asked)
            case ev.ApprovalDecided(request=request):
                self.pending.pop(request.id, None)
            case ev.WaitStarted(wait=wait):
                self._waits[wait.step] = wait.kind
            case ev.WaitEnded(wait=wait):
                self._waits.pop(wait.step, None)
            case ev.StatusSet(text=text):
                self._status = text
            case ev.ToolProgress(text=text) if event.step in self._steps:
                self._status = text
            case ev.RunFinished():
                yield from self._finish(event)

    def _stream(self, delta: ev.TextDelta) -> Iterator[ag.BaseEvent]:
        draft, id = self._draft, self._message_id(delta.step)
        if not draft or (draft.step, draft.attempt) != (delta.step, delta.attempt):
            beside_another = draft and draft.is_open and draft.step != delta.step
            is_json = delta.text.lstrip().startswith("{")
            if delta.offset or beside_another or is_json or delta.step in self._steps:
                return
            if draft:
                yield from self.snapshot()
            draft = self._draft = _Draft(delta.step, delta.attempt)
            yield ag.TextMessageStartEvent(message_id=id, role="assistant")
        if draft.is_open and delta.offset == len(draft.text):
            draft.text += delta.text
            yield ag.TextMessageContentEvent(message_id=id, delta=delta.text)

    def _close_draft(self) -> Iterator[ag.BaseEvent]:
        if self._draft and self._draft.is_open:
            self._draft.is_open = False
            yield ag.TextMessageEndEvent(message_id=self._message_id(self._draft.step))

    def _say(self, step: int, text: str) -> Iterator[ag.BaseEvent]:
        id, draft = self._message_id(step), self._draft
        if draft and (draft.step, draft.text) == (step, text):
            yield from self._close_draft()
            self._draft = None
        else:
            if draft:
                yield from self.snapshot()
            yield ag.TextMessageStartEvent(message_id=id, role="assistant")
            yield ag.TextMessageContentEvent(message_id=id, delta=text)
            yield ag.TextMessageEndEvent(message_id=id)
        self._steps[step] = [ag.AssistantMessage(id=id, content=text)]

    def _call(
        self, step: int, tool: str, args: JsonObject, *, asked: bool = False
    ) -> Iterator[ag.BaseEvent]:
        is_new = step not in self._steps
        if is_new and not (asked or self._shows(tool, args)):
            return
        id, parent, text = self._call_id(step), self._message_id(step), json.dumps(args)
        # Also for a call that is known, since an edit changes its arguments.
        call = ag.ToolCall(id=id, function=ag.FunctionCall(name=tool, arguments=text))
        self._steps[step] = [ag.AssistantMessage(id=parent, tool_calls=[call])]
        if is_new:
            yield ag.ToolCallStartEvent(
                tool_call_id=id, tool_call_name=tool, parent_message_id=parent
            )
            yield ag.ToolCallArgsEvent(tool_call_id=id, delta=text)
            yield ag.ToolCallEndEvent(tool_call_id=id)

    def _shows(self, tool: str, args: JsonObject) -> bool:
        match args:
            case {"request": {"id": str(id)}} if id in self._requested:
                return False  # An `on_request` tool, whose call is meant for the approvers.
        return self._viewer.tools is None or tool in self._viewer.tools

    def _result(self, finished: ev.ToolFinished) -> Iterator[ag.BaseEvent]:
        if (step := finished.step) not in self._steps:
            return
        id, call = f"{self._message_id(step)}-result", self._call_id(step)
        error = None if finished.status == "ok" else finished.error or finished.status
        content = error or to_text(finished.result)
        self._steps[step].append(
            ag.ToolMessage(id=id, tool_call_id=call, content=content, error=error)
        )
        # Unlike the message, the event has no field for an error.
        yield ag.ToolCallResultEvent(
            message_id=id,
            tool_call_id=call,
            content=content,
            metadata={"error": error} if error else None,
        )

    def _finish(self, ending: ev.RunFinished) -> Iterator[ag.BaseEvent]:
        self.ending, self._status = ending, ""
        self.pending.clear()
        self._waits.clear()
        if ending.output is not None and (text := to_text(ending.output)):
            yield from self._say(self._last_reply, text)

    def _message_id(self, step: int) -> str:
        return f"{self._number}-{step}"

    def _call_id(self, step: int) -> str:
        return f"call-{self._number}-{step}"


def _user_message(start: Start, otherwise: str) -> ag.UserMessage:
    id, text = start.message_id or otherwise, to_text(start.task)
    parts: list[ag.ContentPart] = []
    for each in start.attachments:
        if each.inline:
            source = ag.DataSource(mime_type=each.inline[0], value=each.inline[1])
            kind = ag.ImagePart if isinstance(each, Image) else ag.DocumentPart
            parts.append(kind(source=source))
    return ag.UserMessage(id=id, content=[ag.TextPart(text=text), *parts] if parts else text)
