"""Replies that take time, as a real model's do: what they cost in time, calls and actions."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from statistics import median

from benchmarks import script
from benchmarks.contenders import TEMPORAL_PEERS, WATCHED
from benchmarks.meter import workflow_task_heartbeats
from benchmarks.report import Target, spread, table
from benchmarks.stage import SECONDS_CAP, Child, Failed, Stage, check, cpu_seconds, stage
from surefoot import Run

REPLY_SECONDS = 2
# Temporal Cloud's list price, before volume discounts, storage and the support plan.
_DOLLARS_AN_ACTION = 50 / 1e6


@dataclass(frozen=True)
class Cost:
    """Of one batch of runs. All but `seconds` are for each turn."""

    seconds: float
    worker_cpu: float
    server_cpu: float
    calls: float
    heartbeats: float
    actions: float
    heard: float

    HEADS = (
        *("worker CPU, ms", "server CPU, ms", "calls", "of which heartbeats", "actions"),
        *("$ for 1,000 turns", "heard live"),
    )

    def cells(self) -> tuple[str, ...]:
        cpu = (f"{1000 * seconds:.1f}" for seconds in (self.worker_cpu, self.server_cpu))
        counts = (f"{count:.2f}" for count in (self.calls, self.heartbeats, self.actions))
        dollars = f"{1000 * self.actions * _DOLLARS_AN_ACTION:.3f}"
        return *cpu, *counts, dollars, f"{self.heard:.0%}"


async def _warm(on: Stage, name: str) -> Child:
    worker = await on.contender(name)
    await worker.loop(turns=2, runs=3, reply_seconds=0.6)
    return worker


async def _cost(on: Stage, workers: Sequence[Child], runs: int, turns: int) -> Cost:
    """Each worker's process starts an equal share of the runs, all at once."""
    before, server_cpu = await on.meter.read(), cpu_seconds(on.server)
    share = runs // len(workers)
    samples = await asyncio.gather(
        *(each.loop(turns=turns, runs=share, reply_seconds=REPLY_SECONDS) for each in workers)
    )
    server_cpu = cpu_seconds(on.server) - server_cpu
    counts = await on.meter.read() - before
    ids = [id for sample in samples for id in sample.ids]
    actions = counts.actions.total()
    if actions:
        actions += sum([await workflow_task_heartbeats(on.temporal, id) for id in ids])
    worker_cpu = sum(sample.cpu for sample in samples)
    heard = sum(sample.heard for sample in samples)
    totals = (worker_cpu, server_cpu, counts.calls.total(), counts.heartbeats, actions, heard)
    seconds = max(sample.seconds for sample in samples)
    return Cost(seconds, *(total / (len(ids) * turns) for total in totals))


async def streaming(
    names: Sequence[str], samples: int, failures: list[str], runs: int = 100, turns: int = 6
) -> list[Target]:
    """Each contender has a server of its own, so that no other's polls or timers are counted."""
    taken: dict[str, list[Cost]] = {}
    for name in [*names, *(WATCHED if "surefoot" in names else ())]:
        try:
            async with stage() as on:
                worker = await _warm(on, name)
                taken[name] = [await _cost(on, [worker], runs, turns) for _ in range(samples)]
        except Failed as failure:
            failures.append(f"streaming: {failure}")
    seconds = {name: [cost.seconds for cost in costs] for name, costs in taken.items()}
    middle = {
        name: sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2]
        for name, costs in taken.items()
    }
    failures += [
        f"{name} heard no text" for name in WATCHED if name in middle and not middle[name].heard
    ]
    title = f"{runs} streaming runs"
    table(
        f"{title} of {turns} turns, {turns * REPLY_SECONDS} s with no overhead. Costs are per turn",
        ("", "seconds", *Cost.HEADS),
        [(name, spread(seconds[name]), *cost.cells()) for name, cost in middle.items()],
    )
    return list(_targets(title, middle))


