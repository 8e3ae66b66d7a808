"""uv run python -m benchmarks.chaos [--runs 200] [--seed 1] [--unprotected] [--takeover]"""

from __future__ import annotations

import asyncio
import sys

import click

from benchmarks.chaos.storm import storm
from benchmarks.chaos.takeover import takeover


@click.command()
@click.option("--runs", type=click.IntRange(10), default=200, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("--unprotected", is_flag=True, help="Retry writes, to see the checks fail.")
@click.option("--takeover", "timing", is_flag=True, help="Time the takeover from a dead worker.")
def main(runs: int, seed: int, unprotected: bool, timing: bool) -> None:
    """Drive runs through crashes, and check the promises against a ledger."""
    if timing:
        for case, seconds in asyncio.run(takeover()).items():
            print(f"{seconds:5.1f} s  {case}")
        return
    outcome = asyncio.run(
        storm(runs, seed, deaths=runs // 10, restarts=1 + runs // 100, protected=not unprotected)
    )
    for what, count in outcome.counts.items():
        print(f"{count:5}  {what}")
    print(*outcome.faults, f"{len(outcome.faults)} faults", sep="\n")
    sys.exit(bool(outcome.faults))


main()
