"""The workloads that only Surefoot runs. The worker is one process, and its client another."""

from __future__ import annotations

import asyncio
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from itertools import pairwise
from pathlib import Path
from statistics import median, quantiles

from benchmarks import script
from benchmarks.report import Target, spread, table
from benchmarks.stage import SECONDS_CAP, Child, Stage, check, environment, stage
from surefoot import Client, ModelStep, ToolStep
from surefoot.connection.embedded import TUNING, find_binary

_MB = 1e6


async def _warm(on: Stage) -> tuple[Child, Client]:
    worker = await on.contender("surefoot")
    await worker.loop(turns=5, calls=2, runs=2)
    return worker, on.client(worker)


async def plan(samples: int = 3, steps: int = 100, critical_path: float = 10) -> list[Target]:
    graph = script.graph(steps, critical_path)
    seconds = []
    async with stage() as on, asyncio.timeout(SECONDS_CAP):
        _, client = await _warm(on)
        await (await client.start("planner", script.task("plan", steps=2, seconds=0.01))).result()
        for _ in range(samples):
            began = time.perf_counter()
            task = script.task("plan", steps=steps, seconds=critical_path)
            run = await client.start("planner", task)
            result = await run.result()
            seconds.append(time.perf_counter() - began)
            check(result.status == "completed", result.report)
            calls = [step for step in (await run.trajectory()).steps if isinstance(step, ToolStep)]
            done = {call.args["key"]: call for call in calls if call.status == "ok"}
            check(len(done) == len(calls) == steps, "not every step of the plan ran once")
            for step in graph.steps:
                ends = [done[id].finished_at for id in step["after"]]
                in_order = all(end and end <= done[step["id"]].started_at for end in ends)
                check(in_order, f"step {step['id']} began before its inputs were ready")
    rows = [
        ("critical path", f"{critical_path:.3f}"),
        ("if it ran in waves", f"{graph.in_waves:.3f}"),
        ("start to result", spread(seconds)),
    ]
    title = f"A plan of {steps} steps"
    table(title, ("", "seconds"), rows)
    return [Target(f"{title}: time, to its critical path", median(seconds) / critical_path, 1.1)]


