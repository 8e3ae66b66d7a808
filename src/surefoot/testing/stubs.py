"""A worker for evals and replays: on a throwaway server, where a rule decides every request."""

from __future__ import annotations

import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any

from temporalio import worker, workflow

from surefoot.client.client import Client
from surefoot.connection.connect import open_throwaway
from surefoot.definitions.app import App
from surefoot.definitions.approval import Approval
from surefoot.definitions.signatures import Callback
from surefoot.definitions.tool import Tool
from surefoot.definitions.tool_definition import ToolContext, ToolDefinition
from surefoot.runner import served

ToolTurn = Callable[[Tool[..., Any], str, ToolContext, dict[str, Any]], Awaitable[Any]]
"""Takes the place of every tool's `"call"`, `"undo"` and `"reconcile"`, as its second argument."""


@asynccontextmanager
async def serve_stubbed(
    app: App, act: ToolTurn, *interceptors: worker.Interceptor, **options: Any
) -> AsyncIterator[Client]:
    """No function of a tool runs but through `act`, be the tool declared or picked at run time."""

    def stand_in(tool: ToolDefinition) -> ToolDefinition:
        def acting(role: str) -> Callback:
            async def function(ctx: ToolContext, /, **values: Any) -> Any:
                return await act(Tool(tool), role, ctx, values)

            return Callback(function, takes_context=True)

        roles = tool.callbacks.keys() & {"undo", "reconcile"}
        return replace(
            tool,
            body=tool.body and acting("call"),
            callbacks={**tool.callbacks, **{role: acting(role) for role in roles}},
            # Whether a call needs approval stays. Anyone may give it, alone and at any time.
            approval=tool.approval and Approval(when=tool.approval.when),
            # Each trial stands alone.
            once=None,
            quotas=(),
        )

    async with served(
        await open_throwaway(),
        app,
        f"stubbed-{uuid.uuid4().hex}",
        stand_in=stand_in,
        interceptors=[_OneWorker(), *interceptors],
        graceful_shutdown_timeout=timedelta(0),
        **options,
    ) as client:
        yield client


class _OneWorker(worker.Interceptor):
    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return _OneQueue


class _OneQueue(worker.WorkflowInboundInterceptor):
    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        super().init(_ToThisWorker(outbound))


class _ToThisWorker(worker.WorkflowOutboundInterceptor):
    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
        return super().start_activity(replace(input, task_queue=None))
