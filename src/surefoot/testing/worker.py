"""`serve` for tests."""

from __future__ import annotations

import uuid
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio.worker import UnsandboxedWorkflowRunner

from surefoot.client.client import Client
from surefoot.connection.connect import open_throwaway
from surefoot.controls.registry import Isolation
from surefoot.definitions.agent import Target
from surefoot.definitions.app import App
from surefoot.definitions.resources import Resource
from surefoot.definitions.tool import Tool
from surefoot.definitions.tool_definition import ToolDefinition, callback
from surefoot.errors import UsageError
from surefoot.records.models import Model, Price
from surefoot.runner import app_of, served
from surefoot.testing.clock import Clock
from surefoot.testing.endpoint import ScriptedEndpoint
from surefoot.testing.replies import Script

SCRIPTED = Model("scripted", price=Price(input=0, output=0))
_RUNNER = "unsandboxed_workflow_runner"


@asynccontextmanager
async def serve(
    *targets: Target,
    model: Script = (),
    tools: Mapping[str, Callable[..., Any]] | None = None,
    resources: Mapping[Resource[Any], object] | None = None,
    clock: Clock | None = None,
    **worker_options: Any,
) -> AsyncIterator[Client]:
    """A client and a worker on a throwaway Temporal server, whatever the environment names.

    Args:
        targets: The agents and flows under test.
        model: Answers for every model: a list of replies, or a function of the messages.
        tools: Functions to call in place of the tools of these names. The tools' effects and
            approvals stay; their `undo` and `reconcile` are not called.
        resources: Values to give tools in place of these resources, which are then not opened.
        clock: Lets the test skip time. Runs then wait out a model's outage, as in production.
        worker_options: Passed to Temporal's `Worker`.
    """
    app = app_of(targets)
    await app.list_tools()
    stand_ins = _checked(app, tools or {})
    if not isinstance(clock, Clock | None):
        raise UsageError("clock= takes a surefoot.testing.Clock().")
    connection, queue = await open_throwaway(), f"test-{uuid.uuid4().hex}"
    async with AsyncExitStack() as stack:
        endpoint = stack.enter_context(ScriptedEndpoint(model))
        if clock:
            runner = worker_options.get(_RUNNER) or UnsandboxedWorkflowRunner()
            connection.temporal, worker_options[_RUNNER] = await stack.enter_async_context(
                clock._keeping_time(connection.temporal, queue, runner)
            )
        async with served(
            connection,
            app,
            queue,
            isolation=Isolation(queue, clock.now) if clock else Isolation(queue),
            endpoint=endpoint.url,
            wait_for_endpoint=bool(clock),
            default_model=SCRIPTED,
            stand_in=partial(_standing_in, stand_ins),
            resources=resources,
            **{"graceful_shutdown_timeout": timedelta(0)} | worker_options,
        ) as client:
            yield client


def _checked(app: App, given: Mapping[str, Callable[..., Any]]) -> Mapping[str, Callable[..., Any]]:
    """A misspelt name would let the real tool run."""
    tools = [
        t
        for member in app.members.values()
        for t in member.tools.values()
        if not t.definition.target
    ]
    for name, function in given.items():
        if not (named := [tool for tool in tools if tool.name == name]):
            known = ", ".join(sorted({tool.name for tool in tools})) or "none"
            raise UsageError(f"There is no tool {name} to replace. The tools are: {known}.")
        for tool in named:
            callback(tool.definition.spec, "stand-in", function)
    return given


def _standing_in(
    stand_ins: Mapping[str, Callable[..., Any]], tool: ToolDefinition
) -> ToolDefinition:
    if (function := stand_ins.get(tool.spec.name)) is None:
        return tool
    own = function.definition.callbacks if isinstance(function, Tool) else {}
    callbacks = {role: each for role, each in tool.callbacks.items() if role != "reconcile"}
    callbacks["undo"] = callback(tool.spec, "undo", lambda: None)
    callbacks |= {role: own[role] for role in ("undo", "reconcile") if role in own}
    return replace(tool, body=callback(tool.spec, "stand-in", function), callbacks=callbacks)
