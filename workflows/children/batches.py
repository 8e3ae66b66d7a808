"""A map's items run in batch workflows, so that no one history has events for all of them.

The parent shares out the slots of `concurrency`. A batch that runs low on items says so, and its
slots go to the next, so a slow item holds up no later batch.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from temporalio import workflow

from surefoot.errors import SurefootError
from surefoot.records import wire
from surefoot.records.base import Json
from surefoot.records.children import Outcome, Tally
from surefoot.workflows.children import signals
from surefoot.workflows.children.launcher import Launcher
from surefoot.workflows.runtime.state import RunState
from surefoot.workflows.runtime.tasks import spawn, wait_through_cancels

_BATCH_ITEMS = 100
# Each report adds events to the parent, so a batch first sees whether it is about to end.
_BEFORE_A_REPORT = timedelta(milliseconds=500)


@dataclass
class _Batch:
    first: int
    items: Sequence[wire.Item]
    unfinished: int
    id: str = ""
    slots: int = 0
    begun: asyncio.Event = field(default_factory=asyncio.Event)


class Batches:
    """The parent's side. `ended` gets each batch's first index, its outcomes and its tally."""

    def __init__(
        self,
        launcher: Launcher,
        items: Sequence[wire.Item],
        ended: Callable[[int, list[Outcome], Tally], None],
    ) -> None:
        self._launcher, self._run, self._ended = launcher, launcher.run, ended
        parts = ((at, items[at : at + _BATCH_ITEMS]) for at in range(0, len(items), _BATCH_ITEMS))
        self._batches = [_Batch(at, part, len(part)) for at, part in parts]
        self._tasks: list[asyncio.Task[None]] = []
        self._changed = asyncio.Event()
        self._error: Exception | None = None

    async def run(self, concurrency: int) -> None:
        try:
            while any(batch.unfinished for batch in self._batches):
                self._changed.clear()
                for batch, slots in self._shares(concurrency):
                    self._give(batch, slots)
                await self._changed.wait()
                self._run.lifecycle.check_open()
                if self._error:
                    raise self._error
        except (Exception, asyncio.CancelledError):
            for task in self._tasks:
                task.cancel()
            for task in self._tasks:
                await wait_through_cancels(task)
            raise

    def _shares(self, left: int) -> Iterator[tuple[_Batch, int]]:
        for batch in self._batches:
            left -= (slots := min(batch.unfinished, left))
            if slots > batch.slots:
                yield batch, slots

    def _give(self, batch: _Batch, slots: int) -> None:
        async def tell() -> None:
            await batch.begun.wait()
            await signals.send(batch.id, signals.Slots(count=slots))

        work = tell() if batch.slots else self._see_through(batch)
        batch.slots = slots
        self._tasks.append(spawn(work))

    async def _see_through(self, batch: _Batch) -> None:
        try:
            await self._execute(batch)
        except Exception as error:
            self._error = self._error or error
        finally:
            self._run.children.batches.pop(batch.id, None)
            self._set_unfinished(batch, 0)

    async def _execute(self, batch: _Batch) -> None:
        launcher, ending = self._launcher, None
        work = wire.Batch(
            items=tuple(batch.items),
            slots=batch.slots,
            plan=launcher.plan,
            is_last=batch is self._batches[-1],
        )
        start = launcher.common.model_copy(update={"batch": work})
        while not ending:  # Its id can be taken after a reset.
            batch.id = f"{launcher.plan.stem}-batch-{workflow.uuid4().hex[:8]}"
            self._run.children.batches[batch.id] = partial(self._set_unfinished, batch)
            batch.begun.clear()
            ending = await launcher.execute(batch.id, start, batch.begun.set)
        outcomes = [Outcome.model_validate(each) for each in ending.output or ()]
        self._ended(batch.first, outcomes, ending.children or Tally())
        if ending.status != "completed":
            raise SurefootError(
                f"The batch {batch.id} of a map of {launcher.name} {ending.status}. {ending.why}"
            )

    def _set_unfinished(self, batch: _Batch, count: int) -> None:
        batch.unfinished = min(batch.unfinished, count)
        self._changed.set()


async def run_batch(run: RunState, start: wire.Start, batch: wire.Batch) -> Json:
    """The body of a batch workflow. It is a run like any other, but that no list shows."""
    common = start.model_copy(update={"batch": None, "carry": None})
    name, budgets = workflow.info().workflow_type, [run.budget, run.allowance.budget]
    launcher, running = Launcher(run, budgets, name, batch.plan, common), run.lifecycle.flights

    async def one(item: wire.Item) -> Json:
        outcome, tally = await launcher.child(item)
        run.children.add(tally)
        return outcome.model_dump(mode="json", exclude_defaults=True)

    tasks = []
    for item in batch.items:
        await workflow.wait_condition(lambda: len(running) < max(batch.slots, run.children.slots))
        tasks.append(run.lifecycle.launch(partial(one, item), partial("run {}".format, item.id)))
    held = min(len(tasks), max(batch.slots, run.children.slots))
    while running and not batch.is_last and run.allowance.parent:
        await workflow.wait_condition(lambda held=held: len(running) <= held * 3 // 4)  # type: ignore[misc]
        with suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: not running, timeout=_BEFORE_A_REPORT, timeout_summary="Let items end"
            )
        if held := len(running):
            await signals.send(run.allowance.parent, signals.Unfinished(child=run.id, count=held))
    return await asyncio.gather(*tasks)
