"""`StrategySupport`, as a run provides it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

from surefoot.approvals import policy
from surefoot.definitions.context import Context, Reply, StrategySupport
from surefoot.definitions.tool import Tool
from surefoot.records.base import JsonObject, call_text, checked_json
from surefoot.records.messages import Message
from surefoot.workflows.gates.loops import looping_call
from surefoot.workflows.runtime.checkpoints import Checkpoints
from surefoot.workflows.tools.tool_turn import with_pager

if TYPE_CHECKING:
    from surefoot.workflows.context import RunContext

T = TypeVar("T")


class RunSupport(StrategySupport):
    def __init__(self, context: RunContext) -> None:
        self._context, self._run = context, context.scope.run
        self._max_repeats = context.scope.limits.max_repeats

    @property
    def _checkpoints(self) -> Checkpoints | None:
        return self._context.checkpoints

    def offered(self) -> tuple[Tool[..., Any], ...]:
        return with_pager(self._context.agent.tools, self._context.transcript)

    async def gate_setbacks(self, setbacks: Mapping[str, str]) -> None:
        run, most = self._run, self._max_repeats
        # The ledger also has the writes of task steps and sub-agents, which no plan shows.
        writes = await run.archive.distinct_writes()
        culprit = self._context.loop_gate.recurring(setbacks, writes, most)
        if culprit and run.patches.applies("strategy-gates"):
            why = f"The model met the same setback {most} times, with no new write between."
            self.stop_loop(why, setbacks[culprit])

    def looping_call(self, path: Sequence[tuple[Reply[Any], Sequence[Message]]]) -> str | None:
        tools = self._context.agent.tools
        call = looping_call(
            [(reply.calls, results) for reply, results in path],
            self._max_repeats,
            polls=[tool.name for tool in tools if tool.definition.spec.polls],
            writes=[tool.name for tool in tools if tool.effect != "read"],
        )
        if call and self._run.patches.applies("strategy-gates"):
            return call_text(call.name, call.args)
        return None

    def stop_loop(self, why: str, stuck_at: str) -> NoReturn:
        self._run.lifecycle.stop("loop", why, stuck_at)

    async def validate_all(
        self, calls: Sequence[tuple[str, JsonObject, Collection[str]]]
    ) -> list[tuple[str, ...]]:
        if not calls:
            return []
        given = [
            (
                self._context.find_tool(tool).definition.signature.arguments,
                checked_json(args, f"A call of {tool}"),
                skip,
            )
            for tool, args, skip in calls
        ]

        async def each(_: object) -> policy.AllChecked:
            found = [await policy.check(shape, args, ignoring=skip) for shape, args, skip in given]
            return policy.AllChecked(each=tuple(found))

        what = calls[0][0] if len(calls) == 1 else "the plan"
        check = partial(
            self._run.scheduler.call_local, each, policy.AllChecked, summary=f"Check {what}"
        )
        checked = await self._run.lifecycle.launch(check, lambda: f"checking {what}")
        return [one.problems for one in checked.each]

    @property
    def resumed(self) -> bool:
        return self._checkpoints is not None and self._checkpoints.resumed

    def progress(self, fresh: T) -> T:
        return self._checkpoints.progress(fresh) if self._checkpoints else fresh

    def nest(self, part: Context, strategy: object = None) -> Context:
        if self._checkpoints:
            cast("RunContext", part).attach(self._checkpoints.nest(), strategy)
        return part

    def checkpoint_due(self) -> bool:
        return self._checkpoints is not None and self._checkpoints.due()

    async def checkpoint(self) -> None:
        if self._checkpoints:
            await self._checkpoints.take_progress()
