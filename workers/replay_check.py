"""Whether an app's code can take over the runs that are open."""

from __future__ import annotations

from collections.abc import AsyncIterator

from temporalio.api.enums.v1 import VersioningBehavior
from temporalio.client import Client, WorkflowHistory
from temporalio.service import RPCError
from temporalio.worker import Replayer

from surefoot.definitions.app import App
from surefoot.errors import Unavailable
from surefoot.history.reader import HistoryReader
from surefoot.history.stalls import explain_stall
from surefoot.history.summaries import trajectory_of
from surefoot.records.base import Record
from surefoot.records.queries import open_on
from surefoot.records.wire import MEMO_KEY
from surefoot.workflows.run import workflow_for


class Stall(Record):
    run_id: str
    why: str


class Findings(Record):
    replayed: int
    pinned: int
    """Runs that worker versioning keeps on their own build, which new code never meets."""
    stalls: tuple[Stall, ...]
    hazards: tuple[str, ...]


async def check_app(client: Client, app: App, task_queue: str) -> Findings:
    pinned: list[str] = []

    async def histories() -> AsyncIterator[WorkflowHistory]:
        async for listed in client.list_workflows(open_on(task_queue)):
            if MEMO_KEY not in listed.raw_info.memo.fields:
                continue
            # The list lags, and has nothing on versioning.
            handle = client.get_workflow_handle(listed.id)
            run = await handle.describe()
            if (
                run.raw_info.versioning_info.behavior
                == VersioningBehavior.VERSIONING_BEHAVIOR_PINNED
            ):
                pinned.append(run.id)
            elif not run.close_time:
                yield await handle.fetch_history()

    replayer = Replayer(
        workflows=[workflow_for(app)],
        namespace=client.namespace,
        data_converter=client.data_converter,
    )
    replayed, stalls = 0, []
    try:
        async with replayer.workflow_replay_iterator(histories()) as results:
            async for result in results:
                replayed += 1
                if result.replay_failure:
                    id = result.history.workflow_id
                    run = trajectory_of(await HistoryReader(client, id).read(result.history.run_id))
                    stalls.append(
                        Stall(run_id=id, why=explain_stall(str(result.replay_failure), run))
                    )
    except RPCError as error:
        raise Unavailable(f"Temporal did not give the open runs: {error.message}") from None
    return Findings(
        replayed=replayed,
        pinned=len(pinned),
        stalls=tuple(stalls),
        hazards=tuple(app.hazards()),
    )
