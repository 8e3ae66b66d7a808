"""The app that the command line is tried on."""

import asyncio
from pathlib import Path

from pydantic import BaseModel

from surefoot import Agent, Approval, Context, ToolContext, flow, tool
from tests.support import Ledger

ledger = Ledger()


class Address(BaseModel):
    city: str
    floor: int


@tool(effect="read")
def echo(text: str) -> str:
    print("printed by a tool")
    return text


@tool(effect="irreversible")
def pay(account: str, cents: int) -> str:
    ledger.add(account, cents)
    return "paid"


@tool(effect="irreversible", approval=Approval(quorum=2))
def wire(cents: int) -> None:
    ledger.add("wire", cents)


@tool(effect="irreversible", approval=Approval(approvers=lambda key: {"ana": key}))
def launch(key: str) -> None:
    ledger.add("launched")


@tool(effect="irreversible", approval=Approval(when=lambda: False))
def charge() -> int:
    raise ConnectionError("the line dropped")


@tool(effect="write")
async def slow_write(ctx: ToolContext, gate: str) -> str:
    """Ends when the file `gate` exists."""
    ctx.progress("half way")
    ledger.add("begun")
    while not Path(gate).exists():
        await asyncio.sleep(0.02)
    ledger.add("written")
    return "written"


helper = Agent("helper", tools=[echo, pay])


@flow
async def payout(ctx: Context, accounts: list[str]) -> list[str]:
    return await asyncio.gather(*(ctx.call(pay, account=a, cents=500) for a in accounts))


@flow
async def transfer(ctx: Context) -> None:
    await ctx.call(wire, cents=900)


@flow
async def signed(ctx: Context, key: str) -> None:
    await ctx.call(launch, key=key)


@flow
async def doubtful(ctx: Context) -> int:
    return await ctx.call(charge)


@flow
async def survey(ctx: Context) -> list[object]:
    return [await ctx.request("What?", output=kind) for kind in (bool, str, int, Address)]


@flow
async def writing(ctx: Context, gate: str) -> str:
    return await ctx.call(slow_write, gate=gate)


@flow
async def errands(ctx: Context, gate: str) -> list[object]:
    done = [await ctx.call(pay, account=account, cents=500) for account in ("a", "b")]
    return [
        *done,
        await ctx.call(charge),
        await ctx.call(slow_write, gate=gate),
        await ctx.request("Which city?", output=str),
    ]
