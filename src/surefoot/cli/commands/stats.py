"""`surefoot stats`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from surefoot.cli.options import json_option
from surefoot.cli.render.json_output import print_json
from surefoot.cli.startup import async_command, connected
from surefoot.errors import RunNotFound, UsageError

if TYPE_CHECKING:
    from surefoot.records.trajectory import Trajectory

_HISTORIES_AT_ONCE = 16


@click.command()
@click.argument("sources", metavar="[NAME] [FILE]...", nargs=-1)
@click.option(
    "--target",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.9,
    show_default=True,
    metavar="RATE",
    help="The success rate to advise for.",
)
@click.option(
    "--limit",
    type=click.IntRange(1),
    default=500,
    show_default=True,
    metavar="N",
    help="How many of the newest runs to read from Temporal.",
)
@json_option
@async_command
async def stats(sources: tuple[str, ...], target: float, limit: int, as_json: bool) -> None:
    """Measure how reliable runs are, and say how to make their chains shorter.

    It reads the runs in Temporal, or those of the agent or flow NAME. A FILE, or a folder, is read
    in their place: trajectories from `show --json` or `eval --save`, or OpenAI-style conversations
    with rewards. A folder needs a slash in its path, as in ./runs.
    """
    files = [source for source in sources if _is_file(source)]
    names = [source for source in sources if source not in files]
    if len(names) > 1:
        raise UsageError(f"Name one agent or flow. Neither {names[0]} nor {names[1]} is a file.")
    name = names[0] if names else None
    runs = _from_files(files, name) if files else await _from_temporal(name, limit)

    from surefoot.cli.render.stats import show_stats
    from surefoot.cli.render.terminal import Screen
    from surefoot.insights.stats import summarize

    figures = summarize(runs, target=target)
    if as_json:
        print_json(figures)
    else:
        show_stats(Screen(), figures)
    if not files and len(runs) == limit:
        Screen(stderr=True).say((f"These are the newest {limit}. Raise --limit for more.", "dim"))


def _is_file(source: str) -> bool:
    """An agent's name often is that of a folder too: its package."""
    path = Path(source).expanduser()
    named_so = path.suffix.lower() in (".json", ".jsonl", ".ndjson", ".gz")
    has_slash = source == "." or source != path.name
    return named_so or (path.exists() and (has_slash or not path.is_dir()))


def _from_files(files: list[str], name: str | None) -> list[Trajectory]:
    from surefoot.insights.exports import load_trajectories

    distinct: dict[object, Trajectory] = {}
    for run in (run for file in dict.fromkeys(files) for run in load_trajectories(file)):
        # A run that was exported twice counts once. A conversation's id need not be its own.
        key = (run.run_id, run.started_at) if run.targets else len(distinct)
        if key not in distinct or not distinct[key].finished_at:
            distinct[key] = run
    if runs := [run for run in distinct.values() if name in (None, run.name)]:
        return runs
    names = ", ".join(sorted({run.name for run in distinct.values()}))
    raise UsageError(f"{name} is no file, and the files have no runs of it. They have: {names}.")


async def _from_temporal(name: str | None, limit: int) -> list[Trajectory]:
    import asyncio

    slots = asyncio.Semaphore(_HISTORIES_AT_ONCE)
    async with connected() as client:

        async def read(id: str) -> Trajectory | None:
            async with slots:
                try:
                    return await client.get(id).trajectory()
                except RunNotFound:  # Its retention ended after it was listed.
                    return None

        listed = await client.runs(name, limit=limit)
        return [run for run in await asyncio.gather(*(read(run.id) for run in listed)) if run]
