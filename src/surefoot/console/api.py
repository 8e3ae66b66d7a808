"""The JSON API. Run ids go in the query, since proxies rewrite the slashes of a path."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import Any, get_args

from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from surefoot.client import pauses
from surefoot.client.client import Client
from surefoot.client.decisions import Receipt
from surefoot.client.run import Run
from surefoot.console import decisions, inbox, operations, reliability, runs
from surefoot.console.bodies import Posted, PostedOperation, PostedPause, read_body
from surefoot.console.entries import Entry
from surefoot.console.index import RunIndex
from surefoot.console.live import live_text
from surefoot.console.queries import Query, number, page, parameter
from surefoot.console.queues import Located, Queues
from surefoot.console.related import related
from surefoot.errors import Unavailable, UsageError
from surefoot.history.audit import AuditReader
from surefoot.history.memos import retry_of
from surefoot.history.reader import HistoryReader
from surefoot.history.summaries import trajectory_of
from surefoot.records.base import JsonObject, Record, count
from surefoot.records.controls import Action
from surefoot.records.states import display_state

_LINK = re.compile(r"(https?://|/)\S*")
_EXPORTS = {"csv": "text/csv", "jsonl": "application/jsonl"}


class Api:
    def __init__(
        self, queues: Queues, index: RunIndex, closing: asyncio.Event, sign_out_url: str | None
    ) -> None:
        if sign_out_url and not _LINK.fullmatch(sign_out_url):
            raise UsageError("The sign-out URL must begin with https://, http:// or a slash.")
        self._queues, self._index, self._closing = queues, index, closing
        self._sign_out_url = sign_out_url

    async def session(self, request: Request) -> Response:
        visitor = request.state.visitor
        served = {client.task_queue: await client.has_worker() for client in self._queues}
        return _json(
            {
                "user": visitor.name,
                "rights": sorted(visitor.rights),
                "sign_out_url": self._sign_out_url,
                "task_queue": next(iter(served)),
                "task_queues": [{"name": n, "has_worker": has} for n, has in served.items()],
                "has_worker": all(served.values()),
            }
        )

    async def requests(self, request: Request) -> Response:
        query = await self._query(request)
        waiting = await self._index.waiting(to_search=bool(query.words))
        coverage = self._index.coverage(waiting)
        return _json({"requests": query.requests(waiting), "coverage": coverage})

    async def request(self, request: Request) -> Response:
        id, found = parameter(request.query_params, "id"), await self._locate(request)
        return await self._about_run(
            request,
            found,
            lambda reader: inbox.view(self._queues.temporal, reader, id, found.run.url),
        )

    async def related(self, request: Request) -> Response:
        run_id, id = (parameter(request.query_params, name) for name in ("run_id", "id"))
        return _json(await related(self._queues, await self._index.waiting(), run_id, id))

    async def decide(self, request: Request) -> Response:
        posted = await read_body(request, Posted, "decision")
        by = request.state.visitor.acting_as(posted.by, "decides")
        run = (await self._queues.locate(posted.run_id)).run
        stored = await HistoryReader(self._queues.temporal, run.id).read()
        asked = stored.pending.get(posted.id)
        if asked and stored.cancel_queued:
            raise HTTPException(409, "A cancel of this run is queued, so nothing was decided.")
        if asked and asked.signed:
            raise HTTPException(403, "This request needs a signature. Use the CLI, with --key.")
        try:
            return _json({"receipt": await _send(run, posted, by)})
        finally:
            self._index.changed(run.id)

    async def history(self, request: Request) -> Response:
        query, entries = await self._query(request), await self._index.runs()
        found = query.decisions(entries)
        lines = [each.line for each in page(found, request.query_params)]
        return _json({"decisions": lines, "total": len(found), **self._searched(entries)})

    async def export(self, request: Request) -> Response:
        form: Any = request.query_params.get("format", "csv")
        if form not in _EXPORTS:
            raise UsageError(f"format must be {' or '.join(_EXPORTS)}.")
        query, entries = await self._query(request), await self._index.runs(fresh=True)
        if not self._index.is_built:
            unread = count(self._index.coverage(entries).unread, "run")
            raise Unavailable(f"The console has {unread} left to read. Export again in a while.")
        text = await asyncio.to_thread(decisions.export, query.decisions(entries), form)
        headers = {"Content-Disposition": f'attachment; filename="decisions.{form}"'}
        return Response(text, headers=headers, media_type=_EXPORTS[form])

    async def runs(self, request: Request) -> Response:
        query, entries = await self._query(request), await self._index.runs()
        found, retries = query.runs(entries), _retries(entries)
        lines = [_run_line(each, retries) for each in page(found, request.query_params)]
        return _json({"runs": lines, "total": len(found), **self._searched(entries)})

    async def run(self, request: Request) -> Response:
        found = await self._locate(request)
        run, ended = found.run, found.described.close_time
        retry = await retry_of(self._queues.temporal, run.id) if ended else None

        async def view(reader: AuditReader) -> object:
            return runs.view(reader.projection, reader.queue, retry, run.url)

        return await self._about_run(request, found, view, ".retried" * bool(retry))

    async def step(self, request: Request) -> Response:
        step, found = number(request.query_params, "number"), await self._locate(request)

        async def view(reader: AuditReader) -> object:
            return runs.whole_step(trajectory_of(reader.projection), step)

        return await self._about_run(request, found, view)

    async def live(self, request: Request) -> Response:
        events = live_text((await self._locate(request)).run, self._closing)
        # Without this, nginx would hold the text back.
        headers = {"X-Accel-Buffering": "no"}
        return StreamingResponse(events, headers=headers, media_type="text/event-stream")

    async def reliability(self, request: Request) -> Response:
        name, entries = request.query_params.get("name"), await self._index.runs(fresh=True)
        return _json(await reliability.measure(self._queues, entries, name))

    async def schedules(self, _: Request) -> Response:
        return _json({"schedules": await self._of_all_queues(Client.schedules)})

    async def operations(self, request: Request) -> Response:
        if "run_id" in request.query_params:
            found = await self._locate(request)
            record = found.client.session.controls.operations(found.client.task_queue)
            return _json({"operations": await record.of_run(found.run.id)})
        latest = await self._of_all_queues(
            lambda client: client.session.controls.operations(client.task_queue).latest()
        )
        return _json({"operations": latest})

    async def preview(self, request: Request) -> Response:
        action: Any = parameter(request.query_params, "action")
        if action not in get_args(Action):
            raise UsageError(f"action must be one of: {', '.join(get_args(Action))}.")
        query, entries = await self._query(request), await self._index.runs(fresh=True)
        paused = await self._paused_runs()
        found = operations.preview(action, query, query.runs(entries), paused, _retries(entries))
        return _json({**dict(found), "coverage": self._index.coverage(entries)})

    async def operate(self, request: Request) -> Response:
        posted = await read_body(request, PostedOperation, "operation")
        by = request.state.visitor.acting_as(posted.by, "does this")
        done = await operations.operate(self._queues, posted, by)
        for each in done:
            if posted.action == "cancel" and not each.error:
                self._index.changed(each.run_id)
        return _json({"runs": done})

    async def pauses(self, request: Request) -> Response:
        resumed = request.query_params.get("resumed") == "true"
        found = await self._of_all_queues(lambda client: client.pauses(resumed=resumed))
        # A run may end while it is paused. Its pause then holds nothing.
        shown = [
            each for each in found if each["resumed"] or not self._index.has_ended(each["run_id"])
        ]
        return _json({"pauses": shown})

    async def pause(self, request: Request) -> Response:
        posted = await read_body(request, PostedPause, "pause")
        by = request.state.visitor.acting_as(posted.by, "does this")
        session, queue = self._queues[posted.task_queue].session, posted.task_queue
        scope = pauses.scope_of(posted.name, posted.tool)
        scope = scope.model_copy(update={"run_id": posted.run_id})
        act = pauses.pause if posted.action == "pause" else pauses.resume
        pause = await act(session, queue, scope, pauses.intervention(by, posted.reason))
        return _json({"pause": pause, "unseen": self._index.unseen(posted.name, posted.tool)})

    async def _query(self, request: Request) -> Query:
        query = Query.of(request.query_params)
        if "paused" in query.states:
            return replace(query, paused=await self._paused_runs())
        return query

    async def _paused_runs(self) -> set[str]:
        return {p["run_id"] for p in await self._of_all_queues(Client.pauses) if p["run_id"]}

    async def _locate(self, request: Request) -> Located:
        return await self._queues.locate(parameter(request.query_params, "run_id"))

    async def _about_run(
        self,
        request: Request,
        found: Located,
        view: Callable[[AuditReader], Awaitable[object]],
        tag: str = "",
    ) -> Response:
        headers = {"ETag": f'"{found.version}{tag}"'}
        if request.headers.get("if-none-match", "").removeprefix("W/") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        self._index.changed(found.run.id, found.version)
        await (reader := AuditReader(self._queues.temporal, found.run.id)).read()
        return _json(await view(reader), headers)

    async def _of_all_queues(
        self, read: Callable[[Client], Awaitable[Iterable[Record]]]
    ) -> list[JsonObject]:
        return [
            {**dict(record), "task_queue": client.task_queue}
            for client in self._queues
            for record in await read(client)
        ]

    def _searched(self, entries: list[Entry]) -> JsonObject:
        names = sorted({entry.listed.name for entry in entries})
        return {"names": names, "coverage": self._index.coverage(entries)}


def _retries(entries: Iterable[Entry]) -> dict[str | None, str]:
    """By run: the id of its retry."""
    return {entry.retry_of: entry.listed.id for entry in entries if entry.retry_of}


def _run_line(entry: Entry, retries: dict[str | None, str]) -> JsonObject:
    run = entry.summary.model_copy(update={"superseded_by": retries.get(entry.listed.id)})
    derived = {"task_queue": entry.task_queue, "display_state": display_state(run)}
    return run.model_dump(mode="json", exclude={"pending"}) | derived


def _send(run: Run[Any], posted: Posted, by: str) -> Awaitable[Receipt]:
    if posted.approved:
        return run.approve(
            posted.id, by=by, args=posted.args, reason=posted.reason, revision=posted.revision
        )
    if posted.approved is False:
        return run.reject(posted.id, by=by, reason=posted.reason)
    if posted.happened is not None:
        return run.resolve(posted.id, by=by, happened=posted.happened, result=posted.result)
    return run.answer(posted.id, posted.answer, by=by)


def _json(value: object, headers: dict[str, str] | None = None) -> Response:
    body = to_json(value, inf_nan_mode="strings")
    return Response(body, headers=headers, media_type="application/json")