async def long(turns: int = 5_000) -> list[Target]:
    memory: list[tuple[float, int]] = []
    async with stage() as on, asyncio.timeout(SECONDS_CAP + turns / 5):
        worker, client = await _warm(on)
        run = await client.start("compacting", script.task("loop", turns=turns, calls=1))
        ending = asyncio.create_task(run.result())
        while not ending.done():
            memory.append((time.time(), worker.memory))
            await asyncio.wait([ending], timeout=0.1)
        check(ending.result().status == "completed", ending.result().report)
        steps = (await run.trajectory()).steps
        executions = (await on.temporal.count_workflows(f"WorkflowId = '{run.id}'")).count
    results = [step.result for step in steps if isinstance(step, ToolStep)]
    check(results == [script.record(f"{n}-0") for n in range(1, turns)], "a call is missing")
    asked = [step for step in steps if isinstance(step, ModelStep)]
    starts = [step.started_at.timestamp() for step in asked if not step.path]
    edges = [starts[min(turns * tenth // 10, turns - 1)] for tenth in range(11)]
    seconds = [end - start for start, end in pairwise(edges)]
    peaks = [max(m for at, m in memory if a - 0.2 <= at <= b) / _MB for a, b in pairwise(edges)]
    title = f"{turns:,} turns"
    table(
        f"{title}, with {len(asked) - turns} compactions, in {executions} executions",
        ("up to turn", *(f"{turns * tenth // 10:,}" for tenth in range(1, 11))),
        [("seconds", *(f"{s:.1f}" for s in seconds)), ("worker, MB", *(f"{p:.0f}" for p in peaks))],
    )
    return [
        Target(f"{title}: time of the last tenth, to the first's", seconds[-1] / seconds[0], 1.2),
        Target(f"{title}: memory in the last tenth, to the first's", peaks[-1] / peaks[0], 1.1),
    ]


async def inbox(runs: int = 1_000, samples: int = 5) -> list[Target]:
    task = script.task("loop", turns=2, calls=1)
    seconds, rows = [], []
    async with stage() as on, asyncio.timeout(SECONDS_CAP + runs / 5):
        worker, client = await _warm(on)
        memory = [worker.memory]
        for waiting in range(runs // 4, runs + 1, runs // 4):
            for _ in range(runs // 4):
                run = await client.start("asking", task)
            while (await on.temporal.count_workflows("SurefootWaiting = true")).count < waiting:
                await asyncio.sleep(0.5)
            memory.append(worker.memory)
        for _ in range(samples):
            began = time.perf_counter()
            requests = await client.pending()
            seconds.append(time.perf_counter() - began)
            check(len({request.run_id for request in requests}) == runs, "the inbox lacks a run")
        cpu = worker.cpu
        await asyncio.sleep(3)
        rows.append(("idle worker's share of a core", f"{(worker.cpu - cpu) / 3:.1%}"))
        # The oldest run is the likeliest to have left the worker's memory.
        run = client.get(requests[0].run_id)
        await run.approve(requests[0].id, by="benchmark")
        check((await run.result()).output == script.right_answer(2, 1), "a wrong answer")
    rows += [(f"worker with {runs * n // 4:,}, MB", f"{m / _MB:.0f}") for n, m in enumerate(memory)]
    title = f"{runs:,} runs waiting for approval"
    table(title, ("", ""), [("listing them, seconds", spread(seconds)), *rows])
    return [
        Target(f"{title}: listing them", median(seconds), 2, "s"),
        Target(f"{title}: memory, to that with {runs * 3 // 4}", memory[4] / memory[3], 1.05),
    ]


async def live(samples: int = 3, words: int = 150) -> list[Target]:
    delays = []
    async with stage() as on, asyncio.timeout(SECONDS_CAP):
        _, client = await _warm(on)
        for _ in range(samples):
            run = await client.start("fetcher", script.task("words", words=words, pause=0.02))
            heard = ""
            async for event in run.events():
                if event.type == "text_delta":
                    heard += event.text
                    delays += [time.time() - float(word) for word in event.text.split()]
            check(heard == (await run.result()).output, "the live text is not the reply")
    cuts = quantiles(delays, n=100, method="inclusive")
    rows = [("median", cuts[49]), ("99th percentile", cuts[98]), ("most", max(delays))]
    title = "Live text, from the endpoint to a client"
    table(title, ("", "seconds"), [(what, f"{delay:.3f}") for what, delay in rows])
    return [Target(f"{title}: the longest delay", max(delays), 0.5, "s")]


async def workers(samples: int = 3) -> list[Target]:
    """With no eager execution, about half of the model calls land where the run is not."""
    seconds: dict[tuple[int, int], list[float]] = {}
    async with stage({**TUNING, "system.enableActivityEagerExecution": False}) as on:
        for count in 1, 2:
            worker, _ = await _warm(on)
            for turns in (10, 100) * samples:
                sample = await worker.loop(turns=turns)
                seconds.setdefault((count, turns), []).append(sample.seconds)
    rows = [(count, turns, spread(taken)) for (count, turns), taken in seconds.items()]
    table("One run, on a server with no eager execution", ("workers", "turns", "seconds"), rows)
    return []


async def cli(samples: int = 5) -> list[Target]:
    limits = {"--help": 0.3, "demo --yes": 5}
    seconds: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        env = environment(Path(folder)) | {"SUREFOOT_TEMPORAL_BIN": str(await find_binary())}
        for command in limits:
            taken = [await _command(command, folder, env) for _ in range(1 + samples)]
            seconds[command] = taken[1:]
    rows = [(f"`surefoot {command}`", spread(taken)) for command, taken in seconds.items()]
    table("Commands", ("", "seconds"), rows)
    return [
        Target(f"`surefoot {c}`", median(seconds[c]), limit, "s") for c, limit in limits.items()
    ]


async def _command(command: str, folder: str, env: dict[str, str]) -> float:
    began = time.perf_counter()
    done = await asyncio.to_thread(
        subprocess.run,
        [sys.executable, "-m", "surefoot", *command.split()],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=SECONDS_CAP,
    )
    check(done.returncode == 0, f"`surefoot {command}` failed: {done.stderr[-500:]}")
    return time.perf_counter() - began


ALONE: dict[str, Callable[[], Awaitable[list[Target]]]] = {
    workload.__name__: workload for workload in (plan, long, inbox, live, workers, cli)
}
