"""One `ctx.start` or `ctx.map`."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence, Set
from datetime import timedelta
from itertools import islice
from typing import Any

from temporalio import workflow

from surefoot.activities.children import prepare
from surefoot.activities.dispatch import Activities
from surefoot.definitions.agent import Agent
from surefoot.definitions.context import ChildRun
from surefoot.definitions.flow import Flow, flow_arguments
from surefoot.definitions.starts import check_id, read_task
from surefoot.definitions.target import BaseTarget, check_limits
from surefoot.errors import UsageError
from surefoot.records import events as ev
from surefoot.records import wire
from surefoot.records.base import FORMAT, count, digest
from surefoot.records.children import (
    MAX_MAP_ITEMS,
    MAX_MAP_RESULT_BYTES,
    MAX_OPEN_CHILDREN,
    ChildPlan,
    Inherited,
    Outcome,
    Tally,
)
from surefoot.records.identity import call_digest
from surefoot.records.limits import MAX_NESTING, MAX_TASK_BYTES, Limits
from surefoot.records.results import Result
from surefoot.workflows.children.batches import Batches
from surefoot.workflows.children.launcher import Launcher
from surefoot.workflows.runtime.scope import Scope
from surefoot.workflows.runtime.tasks import is_cancelled, wait_through_cancels
from surefoot.workflows.runtime.waits import waiting

# Temporal gives up on workflow code that computes for two seconds on end.
_ITEMS_READ_AT_ONCE = 1_000
_MOST_NOTED_BYTES = 32_000


class _Child(ChildRun[Any]):
    def __init__(self, id: str, task: asyncio.Task[list[Result[Any]]]) -> None:
        self.id, self._task = id, task

    async def result(self) -> Result[Any]:
        return (await asyncio.shield(self._task))[0]

    async def cancel(self) -> None:
        self._task.cancel()
        await self.result()


class ChildrenStep:
    def __init__(
        self, scope: Scope, path: tuple[str, ...], target: BaseTarget, limits: Limits | None
    ) -> None:
        if not isinstance(target, Agent | Flow):
            raise UsageError(f"A child run is of an agent or a flow. Use ctx.call for {target!r}.")
        check_limits(limits, "a child run")
        if len(scope.run.info.ancestors) >= MAX_NESTING:
            raise UsageError(f"Child runs nest more than {MAX_NESTING} deep at {target.name}.")
        self._scope, self._run, self._path = scope, scope.run, path
        self._target, self._limits = target, limits
        self._guarded_by = scope.tool_guardrails()
        self._step = scope.run.steps.next()
        self._items: list[wire.Item] = []
        self._digests: list[str] = []
        self._results: dict[int, Result[Any]] = {}
        self._given_bytes = self._result_bytes = 0
        self._what = f"a child run of {target.name}"

    async def start(self, task: object, id: str | None) -> ChildRun[Any]:
        self._read(task, "" if id is None else check_id(id))
        if isinstance(self._target, Flow):
            flow_arguments(self._target, self._items[0].task)
        begun = asyncio.Event()

        async def one(launcher: Launcher) -> None:
            (item,) = self._items
            try:
                outcome, tally = await launcher.child(item, begun.set)
            except asyncio.CancelledError:
                if not begun.is_set():
                    raise
                why = f"The wait for run {item.id} was cancelled. That run was left alone."
                outcome = Outcome.without_run(item.id, "cancelled", "cancelled", why)
                tally = Tally.of(outcome)
            self._ended(0, [outcome], tally)

        step = self._launch(lambda: self._take(one, is_map=False))
        step.add_done_callback(lambda _: begun.set())
        try:
            await begun.wait()
        except asyncio.CancelledError:
            step.cancel()
            await wait_through_cancels(step)
            raise
        if step.done():
            step.result()
        return _Child(self._items[0].id, step)

    async def map(
        self, given: Iterable[Any], concurrency: int, id: Callable[[Any], str] | None
    ) -> list[Result[Any]]:
        items = _listed(given)
        if type(concurrency) is not int or not 1 <= concurrency <= MAX_OPEN_CHILDREN:
            raise UsageError(f"concurrency must be a whole number from 1 to {MAX_OPEN_CHILDREN:,}.")
        if not (id is None or callable(id)):
            raise UsageError("ctx.map(id=) takes a function that gives each item's id.")
        self._what = f"{count(len(items), 'child run')} of {self._target.name}"

        async def all_(launcher: Launcher) -> None:
            await Batches(launcher, self._items, self._ended).run(concurrency)

        async def work() -> list[Result[Any]]:
            for index, item in enumerate(items):
                if index and not index % _ITEMS_READ_AT_ONCE:
                    await workflow.sleep(timedelta(milliseconds=1), summary="Read more items")
                self._read(item, check_id(id(item)) if id else "")
            repeated, times = Counter(item.id for item in self._items).most_common(1)[0]
            if repeated and times > 1:
                raise UsageError(f"{times} items have the id {repeated!r}. Give each its own.")
            results = await self._take(all_, is_map=True)
            if is_cancelled():
                raise asyncio.CancelledError
            return results

        return await self._launch(work) if items else []

    def _read(self, given: object, id: str) -> None:
        task, images, files = read_task(self._target, given)
        self._items.append(item := wire.Item(id=id, task=task, images=images, files=files))
        self._digests.append(call_digest(id, item.model_dump(mode="json", exclude_defaults=True)))
        self._given_bytes += len(item.model_dump_json().encode())
        if self._given_bytes > MAX_TASK_BYTES:
            raise UsageError(
                f"The tasks of {self._what} have over {MAX_TASK_BYTES:,} bytes. Pass ids or "
                "links, and look up the rest in each child."
            )

    def _launch(self, work: Callable[[], Any]) -> asyncio.Task[list[Result[Any]]]:
        steps = self._run.children.steps
        task: asyncio.Task[list[Result[Any]]] = self._run.lifecycle.launch(
            work, lambda: f"step {self._step}, waiting for {self._what}"
        )
        steps.add(task)
        task.add_done_callback(steps.remove)
        return task

    async def _take(
        self, work: Callable[[Launcher], Awaitable[None]], *, is_map: bool
    ) -> list[Result[Any]]:
        run, name, step, path = self._run, self._target.name, self._step, self._path
        await run.scheduler.record_local_turns()
        await run.pauses.before_step(step, path)
        key = digest(" ".join([name, str(is_map), *self._digests]))
        earlier = run.fork.children(key)
        given = self._items

        def with_ids(stem: str) -> list[wire.Item]:
            ids = (f"{stem}-{n}" if is_map else stem for n in range(len(given)))
            return [
                item if item.id else item.model_copy(update={"id": id})
                for item, id in zip(given, ids, strict=True)
            ]

        fresh = ChildPlan(
            stem=f"{name.replace(' ', '-')}-{run.stable_id(step, key)[:12]}",
            cautions=run.fork.cautions_for_children(),
        )
        self._items = with_ids(earlier.plan.stem if earlier else fresh.stem)
        conversation = run.children.begin_claiming()
        is_first, ledger = not run.children.tally, dict(run.ledger.entries)
        sift = run.sources.sifter(self._scope)

        async def look(on: Activities) -> wire.Prepared:
            own = await run.archive.all_writes(on, ledger) if is_first else ()
            prepared = await prepare(
                on.client,
                on.app,
                name,
                step=step,
                fresh=fresh,
                earlier=earlier,
                ids=[item.id for item in self._items],
                execution=run.info.execution,
                conversation=conversation,
                unclaimed=(*run.ledger.inherited, *own) if is_first else (),
            )
            trusted = await sift(on, [item.task for item in given])
            return prepared.model_copy(update={"trusted": trusted and tuple(trusted)})

        plan = await run.scheduler.call_local(
            look, wire.Prepared, summary=f"Prepare {name}", id=run.check_id(step, key)
        )
        if not plan.plan:
            raise UsageError(plan.refusal)
        for index, trusted in enumerate(plan.trusted or ()):
            self._items[index] = self._items[index].model_copy(update={"trusted": trusted})
        run.children.add(Tally())
        only = None if is_map else self._items[0].id
        self._what = f"the child run {only}" if only else self._what
        about: dict[str, Any] = {"path": path, "step": step}
        run.note(
            ev.ChildrenStarted(
                name=name, run_id=only, count=len(given), key=key, plan=plan.plan, **about
            )
        )
        try:
            with waiting(run, "child", self._what, until=None, **about):
                if not run.fork.sleepless:
                    start = self._start(plan.plan, conversation)
                    await work(Launcher(run, self._scope.budgets, name, plan.plan, start))
                elif earlier:
                    self._ended(0, earlier.outcomes, sum(map(Tally.of, earlier.outcomes), Tally()))
                else:
                    raise UsageError(f"The recording does not have {self._what} with this task.")
        finally:
            run.note(ev.ChildrenFinished(**about))
        return [self._results[index] for index in range(len(given))]

    def _start(self, plan: ChildPlan, conversation: str) -> wire.Start:
        run = self._run
        return wire.Start(
            surefoot=FORMAT,
            caller=run.info.caller,
            limits=self._limits.overrides() if self._limits else {},
            traceparent=run.observer.traceparent() if run.observer else None,
            ancestors=(*run.info.ancestors, run.id),
            ancestor_names=(
                *run.info.ancestor_names,
                workflow.info().workflow_type,
                *self._path,
                *self._scope.receivers,
            ),
            inherited=Inherited(
                stem=plan.stem,
                conversation=conversation,
                cautions=plan.cautions,
                deadline=run.lifecycle.deadline,
                capped_in_dollars=any(b.max_cost_usd is not None for b in self._scope.budgets),
                guarded_by=self._guarded_by,
                withholds_text=self._scope.withholds_text,
            ),
        )

    def _ended(self, first: int, outcomes: Sequence[Outcome], tally: Tally) -> None:
        size = sum(len(each.model_dump_json().encode()) for each in outcomes)
        self._result_bytes += size
        self._run.children.add(tally)
        ended = ev.ChildrenEnded(
            path=self._path,
            step=self._step,
            tally=tally,
            first=first,
            outcomes=tuple(outcomes),
            tainted=any(each.trusted is not None for each in outcomes),
        )
        if self._result_bytes > _MOST_NOTED_BYTES:
            self._run.sources.see(ended)
            ended = ended.model_copy(update={"outcomes": ()})
        self._run.note(ended)
        self._run.visibility.refresh()
        if self._result_bytes > MAX_MAP_RESULT_BYTES:
            raise UsageError(
                f"The results of {self._what} have over {MAX_MAP_RESULT_BYTES:,} bytes. Have each "
                "child store its work, and return an id."
            )
        restore = self._target.definition.signature.returns.restore
        self._results.update(enumerate((each.result(restore) for each in outcomes), first))


def _listed(items: Iterable[Any]) -> list[Any]:
    # A set's order differs on replay, and the others would be taken apart.
    if isinstance(items, str | bytes | Mapping | Set) or not isinstance(items, Iterable):
        raise UsageError(f"ctx.map takes a list of items, not a {type(items).__name__}.")
    listed = list(islice(items, MAX_MAP_ITEMS + 1))
    if len(listed) > MAX_MAP_ITEMS:
        raise UsageError(
            f"ctx.map takes at most {MAX_MAP_ITEMS:,} items. Map one part at a time, with a "
            "ctx.checkpoint between the parts."
        )
    return listed
