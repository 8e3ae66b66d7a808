"""A worker for evals and replays: on a throwaway server, where a rule decides every request."""

from __future__ import annotations

import copy
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any

from temporalio import worker, workflow

from surefoot.approvals import policy
from surefoot.client.client import Client
from surefoot.connection.connect import open_throwaway
from surefoot.definitions.app import App
from surefoot.definitions.signatures import Callback
from surefoot.definitions.tool import Tool, ToolContext
from surefoot.runner import served

ToolTurn = Callable[[Tool[..., Any], str, ToolContext, dict[str, Any]], Awaitable[Any]]
"""Takes the place of every tool's `"call"`, `"undo"` and `"reconcile"`, as its second argument."""


@asynccontextmanager
async def rehearsal(
    app: App, act: ToolTurn, *interceptors: worker.Interceptor, **options: Any
) -> AsyncIterator[Client]:
    """No function of a tool runs but through `act`, be the tool declared or picked at run time."""

    def stand_in(tool: Tool[..., Any]) -> Tool[..., Any]:
        def acting(role: str) -> Callback:
            async def function(ctx: ToolContext, /, **values: Any) -> Any:
                return await act(tool, role, ctx, values)

            return Callback(function, takes_context=True)

        replaced = copy.copy(tool)
        replaced._body = tool._body and acting("call")
        roles = tool._callbacks.keys() & {"undo", "reconcile"}
        replaced._callbacks = tool._callbacks | {role: acting(role) for role in roles}
        return replaced

    async with served(
        await open_throwaway(),
        app,
        f"rehearsal-{uuid.uuid4().hex}",
        stand_in=stand_in,
        interceptors=[_Rehearsing(), *interceptors],
        graceful_shutdown_timeout=timedelta(0),
        **options,
    ) as client:
        yield client


class _Rehearsing(worker.Interceptor):
    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _AnyoneDecides(next)

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return _OneQueue


class _AnyoneDecides(worker.ActivityInboundInterceptor):
    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        policy.rehearsing.set(True)
        return await super().execute_activity(input)


class _OneQueue(worker.WorkflowInboundInterceptor):
    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        super().init(_ToThisWorker(outbound))


class _ToThisWorker(worker.WorkflowOutboundInterceptor):
    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
        return super().start_activity(replace(input, task_queue=None))
