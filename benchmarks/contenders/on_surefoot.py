"""Surefoot, as `surefoot.serve` sets it up. It also serves the workloads that have no peer."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import surefoot
from benchmarks import script
from benchmarks.contenders import Solve, heard
from surefoot import Agent, Limits, Model, tool
from surefoot.strategies import PlanExecute

_LIMITS = Limits(max_turns=script.MOST_TURNS, max_tokens=10**12)


async def fetch(key: str) -> str:
    """Look up a record."""
    return script.record(key)


@tool(effect="read")
async def work(key: str, seconds: float) -> str:
    """Take some time over a record."""
    await asyncio.sleep(seconds)
    return script.record(key)


def agents(local: bool, local_model: bool) -> list[Agent[str]]:
    read = tool(effect="read", local=local)(fetch)
    irreversible = tool(effect="irreversible")(fetch)
    # The peers neither compact nor cap their calls to a model, so beside them Surefoot does not.
    whole = Model(script.MODEL, compact_at=10**9, max_concurrency=1_000, local=local_model)
    usual = Model(script.MODEL)
    instructions = script.INSTRUCTIONS
    return [
        Agent("fetcher", model=whole, instructions=instructions, tools=[read], limits=_LIMITS),
        Agent("compacting", model=usual, instructions=instructions, tools=[read], limits=_LIMITS),
        Agent("asking", model=usual, instructions=instructions, tools=[irreversible]),
        Agent("planner", model=usual, tools=[work], strategy=PlanExecute()),
    ]


@asynccontextmanager
async def serve(
    local: bool = False, local_model: bool = False, watched: bool = False
) -> AsyncIterator[Solve]:
    fetcher, *others = agents(local, local_model)
    async with surefoot.serve(fetcher, *others) as client:

        async def solve(id: str, task: str) -> str:
            run = await client.start(fetcher, task, id=id)
            if watched:
                heard[id] = len({e.step async for e in run.events() if e.type == "text_delta"})
            return (await run.result()).output

        yield solve
