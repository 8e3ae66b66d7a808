"""What a `Client` and its `Run`s share: the connection, and starting a workflow."""

from __future__ import annotations

import secrets
from dataclasses import dataclass
from functools import cached_property

from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowExecutionStatus
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from surefoot.client.tracing import current_traceparent
from surefoot.connection.connect import Connection
from surefoot.connection.throttling import waiting_out_throttling
from surefoot.controls.registry import Controls, Isolation
from surefoot.definitions.app import App
from surefoot.definitions.starts import check_id
from surefoot.errors import RunConflict, Unavailable, UsageError
from surefoot.history.reader import HistoryReader
from surefoot.records import wire
from surefoot.records.base import one_line
from surefoot.records.markdown import plain
from surefoot.records.payloads import pack


@dataclass
class Session:
    """What a client shares with its runs."""

    temporal: TemporalClient
    """It waits out throttling."""
    served: App | None = None
    """What a worker on this same Temporal client serves."""
    connection: Connection | None = None
    """If the client opened it, and so is to close it."""
    isolation: Isolation | None = None

    @cached_property
    def controls(self) -> Controls:
        return Controls(self.temporal, self.isolation)


class BaseClient:
    def __init__(
        self, temporal: TemporalClient, task_queue: str, *, ui_url: str | None = None
    ) -> None:
        self.temporal = temporal
        self.session = Session(waiting_out_throttling(temporal))
        """For Surefoot's own use. It is no part of the public API."""
        self.task_queue = task_queue
        self.ui_url = ui_url

    async def submit(
        self, name: str, start: wire.Start, id: str | None, task_queue: str | None = None
    ) -> str:
        """Start the workflow, unless it exists. Returns its id."""
        id = f"{name.replace(' ', '-')}-{secrets.token_hex(6)}" if id is None else check_id(id)
        if start.follows:
            await self.check_ended(start.follows)
        start = start.model_copy(update={"traceparent": current_traceparent()})
        memo = wire.Memo.of(start, start.caller)
        try:
            await self.session.temporal.start_workflow(
                name,
                pack(start),
                id=id,
                task_queue=task_queue or self.task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                memo={wire.MEMO_KEY: pack(memo)},
                static_summary=None if start.task is None else plain(one_line(memo.task, 90)),
                request_eager_start=self.session.served is not None
                and name in self.session.served.members,
            )
        except WorkflowAlreadyStartedError:
            await self._check_same(id, name, start)
        except RPCError as error:
            raise Unavailable(f"Temporal did not start run {id}: {error.message}") from None
        return id

    async def _check_same(self, id: str, name: str, start: wire.Start) -> None:
        earlier_name, earlier = await HistoryReader(self.session.temporal, id).start()
        differences = {
            "agent or flow": earlier_name != name,
            "task": earlier.task != start.task
            or (not earlier.carry and earlier.attachments != start.attachments),
            "caller": earlier.caller != start.caller,
            "fork": earlier.fork != start.fork,
        }
        if differing := [what for what, differs in differences.items() if differs]:
            raise RunConflict(
                f"Run {id} exists with another {' and '.join(differing)}. Use a new id."
            )

    async def check_ended(self, id: str) -> None:
        await HistoryReader(self.session.temporal, id).start()
        description = await self.session.temporal.get_workflow_handle(id).describe()
        if description.status == WorkflowExecutionStatus.RUNNING:
            raise UsageError(f"Run {id} is still open. Steer it with send(), or wait for it.")
