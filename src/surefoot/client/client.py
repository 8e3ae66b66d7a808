"""Starting runs and finding them."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from temporalio.client import Client as TemporalClient
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from surefoot.activities.history import History
from surefoot.client import listing
from surefoot.client.run import Run
from surefoot.client.starts import check_id, make_start
from surefoot.definitions.agent import Agent, Target
from surefoot.definitions.flow import Flow
from surefoot.errors import RunConflict, Unavailable
from surefoot.records import wire
from surefoot.records.base import one_line
from surefoot.records.limits import Limits
from surefoot.records.messages import Message
from surefoot.records.payloads import pack
from surefoot.records.requests import Request
from surefoot.records.results import RunSummary, State
from surefoot.workers.telemetry import current_traceparent
from surefoot.workers.throttling import waiting_out_throttling
from surefoot.workflows.display import plain

if TYPE_CHECKING:
    from surefoot.definitions.app import App
    from surefoot.workers.connection import Connection

T = TypeVar("T")

Earlier = Iterable[Message | Mapping[str, Any]]


class Client:
    """The runs of one task queue. Get one from `surefoot.connect` or `surefoot.serve`."""

    def __init__(
        self, temporal: TemporalClient, task_queue: str, *, ui_url: str | None = None
    ) -> None:
        self.temporal = temporal
        self._temporal = waiting_out_throttling(temporal)
        self.task_queue = task_queue
        self.ui_url = ui_url
        self._served: App | None = None
        """What a worker on this same Temporal client serves."""
        self._connection: Connection | None = None

    @overload
    async def start(
        self,
        target: Agent[T] | Flow[..., T],
        task: object = None,
        *,
        id: str | None = None,
        caller: object = None,
        limits: Limits | None = None,
        follows: str | None = None,
        history: Earlier | None = None,
    ) -> Run[T]: ...
    @overload
    async def start(
        self,
        target: str,
        task: object = None,
        *,
        id: str | None = None,
        caller: object = None,
        limits: Limits | None = None,
        follows: str | None = None,
        history: Earlier | None = None,
    ) -> Run[Any]: ...
    async def start(
        self,
        target: Target | str,
        task: object = None,
        *,
        id: str | None = None,
        caller: object = None,
        limits: Limits | None = None,
        follows: str | None = None,
        history: Earlier | None = None,
    ) -> Run[Any]:
        """Start a run, or return the one that already has this id.

        Args:
            target: An agent, a flow, or the name of one.
            task: For an agent, a string or a list of strings and images. For a flow, its
                argument, or a dict of them.
            id: Makes starting safe to repeat.
            caller: A JSON object that says whom the run acts for. Models never see it.
            limits: Overrides the fields that it sets.
            follows: The id of an ended run, to take over its conversation and its writes.
            history: Earlier messages, Surefoot's own or OpenAI-style.
        """
        known = self._served.target(target) if self._served and isinstance(target, str) else None
        start = make_start(known or target, task, caller, limits, follows, history)
        return await self._start(known or target, start, id)

    async def _start(self, target: Target | str, start: wire.Start, id: str | None) -> Run[Any]:
        name = target if isinstance(target, str) else target.name
        id = f"{name.replace(' ', '-')}-{secrets.token_hex(6)}" if id is None else check_id(id)
        if start.follows:
            await self.get(start.follows)._check_ended()
        start = start.model_copy(update={"traceparent": current_traceparent()})
        card = wire.Card.of(start.task, start.caller)
        try:
            await self._temporal.start_workflow(
                name,
                pack(start),
                id=id,
                task_queue=self.task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                memo={wire.MEMO_KEY: pack(card)},
                static_summary=None if start.task is None else plain(one_line(card.task, 90)),
                request_eager_start=self._served is not None and name in self._served.members,
            )
        except WorkflowAlreadyStartedError:
            await self._check_same(id, name, start)
        except RPCError as error:
            raise Unavailable(f"Temporal did not start run {id}: {error.message}") from None
        return Run(self, id, None if isinstance(target, str) else target._signature.returns)

    async def _check_same(self, id: str, name: str, start: wire.Start) -> None:
        earlier_name, earlier = await History(self._temporal, id).start()
        differences = {
            "agent or flow": earlier_name != name,
            "task": earlier.task != start.task
            or (not earlier.carry and earlier.images != start.images),
            "caller": earlier.caller != start.caller,
            "fork": earlier.fork != start.fork,
        }
        if differing := [what for what, differs in differences.items() if differs]:
            raise RunConflict(
                f"Run {id} exists with another {' and '.join(differing)}. Use a new id."
            )

    def get(self, id: str) -> Run[Any]:
        """The run with this id. If there is none, using it raises `RunNotFound`."""
        return Run(self, check_id(id))

    async def runs(
        self,
        name: str | None = None,
        *,
        state: State | Sequence[State] | None = None,
        caller: Mapping[str, Any] | None = None,
        limit: int | None = 100,
    ) -> list[RunSummary]:
        """Runs, newest first. `caller` matches those whose caller has all its keys and values."""
        return await listing.runs(self._temporal, self.task_queue, name, state, caller, limit)

    async def pending(self, *, caller: Mapping[str, Any] | None = None) -> list[Request]:
        """The inbox: the open requests of all runs, oldest first."""
        waiting = await self.runs(state="waiting", caller=caller, limit=None)
        requests = [request for run in waiting for request in run.pending]
        return sorted(requests, key=lambda request: request.requested_at)

    async def has_worker(self) -> bool:
        """Whether a worker has polled the task queue lately."""
        return self._served is not None or await listing.polled(self._temporal, self.task_queue)

    async def close(self) -> None:
        """Let go of the embedded server, if this client uses it. Ending the process does too."""
        if self._connection:
            await self._connection.close()
