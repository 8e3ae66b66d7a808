"""One script with its own workflow and worker, whose runs are served on another task queue."""

import asyncio
import os
import uuid

from temporalio import workflow
from temporalio.client import Client
from temporalio.contrib.opentelemetry import TracingInterceptor
from temporalio.worker import Worker

from surefoot import Agent, Context, Limits, Model, Tool, flow, resource, tool, use
from surefoot.mcp import MCPServer
from surefoot.temporal import SurefootPlugin, run_child


@resource
async def pool():
    yield None


@tool(effect="read")
def query(db: object = use(pool)) -> None: ...


@flow
async def local(ctx: Context) -> None:
    await ctx.call(query)


unserved = Agent(
    "unserved",
    model=Model("m"),
    tools=[
        Tool.from_schema("t", "", {"type": "object"}, print, effect="read"),
        MCPServer("git", command=["git-server"])["git_log"],
    ],
)


@workflow.defn
class Front:
    @workflow.run
    async def run(self, queue: str) -> str:
        await run_child(local)
        result = await run_child("support", "lookup", task_queue=queue, limits=Limits(max_turns=5))
        return f"{result.run_id} {result.output}"


async def main():
    client = await Client.connect(
        os.environ["TEMPORAL_ADDRESS"],
        plugins=[SurefootPlugin(local)],
        interceptors=[TracingInterceptor()],
    )
    queue, id = os.environ["SUREFOOT_TASK_QUEUE"], uuid.uuid4().hex
    async with Worker(client, task_queue=id, workflows=[Front]):
        print(await client.execute_workflow(Front.run, queue, id=id, task_queue=id))


if __name__ == "__main__":
    asyncio.run(main())
