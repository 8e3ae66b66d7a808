"""The client and worker of the floor and the Temporal peers."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from temporalio.client import Client, Plugin
from temporalio.service import GrpcCompression
from temporalio.worker import UnsandboxedWorkflowRunner, Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from benchmarks.contenders import Solve

# Temporal advises passing modules through its sandbox, so that no run has to import them again.
_USUAL: dict[str, Any] = {
    "workflow_runner": SandboxedWorkflowRunner(
        restrictions=SandboxRestrictions.default.with_passthrough_modules("benchmarks")
    )
}
_TUNED: dict[str, Any] = {
    "workflow_runner": UnsandboxedWorkflowRunner(),
    "max_concurrent_activities": 500,
    "max_eager_activity_reservations_per_workflow_task": 32,
}


@asynccontextmanager
async def on_temporal(
    workflow: Any,
    activities: Sequence[Callable[..., Any]] = (),
    plugins: Sequence[Plugin] = (),
    *,
    tuned: bool,
) -> AsyncIterator[Solve]:
    """With the SDK's defaults, or `tuned` with the settings that make Surefoot's worker quick."""
    queue, address = os.environ["SUREFOOT_TASK_QUEUE"], os.environ["TEMPORAL_ADDRESS"]
    compression = GrpcCompression.NONE if tuned else GrpcCompression.GZIP
    client = await Client.connect(address, plugins=plugins, grpc_compression=compression)

    async def solve(id: str, task: str) -> str:
        answer: str = await client.execute_workflow(
            workflow.run, task, id=id, task_queue=queue, request_eager_start=tuned
        )
        return answer

    options = _TUNED if tuned else _USUAL
    async with Worker(
        client, task_queue=queue, workflows=[workflow], activities=activities, **options
    ):
        yield solve
