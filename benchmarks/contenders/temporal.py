"""The client and worker of the floor and the Temporal peers.

They get the settings that make Surefoot's own worker quick, so that what is compared is the
libraries and not their defaults.
"""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from temporalio.client import Client, Plugin
from temporalio.service import GrpcCompression
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.contenders import Solve


@asynccontextmanager
async def on_temporal(
    workflow: Any, activities: Sequence[Callable[..., Any]] = (), plugins: Sequence[Plugin] = ()
) -> AsyncIterator[Solve]:
    queue, address = os.environ["SUREFOOT_TASK_QUEUE"], os.environ["TEMPORAL_ADDRESS"]
    tuned = not os.environ.get("BENCHMARK_STOCK_PEERS") or not plugins
    compression = GrpcCompression.NONE if tuned else GrpcCompression.GZIP
    client = await Client.connect(address, plugins=plugins, grpc_compression=compression)
    tuning: dict[str, Any] = {
        "workflow_runner": UnsandboxedWorkflowRunner(),
        "max_concurrent_activities": 500,
        "max_eager_activity_reservations_per_workflow_task": 50,
    }

    async def solve(id: str, task: str) -> str:
        answer: str = await client.execute_workflow(
            workflow.run, task, id=id, task_queue=queue, request_eager_start=tuned
        )
        return answer

    options = tuning if tuned else {}
    async with Worker(
        client, task_queue=queue, workflows=[workflow], activities=activities, **options
    ):
        yield solve
