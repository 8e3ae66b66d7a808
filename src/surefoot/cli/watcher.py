"""Watching a run to its end: showing its progress, and having its requests decided."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from surefoot.cli import NOT_COMPLETED
from surefoot.cli.diagnostics import wait_until_idle, warn_of_problems
from surefoot.cli.interrupts import first_of
from surefoot.cli.keyboard import has_keyboard
from surefoot.cli.options import Decider
from surefoot.cli.prompts import ask, may_decide
from surefoot.cli.render.progress import Progress
from surefoot.cli.render.requests import commands_for, show_commands, show_request
from surefoot.client.run import Run
from surefoot.records import events as ev
from surefoot.records.requests import Request
from surefoot.records.trajectory import Trajectory

Approve = Callable[[Run[Any], Request], Awaitable[object]]


class RunWatcher:
    """Shows a run, and has its requests decided: by `approve`, by the `decider`, or by others."""

    def __init__(
        self,
        run: Run[Any],
        progress: Progress,
        *,
        decider: Decider | None = None,
        approve: Approve | None = None,
    ) -> None:
        self.run = run
        self.progress = progress
        self._decider = decider if has_keyboard() else None
        self._approve = approve
        self._open: dict[str, Request] = {}
        self._changed = asyncio.Condition()

    async def watch(self) -> Trajectory:
        settled = await self._settled()
        with self.progress:
            await first_of(
                self._read_events(settled),
                first_of(self._handle_requests(), warn_of_problems(self.run)),
            )
        return await self.run.trajectory()

    async def _settled(self) -> set[str]:
        """The requests that are history, decisions that waited for this worker included."""
        run = self.run
        trajectory = await run.trajectory()
        if trajectory.pending and run.session.served:
            await wait_until_idle(run)
            trajectory = await run.trajectory()
        decided = (each for each in trajectory.decisions if isinstance(each, ev.ApprovalDecided))
        return {each.request.id for each in decided}

    async def _read_events(self, settled: set[str]) -> None:
        async with aclosing(self.run.events()) as events:
            async for event in events:
                self.progress.on_event(event)
                match event:
                    case (
                        ev.ApprovalRequested(request=request)
                        | ev.ApprovalEscalated(request=request)
                        | ev.DecisionCounted(request=request)
                    ):
                        if request.id not in settled:
                            self._open[request.id] = request
                    case ev.ApprovalDecided(request=request):
                        self._open.pop(request.id, None)
                    case _:
                        continue
                async with self._changed:
                    self._changed.notify_all()

    async def _handle_requests(self) -> None:
        """One request at a time, and each again if someone edits it or it escalates."""
        seen: set[tuple[str, int, bool]] = set()

        def version(request: Request) -> tuple[str, int, bool]:
            return request.id, request.revision, request.escalated

        def unseen() -> Request | None:
            return next((r for r in self._open.values() if version(r) not in seen), None)

        while True:
            await self._until(unseen)
            if request := unseen():
                seen.add(version(request))
                await self._present(request)

    async def _present(self, request: Request) -> None:
        progress, screen = self.progress, self.progress.screen
        progress.show(screen.line)
        progress.show(partial(show_request, screen, request))
        if self._approve and request.kind == "approval":
            await self._approve(self.run, request)
            return

        def is_stale() -> bool:
            now = self._open.get(request.id)
            return now is None or now.revision != request.revision

        if self._decider and may_decide(self._decider, request):
            with progress.paused(), suppress(EOFError):
                screen.say((f"Or, from anywhere: {commands_for(request)[0]}", "dim"))
                await first_of(ask(screen, self._decider, self.run, request), self._until(is_stale))
                if request.quorum == 1 or is_stale():
                    return
        screen.say("The run waits. Decide in another terminal:")
        show_commands(screen, request)
        screen.line()

    async def _until(self, condition: Callable[[], object]) -> None:
        async with self._changed:
            await self._changed.wait_for(condition)


def exit_status(trajectory: Trajectory) -> int:
    return 0 if trajectory.state == "completed" else NOT_COMPLETED
