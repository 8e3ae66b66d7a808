"""OpenAI's Agents SDK, through Temporal's plugin for it."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager
from datetime import timedelta

from agents import Agent, OpenAIProvider, RunConfig, Runner
from temporalio import activity, workflow
from temporalio.openai_agents import OpenAIAgentsPlugin
from temporalio.openai_agents.workflow import activity_as_tool

from benchmarks import script
from benchmarks.contenders import Solve
from benchmarks.contenders.temporal import on_temporal


@activity.defn
async def fetch(key: str) -> str:
    """Look up a record."""
    return script.record(key)


@workflow.defn
class OpenAIAgent:
    @workflow.run
    async def run(self, task: str) -> str:
        agent = Agent(
            name="fetcher",
            model=script.MODEL,
            instructions=script.INSTRUCTIONS,
            tools=[activity_as_tool(fetch, start_to_close_timeout=timedelta(minutes=1))],
        )
        config = RunConfig(tracing_disabled=True)
        # With the locked versions, the plugin decodes a plain string as a list of its characters.
        said = [{"role": "user", "content": [{"type": "input_text", "text": task}]}]
        result = await Runner.run(agent, said, max_turns=script.MOST_TURNS, run_config=config)
        return str(result.final_output)


def serve(tuned: bool = False) -> AbstractAsyncContextManager[Solve]:
    plugin = OpenAIAgentsPlugin(
        model_provider=OpenAIProvider(use_responses=False), add_temporal_spans=False
    )
    return on_temporal(OpenAIAgent, [fetch], [plugin], tuned=tuned)
