"""python -m benchmarks.chaos [--runs N] [--races | --outage 300 | --takeover] [--without NAME]"""

from __future__ import annotations

import asyncio
import sys

import click

from benchmarks.chaos.outage import outage
from benchmarks.chaos.protections import CONTROLS, PROTECTIONS
from benchmarks.chaos.races import races
from benchmarks.chaos.storm import storm
from benchmarks.chaos.takeover import takeover


@click.command()
@click.option("--runs", type=click.IntRange(10), help="Orders. 200, or 16 with --without.")
@click.option("--seed", default=1, show_default=True)
@click.option(
    "--without",
    type=click.Choice([*PROTECTIONS, *CONTROLS]),
    help="Turn a protection off, to see the audit fail.",
)
@click.option("--unprotected", is_flag=True, help="The same as --without one-attempt.")
@click.option("--races", "racing", is_flag=True, help="Race for invoices under one quota.")
@click.option("--takeover", "timing", is_flag=True, help="Time the takeover from a dead worker.")
@click.option(
    "--outage", "seconds", type=float, help="Take the model, then the bank, down so long."
)
def main(
    runs: int | None,
    seed: int,
    without: str | None,
    unprotected: bool,
    racing: bool,
    timing: bool,
    seconds: float | None,
) -> None:
    """Drive orders through crashes and deploys, and check the promises against a ledger."""
    if timing:
        for case, seconds in asyncio.run(takeover()).items():
            print(f"{seconds:5.1f} s  {case}")
        return
    without = "one-attempt" if unprotected else without
    runs = runs or (16 if without else 200)
    if racing or without in CONTROLS:
        outcome = asyncio.run(races(runs, seed, without=without))
    elif seconds:
        outcome = asyncio.run(outage(runs, seconds))
    else:
        outcome = asyncio.run(storm(runs, seed, without=without))
    for what, count in outcome.counts.items():
        print(f"{count:5}  {what}")
    print(*outcome.faults, f"{len(outcome.faults)} faults", sep="\n")
    sys.exit(bool(outcome.faults))


main()
