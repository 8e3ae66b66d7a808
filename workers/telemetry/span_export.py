"""Spans that a run has finished, on their way to the provider."""

from __future__ import annotations

import asyncio
import copy
import logging
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Tracer
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.trace import NonRecordingSpan, SpanContext, SpanKind, StatusCode

logger = logging.getLogger("surefoot")

# A provider's own queue holds 2,048 spans, and drops the rest.
_SPANS_PER_FLUSH = 512
_MOST_BATCHES = 2_000
_PATIENCE_SECONDS = 1


@dataclass(kw_only=True)
class Span:
    name: str
    id: SpanContext
    parent: SpanContext | None
    start: int
    end: int = 0
    kind: SpanKind = SpanKind.INTERNAL
    attributes: dict[str, Any] = field(default_factory=dict)
    content: Callable[[], dict[str, Any]] = dict
    """Attributes that hold users' data. They are made only if asked for, and never on replay."""

    @property
    def seconds(self) -> float:
        return (self.end - self.start) / 1e9


def under(parent: SpanContext | None) -> Context:
    return trace.set_span_in_context(NonRecordingSpan(parent), Context()) if parent else Context()


class _GivenIds(IdGenerator):
    given = trace.INVALID_SPAN_CONTEXT

    def generate_trace_id(self) -> int:
        return self.given.trace_id

    def generate_span_id(self) -> int:
        return self.given.span_id


class Sender:
    """Works in a thread of its own, since a span processor may block and a workflow must not."""

    def __init__(self, tracer: Tracer, *, with_content: bool) -> None:
        self.sampler = tracer.sampler
        self._ids = _GivenIds()
        self._tracer = copy.copy(tracer)
        self._tracer.id_generator = self._ids
        self._with_content = with_content
        self._batches: queue.Queue[tuple[Sequence[Span], Future[None]] | None] = queue.Queue()
        self._unsent: dict[str, Future[None]] = {}
        self._thread = threading.Thread(target=self._work, name="surefoot-spans", daemon=True)

    def start(self) -> None:
        self._thread.start()

    async def stop(self) -> None:
        self._batches.put(None)
        await asyncio.to_thread(self._thread.join, 3 * _PATIENCE_SECONDS)

    def send(self, run_id: str, spans: Sequence[Span]) -> None:
        if self._batches.qsize() >= _MOST_BATCHES:
            logger.warning("Spans are dropped, because their exporter does not keep up")
            return
        sent = self._unsent[run_id] = Future()
        sent.add_done_callback(
            lambda _: self._unsent.get(run_id) is sent and self._unsent.pop(run_id, None)
        )
        self._batches.put((spans, sent))

    async def wait_for(self, run_id: str) -> None:
        """Give the run's spans a moment to leave the process. Its replay will not send them."""
        if sent := self._unsent.pop(run_id, None):
            await asyncio.wait([asyncio.wrap_future(sent)], timeout=_PATIENCE_SECONDS)

    def _work(self) -> None:
        emitted, waiting = 0, []
        while batch := self._batches.get():
            spans, sent = batch
            self._try(self._emit, spans)
            emitted += len(spans)
            waiting.append(sent)
            if self._batches.empty() or emitted >= _SPANS_PER_FLUSH:
                self._flush(waiting)
                emitted, waiting = 0, []
        self._flush(waiting)

    def _flush(self, waiting: list[Future[None]]) -> None:
        self._try(self._tracer.span_processor.force_flush)
        for sent in waiting:
            sent.set_result(None)

    def _emit(self, spans: Sequence[Span]) -> None:
        for span in spans:
            self._ids.given = span.id
            given = span.attributes | (span.content() if self._with_content else {})
            error = given.pop("error.message", None)
            attributes = {name: value for name, value in given.items() if value is not None}
            made = self._tracer.start_span(
                span.name, under(span.parent), span.kind, attributes, start_time=span.start
            )
            if "error.type" in attributes:
                made.set_status(StatusCode.ERROR, error or attributes["error.type"])
            made.end(span.end)

    def _try(self, work: Callable[..., object], *args: object) -> None:
        try:
            work(*args)
        except Exception:
            logger.warning("Spans were not sent", exc_info=True)
