"""uv run python -m benchmarks.chaos [--runs 200] [--seed 1] [--without NAME] [--takeover]"""

from __future__ import annotations

import asyncio
import sys

import click

from benchmarks.chaos.protections import PROTECTIONS
from benchmarks.chaos.storm import storm
from benchmarks.chaos.takeover import takeover


@click.command()
@click.option("--runs", type=click.IntRange(10), help="Orders. 200, or 16 with --without.")
@click.option("--seed", default=1, show_default=True)
@click.option(
    "--without",
    type=click.Choice(list(PROTECTIONS)),
    help="Turn a protection off, to see the audit fail.",
)
@click.option("--unprotected", is_flag=True, help="The same as --without one-attempt.")
@click.option("--takeover", "timing", is_flag=True, help="Time the takeover from a dead worker.")
def main(runs: int | None, seed: int, without: str | None, unprotected: bool, timing: bool) -> None:
    """Drive orders through crashes and deploys, and check the promises against a ledger."""
    if timing:
        for case, seconds in asyncio.run(takeover()).items():
            print(f"{seconds:5.1f} s  {case}")
        return
    without = "one-attempt" if unprotected else without
    outcome = asyncio.run(storm(runs or (16 if without else 200), seed, without=without))
    for what, count in outcome.counts.items():
        print(f"{count:5}  {what}")
    print(*outcome.faults, f"{len(outcome.faults)} faults", sep="\n")
    sys.exit(bool(outcome.faults))


main()
