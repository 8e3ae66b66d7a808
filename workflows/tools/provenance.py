"""A run's sources, and the tracing of its calls in the activities that check them."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any

from surefoot.activities.dispatch import Activities
from surefoot.approvals.policy import CheckedCall, Ruling
from surefoot.definitions.app import App
from surefoot.provenance.index import Index
from surefoot.provenance.passing import trusted_parts
from surefoot.provenance.sources import Sources, room_for, source, within
from surefoot.provenance.tracing import Arguments, Tracer, edited_values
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
        self.room = room_for(app)
        self._archived: Sequence[Source] = ()
        self._earlier: tuple[Index, bool] | None = None
        self._arguments: Arguments = {}

    def restore(self, start: Start, setup: RunSetup) -> None:
        self.open(start, setup)

    def snapshot(self) -> dict[str, Any]:
        archived = set(map(id, self._archived))
        left = [each for each in self.seen if id(each) not in archived]
        return {"sources": within(left, self.room)}

    def archived(self, sources: Sequence[Source]) -> None:
        """The coming checkpoint need not carry these, but only what is seen after them."""
        self._archived = sources

    def tracer(
        self, call: Call, edits: Sequence[Source] = ()
    ) -> Callable[[Activities, CheckedCall, JsonObject], Awaitable[CheckedCall]]:
        """For an activity: adds provenance to a checked call, from what the run has seen by now."""
        tool, scope, so_far = call.found.today, call.site.scope, self._so_far()

        def trace(
            archived: Sequence[Source], checked: CheckedCall, given: JsonObject
        ) -> CheckedCall:
            assert tool
            spec = tool.spec
            defaults = [v for path, v in parts(spec.parameters) if path[-1:] == ("default",)]
            code = source(
                "code", [_constants(scope), [] if spec.toolset else defaults], trusted=True
            )
            earlier, since, tainted = so_far(archived)
            tracer = Tracer(
                [*self.given, code, *since, *edits],
                tainted=tainted,
                arguments=self._arguments,
                indexed=(len(self.given) + 1, earlier),
            )
            schema = tool.signature.arguments.dumped_schema if spec.grounded else None
            found, problems = tracer.trace(checked.args, given, spec.grounded, schema=schema)
            why = " ".join([f"{spec.name} was not called.", *problems[:10], _ADVICE])
            verdict = {"ungrounded": why} if problems else {"grounded": spec.grounded}
            return checked.model_copy(update={"provenance": found, **verdict})

        async def traced(on: Activities, checked: CheckedCall, given: JsonObject) -> CheckedCall:
            if checked.problem or call.found.spec.delegated:
                return checked
            archived = (await call.run.archive.contents(on)).sources
            return await asyncio.to_thread(trace, archived, checked, given)

        return traced

    def sifter(
        self, scope: Scope
    ) -> Callable[[Activities, Sequence[Json]], Awaitable[list[tuple[str, ...]] | None]]:
        """For an activity: finds the trusted parts of values that go to another run."""
        so_far = self._so_far()

        def sift(
            archived: Sequence[Source], values: Sequence[Json]
        ) -> list[tuple[str, ...]] | None:
            earlier, since, tainted = so_far(archived)
            if not tainted:
                return None
            code = source("code", _constants(scope), trusted=True)
            return trusted_parts(values, [*self.given, code, *earlier.sources, *since])

        async def sifted(on: Activities, values: Sequence[Json]) -> list[tuple[str, ...]] | None:
            archived = (await scope.run.archive.contents(on)).sources
            return await asyncio.to_thread(sift, archived, values)

        return sifted

    def _so_far(self) -> Callable[[Sequence[Source]], tuple[Index, list[Source], bool]]:
        """For a thread: the archived sources, those since then, and whether any taints the run.

        `seen` and `tainted` know nothing of the archive, so no search may go by them alone.
        """
        # The list only grows, or is replaced. So a replay, which runs no check, need not copy it.
        seen, count, tainted = self.seen, len(self.seen), self.tainted

        def with_archive(archived: Sequence[Source]) -> tuple[Index, list[Source], bool]:
            if not self._earlier:
                folded = Sources(self._untrusted)
                for each in archived:
                    folded.add(each)
                self._earlier = Index(folded.seen), folded.tainted
            (earlier, was_tainted), since = self._earlier, seen[:count]
            if was_tainted:
                since = [each for each in since if not (each.place and each.place.kind == "code")]
            return earlier, since, tainted or was_tainted

        return with_archive

    async def judge_edit(
        self, on: Activities, call: Call, request: Request, decision: Decision, ruling: Ruling
    ) -> Ruling:
        """An editor vouches for the values that they bring in, and for no others."""
        if not ruling.edited:
            return ruling
        edits = [
            source("edit", to_text(value), trusted=True, name=decision.by, step=request.step)
            for value in edited_values(request.args, decision.args or {}, ruling.edited.args)
        ]
        edited = await self.tracer(call, edits)(on, ruling.edited, ruling.value)
        if edited.ungrounded:
            return Ruling(problem=f"The edit was refused. {edited.ungrounded}")
        return ruling.model_copy(update={"edited": edited})


def _constants(scope: Scope | None) -> list[object]:
    found: list[object] = []
    while scope:
        # A flow that is defined during a run may have closed over anything that the run has seen.
        if scope.app is scope.run.app and (member := scope.app.members.get(scope.spec.name)):
            # The run's start has only the instructions that a later `prepare` may have replaced.
            found += [*member.constants, scope.spec.instructions]
        scope = scope.parent
    return found