def _targets(title: str, costs: dict[str, Cost]) -> Iterator[Target]:
    if not (ours := costs.get("surefoot")):
        return
    if floor := costs.get("floor"):
        yield Target(f"{title}: time, to the floor's", ours.seconds / floor.seconds, 1.1)
        yield Target(f"{title}: calls to Temporal, to the floor's", ours.calls / floor.calls, 1.1)
    if peers := [costs[name].seconds for name in TEMPORAL_PEERS if name in costs]:
        yield Target(f"{title}: time, to the faster peer's", ours.seconds / min(peers), 1)


async def scale(runs: int = 200, turns: int = 4) -> list[Target]:
    """More runs than one worker keeps up with, on one worker and then on two."""
    rows = []
    for count in 1, 2:
        async with stage() as on:
            workers = await asyncio.gather(*(_warm(on, "surefoot") for _ in range(count)))
            cost = await _cost(on, workers, runs, turns)
        rate, per_core = runs * turns / cost.seconds, REPLY_SECONDS / cost.worker_cpu
        rows.append((count, f"{cost.seconds:.1f}", f"{rate:.0f}", f"{per_core:.0f}", *cost.cells()))
    table(
        f"{runs} streaming runs of {turns} turns, on one task queue. Costs are per turn",
        ("workers", "seconds", "turns a second", "runs that fill a core", *Cost.HEADS),
        rows,
    )
    return []


async def reply(seconds: int = 10) -> list[Target]:
    """One long reply: with no watcher, with one that comes late, and with a worker that dies."""
    task = script.task("words", words=seconds * 20, pause=0.05)
    async with stage() as on, asyncio.timeout(SECONDS_CAP):
        worker = await _warm(on, "surefoot")
        client = on.client(worker)

        before = await on.meter.read()
        await (await client.start("fetcher", task)).result()
        heartbeats = (await on.meter.read() - before).heartbeats

        run = await client.start("fetcher", task)
        await asyncio.sleep(seconds * 0.4)
        delays = await _delays(run)

        run = await client.start("fetcher", task)
        await _hear(run, attempt=1)
        await worker.kill()
        died, successor = time.perf_counter(), asyncio.create_task(on.contender("surefoot"))
        while await _attempt(on, run) == 1:
            await asyncio.sleep(0.1)
        noticed = time.perf_counter() - died
        await successor
        await _hear(run, attempt=2)
    title = f"A reply of {seconds} s"
    rows = [
        ("heartbeats, with no watcher", heartbeats),
        ("delay for a watcher that joins midway, median, s", f"{median(delays):.3f}"),
        ("... and at most, s", f"{max(delays):.3f}"),
        ("until a dead worker is noticed, s", f"{noticed:.1f}"),
    ]
    table(title, ("", ""), rows)
    return [
        Target(f"{title}: heartbeats with no watcher", heartbeats, 4, ""),
        Target(f"{title}: the longest delay for a watcher", max(delays), 0.5, "s"),
        Target(f"{title}: until a dead worker is noticed", noticed, 15, "s"),
    ]


async def _delays(run: Run[str]) -> list[float]:
    """Of each word: since it was sent, or since the watcher joined if that was later."""
    joined, heard, delays = time.time(), "", list[float]()
    async for event in run.events():
        if event.type == "text_delta":
            heard += event.text
            delays += [time.time() - max(joined, float(word)) for word in event.text.split()]
    check(heard == (await run.result()).output, "the live text is not the reply")
    return delays


async def _hear(run: Run[str], attempt: int) -> None:
    async with aclosing(run.events()) as events:
        async for event in events:
            if event.type == "text_delta" and event.attempt >= attempt:
                return
    raise Failed(f"attempt {attempt} sent no live text")


async def _attempt(on: Stage, run: Run[str]) -> int:
    described = await on.temporal.get_workflow_handle(run.id).describe()
    return described.raw_description.pending_activities[0].attempt
