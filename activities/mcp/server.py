"""An MCP server, as an app defines it."""

from __future__ import annotations

import asyncio
import dataclasses
import importlib
import importlib.util
import inspect
import logging
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal

from temporalio import activity, workflow

from surefoot.activities.mcp.address import Address
from surefoot.activities.mcp.failures import (
    Down,
    Expired,
    Failed,
    NotRun,
    Rejected,
    Unanswered,
    reason,
)
from surefoot.activities.mcp.listing import Unlisted, full_name, hinted_effect
from surefoot.activities.mcp.pool import Pool
from surefoot.activities.mcp.results import Structured
from surefoot.certificates import certificate_fix
from surefoot.definitions.approval import check_duration
from surefoot.definitions.resources import Resource, supplied
from surefoot.definitions.shapes import SchemaShape
from surefoot.definitions.signatures import Signature
from surefoot.definitions.tool import Tool
from surefoot.definitions.tool_definition import (
    DEFAULT_TIMEOUT,
    ToolContext,
    ToolDefinition,
    ToolOptions,
    define_tool,
)
from surefoot.definitions.toolsets import Toolset, ToolsetTool
from surefoot.errors import ToolError, TryLater, Unavailable, UsageError, needs_extra
from surefoot.history.reader import HistoryReader
from surefoot.records.base import Json, JsonObject, canonical
from surefoot.records.specs import Effect, ToolSpec

if TYPE_CHECKING:
    from mcp import types

logger = logging.getLogger("surefoot")

Headers = Mapping[str, str]

_CONNECT_SECONDS = 60.0


