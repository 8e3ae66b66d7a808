"""LangGraph's prebuilt agent, with checkpoints in a SQLite file. It has no server."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from benchmarks import script
from benchmarks.contenders import Solve


async def fetch(key: str) -> str:
    """Look up a record."""
    return script.record(key)


@asynccontextmanager
async def serve() -> AsyncIterator[Solve]:
    async with AsyncSqliteSaver.from_conn_string("langgraph.db") as checkpoints:
        agent = create_agent(
            ChatOpenAI(model=script.MODEL, use_responses_api=False),
            tools=[fetch],
            system_prompt=script.INSTRUCTIONS,
            checkpointer=checkpoints,
        )

        async def solve(id: str, task: str) -> str:
            state = await agent.ainvoke(
                {"messages": [{"role": "user", "content": task}]},
                {"configurable": {"thread_id": id}, "recursion_limit": script.MOST_TURNS},
            )
            return str(state["messages"][-1].content)

        yield solve
