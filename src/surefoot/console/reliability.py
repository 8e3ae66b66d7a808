"""The figures of one agent's latest runs."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from surefoot.console.entries import Entry
from surefoot.console.queues import Queues
from surefoot.errors import RunNotFound
from surefoot.history.reader import HistoryReader
from surefoot.history.summaries import trajectory_of
from surefoot.insights.stats import Stats, summarize
from surefoot.records.base import Record
from surefoot.records.results import RunSummary, State
from surefoot.records.trajectory import Trajectory

_ENDED: tuple[State, ...] = ("completed", "stopped", "failed")
_MOST_RUNS = 200
_MOST_CHARACTERS = 64_000_000
_AT_ONCE = 8


class Reliability(Record):
    names: tuple[str, ...]
    """The agents and flows whose runs have ended lately, the busiest first."""
    name: str | None = None
    stats: Stats | None = None
    left_out: dict[State, int] = {}
    """The open and the cancelled runs of the same period."""
    older: int = 0
    """How many ended runs came before those that were counted."""


async def measure(queues: Queues, runs: Sequence[Entry], name: str | None) -> Reliability:
    """`runs` are all that are listed, newest first."""
    ended = [run for run in runs if run.summary.state in _ENDED]
    names = tuple(each for each, _ in Counter(run.summary.name for run in ended).most_common())
    if not (name := name or next(iter(names), None)):
        return Reliability(names=names, left_out=Counter(run.summary.state for run in runs))
    own = [run.summary for run in runs if run.summary.name == name]
    countable = [run for run in own if run.state in _ENDED]
    trajectories = await _read(queues, countable[:_MOST_RUNS])
    older = len(countable) - len(trajectories)
    if older and trajectories:
        own = [run for run in own if run.started_at >= trajectories[-1].started_at]
    return Reliability(
        names=names,
        name=name,
        stats=await asyncio.to_thread(summarize, trajectories),
        left_out=Counter(run.state for run in own if run.state not in _ENDED),
        older=older,
    )


async def _read(queues: Queues, runs: Sequence[RunSummary]) -> list[Trajectory]:
    """As many of the runs, from the first on, as fit in memory together."""
    found: list[Trajectory] = []
    size = 0

    async def read(run: RunSummary) -> None:
        nonlocal size
        reader = HistoryReader(queues.temporal, run.id)
        # A run is listed for a moment after retention has removed it.
        with suppress(RunNotFound):
            found.append(trajectory := trajectory_of(await reader.read()))
            size += len(trajectory.model_dump_json())

    for first in range(0, len(runs), _AT_ONCE):
        await asyncio.gather(*map(read, runs[first : first + _AT_ONCE]))
        if size > _MOST_CHARACTERS:
            break
    return sorted(found, key=lambda trajectory: trajectory.started_at, reverse=True)
