"""A team's own Temporal code, in one file with its agent, as the sandbox imports it."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

from pydantic import BaseModel
from temporalio import activity, workflow
from temporalio.common import RetryPolicy

from surefoot import Agent, Limits, tool
from surefoot.strategies import ReAct
from surefoot.temporal import run_child


@dataclass
class Charge:
    customer: str
    cents: int


class Verdict(BaseModel):
    charged: int


@activity.defn
async def charge(request: Charge) -> int:
    """Charge a customer."""
    from tests.support import Ledger

    Ledger().add("charged", request.customer, request.cents)
    return request.cents


@tool(effect="read")
def archive(size: int) -> str:
    return "x" * size


billing = Agent(
    "billing",
    tools=[tool(effect="irreversible")(charge), archive],
    output=Verdict,
    strategy=ReAct(),
)


@workflow.defn
class Checkout:
    @workflow.run
    async def run(self, task: str) -> str:
        assert workflow.unsafe.in_sandbox()
        own = await workflow.execute_activity(
            charge, Charge("own", 1), start_to_close_timeout=timedelta(minutes=1)
        )
        result = await run_child(
            billing,
            task,
            id=f"{workflow.info().workflow_id}-billing",
            caller={"tenant": "acme"},
            limits=Limits(max_turns=2),
        )
        if result.status != "completed":
            return f"{result.status} {result.stop_reason} {len(result.writes)}: {result.report}"
        return f"{own + result.output.charged} cents"


@workflow.defn
class Trusting:
    @workflow.run
    async def run(self, name: str) -> str:
        return (await run_child(name, "go")).output


@workflow.defn
class Impatient:
    def __init__(self):
        self.enough = False

    @workflow.signal
    def give_up(self):
        self.enough = True

    @workflow.run
    async def run(self, id: str) -> str:
        child = asyncio.create_task(run_child(billing, "go", id=id))
        await workflow.wait_condition(lambda: self.enough)
        child.cancel()
        try:
            return (await child).status
        except asyncio.CancelledError:
            return "gave up"


@workflow.defn
class Echo:
    @workflow.run
    async def run(self, text: str) -> str:
        return text


@workflow.defn
class Export:
    @workflow.run
    async def run(self, table: str) -> str:
        return await workflow.execute_activity(
            "ExportRows",
            table,
            activity_id="step-1",
            start_to_close_timeout=timedelta(minutes=1),
            retry_policy=RetryPolicy(initial_interval=timedelta(milliseconds=1)),
        )
