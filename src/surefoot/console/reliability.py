"""The figures of one agent's latest runs."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from surefoot.client.client import Client
from surefoot.errors import RunNotFound
from surefoot.insights.stats import Stats, summarize
from surefoot.records.base import Record
from surefoot.records.results import RunSummary, State
from surefoot.records.trajectory import Trajectory

_ENDED: tuple[State, ...] = ("completed", "stopped", "failed")
_LISTED = 1_000
_MOST_RUNS = 200
_MOST_CHARACTERS = 64_000_000
_AT_ONCE = 8


class Reliability(Record):
    names: tuple[str, ...]
    """The agents and flows whose runs have ended lately, the busiest first."""
    name: str | None = None
    stats: Stats | None = None


async def measure(client: Client, name: str | None) -> Reliability:
    latest = await client.runs(state=_ENDED, limit=_LISTED)
    names = tuple(each for each, _ in Counter(run.name for run in latest).most_common())
    if not (name := name or next(iter(names), None)):
        return Reliability(names=names)
    trajectories = await _read(client, await client.runs(name, state=_ENDED, limit=_MOST_RUNS))
    stats = await asyncio.to_thread(summarize, trajectories)
    return Reliability(names=names, name=name, stats=stats)


async def _read(client: Client, runs: Sequence[RunSummary]) -> list[Trajectory]:
    """As many of the runs, from the first on, as fit in memory together."""
    found: list[Trajectory] = []
    size = 0

    async def read(run: RunSummary) -> None:
        nonlocal size
        # A run is listed for a moment after retention has removed it.
        with suppress(RunNotFound):
            found.append(trajectory := await client.get(run.id).trajectory())
            size += len(trajectory.model_dump_json())

    for first in range(0, len(runs), _AT_ONCE):
        await asyncio.gather(*map(read, runs[first : first + _AT_ONCE]))
        if size > _MOST_CHARACTERS:
            break
    return sorted(found, key=lambda trajectory: trajectory.started_at, reverse=True)
