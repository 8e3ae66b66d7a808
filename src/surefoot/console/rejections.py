"""The requests that people have rejected, which a retry or a fork may raise again."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime

from temporalio.client import Client

from surefoot.console.previews import preview
from surefoot.errors import RunNotFound
from surefoot.history.projection import Projection
from surefoot.history.reader import HistoryReader
from surefoot.records.base import Json, Record, one_line
from surefoot.records.events import ApprovalDecided
from surefoot.records.requests import Request, RequestKind


class Rejection(Record):
    run_id: str
    id: str
    kind: RequestKind
    tool: str | None
    title: str
    preview: Json
    by: str | None
    at: datetime
    reason: str


class Source(Record):
    """The run that a request's run is a retry or a fork of."""

    run_id: str
    is_retry: bool
    rejections: tuple[Rejection, ...]
    """Of the same tool's calls, or of the same question, there and in the runs before it."""
    missing_runs: int
    """How many of those runs Temporal no longer keeps."""


def rejections_in(run: Projection, like: Request | None = None) -> list[Rejection]:
    """Without those that a fork was given by its source."""
    return [
        _rejection(event)
        for event in run.events
        if isinstance(event, ApprovalDecided) and event.outcome == "rejected" and not event.reused
        if not like or _subject(like) == _subject(event.request)
    ]


async def source_of(temporal: Client, run: Projection, request: Request) -> Source | None:
    if not (fork := run.start.fork):
        return None
    source, earlier = fork.retry_of or fork.source, []
    ids = {source, fork.source, *run.run_setup.recording.family}
    for id in ids:
        with suppress(RunNotFound):
            earlier.append(await HistoryReader(temporal, id).read())
    found = [each for other in earlier for each in rejections_in(other, request)]
    return Source(
        run_id=source,
        is_retry=fork.retry_of is not None,
        rejections=tuple(sorted(found, key=lambda each: each.at)),
        missing_runs=len(ids) - len(earlier),
    )


def _subject(request: Request) -> str:
    return request.tool or request.title


def _rejection(decided: ApprovalDecided) -> Rejection:
    request = decided.request
    return Rejection(
        **request.model_dump(include={"run_id", "id", "kind", "tool"}),
        title=one_line(request.title, 300),
        preview=preview(request.args),
        by=decided.by,
        at=decided.at,
        reason=one_line(decided.reason, 1_000),
    )
