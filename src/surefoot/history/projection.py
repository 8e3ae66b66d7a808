"""A run, folded from its stored records: events, steps, requests, transcript."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any, Literal

from surefoot.history.summaries import abrupt_ending
from surefoot.records import events as ev
from surefoot.records import wire
from surefoot.records.attachments import attached_urls
from surefoot.records.base import FORMAT, Json, JsonObject, to_text
from surefoot.records.children import ChildStep
from surefoot.records.deltas import long_texts
from surefoot.records.forks import Answer
from surefoot.records.identity import same
from surefoot.records.messages import Message
from surefoot.records.models import Setup, Usage
from surefoot.records.requests import Request
from surefoot.records.results import State, Write
from surefoot.records.trajectory import ModelStep, ToolStep, prompt_of
from surefoot.records.transcripts import closed, no_result
from surefoot.records.waits import Wait


class Projection:
    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.name = ""
        self.start = wire.Start(surefoot=FORMAT)
        self.run_setup = wire.RunSetup(manifest=wire.Manifest())
        self.ending: wire.Ending | None = None
        self.stalled: str | None = None
        self.events: list[ev.Event] = []
        self.pending: dict[str, Request] = {}
        self.waits: dict[int, Wait] = {}
        """By step."""
        self.models: dict[int, ModelStep] = {}
        self.tools: dict[int, ToolStep] = {}
        self.children: dict[int, ChildStep] = {}
        self.cancelled_by: str | None = None
        """The workflow that cancelled the run, as a parent does."""
        self.cancel_queued = False
        """Whether Temporal has a cancel of the run that no worker has taken yet."""
        self.setups: list[Setup] = []
        self.texts: dict[str, str] = {}
        self.asked_with: dict[int, JsonObject] = {}
        """By step: a call's arguments before they were validated."""
        self.idempotency_keys: dict[int, str] = {}
        self.undos_begun: set[int] = set()
        self.sleeps: list[tuple[int, timedelta]] = []
        """Each sleep that came to its end, behind the last step that had begun by then."""
        self.answers: dict[int, Answer] = {}
        """What a fork was given, by the step of its source."""
        self.first_execution = ""
        self._carried: dict[int, Write] = {}
        """By step: the writes of executions that Temporal no longer keeps."""
        self._withheld: set[int] = set()
        """The turns whose text no guardrail has passed. Only the trajectory shows it."""
        self._seq = 0
        self.noted_ending: wire.Ending | None = None
        """Recorded ahead of the run's close: if it was cancelled, or before its `on_finish`."""
        self._noted: set[int] = set()

    def started(self, at: datetime, name: str, start: wire.Start, stored: Json) -> None:
        self.texts.update(long_texts(stored))
        self._noted.clear()
        if not self.events:
            self.name, self.start = name, start
            if start.carry:
                self.set_up(start.carry.opening)
                self._carried = {each.write.step: each.write for each in start.carry.ledger}
                at = start.carry.started_at
            self._add(ev.RunStarted(at=at, name=name, task=start.task, caller=start.caller))
        # So that an event keeps its `seq` once the executions before it are gone.
        self._seq = max(self._seq, start.carry.events if start.carry else 0)

    def set_up(self, run_setup: wire.RunSetup) -> None:
        self.run_setup = run_setup
        self.answers = {each.step: each for each in run_setup.recording.answers if not each.sleep}
        self.texts.update(long_texts([m.model_dump() for m in run_setup.transcript]))

    def model_asked(self, at: datetime, asked: wire.ModelInput) -> None:
        if asked.step in self.models:
            return
        if isinstance(asked.setup, int):
            setup = self.models[asked.setup].setup
        else:
            if asked.setup not in self.setups:
                self.setups.append(asked.setup)
            setup = self.setups.index(asked.setup)
        self.texts.update(long_texts(asked.prompt.new))
        if asked.withheld:
            self._withheld.add(asked.step)
        model = self.setups[setup].model.name
        self.models[asked.step] = ModelStep(
            number=asked.step,
            path=asked.path,
            started_at=at,
            model=model,
            setup=setup,
            continues=asked.prompt.continues,
            kept=asked.prompt.kept,
            new_messages=asked.prompt.messages(self.texts),
        )
        self._add(ev.ModelStarted(at=at, path=asked.path, step=asked.step, model=model))

    def model_answered(
        self, at: datetime, step: int, outcome: wire.ModelOutcome, reused: int | None = None
    ) -> None:
        if self._is_over(step):
            return
        turn = self.models[step]
        usage = turn.usage + outcome.usage
        if outcome.later:
            _change(self.models, step, usage=usage)
            return
        if outcome.attempts:
            _change(self.models, step, usage=usage, attempts=outcome.attempts.count)
            return
        finished = ev.ModelFinished(
            at=at, path=turn.path, step=step, usage=usage, error=outcome.error, reused=reused
        )
        _change(self.models, step, reused=reused, error_kind=outcome.error and outcome.kind)
        if done := outcome.completion:
            reply = done.message
            how = done.model_dump(include={"model", "attempts", "finish"})
            _change(self.models, step, reply=reply, **how)
            said = {
                "text": "" if step in self._withheld else reply.content,
                "calls": reply.tool_calls,
            }
            finished = finished.model_copy(update=said)
        self._add(finished)

    def tool_asked(self, at: datetime, call: wire.ToolInput) -> None:
        if call.action == "undo":
            self.undos_begun.add(call.step)
        elif call.action == "call":
            self.idempotency_keys[call.step] = call.key
            self.asked_with[call.step] = call.args if call.given is None else call.given
            about = call.model_dump(include={"path", "step", "tool", "args", "effect"})
            self._add(ev.ToolStarted(at=at, **about))
            _change(self.tools, call.step, provenance=call.provenance, untrusted=call.untrusted)

    def tool_answered(self, at: datetime, step: int, outcome: wire.ToolOutcome) -> None:
        if outcome.status == "later" and step in self.tools and not outcome.repeated:
            _change(self.tools, step, status="waiting")
        if outcome.status != "ok" and outcome.status != "error":
            return
        if outcome.call:
            self.tool_asked(outcome.started_at or at, outcome.call)
        self.texts.update(long_texts([to_text(outcome.result), attached_urls(outcome.result)]))
        call = self.tools[step]
        self._add(
            ev.ToolFinished(
                at=outcome.finished_at or at,
                path=call.path,
                step=step,
                tool=call.tool,
                args=call.args if outcome.args is None else outcome.args,
                effect=call.effect,
                status=outcome.status,
                result=outcome.result,
                error=outcome.error or None,
                error_kind=outcome.error_kind,
                attempts=outcome.attempts,
                untrusted=call.untrusted,
            )
        )

    def reused(self, at: datetime, reused: wire.Reused) -> None:
        answer = self.answers[reused.answer]
        if reused.turn:
            free = {"usage": Usage(), "attempts": 0}
            outcome = wire.ModelOutcome(
                completion=answer.completion and answer.completion.model_copy(update=free),
                error=answer.error,
                kind=answer.error_kind or "",
            )
            self.model_asked(at, reused.turn)
            self.model_answered(at, reused.turn.step, outcome, answer.step)
        elif reused.call and (call := answer.call):
            about = call.model_dump(include={"path", "tool", "args", "effect"})
            how = call.model_dump(include={"status", "result", "untrusted", *_FAILURE})
            self.texts.update(long_texts([to_text(call.result), attached_urls(call.result)]))
            self._add(ev.ToolStarted(at=at, step=reused.call, **about))
            self._add(ev.ToolFinished(at=at, step=reused.call, reused=answer.step, **about, **how))
            _change(self.tools, reused.call, reused=answer.step, approved_by=call.approved_by)
            _change(self.tools, reused.call, provenance=call.provenance)

    def slept(self, duration: timedelta) -> None:
        last = (next(reversed(steps), 0) for steps in (self.models, self.tools, self.children))
        self.sleeps.append((max(last), duration))

    def noted(self, notes: wire.Notes) -> None:
        self.noted_ending = notes.ending or self.noted_ending
        if notes.turn:
            self.model_asked(notes.turn.started_at, notes.turn.asked)
        for event in notes.events:
            if event.seq not in self._noted:
                self._noted.add(event.seq)
                self._add(event)

    def ended(
        self,
        at: datetime,
        ending: wire.Ending | None,
        otherwise: Literal["failed", "cancelled", "terminated"],
    ) -> None:
        self.ending = ending = ending or self.noted_ending or abrupt_ending(self, otherwise)
        self.noted(wire.Notes(events=ending.notes))
        self.pending.clear()
        self.waits.clear()
        self.cancel_queued = False
        about = ending.model_dump(include={"status", "stop_reason", "report", "usage"})
        self._add(ev.RunFinished(at=at, output=ending.output, **about))

    def _add(self, event: ev.Event) -> None:
        match event:
            case ev.ModelFinished() if event.step not in self.models:
                return
            case ev.ModelFinished(step=step) | ev.ToolFinished(step=step) if self._is_over(step):
                return
            case ev.ModelFinished(step=step, usage=usage, error=error):
                _change(self.models, step, finished_at=event.at, usage=usage, error=error)
            case ev.ToolStarted() | ev.ToolFinished():
                self._track(event)
            case ev.ToolInDoubt(step=step, reason=reason) if step in self.tools:
                _change(self.tools, step, status="unknown", error=reason)
            case ev.ToolUndone(step=step, error=error) if step in self.tools:
                _change(self.tools, step, undone=error is None)
            case ev.ToolUndone(step=step, error=error) if step in self._carried:
                _change(self._carried, step, state="undo_failed" if error else "undone")
            case ev.ApprovalRequested(request=request) | ev.DecisionCounted(request=request):
                self.pending[request.id] = request
                if request.kind == "approval":
                    self._set(request.step, event, request, status="waiting")
            case ev.ApprovalEscalated(request=request):
                self.pending[request.id] = request
            case ev.ChildrenStarted(step=step):
                about = event.model_dump(include={"path", "name", "run_id", "count"})
                self.children[step] = ChildStep(number=step, started_at=event.at, **about)
            case ev.ChildrenEnded(step=step, tally=tally):
                _change(self.children, step, tally=self.children[step].tally + tally)
            case ev.ChildrenFinished(step=step):
                _change(self.children, step, finished_at=event.at)
            case ev.WaitStarted(wait=wait):
                self.waits[wait.step] = wait
            case ev.WaitEnded(wait=wait):
                self.waits.pop(wait.step, None)
            case ev.ApprovalDecided(request=request, outcome=outcome):
                self.pending.pop(request.id, None)
                if outcome == "approved":
                    self._set(request.step, event, request, approved_by=request.approved_by)
        self._seq += 1
        self.events.append(event.model_copy(update={"seq": self._seq}))

    def _is_over(self, step: int) -> bool:
        """A call that the run gives up may yet be answered, and it ends only once."""
        found = self.models.get(step) or self.tools.get(step)
        return found is not None and found.finished_at is not None

    def _track(self, event: ev.ToolStarted | ev.ToolFinished) -> None:
        if isinstance(event, ev.ToolStarted):
            state = {"status": "running", "started_at": event.at, "delegated": event.delegated}
        else:
            state = {"finished_at": event.at, "result": event.result}
            state |= event.model_dump(include={"status", "attempts", "untrusted", *_FAILURE})
        self._set(event.step, event, event, effect=event.effect, **state)

    def _set(
        self,
        step: int,
        event: ev.BaseEvent,
        call: Request | ev.ToolStarted | ev.ToolFinished,
        **state: Any,
    ) -> None:
        if step not in self.tools:
            self.tools[step] = ToolStep(
                number=step,
                path=call.path,
                started_at=event.at,
                tool=call.tool or "",
                status="waiting",
            )
        if isinstance(call, Request):
            state["provenance"] = call.provenance
        _change(self.tools, step, args=call.args, **state)

    @property
    def state(self) -> State:
        return self.ending.status if self.ending else "waiting" if self.pending else "running"

    @property
    def handoffs(self) -> tuple[str, ...]:
        """The agents that the root's conversation was handed to, each once. The last has it."""
        own = (e.target for e in self.events if isinstance(e, ev.HandedOff) and not e.path)
        return tuple(dict.fromkeys([*self.run_setup.handoffs, *own][::-1]))[::-1]

    @property
    def usage(self) -> Usage:
        before = self.start.carry.usage if self.start.carry else Usage()
        charged = sum((step.tally.usage for step in self.children.values()), before)
        return sum((step.usage for step in self.models.values()), charged)

    @property
    def writes(self) -> tuple[Write, ...]:
        if self.ending:
            return self.ending.writes
        made = (
            Write(
                run_id=self.run_id,
                step=step.number,
                tool=step.tool,
                args=step.args,
                given=None
                if same(given := self.asked_with.get(step.number, step.args), step.args)
                else given,
                effect=step.effect,
                state="undone" if step.undone else _WRITE_STATES[step.status],
                approved_by=step.approved_by,
                reused=step.reused is not None,
            )
            for step in self.tools.values()
            if step.effect != "read" and not step.delegated and step.status in _WRITE_STATES
        )
        return (*self._carried.values(), *made)

    def prompt(self, step: int) -> list[Message]:
        return prompt_of(self.models[step], self.models)

    def transcript(self) -> list[Message]:
        """The root's conversation: as the run left it, or as far as its last turn has got."""
        if self.ending and (delta := self.ending.transcript).kept + len(delta.new):
            before = self._exchange(delta.continues)[: delta.kept] if delta.continues else []
            return [*before, *delta.messages(self.texts)]
        if turns := [step.number for step in self.models.values() if not step.path]:
            last = max(turns)
            return self.prompt(last) if last in self._withheld else self._exchange(last)
        if (carry := self.start.carry) and carry.conversing:
            return list(carry.transcript)
        return [*(carry.transcript if carry else self.run_setup.transcript), *self.own_messages()]

    def own_messages(self) -> list[Message]:
        """What the run was started with."""
        task = Message.user(to_text(self.start.task)).with_attachments(self.start.attachments)
        return [*self.start.history, *([task] if task.content or task.attachments else [])]

    def _exchange(self, step: int) -> list[Message]:
        reply = self.models[step].reply
        return [*self.prompt(step), *([reply] if reply else [])]

    def closed_transcript(self) -> list[Message]:
        return closed(self.transcript(), no_result)


_FAILURE = ("error", "error_kind", "doubt_reason")
_WRITE_STATES: dict[str, Literal["stands", "running", "unknown"]] = {
    "ok": "stands",
    "running": "running",
    "unknown": "unknown",
}


def _change(steps: dict[int, Any], step: int, **changes: Any) -> None:
    steps[step] = steps[step].model_copy(update=changes)
