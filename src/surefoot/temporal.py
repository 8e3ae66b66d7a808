"""Surefoot beside your own Temporal code."""

from __future__ import annotations

import asyncio
from datetime import timedelta
from typing import Any, TypeVar, Unpack, overload

from temporalio import workflow
from temporalio.client import Client as TemporalClient
from temporalio.common import RawValue, RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError, ChildWorkflowError, WorkflowAlreadyStartedError

from surefoot import settings
from surefoot.client.client import Client
from surefoot.client.start import StartOptions, make_start
from surefoot.definitions.agent import Agent, Target
from surefoot.definitions.flow import Flow
from surefoot.definitions.starts import check_id
from surefoot.errors import RunConflict, UsageError
from surefoot.records import wire
from surefoot.records.base import canonical
from surefoot.records.payloads import pack, pack_json, unpack
from surefoot.records.results import Result
from surefoot.storage.converter import with_storage
from surefoot.storage.store import find_store
from surefoot.workers.plugin import SurefootPlugin
from surefoot.workflows.runtime.tasks import wait_through_cancels

__all__ = ["SurefootPlugin", "client_for", "run_child"]

T = TypeVar("T")


def client_for(temporal: TemporalClient, task_queue: str | None = None) -> Client:
    """A Surefoot client on your own connection, with its converter, codec and interceptors.

    Args:
        temporal: With or without a `SurefootPlugin`.
        task_queue: The queue whose workers serve the runs. `SUREFOOT_TASK_QUEUE` unless given.
    """
    if not find_store(temporal.data_converter.external_storage):
        config = temporal.config(active_config=True)
        config["data_converter"], config["plugins"] = with_storage(temporal.data_converter), []
        temporal = TemporalClient(**config)
    return Client(temporal, task_queue or settings.task_queue(), ui_url=settings.ui_url())


@overload
async def run_child(
    target: Agent[T] | Flow[..., T],
    task: object = None,
    *,
    task_queue: str | None = None,
    **options: Unpack[StartOptions],
) -> Result[T]: ...
@overload
async def run_child(
    target: str,
    task: object = None,
    *,
    task_queue: str | None = None,
    **options: Unpack[StartOptions],
) -> Result[Any]: ...
async def run_child(
    target: Target | str,
    task: object = None,
    *,
    task_queue: str | None = None,
    **options: Unpack[StartOptions],
) -> Result[Any]:
    """In a workflow of your own: run an agent or flow as a child workflow, to its end.

    It returns however the run ends. If it is cancelled, it cancels the run, waits for its writes
    and its undo, and raises `asyncio.CancelledError`.

    Args:
        target: An agent, a flow, or the name of one.
        task: As for `Client.start`.
        task_queue: The queue whose workers serve the run. The workflow's own unless given.
        options: Those of `Client.start`. An `id` that exists raises `RunConflict`.
    """
    if not workflow.in_workflow():
        raise UsageError("run_child is for a Temporal workflow. Elsewhere use Client.start.")
    if unknown := options.keys() - StartOptions.__optional_keys__:
        raise UsageError(f"run_child has no option `{min(unknown)}`.")
    get: Any = options.get
    start = make_start(target, task, get("caller"), get("limits"), get("follows"), get("history"))
    name = target if isinstance(target, str) else target.name
    id = get("id")
    id = f"{name.replace(' ', '-')}-{workflow.uuid4().hex[:12]}" if id is None else check_id(id)
    ending = await _ending(name, start, id, task_queue or workflow.info().task_queue)
    return ending.result(
        id, None if isinstance(target, str) else target.definition.signature.returns.restore
    )


async def _ending(name: str, start: wire.Start, id: str, task_queue: str) -> wire.Ending:
    memo = wire.Memo.of(start, start.caller)
    child = asyncio.create_task(
        workflow.execute_child_workflow(
            name,
            pack(start),
            id=id,
            task_queue=task_queue,
            result_type=RawValue,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            # Temporal's default would terminate it, in the middle of a write and with no undo.
            parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
            memo={wire.MEMO_KEY: pack(memo)},
        )
    )
    try:
        return unpack(wire.Ending, await asyncio.shield(child))
    except asyncio.CancelledError:
        child.cancel()
        await wait_through_cancels(child)
        await asyncio.gather(child, return_exceptions=True)
        raise
    except WorkflowAlreadyStartedError:
        raise RunConflict(f"Run {id} exists. Use a new id.") from None
    except ChildWorkflowError as error:
        if isinstance(error.cause, ApplicationError) and error.cause.details:
            return wire.Ending.model_validate(error.cause.details[0])
    # Temporal tells a parent nothing about a child that was cancelled or terminated.
    raw = await workflow.execute_activity(
        wire.ENDING_ACTIVITY,
        pack_json(canonical(id)),
        task_queue=task_queue,
        result_type=RawValue,
        start_to_close_timeout=timedelta(minutes=2),
        retry_policy=RetryPolicy(maximum_attempts=10),
    )
    return unpack(wire.Ending, raw)
