"""A run's sources, and the tracing of its calls in the activities that check them."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any

from surefoot.approvals.policy import CheckedCall, Ruling
from surefoot.definitions.app import App
from surefoot.provenance.passing import trusted_parts
from surefoot.provenance.sources import Sources, room_for, source, within
from surefoot.provenance.tracing import Tracer, edited_values
from surefoot.provenance.values import parts
from surefoot.records.base import Json, JsonObject, to_text
from surefoot.records.provenance import Source
from surefoot.records.requests import Decision, Request
from surefoot.records.wire import RunSetup, Start
from surefoot.workflows.runtime.parts import Part

if TYPE_CHECKING:
    from surefoot.workflows.runtime.scope import Scope
    from surefoot.workflows.tools.call import Call

_ADVICE = "Get it from a trusted tool or from the user, and pass it exactly as it stands there."


class RunSources(Sources, Part):
    """A deploy can alter these, so the run's course may depend on them only through a check."""

    def __init__(self, app: App) -> None:
        tools = [tool for member in app.members.values() for tool in member.tools.values()]
        super().__init__({tool.name for tool in tools if tool.definition.spec.untrusted})
        self._app = app

    def restore(self, start: Start, setup: RunSetup) -> None:
        self.open(start, setup)

    def snapshot(self) -> dict[str, Any]:
        return {"sources": within(self.seen, room_for(self._app))}

    def tracer(
        self, call: Call, edits: Sequence[Source] = ()
    ) -> Callable[[CheckedCall, JsonObject], Awaitable[CheckedCall]]:
        """For an activity: adds provenance to a checked call, from what the run has seen by now."""
        tool, scope, tainted = call.found.today, call.site.scope, self.tainted
        # The list only grows, or is replaced. So a replay, which runs no check, need not copy it.
        seen, count = self.seen, len(self.seen)

        def trace(checked: CheckedCall, given: JsonObject) -> CheckedCall:
            assert tool
            spec = tool.spec
            defaults = [v for path, v in parts(spec.parameters) if path[-1:] == ("default",)]
            code = source(
                "code", [_constants(scope), [] if spec.toolset else defaults], trusted=True
            )
            tracer = Tracer([*self.given, code, *seen[:count], *edits], tainted=tainted)
            schema = tool.signature.arguments.dumped_schema if spec.grounded else None
            found, problems = tracer.trace(checked.args, given, spec.grounded, schema=schema)
            why = " ".join([f"{spec.name} was not called.", *problems[:10], _ADVICE])
            verdict = {"ungrounded": why} if problems else {"grounded": spec.grounded}
            return checked.model_copy(update={"provenance": found, **verdict})

        async def traced(checked: CheckedCall, given: JsonObject) -> CheckedCall:
            if checked.problem or call.found.spec.delegated:
                return checked
            return await asyncio.to_thread(trace, checked, given)

        return traced

    def sifter(
        self, scope: Scope
    ) -> Callable[[Sequence[Json]], Awaitable[list[tuple[str, ...]] | None]]:
        """For an activity: finds the trusted parts of values that go to another run."""
        tainted, seen, count = self.tainted, self.seen, len(self.seen)

        def sift(values: Sequence[Json]) -> list[tuple[str, ...]]:
            code = source("code", _constants(scope), trusted=True)
            return trusted_parts(values, [*self.given, code, *seen[:count]])

        async def sifted(values: Sequence[Json]) -> list[tuple[str, ...]] | None:
            return await asyncio.to_thread(sift, values) if tainted else None

        return sifted

    async def judge_edit(
        self, call: Call, request: Request, decision: Decision, ruling: Ruling
    ) -> Ruling:
        """An editor vouches for the values that they bring in, and for no others."""
        if not ruling.edited:
            return ruling
        edits = [
            source("edit", to_text(value), trusted=True, name=decision.by, step=request.step)
            for value in edited_values(request.args, decision.args or {}, ruling.edited.args)
        ]
        edited = await self.tracer(call, edits)(ruling.edited, ruling.value)
        if edited.ungrounded:
            return Ruling(problem=f"The edit was refused. {edited.ungrounded}")
        return ruling.model_copy(update={"edited": edited})


def _constants(scope: Scope | None) -> list[object]:
    found: list[object] = []
    while scope:
        # A flow that is defined during a run may have closed over anything that the run has seen.
        if scope.app is scope.run.app and (member := scope.app.members.get(scope.spec.name)):
            found += member.constants
        scope = scope.parent
    return found
