"""The record of what people have done to a task queue's runs."""

from __future__ import annotations

from datetime import datetime, timedelta

from temporalio.client import Client

from surefoot.controls.log import Log
from surefoot.controls.segmented_log import SegmentedLog, State
from surefoot.records.base import Json, digest
from surefoot.records.controls import Operation
from surefoot.records.payloads import unpack

_LATEST_KEPT = 200
_KEPT_FOR_A_RUN = timedelta(days=400)


class _Latest(State):
    operations: list[Operation] = []

    def apply(self, entry: Json, at: datetime) -> None:
        self.operations.append(Operation.model_validate(entry | {"at": at}))
        del self.operations[:-_LATEST_KEPT]


class Operations:
    """Each run that someone has acted on has a log, and the task queue keeps the latest of all."""

    def __init__(self, client: Client, task_queue: str) -> None:
        self._client = client
        self._latest = SegmentedLog(client, f"surefoot-operations-{digest(task_queue)}", _Latest)

    async def add(self, operation: Operation) -> None:
        await self._latest.append(operation)

    async def latest(self) -> list[Operation]:
        return list((await self._latest.read()).operations)

    async def add_to_run(self, run_id: str, operation: Operation) -> None:
        """It takes the place of an earlier entry with the same id."""
        log = self._log(run_id)
        while not (
            await log.append(operation) or await log.create(operation, keep=_KEPT_FOR_A_RUN)
        ):
            pass

    async def of_run(self, run_id: str) -> list[Operation]:
        contents = await self._log(run_id).read()
        entries = contents.entries if contents else []
        found = (unpack(Operation, raw).model_copy(update={"at": at}) for raw, at in entries)
        return list({operation.id: operation for operation in found}.values())

    def _log(self, run_id: str) -> Log:
        return Log(self._client, f"surefoot-run-operations-{digest(run_id)}")
