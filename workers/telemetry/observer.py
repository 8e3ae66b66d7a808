"""One run's spans and metrics, made inside its workflow.

A span is kept there until the run waits for a person, continues as new or ends, or until it has
waited long enough. So a killed worker loses none: replay makes them again, with the same ids and
times, and drops those that were sent before.
"""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from datetime import datetime
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import SpanContext, SpanKind, TraceFlags
from temporalio import workflow

from surefoot.records import events as ev
from surefoot.records import wire
from surefoot.records.base import digest
from surefoot.records.messages import Message
from surefoot.records.models import Setup, Usage
from surefoot.workers.telemetry import conventions as gen_ai
from surefoot.workers.telemetry.headers import starter
from surefoot.workers.telemetry.metrics import Metrics, labels
from surefoot.workers.telemetry.span_export import Span, under

if TYPE_CHECKING:
    from surefoot.workers.telemetry.interceptor import Telemetry

P = ParamSpec("P")

logger = logging.getLogger("surefoot")

_MOST_HELD = 200
_LONGEST_HELD_NS = 60 * 10**9
_WAITS = {"approval": "approval", "in_doubt": "resolution", "question": "answer"}

_agent: ContextVar[SpanContext] = ContextVar("agent")
"""The span of the sub-agent that the current task works for."""


def _harmless(
    method: Callable[Concatenate[RunObserver, P], None],
) -> Callable[Concatenate[RunObserver, P], None]:
    @functools.wraps(method)
    def guarded(self: RunObserver, /, *args: P.args, **kwargs: P.kwargs) -> None:
        try:
            method(self, *args, **kwargs)
        except Exception:
            if workflow.in_workflow() and not workflow.unsafe.is_replaying():
                logger.warning("Telemetry failed. The run goes on", exc_info=True)

    return guarded


