"""One session with an MCP server, through the official client."""

from __future__ import annotations

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import MCPError
from mcp.shared.message import SessionMessage
from mcp.types.methods import validate_server_result
from pydantic import ValidationError

from surefoot.activities.mcp.address import Address
from surefoot.activities.mcp.attachments import attachment_of, with_attachments
from surefoot.activities.mcp.failures import (
    Down,
    Expired,
    Failed,
    NotRun,
    Rejected,
    Unanswered,
    not_run,
    reason,
)
from surefoot.activities.mcp.listing import tidied
from surefoot.activities.mcp.results import with_text
from surefoot.records.base import Json, JsonObject, to_text
from surefoot.records.limits import MAX_RESULT_BYTES
from surefoot.records.validation_errors import explain

logger = logging.getLogger("surefoot")

_MOST_PAGES = 100
_MOST_ROUNDS = 10
_ROUND_SECONDS = 0.25
# HTTP defines these as a request that was not acted on. Servers also use 400, 403 and 404 for
# errors that a tool raised, or for a result that a gateway would not pass on.
_TURNED_AWAY = {401, 405, 413, 429}
# These prove nothing: SDKs also send them for a result that misses its schema, and pass them on
# from whatever the tool itself called.
_REJECTING_CODES = {types.INVALID_PARAMS, types.METHOD_NOT_FOUND}
_REJECTING_STATUSES = {400, 403, 404, *_TURNED_AWAY}
# The standard says 404. Many servers say 400.
_UNKNOWN_SESSION = {400, 404}

_answers: ContextVar[list[httpx2.Response]] = ContextVar("answers")
"""The HTTP responses to the current call. The client's errors do not say what the status was."""


