"""Surefoot in a user's own Temporal client, worker and replayer."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from datetime import timedelta
from typing import Any

from temporalio import client, worker, workflow
from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    DataConverter,
    StorageDriver,
    StorageDriverSelectContext,
    StorageDriverWorkflowInfo,
)
from temporalio.service import ConnectConfig, ServiceClient
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

import surefoot
from surefoot import settings
from surefoot.definitions.agent import Target
from surefoot.definitions.app import App
from surefoot.errors import RunConflict, RunError, UsageError
from surefoot.storage.converter import with_storage
from surefoot.storage.store import find_store
from surefoot.temporal_private import activity_name, mark_as_shut_down, workflow_name
from surefoot.workers.keepalive import keep_alive
from surefoot.workers.worker import WorkerComponents, knowing_watchers
from surefoot.workflows.run import workflow_for

logger = logging.getLogger("surefoot")

_TEMPORALS_THROTTLE = timedelta(seconds=60)
# At Temporal's default a call's heartbeat is held back for most of its timeout, and a write on a
# busy worker would be put in doubt.
_THROTTLE = timedelta(seconds=1)
_LARGEST_PAYLOAD = 2 * 1024 * 1024 - 1024
# The others are imported only when a definition needs them, which may be inside the sandbox.
_PASSED_THROUGH = ("surefoot", "cryptography", "jsonschema", "referencing")
_OWN_QUEUE = (
    "Give Surefoot a task queue of its own: SurefootPlugin(..., task_queue='agents') and a "
    "Worker(client, task_queue='agents')."
)


class SurefootPlugin(client.Plugin, worker.Plugin):
    """Adds agents and flows to your own workers. Pass it to `Client.connect` or to a `Replayer`.

    Args:
        targets: The agents and flows to serve. With none, workflows can still start runs that
            are served elsewhere.
        task_queue: Only the client's workers on this queue serve them. Unless it is set, all do.
    """

    def __init__(self, *targets: Target, task_queue: str | None = None) -> None:
        self._app = App(targets)
        self._task_queue = task_queue

    def name(self) -> str:
        return "surefoot"

    def configure_client(self, config: client.ClientConfig) -> client.ClientConfig:
        config["data_converter"] = self._converter(config["data_converter"])
        return config

    async def connect_service_client(
        self, config: ConnectConfig, next: Callable[[ConnectConfig], Awaitable[ServiceClient]]
    ) -> ServiceClient:
        return await next(config)

    def configure_worker(self, config: worker.WorkerConfig) -> worker.WorkerConfig:
        _let_workflows_start_runs(config)
        if not self._app.members or self._task_queue not in (None, config["task_queue"]):
            return config
        if not find_store(config["client"].data_converter.external_storage):
            raise UsageError(
                "Pass SurefootPlugin to Client.connect(plugins=[...]) and not to the Worker, "
                "which takes it from its client."
            )
        self._check_workflows(config)
        self._check_activities(config)
        components = WorkerComponents(self._app, shared=bool(config.get("workflows")))
        config["workflows"] = [*config.get("workflows", ()), components.workflow]
        config["activities"] = [*config.get("activities", ()), components.activity]
        config["interceptors"] = [*config.get("interceptors", ()), *components.interceptors]
        if config.get("max_heartbeat_throttle_interval") == _TEMPORALS_THROTTLE:
            config["max_heartbeat_throttle_interval"] = _THROTTLE
        return config

    async def run_worker(
        self, worker: worker.Worker, next: Callable[[worker.Worker], Awaitable[None]]
    ) -> None:
        config = worker.config(active_config=True)
        async with AsyncExitStack() as stack:
            try:
                for each in config["interceptors"]:
                    if isinstance(each, WorkerComponents) and each.app is self._app:
                        await stack.enter_async_context(
                            each.opened(worker.client, worker.task_queue)
                        )
                        self._check_activities(config)  # MCP tools have names only now.
                        keep_alive(worker, leave=set(map(activity_name, config["activities"])))
                        await stack.enter_async_context(knowing_watchers(worker))
            except BaseException:
                # `async with worker` would wait for ever for a worker that never ran to stop.
                mark_as_shut_down(worker)
                raise
            await next(worker)

    def configure_replayer(self, config: worker.ReplayerConfig) -> worker.ReplayerConfig:
        _let_workflows_start_runs(config)
        config["data_converter"] = self._converter(config["data_converter"])
        if self._app.members:
            self._check_workflows(config)
            theirs = config.get("workflows", ())
            config["workflows"] = [*theirs, workflow_for(self._app, shared=bool(theirs))]
        return config

    def run_replayer(
        self,
        replayer: worker.Replayer,
        histories: AsyncIterator[client.WorkflowHistory],
        next: Callable[..., AbstractAsyncContextManager[AsyncIterator[Any]]],
    ) -> AbstractAsyncContextManager[AsyncIterator[worker.WorkflowReplayResult]]:
        return next(replayer, histories)

    def _converter(self, theirs: DataConverter) -> DataConverter:
        """Programs without the plugin must still be able to read the user's own workflows."""
        ours = with_storage(theirs)
        storage = ours.external_storage
        store = find_store(storage)

        def select(context: StorageDriverSelectContext, payload: Payload) -> StorageDriver | None:
            target = context.target
            name = target.type if isinstance(target, StorageDriverWorkflowInfo) else None
            needed = name in self._app.members or payload.ByteSize() > _LARGEST_PAYLOAD
            return store if needed else None

        if storage and theirs.external_storage is None:
            storage = dataclasses.replace(storage, driver_selector=select)
        encrypts = settings.encryption_keys().strip(", ")
        return dataclasses.replace(ours if encrypts else theirs, external_storage=storage)

    def _check_workflows(self, config: worker.WorkerConfig | worker.ReplayerConfig) -> None:
        for each in config.get("workflows", ()):
            name = workflow_name(each)
            if name is None:
                raise UsageError(
                    f"{each.__name__} is a dynamic workflow, and so is Surefoot's. A worker can "
                    f"have only one. {_OWN_QUEUE}"
                )
            if name in self._app.members:
                raise UsageError(f"An agent or flow and a workflow are named {name}. Rename one.")
        fatal = tuple(config.get("workflow_failure_exception_types", ()))
        if issubclass(workflow.NondeterminismError, fatal):
            logger.warning(
                "With this workflow_failure_exception_types, a deploy that does not replay ends "
                "open runs for good, with no undo. Set failure_exception_types on your own "
                "@workflow.defn instead."
            )

    def _check_activities(self, config: worker.WorkerConfig) -> None:
        types = {
            tool.name + suffix: tool.name
            for member in self._app.members.values()
            for tool in member.tools.values()
            if not (tool.definition.target or tool.definition.spec.aliased)
            for suffix in ("", ".undo", ".reconcile", ".on_finish")
        }
        ours = [
            each.activity for each in config["interceptors"] if isinstance(each, WorkerComponents)
        ]
        for each in config.get("activities", ()):
            name = activity_name(each)
            if name is None and each not in ours:
                raise UsageError(
                    "This worker has a dynamic activity, and Surefoot's is dynamic too. A worker "
                    f"can have only one. {_OWN_QUEUE}"
                )
            if name in types:
                raise UsageError(
                    f"Calls of the tool {types[name]} would go to this worker's activity {name}. "
                    "Make the tool of the activity itself, as in tool(effect=...)(the_activity), "
                    "or rename it with @tool(name=...)."
                )


def _let_workflows_start_runs(config: worker.WorkerConfig | worker.ReplayerConfig) -> None:
    runner = config.get("workflow_runner")
    if isinstance(runner, SandboxedWorkflowRunner):
        # A name that is first asked for inside the sandbox would be imported a second time.
        for name in (*surefoot.__all__, "mcp", "strategies", "temporal"):
            getattr(surefoot, name)
        restrictions = runner.restrictions.with_passthrough_modules(*_PASSED_THROUGH)
        config["workflow_runner"] = dataclasses.replace(runner, restrictions=restrictions)
    theirs = config.get("workflow_failure_exception_types", ())
    config["workflow_failure_exception_types"] = [*theirs, RunError, RunConflict]
