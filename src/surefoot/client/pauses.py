"""Pausing and resuming."""

from __future__ import annotations

from contextlib import suppress

from temporalio.service import RPCError

from surefoot.client.base import Session
from surefoot.controls.wake import wake
from surefoot.definitions.target import BaseTarget
from surefoot.definitions.tool import Tool
from surefoot.definitions.tool_definition import check_name
from surefoot.errors import UsageError
from surefoot.history.memos import listed
from surefoot.history.reader import HistoryReader, is_open
from surefoot.records.base import valid_text
from surefoot.records.controls import Intervention, Pause
from surefoot.records.queries import open_on
from surefoot.records.wire import PAUSE_SIGNAL

_MOST_PAUSED_RUNS = 1000
_LONGEST = {"by": 200, "reason": 1000}


def intervention(by: str, reason: str) -> Intervention:
    for what, text in {"by": by, "reason": reason}.items():
        if not isinstance(text, str) or len(text) > _LONGEST[what]:
            raise UsageError(f"`{what}` takes a text of up to {_LONGEST[what]:,} characters.")
    return Intervention(by=valid_text(by), reason=valid_text(reason))


def scope_of(name: BaseTarget | str | None, tool: Tool[..., object] | str | None) -> Pause:
    if isinstance(tool, Tool) and tool.effect == "read":
        raise UsageError(
            f"A pause holds writes, and {tool.name} is a read. Pause its agent's runs."
        )
    named = {"name": getattr(name, "name", name), "tool": getattr(tool, "name", tool)}
    for what, each in zip(("an agent or a flow", "a tool"), named.values(), strict=True):
        if each is not None:
            check_name(each, what)
    return Pause.model_validate(named)


async def pause(session: Session, task_queue: str, scope: Pause, who: Intervention) -> Pause:
    return await session.controls.pauses(task_queue).pause(scope.model_copy(update=dict(who)))


async def resume(
    session: Session, task_queue: str, scope: Pause, who: Intervention
) -> Pause | None:
    lifted = await session.controls.pauses(task_queue).resume(scope, who)
    # Also if nothing was lifted, so that a resume that was cut short can be made again.
    held = [
        id
        async for id, memo in listed(session.temporal, open_on(task_queue))
        if memo and any(wait.kind == "pause" for wait in memo.waits)
    ]
    await wake(session.temporal, {*held, *filter(None, [scope.run_id])})
    return lifted


async def pause_run(session: Session, id: str, who: Intervention) -> Pause:
    task_queue = await _task_queue(session, id)
    if not await is_open(session.temporal, id):
        raise UsageError(f"Run {id} has ended, so there is nothing to pause.")
    await _make_room(session, task_queue)
    pauses, wanted = session.controls.pauses(task_queue), Pause(run_id=id, **dict(who))

    async def tell_the_run() -> None:
        with suppress(RPCError):
            await session.temporal.get_workflow_handle(id).signal(PAUSE_SIGNAL)

    return await pauses.pause(wanted, meanwhile=tell_the_run)


async def resume_run(session: Session, id: str, who: Intervention) -> Pause | None:
    return await resume(session, await _task_queue(session, id), Pause(run_id=id), who)


async def _make_room(session: Session, task_queue: str) -> None:
    pauses = session.controls.pauses(task_queue)
    of_runs = [each for each in (await pauses.read()).in_force if each.run_id]
    if len(of_runs) < _MOST_PAUSED_RUNS:
        return
    ended = [each for each in of_runs if not await is_open(session.temporal, each.run_id or "")]
    for each in ended:
        await pauses.resume(each, Intervention(reason="The run has ended."))
    if not ended:
        raise UsageError(
            f"{_MOST_PAUSED_RUNS:,} runs are paused one by one, which is the limit. "
            "Pause their agent or flow, a tool, or the task queue."
        )


async def _task_queue(session: Session, id: str) -> str:
    await (history := HistoryReader(session.temporal, id)).start()
    return history.queue
