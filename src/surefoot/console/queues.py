"""The task queues that a console covers. A run of any other is not found."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from temporalio.client import WorkflowExecutionDescription
from temporalio.service import RPCError, RPCStatusCode

from surefoot.client.client import Client
from surefoot.client.run import Run
from surefoot.errors import RunNotFound, Unavailable, UsageError


@dataclass(frozen=True)
class Located:
    client: Client
    run: Run[Any]
    described: WorkflowExecutionDescription

    @property
    def version(self) -> str:
        """Changes with the run's history, and costs far less than reading it."""
        return f"{self.described.run_id}.{self.described.history_length}"


class Queues:
    def __init__(self, client: Client, names: Sequence[str]) -> None:
        if isinstance(names, str) or not all(name.strip() for name in names):
            raise UsageError('Give the task queues as a list of names, such as ["payouts"].')
        self.temporal = client.session.temporal
        self._any = client
        self._clients = {name: _beside(client, name) for name in names or [client.task_queue]}

    def __iter__(self) -> Iterator[Client]:
        return iter(self._clients.values())

    def __getitem__(self, name: str) -> Client:
        if name not in self._clients:
            known = ", ".join(self._clients)
            raise UsageError(f"This console has no task queue {name!r}. It has: {known}.")
        return self._clients[name]

    async def locate(self, run_id: str) -> Located:
        id = self._any.get(run_id).id
        try:
            described = await self.temporal.get_workflow_handle(id).describe()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise Unavailable(f"Temporal did not answer: {error.message}") from None
        else:
            if client := self._clients.get(described.task_queue):
                return Located(client, client.get(id), described)
        raise RunNotFound(f"There is no run {id!r} here.")


def _beside(client: Client, task_queue: str) -> Client:
    if task_queue == client.task_queue:
        return client
    other = Client(client.temporal, task_queue, ui_url=client.ui_url)
    other.session.isolation = client.session.isolation
    return other
