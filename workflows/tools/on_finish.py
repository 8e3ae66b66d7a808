"""`on_finish`: the tool that is told how a run ended.

It is no step and no write of the run, so no result, fork or retry depends on what becomes of it.
"""

from __future__ import annotations

import asyncio
from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import FailureError

from surefoot.definitions.app import App
from surefoot.errors import Unavailable
from surefoot.records.events import OnFinishCalled
from surefoot.records.specs import ToolSpec
from surefoot.records.wire import NO_STEP, Ending, Notes, ToolInput
from surefoot.workflows.runtime.outages import Retry
from surefoot.workflows.runtime.state import RunState
from surefoot.workflows.tools.activity import as_later, attempt, explain


def declared(app: App, name: str) -> ToolSpec | None:
    target = app.target(name)
    return target.on_finish.definition.spec if target and target.on_finish else None


async def call(run: RunState, spec: ToolSpec, ending: Ending) -> None:
    # First, so that the tool finds the whole run in the history, and a termination loses no result.
    with suppress(Unavailable):
        await run.scheduler.write(Notes(events=ending.notes, ending=ending))
    asked = ToolInput(
        step=NO_STEP,
        action="on_finish",
        owner=workflow.info().workflow_type,
        tool=spec.name,
        routed=bool(spec.task_queue),
        args={"result": ending.model_dump(mode="json", exclude={"transcript", "notes"})},
        effect=spec.effect,
        caller=run.info.caller,
        key=run.stable_id("on_finish"),
        execution=run.info.execution if spec.once else None,
        run_queue=spec.task_queue and workflow.info().task_queue,
        ancestors=run.info.ancestors,
        ancestor_names=run.info.ancestor_names,
    )
    run.note(OnFinishCalled(tool=spec.name, error=await _error_of(run, asked, spec)))


async def _error_of(run: RunState, asked: ToolInput, spec: ToolSpec) -> str | None:
    with Retry(run, f"the tool {spec.name}", NO_STEP, ()) as retry:
        while True:
            try:
                outcome = await attempt(run, asked, spec, None)
            except FailureError as failure:
                if not (later := as_later(failure, spec, asked.earlier_attempts)):
                    return f"{explain(failure, spec)}."
                outcome = later
            except asyncio.CancelledError:
                return "Temporal cancelled the call."
            if outcome.status != "later" or not await retry.wait_after(asked, outcome, spec):
                break
            asked = asked.model_copy(update={"earlier_attempts": outcome.attempts})
    if outcome.status == "reset":
        return "The run was reset, so the call may have been made before. It was not repeated."
    return None if outcome.status == "ok" else outcome.error or "The tool refused."
