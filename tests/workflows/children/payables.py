"""The child flow that these tests share. What an invoice is called says how it goes."""

import asyncio
import uuid
from dataclasses import dataclass, field

from temporalio.worker import Replayer

from surefoot import Approval, Context, ToolError, flow, tool
from surefoot.workflows.run import workflow_for
from tests.support import until


@dataclass
class Bank:
    paid: list = field(default_factory=list)
    released: list = field(default_factory=list)
    down: bool = True
    clears: asyncio.Event = field(default_factory=asyncio.Event)


bank = Bank()


@tool(effect="write", undo=lambda invoice: bank.released.append(invoice))
async def pay(invoice: str) -> str:
    if bank.down and "down" in invoice:
        raise ToolError("The bank is down.")
    bank.paid.append(invoice)
    if "slow" in invoice:
        await bank.clears.wait()
    return f"paid {invoice}"


@tool(effect="irreversible", approval=Approval(when=lambda invoice: "big" in invoice))
async def wire(invoice: str) -> str:
    bank.paid.append(invoice)
    return f"wired {invoice}"


@flow
async def settle(ctx: Context, invoice: str) -> str:
    async with ctx.undoing():
        receipt = await ctx.call(wire if "wire" in invoice else pay, invoice)
        if "wait" in invoice:
            await ctx.wait_for("settled")
        return receipt


def unique():
    return uuid.uuid4().hex[:8]


async def replay_family(client, id):
    """Replay the workflow and all those under it, as a worker that took them over would."""

    async def histories():
        for each in (ids := [id]):
            yield (history := await client.temporal.get_workflow_handle(each).fetch_history())
            started = (e.child_workflow_execution_started_event_attributes for e in history.events)
            ids += filter(None, (child.workflow_execution.workflow_id for child in started))

    await Replayer(workflows=[workflow_for(client.session.served)]).replay_workflows(histories())


async def in_inbox(client, count=1):
    async def enough():
        return len(pending := await client.pending()) >= count and pending

    return await until(enough)
