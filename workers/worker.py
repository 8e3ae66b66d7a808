"""A Temporal worker that serves an app."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import Any

from temporalio.client import Client
from temporalio.worker import Worker

from surefoot.activities.dispatch import Activities
from surefoot.activities.endpoints import Endpoints
from surefoot.activities.models import Models
from surefoot.activities.opening import is_searchable
from surefoot.activities.tools import StandIn, Tools
from surefoot.definitions.app import App
from surefoot.definitions.discovery import hazards
from surefoot.definitions.flow import Flow
from surefoot.records.models import Model
from surefoot.records.wire import WAITING_ATTRIBUTE
from surefoot.workflows.run import workflow_for

logger = logging.getLogger("surefoot")

TUNING: dict[str, Any] = {
    # Live text rides on heartbeats.
    "max_heartbeat_throttle_interval": timedelta(milliseconds=150),
    "default_heartbeat_throttle_interval": timedelta(milliseconds=150),
    # With the heartbeat timeout, this is how long a dead worker can hold up its runs.
    "sticky_queue_schedule_to_start_timeout": timedelta(seconds=2),
    # Calls mostly wait on the network, and one turn or plan may make many.
    "max_concurrent_activities": 500,
    "max_eager_activity_reservations_per_workflow_task": 50,
    # After this a stopping worker hands reads and model calls to others. It waits for writes.
    "graceful_shutdown_timeout": timedelta(seconds=5),
    "max_cached_workflows": 500,
}


@asynccontextmanager
async def serving(
    client: Client,
    app: App,
    task_queue: str,
    *,
    endpoint: str | None = None,
    default_model: Model | None = None,
    stand_in: StandIn | None = None,
    **options: Any,
) -> AsyncIterator[Worker]:
    """Serve the app for as long as the block lasts, and drain at its end.

    `endpoint`, `default_model` and `stand_in` are for tests. `options` go to Temporal's `Worker`.
    """
    for member in app.members.values():
        for hazard in hazards(member.target) if isinstance(member.target, Flow) else ():
            logger.warning(hazard)
    endpoints = Endpoints(override=endpoint)
    activities = Activities(app, Models(endpoints, default_model), Tools(app, stand_in))
    activities.searchable = await is_searchable(client)
    if not activities.searchable:
        logger.warning(
            "To filter the Temporal UI for runs that wait for a person, run: temporal operator "
            "search-attribute create --namespace %s --name %s --type Bool",
            client.namespace,
            WAITING_ATTRIBUTE,
        )
    worker = Worker(
        client,
        task_queue=task_queue,
        workflows=[workflow_for(app)],
        activities=[activities.perform],
        **TUNING | options,
    )
    warming = asyncio.create_task(endpoints.warm_up())
    try:
        async with worker:
            yield worker
    finally:
        with suppress(Exception):
            await warming
        await endpoints.aclose()