class RunObserver:
    def __init__(self, telemetry: Telemetry) -> None:
        info = workflow.info()
        self._telemetry = telemetry
        self._run_id, self._name = info.workflow_id, info.workflow_type
        self._seed = info.first_execution_run_id
        self._trace_id = int((digest(self._seed) + digest(f"{self._seed} trace"))[:32], 16)
        self._sampled = False
        self._starter: SpanContext | None = None
        self._start: wire.Start | None = None
        self._open: dict[str, Span] = {}
        self._held: list[Span] = []

    @_harmless
    def opened(self, start: wire.Start) -> None:
        self._start, self._starter = start, starter(start.traceparent, workflow.info().headers)
        self._trace_id = self._starter.trace_id if self._starter else self._trace_id
        if sender := self._telemetry.sender:
            name, about = self._invocation(self._name)
            verdict = sender.sampler.should_sample(
                under(self._starter), self._trace_id, name, SpanKind.INTERNAL, about
            )
            self._sampled = verdict.decision is Decision.RECORD_AND_SAMPLE

    def scheduled(self, activity_id: str) -> SpanContext:
        """The span that this activity of a step works in."""
        return self._begin(wire.step_name(activity_id).removesuffix(".reconcile")).id

    def traceparent(self) -> str:
        span = _agent.get(None) or self._id("run")
        return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"

    @_harmless
    def saw(self, event: ev.Event) -> None:
        match event:
            case ev.ToolStarted(delegated=True):
                span = self._begin(f"step-{event.step}")
                span.name, span.attributes = self._invocation(event.tool)
                _agent.set(span.id)
            case ev.ToolFinished():
                self._called(event)
            case ev.ToolUndone():
                span = self._begin(f"step-{event.step}.undo")
                span.name, span.attributes = gen_ai.execution(f"{event.tool}.undo")
                span.attributes["error.type"] = "undo_failed" if event.error else None
                span.content = lambda: {"error.message": gen_ai.text(event.error)}
                self._end(f"step-{event.step}.undo", event.step)
            case ev.ToolInDoubt():
                self._begin(f"step-{event.step}").attributes["surefoot.tool.in_doubt"] = True
                if metrics := self._measures(f"doubt-{event.step}"):
                    metrics.doubts.add(1, self._labels({"gen_ai.tool.name": event.tool}))
            case ev.OnFinishCalled():
                span = self._begin(name := f"step-{wire.NO_STEP}.on_finish")
                span.name, span.attributes = gen_ai.execution(event.tool)
                span.attributes["error.type"] = "error" if event.error else None
                self._end(name, None)
            case ev.ApprovalRequested(request=request):
                span = self._begin(request.id)
                if request.kind == "in_doubt":
                    span.parent = self._id(f"step-{request.step}")
                self._release()
            case ev.ApprovalDecided():
                self._decided(event)

    @_harmless
    def turned(
        self,
        step: int,
        setup: Setup,
        messages: Sequence[Message],
        outcome: wire.ModelOutcome | None,
        usage: Usage,
    ) -> None:
        if (span := self._open.get(f"step-{step}")) is None:
            return
        completion = outcome.completion if outcome else None
        about = gen_ai.model_call(setup.model, completion)
        about["error.type"] = None if completion else outcome.kind if outcome else "interrupted"
        span.name, span.kind = f"chat {setup.model.name}", SpanKind.CLIENT
        span.attributes = about | gen_ai.exchange(setup, completion) | gen_ai.usage(usage)
        span.content = lambda: {
            **gen_ai.conversation(setup.instructions, messages, completion),
            "error.message": gen_ai.text(outcome.error if outcome else None),
        }
        if metrics := self._end(f"step-{step}", step):
            about = self._labels(about)
            metrics.model_seconds.record(span.seconds, about)
            for kind, count in {"input": usage.input_tokens, "output": usage.output_tokens}.items():
                if count:
                    metrics.tokens.record(count, about | {"gen_ai.token.type": kind})
            if usage.cost_usd is not None:
                metrics.cost.add(usage.cost_usd, about)

    @_harmless
    def closed(self, started_at: datetime, ending: wire.Ending | None) -> None:
        if ending:
            span, start = self._begin("run"), self._start
            span.parent, span.start = self._starter, round(started_at.timestamp() * 1e6) * 1000
            about = {"surefoot.status": ending.status, "surefoot.stop_reason": ending.stop_reason}
            span.name, span.attributes = self._invocation(self._name)
            span.attributes |= about | gen_ai.usage(ending.usage)
            span.attributes["error.type"] = ending.stop_reason
            span.attributes["surefoot.run.follows"] = start.follows if start else None
            span.content = lambda: {
                **gen_ai.task_and_output(start.task if start else None, ending.output),
                "error.message": gen_ai.text(ending.report),
            }
            if metrics := self._end("run", None):
                metrics.run_seconds.record(span.seconds, self._labels(about))
                if ending.status == "stopped":
                    metrics.stops.add(1, self._labels(about))
        self._release()

    def _called(self, call: ev.ToolFinished) -> None:
        key, members = f"step-{call.step}", self._telemetry.app.members.values()
        began, span = key in self._open, self._begin(key)
        error = {"error.type": None if call.status == "ok" else call.status}
        if delegated := bool(span.name):
            task = call.args["task"] if list(call.args) == ["task"] else call.args
            said = functools.partial(gen_ai.task_and_output, task, call.result)
        else:
            # A name that a model made up is its text, and would be a label without bounds.
            known = began or any(call.tool in member.tools for member in members)
            span.name, about = gen_ai.execution(call.tool if known else "unknown")
            span.attributes |= about | {"surefoot.tool.effect": call.effect}
            span.attributes["surefoot.attempts"] = call.attempts
            said = functools.partial(gen_ai.arguments_and_result, call.args, call.result)
        span.attributes |= error
        span.content = lambda: said() | {"error.message": gen_ai.text(call.error)}
        metrics = self._end(key, call.step)
        if metrics and began and not (delegated or "surefoot.tool.in_doubt" in span.attributes):
            metrics.tool_seconds.record(span.seconds, self._labels(about, error))

    def _decided(self, event: ev.ApprovalDecided) -> None:
        request = event.request
        span = self._begin(request.id)
        span.name = f"wait_for_{_WAITS[request.kind]} {request.tool or ''}".strip()
        about = {
            "surefoot.request.kind": request.kind,
            "surefoot.request.outcome": event.outcome,
            "gen_ai.tool.name": request.tool,
        }
        span.attributes = about | {"surefoot.request.id": request.id}
        span.content = lambda: {
            "surefoot.request.title": gen_ai.text(request.title),
            "surefoot.request.by": event.by,
        }
        if metrics := self._end(request.id, request.step):
            metrics.request_seconds.record(span.seconds, self._labels(about))

    def _begin(self, key: str) -> Span:
        if key not in self._open:
            parent = _agent.get(None) or self._id("run")
            self._open[key] = Span(
                name="", id=self._id(key), parent=parent, start=workflow.time_ns()
            )
        return self._open[key]

    def _end(self, key: str, step: int | None) -> Metrics | None:
        span = self._open.pop(key)
        span.end = workflow.time_ns()
        span.attributes |= {"surefoot.run.id": self._run_id, "surefoot.step": step}
        if self._sampled:
            self._held.append(span)
            if len(self._held) >= _MOST_HELD or span.end - self._held[0].end > _LONGEST_HELD_NS:
                self._release()
        return self._measures(key)

    def _release(self) -> None:
        held, self._held = self._held, []
        if (sender := self._telemetry.sender) and not workflow.unsafe.is_replaying():
            spans = [span for span in held if self._telemetry.is_new(span.id.span_id)]
            if spans:
                sender.send(self._run_id, spans)

    def _measures(self, key: str) -> Metrics | None:
        """The instruments, unless this has been measured before."""
        live = self._telemetry.metrics and not workflow.unsafe.is_replaying()
        return (
            self._telemetry.metrics if live and self._telemetry.is_new((self._seed, key)) else None
        )

    def _labels(self, *given: dict[str, Any]) -> dict[str, Any]:
        name = self._name if self._name in self._telemetry.app.members else "unknown"
        return labels({"surefoot.run.name": name}, *given)

    def _invocation(self, name: str) -> tuple[str, dict[str, Any]]:
        member = self._telemetry.app.members.get(name)
        return gen_ai.invocation(name, is_flow=bool(member and member.spec.kind == "flow"))

    def _id(self, key: str) -> SpanContext:
        span_id = int(digest(f"{self._seed} {key}")[:16], 16)
        flags = TraceFlags(TraceFlags.SAMPLED if self._sampled else TraceFlags.DEFAULT)
        return SpanContext(self._trace_id, span_id, is_remote=False, trace_flags=flags)
