"""One session with an MCP server, through the official client."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from surefoot.activities.mcp.address import Address
from surefoot.activities.mcp.failures import Expired, Failed, NotRun, Unanswered, reason
from surefoot.records.base import Json, JsonObject
from surefoot.records.limits import MAX_RESULT_BYTES

_MOST_PAGES = 100
_REFUSING_STATUSES = {400, 401, 403, 404, 405, 413, 429}
_REFUSING_CODES = {types.INVALID_PARAMS, types.METHOD_NOT_FOUND}
# The standard says 404. Many servers say 400.
_UNKNOWN_SESSION = {400, 404}

_answers: ContextVar[list[httpx2.Response]] = ContextVar("answers")
"""The HTTP responses to the current call. The client's errors do not say what the status was."""


class Session:
    def __init__(self, client: Client, closed: asyncio.Event) -> None:
        self._client = client
        self._closed = closed

    async def list_tools(self) -> list[types.Tool]:
        tools: list[types.Tool] = []
        cursor = None
        for _ in range(_MOST_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                return tools
        raise Unanswered(f"its list of tools has more than {_MOST_PAGES} pages")

    async def call(self, tool: str, args: JsonObject, say: Callable[[str], None]) -> Json:
        """The tool's result. Raises one of `failures`."""

        async def progress(progress: float, total: float | None, message: str | None) -> None:
            say(message or (f"{progress:g} of {total:g}" if total else f"{progress:g}"))

        if self._closed.is_set():
            raise Expired("it has closed the connection")
        answers: list[httpx2.Response] = []
        _answers.set(answers)
        try:
            result = await self._client.call_tool(tool, args, progress_callback=progress)
        except Exception as error:
            raise _judged(error, answers) from None
        text = "\n".join(map(_text, result.content))
        if result.is_error:
            raise Failed(text or "The tool failed, and did not say why.")
        return text if result.structured_content is None else result.structured_content


@asynccontextmanager
async def connect(address: Address) -> AsyncIterator[Session]:
    closed, answers = asyncio.Event(), list[httpx2.Response]()
    _answers.set(answers)
    # A result that misses its schema still means that the call happened.
    client = Client(_watched(address, closed), validate_tool_results=False, cache=None)
    async with AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(client)
        except Exception as error:
            status = answers[-1].status_code if answers else 200
            raise NotRun(f"HTTP {status}" if status >= 400 else reason(error)) from None
        yield Session(client, closed)


def _judged(error: Exception, answers: list[httpx2.Response]) -> Exception:
    why = reason(error)
    # Once any request has been accepted, a later refusal proves nothing.
    if answers and all(answer.status_code in _REFUSING_STATUSES for answer in answers):
        last = answers[-1]
        expired = last.status_code in _UNKNOWN_SESSION and "mcp-session-id" in last.request.headers
        return (Expired if expired else NotRun)(f"HTTP {last.status_code}: {why}")
    if not answers and isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
        return NotRun(why)
    if isinstance(error, MCPError) and error.code in _REFUSING_CODES:
        return NotRun(why)
    return Unanswered(why)


def _text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.EmbeddedResource():
            return f"[{block.resource.uri}, not shown]"
        case types.ResourceLink():
            return f"[{block.name}: {block.uri}]"
        case _:
            return f"[{block.mime_type}, not shown]"


@asynccontextmanager
async def _watched(address: Address, closed: asyncio.Event) -> AsyncIterator[Any]:
    """The transport, setting `closed` when it ends.

    The client gives one error for a server that died during a call and for one that died before.
    """
    send, receive = anyio.create_memory_object_stream[Any]()

    async def forward(read: Any) -> None:
        with send, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            try:
                async for message in read:
                    await send.send(message)
            finally:
                closed.set()

    async with _transport(address) as (read, write), anyio.create_task_group() as tasks, receive:
        tasks.start_soon(forward, read)
        yield receive, write
        tasks.cancel_scope.cancel()


@asynccontextmanager
async def _transport(address: Address) -> AsyncIterator[Any]:
    if address.url is None:
        program, *args = address.command
        cwd = None if address.cwd is None else str(address.cwd)
        process = StdioServerParameters(command=program, args=args, env={**address.env}, cwd=cwd)
        # A notebook's or a test's `sys.stderr` is no file that a process could write to.
        async with stdio_client(process, sys.__stderr__ or sys.stderr) as streams:
            yield streams
        return
    async with (
        httpx2.AsyncClient(
            headers={**address.headers},
            timeout=httpx2.Timeout(10, read=None),  # The tool's own timeout bounds a read.
            event_hooks={"response": [_keep]},
        ) as http,
        streamable_http_client(
            address.url,
            http_client=http,
            max_sse_event_size=3 * MAX_RESULT_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


async def _keep(response: httpx2.Response) -> None:
    if response.request.method == "POST" and not response.is_redirect:
        _answers.get([]).append(response)
