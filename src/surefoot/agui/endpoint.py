"""One HTTP request: who sent it, what it asks for, and the stream that answers it."""

from __future__ import annotations

import inspect
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any

from ag_ui import core as ag
from ag_ui.encoder import EventEncoder
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from surefoot.agui.errors import Refused
from surefoot.agui.inputs import new_message, read_input
from surefoot.agui.resume import resume
from surefoot.agui.stream import stream
from surefoot.agui.threads import Thread
from surefoot.agui.turns import Viewer
from surefoot.client.client import Client
from surefoot.client.start import checked_caller
from surefoot.definitions.agent import Agent, Target
from surefoot.definitions.flow import Flow
from surefoot.definitions.tool_definition import check_name
from surefoot.errors import Unavailable, UsageError

logger = logging.getLogger("surefoot")

CallerOf = Callable[[Request], Mapping[str, Any] | Awaitable[Mapping[str, Any] | None] | None]
DeciderOf = Callable[[Request], str | Awaitable[str | None] | None]

_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_UNAVAILABLE = "The agent cannot be reached. It is safe to send the same request again."


class Endpoint:
    def __init__(
        self,
        client: Client,
        target: Target | str,
        caller: CallerOf,
        decide: DeciderOf | None,
        show_tools: Collection[str] | None,
        show_text: bool,
    ) -> None:
        if not isinstance(client, Client):
            raise UsageError("app() takes a client. Get one with `await surefoot.connect()`.")
        if not isinstance(target, Agent | Flow):
            check_name(target, "an agent or a flow")
        if not callable(caller):
            raise UsageError("caller= takes a function of the HTTP request: who has signed in?")
        if not (decide is None or callable(decide)):
            raise UsageError("decide= takes a function of the HTTP request that returns a name.")
        if isinstance(show_tools, str) or not all(isinstance(t, str) for t in show_tools or ()):
            raise UsageError('show_tools= takes a list of names, such as ["get_order"].')
        self._client, self._target = client, target
        self._caller, self._decide = caller, decide
        self._viewer = partial(Viewer, tools=show_tools, sees_text=show_text)

    async def post(self, request: Request) -> Response:
        caller = checked_caller(await _call(self._caller, request))
        if not caller:
            raise HTTPException(401, "Sign in first.")
        name = await _call(self._decide, request) if self._decide else None
        if not isinstance(name, str | None):
            raise UsageError(f"decide= must return a name or None, not {type(name).__name__}.")
        viewer = self._viewer(name if name and name.strip() else None)
        given = await read_input(request)
        thread = Thread(self._client, self._target, caller, given.thread_id)
        # Before the response begins, since from then on a dropped connection cancels the work.
        try:
            events = await _act(given, thread, viewer)
        except Refused as refused:
            events = _only(refused.event)
        except Unavailable as error:
            logger.warning("%s", error)
            raise HTTPException(503, _UNAVAILABLE) from None
        return StreamingResponse(
            _encoded(given, events), media_type="text/event-stream", headers=_HEADERS
        )


async def _act(
    given: ag.RunAgentInput, thread: Thread, viewer: Viewer
) -> AsyncGenerator[ag.BaseEvent | None, None]:
    await thread.read()
    message = new_message(given, thread.message_ids)
    if message:
        thread.check_free()
    decided = await resume(given.resume or (), thread, viewer.name)
    if message:
        await thread.add(message)
    return stream(given, thread, viewer, decided)


async def _encoded(
    given: ag.RunAgentInput, events: AsyncGenerator[ag.BaseEvent | None, None]
) -> AsyncGenerator[str, None]:
    encode = EventEncoder().encode
    started = ag.RunStartedEvent(
        thread_id=given.thread_id, run_id=given.run_id, protocol_version=ag.PROTOCOL_VERSION
    )
    yield encode(started)
    try:
        async with aclosing(events):
            async for event in events:
                yield encode(event) if event else ": keep-alive\n\n"
    except Refused as refused:
        yield encode(refused.event)
    except Unavailable as error:
        logger.warning("%s", error)
        yield encode(ag.RunErrorEvent(code="unavailable", message=_UNAVAILABLE))


async def _only(event: ag.BaseEvent) -> AsyncGenerator[ag.BaseEvent | None, None]:
    yield event


async def _call(function: Callable[[Request], object], request: Request) -> object:
    if inspect.iscoroutinefunction(function):
        return await function(request)
    value = await run_in_threadpool(function, request)
    return await value if inspect.isawaitable(value) else value
