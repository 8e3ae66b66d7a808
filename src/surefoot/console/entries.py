"""What the index keeps of one run: from its memo at once, and later from its history."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from surefoot.console import inbox
from surefoot.console.decisions import Decided, decided_in
from surefoot.console.search import searchable
from surefoot.history.audit import AuditReader
from surefoot.history.summaries import trajectory_of
from surefoot.records.base import canonical, digest
from surefoot.records.requests import Request
from surefoot.records.results import RunSummary
from surefoot.records.states import DisplayState, display_state

_BYTES_IN_A_LINE = 4_000


@dataclass(frozen=True)
class Details:
    """From a run's history."""

    version: str | None
    """Of an open run, as `Located.version` was before it was read."""
    corrections: dict[str, Any]
    """The fields of its summary that a memo may lack."""
    pending: tuple[Request, ...]
    cancel_queued: bool
    decided: tuple[Decided, ...]
    task: str
    text: str
    """Like `task`, to search in. It has the arguments of every call."""
    names: frozenset[str]
    """Of its agents and flows, and their tools."""

    @cached_property
    def size(self) -> int:
        """In bytes, of the parts that grow with the run."""
        texts = (self.task, self.text, *(each.text for each in self.decided))
        decided = sum(len(each.packed) + _BYTES_IN_A_LINE for each in self.decided)
        return sum(map(sys.getsizeof, texts)) + decided

    @classmethod
    def of(cls, reader: AuditReader, version: str | None) -> Details:
        run = trajectory_of(reader.projection)
        return cls(
            version=version,
            corrections={
                "started_at": run.started_at,
                "stalled": run.stalled,
                "unsettled_writes": display_state(run).unsettled_writes,
            },
            pending=run.pending,
            cancel_queued=reader.projection.cancel_queued,
            decided=tuple(decided_in(reader.projection, reader.rows(), reader.queue)),
            task=searchable(run.task),
            names=frozenset(
                [target.name for target in run.targets]
                + [tool.name for target in run.targets for tool in (*target.tools, *target.helpers)]
                + [call.tool for call in run.tool_calls]
            ),
            text=searchable(
                [[call.tool, call.args] for call in run.tool_calls],
                [write.args for write in run.writes],
            ),
        )


@dataclass(frozen=True)
class OpenRequest:
    request: Request
    line: inbox.RequestLine
    texts: tuple[str, ...]
    call: str | None
    """The same for twins: requests about one tool with the same arguments."""


@dataclass(frozen=True)
class Entry:
    listed: RunSummary
    task_queue: str
    execution: str
    memo: int
    """A hash of it."""
    retry_of: str | None
    details: Details | None = None

    @cached_property
    def summary(self) -> RunSummary:
        return self.listed.model_copy(update=self.details.corrections if self.details else {})

    @cached_property
    def state(self) -> DisplayState:
        """Without `retried`, which takes the other entries."""
        return display_state(self.summary)

    @property
    def time(self) -> datetime:
        """What `since` and `until` go by, as in `Client.runs`."""
        return self.summary.finished_at or self.summary.started_at

    @cached_property
    def texts(self) -> tuple[str, ...]:
        run, details = self.listed, self.details
        own = searchable(run.id, run.name, run.task, run.caller, run.stop_reason)
        return (own, details.task, details.text) if details else (own,)

    @property
    def lacks_requests(self) -> bool:
        """Whether they were too many or too large for the memo."""
        return self.listed.state == "waiting" and not self.listed.pending

    @cached_property
    def requests(self) -> tuple[OpenRequest, ...]:
        from_history = self.details.pending if self.details and self.lacks_requests else ()
        return tuple(self._open(self.listed.pending or from_history))

    def _open(self, requests: Iterable[Request]) -> Iterable[OpenRequest]:
        decided = self.details.decided if self.details else ()
        queued = {each.line.id: each.line.queued for each in decided}
        cancel_queued = bool(self.details and self.details.cancel_queued)
        # Not the arguments of the run's other calls: those would find the wrong request.
        about_run = (self.texts[0], self.details.task if self.details else "")
        for request in requests:
            own = searchable(
                [request.id, request.tool, request.title, request.reason, request.details],
                request.args,
                list(request.approvers or ()),
            )
            line = inbox.line(
                request,
                self.listed.name,
                self.task_queue,
                queued.get(request.id, 0),
                cancel_queued=cancel_queued,
            )
            call = digest(canonical([request.tool, request.args])) if request.tool else None
            yield OpenRequest(request, line, (own, *about_run), call)
