"""Pydantic AI, with its Temporal capability and plugin."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.durable_exec.temporal import (
    PydanticAIPlugin,
    PydanticAIWorkflow,
    TemporalDurability,
)
from pydantic_ai.models.openai import OpenAIChatModel
from temporalio import workflow

from benchmarks import script
from benchmarks.contenders import Solve
from benchmarks.contenders.temporal import on_temporal


async def fetch(key: str) -> str:
    """Look up a record."""
    return script.record(key)


agent = Agent(
    OpenAIChatModel(script.MODEL),
    name="fetcher",
    instructions=script.INSTRUCTIONS,
    tools=[fetch],
    capabilities=[TemporalDurability()],
)


@workflow.defn
class PydanticAgent(PydanticAIWorkflow):
    __pydantic_ai_agents__ = [agent]

    @workflow.run
    async def run(self, task: str) -> str:
        result = await agent.run(task, usage_limits=UsageLimits(request_limit=script.MOST_TURNS))
        return str(result.output)


def serve(tuned: bool = False) -> AbstractAsyncContextManager[Solve]:
    return on_temporal(PydanticAgent, plugins=[PydanticAIPlugin()], tuned=tuned)
