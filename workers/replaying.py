"""Whether an app's code can take over the runs that are open."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator

from temporalio.api.enums.v1 import VersioningBehavior
from temporalio.client import Client, WorkflowHistory
from temporalio.service import RPCError
from temporalio.worker import Replayer

from surefoot.definitions.app import App
from surefoot.definitions.discovery import hazards
from surefoot.definitions.flow import Flow
from surefoot.errors import Unavailable
from surefoot.records.base import Record, one_line
from surefoot.records.queries import open_on
from surefoot.records.wire import MEMO_KEY
from surefoot.workflows.run import workflow_for

_MESSAGE = re.compile(r'Failure \{ message: "((?:[^"\\]|\\.)*)"')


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
                    why = explain_stall(str(result.replay_failure))
                    stalls.append(Stall(run_id=result.history.workflow_id, why=why))
    except RPCError as error:
        raise Unavailable(f"Temporal did not give the open runs: {error.message}") from None
    flows = [member.target for member in app.members.values() if isinstance(member.target, Flow)]
    return Findings(
        replayed=replayed,
        pinned=len(pinned),
        stalls=tuple(stalls),
        hazards=tuple(hazard for flow in flows for hazard in hazards(flow)),
    )


def explain_stall(failure: str) -> str:
    """One sentence from a failed workflow task, which Temporal may give as a dump of its state."""
    quoted = _MESSAGE.search(failure)
    said = re.sub(r"\\(.)", r"\1", quoted[1].replace("\\n", " ")) if quoted else failure
    _, diverged, detail = said.partition("Nondeterminism error: ")
    if diverged:
        said = f"The code now makes other calls than the run has on record ({detail})"
    return one_line(said.removeprefix("Unreplayable: "), 500).rstrip(".") + "."