class Session:
    def __init__(
        self, client: Client, closed: asyncio.Event, opening: list[httpx2.Response]
    ) -> None:
        self._client = client
        self._closed = closed
        self._can_expire = any("mcp-session-id" in answer.headers for answer in opening)
        # From protocol 2026-07-28, a tool's listing says which arguments also go in headers.
        self._needs_listing = bool(opening) and client.session.discover_result is not None
        self.listed = False
        self._used = False

    async def list_tools(self) -> list[types.Tool]:
        tools: dict[str, types.Tool] = {}
        cursor, followed = None, set()
        for _ in range(_MOST_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            known, cursor = len(tools), page.next_cursor
            tools |= {tool.name: tool for tool in page.tools}
            if not cursor or (cursor in followed and len(tools) == known):
                return list(tools.values())
            followed.add(cursor)
        raise Unanswered(f"its list of tools has more than {_MOST_PAGES} pages")

    async def call(
        self,
        tool: str,
        args: JsonObject,
        say: Callable[[str], None],
        *,
        once: bool,
        patience: float,
    ) -> Json:
        """The tool's result. Raises one of `failures`.

        Args:
            once: The call must not be repeated, so it is `Expired` only if it was never sent.
            patience: Seconds to wait for the answer to any request other than the call.
        """

        async def progress(progress: float, total: float | None, message: str | None) -> None:
            say(message or (f"{progress:g} of {total:g}" if total else f"{progress:g}"))

        if once:
            await self._prepare(patience)
        if self._closed.is_set():
            raise Expired("it has closed the connection")
        self._used = True
        answers = _new_answers()
        try:
            if once:
                result = await self._send_once(tool, args, progress)
            else:
                result = await self._client.call_tool(tool, args, progress_callback=progress)
        except Exception as error:
            self.listed = False  # The tool's schema may have changed.
            if not once and _may_have_expired(answers) and await self._has_expired(patience):
                raise Expired(reason(error)) from None
            raise _judged(error, answers) from None
        rest = [each for each in result.content if result.is_error or not attachment_of(each)]
        texts, structured = list(map(_text, rest)), result.structured_content
        said = "\n".join(texts) if structured is None else with_text(structured, texts)
        if result.is_error:
            raise Failed(to_text(said) or "The tool failed, and did not say why.")
        return with_attachments(said, result.content)

    async def _prepare(self, patience: float) -> None:
        """Find out beforehand what a call that may be repeated finds out by failing."""
        # A 404 for the call itself could come from a session that ended while the tool ran.
        if self._can_expire and self._used and await self._has_expired(patience):
            raise Expired("it no longer knows the session")
        if self._needs_listing and not self.listed:
            _new_answers()
            with suppress(Exception):  # Few tools need it, and the call has its own errors.
                await asyncio.wait_for(self.list_tools(), patience)
                self.listed = True

    async def _has_expired(self, patience: float) -> bool:
        answers = _new_answers()
        try:
            await asyncio.wait_for(self._client.session.send_ping(), patience)
        except Exception as error:
            lacks_ping = isinstance(error, MCPError) and error.code == types.METHOD_NOT_FOUND
            return _may_have_expired(answers) and not lacks_ping
        return False

    async def _send_once(
        self, tool: str, args: JsonObject, progress: ProgressFnT
    ) -> types.CallToolResult:
        """`Client.call_tool` resends after a header mismatch, which a tool's body can raise too."""
        state = None
        for _ in range(_MOST_ROUNDS):
            result = await self._client.session.call_tool(
                tool,
                args,
                progress_callback=progress,
                request_state=state,
                allow_input_required=True,
            )
            if isinstance(result, types.CallToolResult):
                return result
            if result.input_requests:
                raise Unanswered(
                    "it asked for elicitation, sampling or roots, which Surefoot lacks"
                )
            # The server asks to go on with the same call, which is no repeat.
            state = result.request_state
            await asyncio.sleep(_ROUND_SECONDS)
        raise Unanswered(f"it had not finished after {_MOST_ROUNDS} rounds")


@asynccontextmanager
async def connect(address: Address) -> AsyncIterator[Session]:
    closed, answers = asyncio.Event(), _new_answers()
    # A result that misses its schema still means that the call happened.
    client = Client(_watched(address, closed), validate_tool_results=False, cache=None)
    async with AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(client)
        except Exception as error:
            status = answers[-1].status_code if answers else 200
            raise not_run(f"HTTP {status}" if status >= 400 else reason(error), status) from None
        yield Session(client, closed, answers)


def _new_answers() -> list[httpx2.Response]:
    answers: list[httpx2.Response] = []
    _answers.set(answers)
    return answers


def _may_have_expired(answers: list[httpx2.Response]) -> bool:
    return any(
        answer.status_code in _UNKNOWN_SESSION and "mcp-session-id" in answer.request.headers
        for answer in answers
    )


def _judged(error: Exception, answers: list[httpx2.Response]) -> Exception:
    status = answers[-1].status_code if answers else 200
    why = f"HTTP {status}: {reason(error)}" if status >= 400 else reason(error)
    # Once any request has been accepted, a later refusal proves nothing.
    if answers and all(map(_turned_away, answers)):
        return NotRun(why)
    if not answers and isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
        return Down(why)
    code = error.code if isinstance(error, MCPError) else None
    if status in _REJECTING_STATUSES or code in _REJECTING_CODES:
        return Rejected(why)
    return Unanswered(why)


def _turned_away(answer: httpx2.Response) -> bool:
    """Whether the HTTP layer refused the request before any MCP handler had it."""
    challenged = answer.status_code == 403 and "www-authenticate" in answer.headers
    if not challenged and answer.status_code not in _TURNED_AWAY:
        return False
    try:
        body = answer.json()
    except httpx2.ResponseNotRead:
        return False
    except ValueError:
        return True
    # A reply to the call by its id may be the tool's own error, with a status chosen to match.
    return not (isinstance(body, dict) and "jsonrpc" in body and body.get("id") is not None)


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


def _tidy_listing(received: SessionMessage | Exception, server: str) -> None:
    """The client would refuse a whole page of tools for one that bends the standard."""
    match received:
        case SessionMessage(types.JSONRPCResponse(result={"tools": list(tools)})):
            tools[:] = [tool for tool in map(tidied, tools) if _is_valid(tool, server)]


def _is_valid(tool: JsonObject, server: str) -> bool:
    try:
        validate_server_result("tools/list", "2025-11-25", {"tools": [tool]})
    except ValidationError as error:
        name = tool.get("name")
        logger.warning("Tool %r of MCP server %s is left out. %s", name, server, explain(error))
        return False
    return True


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
                    _tidy_listing(message, address.name)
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
        streams = "text/event-stream" in response.headers.get("content-type", "").lower()
        if response.is_client_error and not streams:
            await response.aread()
