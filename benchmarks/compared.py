"""The workloads that every contender runs."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

from benchmarks.contenders import TEMPORAL_PEERS
from benchmarks.report import Target, spread, table
from benchmarks.stage import Child, Failed, Sample, Stage, cpu_seconds, stage

# After a run, Temporal still has its index to update and its timers to drop.
_SETTLE = 0.05


@dataclass(frozen=True)
class Loop:
    title: str
    samples: int
    turns: int
    calls: int = 1
    runs: int = 1


LOOPS = {
    "turns-10": Loop("10 turns", samples=25, turns=10),
    "turns-50": Loop("50 turns", samples=9, turns=50),
    "history": Loop("100 turns", samples=1, turns=100),
    "calls": Loop("20 calls in one turn", samples=9, turns=2, calls=20),
    "runs": Loop("50 runs of 10 turns at once", samples=5, turns=10, runs=50),
}


async def compare(
    workloads: Sequence[str], names: Sequence[str], samples: int | None, failures: list[str]
) -> list[Target]:
    targets: list[Target] = []
    async with stage() as on:
        contenders = []
        for name in names:
            try:
                contender = await on.contender(name)
                for _ in range(2):
                    await contender.loop(turns=3, calls=3, runs=3)
                contenders.append(contender)
            except Failed as failure:
                failures.append(str(failure))
        for workload in workloads:
            loop = LOOPS[workload]
            taken = await _interleaved(on, contenders, loop, samples or loop.samples, failures)
            seconds = {name: median(s.seconds for s in taken[name]) for name in taken}
            sizes = {name: await _history(on, name, taken[name][-1]) for name in taken}
            _show(loop, taken, seconds, sizes)
            targets += _targets(workload, seconds, sizes)
    return targets


async def _interleaved(
    on: Stage, contenders: list[Child], loop: Loop, samples: int, failures: list[str]
) -> dict[str, list[Sample]]:
    """One contender at a time. One that fails drops out.

    A run's timers keep the server at work for up to a minute after it, at the cost of whoever
    comes later. So the order is shuffled, and not merely shifted.
    """
    order = random.Random(0)
    taken: dict[str, list[Sample]] = {contender.name: [] for contender in contenders}
    for _ in range(samples):
        for contender in order.sample(contenders, len(contenders)):
            await asyncio.sleep(_SETTLE)
            try:
                before = cpu_seconds(on.server)
                sample = await contender.loop(turns=loop.turns, calls=loop.calls, runs=loop.runs)
                sample = replace(sample, server_cpu=cpu_seconds(on.server) - before)
                taken[contender.name].append(sample)
            except Failed as failure:
                failures.append(f"{loop.title}: {failure}")
                contenders.remove(contender)
                del taken[contender.name]
    return taken


async def _history(on: Stage, name: str, sample: Sample) -> float:
    """Bytes of one run as Temporal counts them, over all its executions."""
    size, execution = 0, None
    while name != "langgraph" and execution != "":
        handle = on.temporal.get_workflow_handle(sample.ids[0], run_id=execution)
        info = (await handle.describe()).raw_info
        size += info.history_size_bytes + info.external_payload_size_bytes
        first = await anext(handle.fetch_history_events(page_size=1))
        execution = first.workflow_execution_started_event_attributes.continued_execution_run_id
    return size


def _show(
    loop: Loop, taken: dict[str, list[Sample]], seconds: dict[str, float], sizes: dict[str, float]
) -> None:
    rows = [
        (
            name,
            spread([sample.seconds for sample in samples]),
            f"{seconds[name] / seconds['floor']:.2f}" if "floor" in seconds else "",
            f"{median(sample.cpu for sample in samples):.3f}",
            f"{median(sample.server_cpu for sample in samples):.2f}",
            f"{sizes[name] / 1000:,.0f}" if sizes[name] else "",
        )
        for name, samples in taken.items()
    ]
    table(loop.title, ("", "seconds", "× floor", "worker CPU", "server CPU", "history, KB"), rows)


def _targets(workload: str, seconds: dict[str, float], sizes: dict[str, float]) -> Iterator[Target]:
    title = LOOPS[workload].title
    figures = sizes if workload == "history" else seconds
    ours, local, floor = map(figures.get, ("surefoot", "surefoot-local", "floor"))
    all_local, langgraph = map(figures.get, ("surefoot-local-model", "langgraph"))
    peer = min((figures[name] for name in TEMPORAL_PEERS if name in figures), default=None)
    if workload == "history":
        ratios = [
            ("history, to the floor's", ours, floor, 1.5),
            ("history, to the smaller peer's", ours, peer, 0.1),
        ]
    elif workload == "runs":
        ratios = [("throughput, to the faster peer's", peer, ours, 1.3)]
    elif workload == "calls":
        ratios = [("time, to the faster peer's", ours, peer, 1)]
    else:
        ratios = [
            ("time, to the floor's", ours, floor, 1.1),
            ("time, to the faster peer's", ours, peer, 1),
            ("time with local tools, to the faster peer's", local, peer, 0.65),
            ("time with a local model and tools, to LangGraph's", all_local, langgraph, 1),
        ]
    for what, one, other, limit in ratios:
        if one and other:
            yield Target(f"{title}: {what}", one / other, limit, at_least=workload == "runs")
