"""Provenance from a run's history: of its writes, and for the runs that go on from it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from surefoot.history.projection import Projection
from surefoot.provenance.sources import FORGOTTEN, Sources, of_task, source, within
from surefoot.provenance.tracing import Tracer
from surefoot.provenance.values import dotted, entries
from surefoot.records import events as ev
from surefoot.records.provenance import Provenance, Source
from surefoot.records.wire import RunSetup


def provenance_of_writes(run: Projection) -> dict[int, Provenance]:
    """By step, for each call that began and is no read. It computes, so call it in a thread.

    The run has recorded it for each call that it checked. For the others it is found again here.
    """
    sources, found = Sources(), {}
    for event in _fold(run, sources):
        if isinstance(event, ev.ToolStarted) and event.effect != "read" and not event.delegated:
            call = run.tools[event.step]
            if not (provenance := call.provenance):
                tracer = Tracer([*sources.given, *sources.seen], tainted=sources.tainted)
                provenance, _ = tracer.trace(call.args, event.args)
            found[event.step] = provenance
    return found


def passed_on(runs: Sequence[Projection], room: int) -> tuple[Source, ...]:
    """What these runs have seen, for the run that follows them."""
    seen = []
    for run in runs:
        sources = (*of_task(run.start), *_sources_of(run).seen)
        seen += [_of_run(each, run.run_id) for each in sources]
    return within(seen, room)


def for_a_fork(before: RunSetup, family: Sequence[Projection]) -> tuple[Source, ...] | None:
    """What the source began with, and the untrusted values that it and its forks have written.

    The fork sees anew all that it reuses. But what was written later is there to be read too.
    """
    written = [
        value
        for run in family
        if _sources_of(run).tainted
        for step, provenance in provenance_of_writes(run).items()
        for path, value in entries(run.tools[step].args)
        if not any(place.trusted for place in provenance.get(dotted(path), ()))
    ]
    earlier = [FORGOTTEN] if before.sources is None and before.transcript else before.sources or ()
    if not written:
        return tuple(earlier)
    return (*earlier, source("model", "", trusted=False), Source(args={"written": written}))


def _sources_of(run: Projection) -> Sources:
    sources = Sources()
    for _ in _fold(run, sources):
        pass
    return sources


def _fold(run: Projection, sources: Sources) -> Iterator[ev.Event]:
    """Each event, before `sources` has seen it."""
    sources.open(run.start, run.run_setup)
    for event in run.events:
        reused = run.tools[event.step].reused if isinstance(event, ev.ToolStarted) else None
        if reused and (decided := run.answers[reused].decided):
            sources.see(decided)
        yield event
        sources.see(event)


def _of_run(each: Source, run_id: str) -> Source:
    if not each.place or each.place.run_id or each == FORGOTTEN:
        return each
    return each.model_copy(update={"place": each.place.model_copy(update={"run_id": run_id})})
