"""uv run --project benchmarks python -m benchmarks [WORKLOAD ...] [-c CONTENDER ...]"""

from __future__ import annotations

import asyncio
import os
import platform
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata

import click
import psutil

from benchmarks.alone import ALONE
from benchmarks.compared import LOOPS, compare
from benchmarks.contenders import CONTENDERS
from benchmarks.report import Target, verdicts
from benchmarks.stage import Failed
from benchmarks.streaming import reply, scale, streaming
from surefoot.connection.embedded import find_binary

_PACKAGES = ("surefoot", "temporalio", "openai-agents", "pydantic-ai-slim", "langgraph")
_ALONE = ALONE | {"reply": reply, "scale": scale}
_WORKLOADS = [*LOOPS, "streaming", *_ALONE]


@click.command(epilog=f"Workloads: {', '.join(_WORKLOADS)}.")
@click.argument("workloads", nargs=-1, type=click.Choice(_WORKLOADS), metavar="[WORKLOAD]...")
@click.option(
    "-c",
    "--contender",
    "contenders",
    multiple=True,
    type=click.Choice(list(CONTENDERS)),
    help="Run only this one. May be repeated.",
)
@click.option("--samples", type=click.IntRange(min=1), help="Samples of each compared workload.")
def main(workloads: Sequence[str], contenders: Sequence[str], samples: int | None) -> None:
    """Measure Surefoot beside its peers, on every workload or on those named.

    The exit status is 1 if a run failed or gave a wrong result. A missed target is only reported.
    """
    names = list(dict.fromkeys(contenders or CONTENDERS))
    if failures := asyncio.run(measure(workloads or _WORKLOADS, names, samples)):
        raise click.ClickException("\n".join(failures))


async def measure(
    workloads: Sequence[str], contenders: Sequence[str], samples: int | None
) -> list[str]:
    await describe_machine()
    targets: list[Target] = []
    failures: list[str] = []
    if loops := [workload for workload in workloads if workload in LOOPS]:
        targets += await compare(loops, contenders, samples, failures)
    if "streaming" in workloads:
        targets += await streaming(contenders, samples or 1, failures)
    for workload in (workload for workload in workloads if workload in _ALONE):
        try:
            targets += await _ALONE[workload]()
        except (Failed, TimeoutError, subprocess.TimeoutExpired) as failure:
            failures.append(f"{workload}: {str(failure) or 'out of time'}")
    verdicts(targets)
    return failures


async def describe_machine() -> None:
    versions = [f"Python {platform.python_version()}"]
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    memory, load = psutil.virtual_memory().total / 2**30, psutil.getloadavg()[0]
    print(f"{platform.platform()}, {os.cpu_count()} cores, {memory:.0f} GB, load {load:.1f}")
    print(", ".join(versions))
    print(subprocess.check_output([await find_binary(), "--version"], text=True).strip())


main()