class MCPServer(Toolset):
    """An MCP server. In `tools=[...]` it stands for all its tools; `server["name"]` is one.

    Args:
        name: Its tools are called `name.tool` in runs.
        command: The program and its arguments, for a server on stdio.
        env: Variables for that program. It inherits only a few, such as `PATH` and `HOME`.
        cwd: The folder that it runs in.
        url: The endpoint of a server on streamable HTTP.
        headers: For that endpoint. A function, which may be async, is given the run's `caller`
            before each call, and `None` when the tools are listed.
        tools: By the server's own name for a tool, its effect, or a dict of `@tool`'s options.
        trusted: Take a tool's effect from its annotations, where `tools` gives none. Otherwise
            such a tool is irreversible, and results are `untrusted`.
        doubt_errors: Hold a write in doubt when its result has `isError`. Set it to `False` only
            for a server whose tools never fail after their effect.
        session: Who shares a session: each `"run"`, `"caller"` or `"worker"` has its own.
        max_sessions: The most that one worker keeps open.
        idle_timeout: A session that is unused for this long is closed.
        timeout: For the tools that have none of their own. Five minutes unless set.
        retry_for: How long their calls wait for a server that is down. One hour unless set.
        task_queue: Runs the tools on the workers of another task queue.
    """

    def __init__(
        self,
        name: str,
        *,
        command: Sequence[str | os.PathLike[str]] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        url: str | None = None,
        headers: Headers
        | Callable[[JsonObject | None], Headers | Awaitable[Headers]]
        | None = None,
        tools: Mapping[str, Effect | ToolOptions] | None = None,
        trusted: bool = False,
        doubt_errors: bool = True,
        session: Literal["run", "caller", "worker"] = "run",
        max_sessions: int = 64,
        idle_timeout: timedelta = timedelta(hours=1),
        timeout: timedelta = DEFAULT_TIMEOUT,
        retry_for: timedelta | None = None,
        task_queue: str | None = None,
    ) -> None:
        if not workflow.unsafe.in_sandbox() and importlib.util.find_spec("mcp") is None:
            raise UsageError(needs_extra("An MCP server", "mcp"))
        faults = {
            "name it with up to 60 letters, digits, `_` or `-`, other than `surefoot`": (
                not isinstance(name, str)
                or not re.fullmatch(r"\w[\w-]{0,59}", name)
                or name == "surefoot"
            ),
            "give it either command=[...] or url=": bool(command) == bool(url),
            'command= takes a list, such as ["uvx", "mcp-server-git"]': isinstance(command, str),
            "url= must start with http:// or https://": url and not re.match("https?://", url),
            "env= and cwd= go with command=, and headers= with url=": (
                (env or cwd) if url else headers
            ),
            'tools= takes a dict, such as {"git_log": "read"}': not isinstance(tools or {}, Mapping)
            or not all(isinstance(each, str | Mapping) for each in (tools or {}).values()),
            'session= is "run", "caller" or "worker"': session not in ("run", "caller", "worker"),
            'callers with their own headers cannot share a session; use session="caller"': (
                callable(headers) and session == "worker"
            ),
            "max_sessions= is 1 or more": not isinstance(max_sessions, int) or max_sessions < 1,
        }
        for fix, found in faults.items():
            if found:
                raise UsageError(f"MCP server {name}: {fix}.")
        check_duration(idle_timeout, f"The idle_timeout of {name}")
        check_duration(timeout, f"The timeout of {name}")
        if retry_for != timedelta():
            check_duration(retry_for, f"retry_for= of {name}")
        self.name = name
        self._address = Address(
            name=name,
            command=[str(part) for part in command or ()],
            env=env or {},
            cwd=cwd,
            url=url,
            headers={} if callable(headers) else headers or {},
        )
        self._headers = headers if callable(headers) else None
        self._defaults: ToolOptions = {
            "timeout": timeout,
            "retry_for": retry_for,
            "task_queue": task_queue,
        }
        self._options: dict[str, ToolOptions] = {
            tool: {"effect": given} if isinstance(given, str) else given
            for tool, given in (tools or {}).items()
        }
        queues = (each.get("task_queue") for each in (self._defaults, *self._options.values()))
        self.task_queues = frozenset(filter(None, queues))
        self._trusted, self._doubt_errors, self._session = trusted, doubt_errors, session
        self._tools: dict[str, Tool[..., Any]] = {}

        async def sessions() -> AsyncIterator[Pool]:
            pool = Pool(max_sessions, idle_timeout)
            try:
                yield pool
            finally:
                await pool.close()

        self._pool = Resource(sessions)

    def __getitem__(self, tool: str) -> Tool[..., Any]:
        """One tool, by the server's own name for it."""
        if not isinstance(tool, str):
            raise UsageError(f"Put {self!r} in a list, as in tools=[{self.name}].")
        if tool in self._tools:
            return self._tools[tool]
        name = full_name(self.name, tool)
        spec = ToolSpec(
            name=name,
            parameters={"type": "object"},
            effect="irreversible",
            timeout=DEFAULT_TIMEOUT,
            retries=0,
            toolset=self.name,
        )
        unlisted = Unlisted(lambda: self.explain_missing(name))
        stand_in = ToolDefinition(spec, Signature("", unlisted, Structured()))
        return self._tools.setdefault(tool, ToolsetTool(self, stand_in))

    def __repr__(self) -> str:
        return f"<MCP server {self.name}>"

    def explain_missing(self, name: str) -> str:
        if not self.listed:
            return f"This worker has no tools of {self!r}. Add it to @flow(tools=[...])."
        known = ", ".join(own for own, tool in self._tools.items() if tool in self.listed)
        return f"MCP server {self.name} has no tool {name.partition('.')[2]}. It has: {known}."

    async def list_tools(self) -> None:
        await asyncio.to_thread(importlib.import_module, "surefoot.activities.mcp.session")
        address = await self._address_for(None)
        try:
            async with (
                self._pool() as pool,
                pool.session("", address, None, _CONNECT_SECONDS) as session,
                asyncio.timeout(_CONNECT_SECONDS),
            ):
                listed = await session.list_tools()
        except Exception as error:
            check = "url= and headers=" if address.url else f"that `{address.command[0]}` runs"
            said = address.hide(reason(error), strictly=True)
            fix = certificate_fix(said) or f"Check {check}."
            raise Unavailable(
                f"MCP server {self.name} did not list its tools: {said}. {fix}"
            ) from None
        adopted = (self._adopt(tool, address) for tool in listed)
        # In one order on every worker, so that providers' prompt caches hit.
        self.listed = tuple(sorted(filter(None, adopted), key=lambda tool: tool.name))
        for name in self._options:
            if self[name] not in self.listed:
                raise UsageError(self.explain_missing(self[name].name))

    def _adopt(self, listed: types.Tool, address: Address) -> Tool[..., Any] | None:
        async def call(ctx: ToolContext, /, **args: Any) -> Json:
            return await self._call(listed.name, args, ctx)

        tool = self[listed.name]
        effect = hinted_effect(listed.annotations if self._trusted else None)
        options: ToolOptions = {
            "effect": effect,
            "untrusted": not self._trusted,
            **self._defaults,
            **self._options.get(listed.name, {}),
        }
        about = address.hide([listed.description or listed.title or "", listed.input_schema])
        try:
            signature = Signature(about[0], SchemaShape(about[1]), Structured())
            made = define_tool(tool.name, signature, call, options)
        except UsageError as error:
            if listed.name in self._options:
                raise
            logger.warning("Tool %s is left out. %s", tool.name, error)
            return None
        spec = made.spec.model_copy(update={"toolset": self.name})
        tool.definition = dataclasses.replace(made, spec=spec)
        return tool

    async def _call(self, tool: str, args: JsonObject, ctx: ToolContext) -> Json:
        pool, address = await supplied(self._pool), await self._address_for(ctx.caller)
        key = {"run": ctx.run_id, "caller": canonical(ctx.caller), "worker": ""}[self._session]
        until = HistoryReader(activity.client(), key).ending if self._session == "run" else None
        spec = self[tool].definition.spec
        # Time that runs out while connecting would look like a call that went unanswered.
        patience = min(_CONNECT_SECONDS, spec.timeout.total_seconds() * 0.8)

        def say(text: str) -> None:
            ctx.progress(address.hide(text))

        async def attempt() -> Json:
            async with pool.session(key, address, until, patience) as session:
                return await session.call(tool, args, say, once=spec.once, patience=patience / 5)

        try:
            try:
                return address.hide(await attempt())
            except Expired:
                logger.warning("The session with MCP server %s is gone: opening another", self.name)
                return address.hide(await attempt())
        except NotRun as error:
            said = address.hide(str(error), strictly=True)
            kind = TryLater if isinstance(error, Down) else ToolError
            raise kind(f"MCP server {self.name} did not run the call: {said}.") from None
        except Failed as error:
            doubtful = self._doubt_errors and spec.once
            raise (Failed if doubtful else ToolError)(address.hide(str(error))) from None
        except Rejected as error:
            said = address.hide(str(error), strictly=True)
            raise (Rejected if spec.once else ToolError)(
                f"MCP server {self.name} answered with an error: {said}"
            ) from None
        except Unanswered as error:
            said = address.hide(str(error), strictly=True)
            raise Unanswered(f"MCP server {self.name} gave no result: {said}") from None

    async def _address_for(self, caller: JsonObject | None) -> Address:
        if self._headers is None:
            return self._address
        try:
            headers = await asyncio.to_thread(self._headers, caller)
            headers = await headers if inspect.isawaitable(headers) else headers
            return dataclasses.replace(self._address, headers=headers)
        except ToolError:
            raise
        except Exception as error:
            logger.warning("`headers` of MCP server %s raised", self.name, exc_info=True)
            raise ToolError(
                f"The headers function of MCP server {self.name} raised {type(error).__name__}"
                + (" when given None, for listing the tools." if caller is None else ".")
            ) from None
