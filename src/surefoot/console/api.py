"""The JSON API. Run ids go in the query, since proxies rewrite the slashes of a path."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from temporalio.service import RPCError, RPCStatusCode

from surefoot.client.client import Client
from surefoot.client.decisions import Receipt
from surefoot.client.run import Run
from surefoot.console import inbox, reliability, runs
from surefoot.console.bodies import Posted, read_decision
from surefoot.errors import RunNotFound, Unavailable, UsageError
from surefoot.records.trajectory import Trajectory

_MOST_RUNS = 1_000


class Api:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def session(self, request: Request) -> Response:
        client = self._client
        return _json(
            {
                "user": request.state.user,
                "task_queue": client.task_queue,
                "has_worker": await client.has_worker(),
            }
        )

    async def requests(self, _: Request) -> Response:
        waiting = await self._client.runs(state="waiting", limit=None)
        return _json({"requests": inbox.lines(waiting)})

    async def request(self, request: Request) -> Response:
        id = _parameter(request, "id")
        return await self._about_run(request, lambda story, url: inbox.view(story, id, url))

    async def runs(self, request: Request) -> Response:
        query: Any = request.query_params
        limit = _number(request, "limit") if "limit" in query else 100
        if not 1 <= limit <= _MOST_RUNS:
            raise UsageError(f"limit must be from 1 to {_MOST_RUNS}.")
        found = await self._client.runs(
            query.get("name"), state=query.getlist("state"), limit=limit
        )
        return _json({"runs": [run.model_dump(mode="json", exclude={"pending"}) for run in found]})

    async def run(self, request: Request) -> Response:
        return await self._about_run(request, runs.view)

    async def step(self, request: Request) -> Response:
        number = _number(request, "number")
        return await self._about_run(request, lambda story, _: runs.whole_step(story, number))

    async def reliability(self, request: Request) -> Response:
        return _json(await reliability.measure(self._client, request.query_params.get("name")))

    async def decide(self, request: Request) -> Response:
        posted, user = await read_decision(request), request.state.user
        if user and posted.by not in (None, user):
            raise HTTPException(403, f"You are signed in as {user}, and decide under that name.")
        if not (by := user or (posted.by or "").strip()):
            raise UsageError("Say who decides, in `by`.")
        run = self._client.get(posted.run_id)
        await self._version(run)
        if any(each.id == posted.id and each.signed for each in await run.pending()):
            raise HTTPException(403, "This request needs a signature. Use the CLI, with --key.")
        return _json({"receipt": await _send(run, posted, by)})

    async def _about_run(
        self, request: Request, view: Callable[[Trajectory, str | None], object]
    ) -> Response:
        run = self._client.get(_parameter(request, "run_id"))
        headers = {"ETag": await self._version(run)}
        if request.headers.get("if-none-match", "").removeprefix("W/") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        return _json(view(await run.trajectory(), run.url), headers)

    async def _version(self, run: Run[Any]) -> str:
        """Changes with the run's history, and costs far less than reading it.

        The console shows one task queue, so a run of another is not found.
        """
        try:
            described = await self._client.temporal.get_workflow_handle(run.id).describe()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise Unavailable(f"Temporal did not answer: {error.message}") from None
        else:
            if described.task_queue == self._client.task_queue:
                return f'"{described.run_id}.{described.history_length}"'
        raise RunNotFound(f"There is no run {run.id!r} here.")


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


def _parameter(request: Request, name: str) -> str:
    if value := request.query_params.get(name):
        return value
    raise UsageError(f"Give {name} in the query.")


def _number(request: Request, name: str) -> int:
    try:
        return int(request.query_params.get(name, ""))
    except ValueError:
        raise UsageError(f"Give {name} in the query, as a whole number.") from None


def _json(value: object, headers: dict[str, str] | None = None) -> Response:
    body = to_json(value, inf_nan_mode="strings")
    return Response(body, headers=headers, media_type="application/json")
