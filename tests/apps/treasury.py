"""An app whose payments run on workers of their own, which alone can reach the bank."""

import asyncio
import os
import sys
from pathlib import Path

from surefoot import Agent, Context, flow, resource, tool, use
from surefoot.mcp import MCPServer
from tests.support import Ledger

QUEUE = os.environ["PAYMENTS_QUEUE"]


@resource
def bank():
    Ledger().add("opened", os.getpid())
    yield Ledger()
    Ledger().add("closed")


@resource
def crm():
    raise ConnectionError("Not from this machine.")
    yield


def release(bank=use(bank)) -> None:
    bank.add("released")


@tool(effect="write", task_queue=QUEUE, undo=release)
def hold(bank: Ledger = use(bank)) -> bool:
    bank.add("held")
    return "openai" in sys.modules


@tool(effect="write", task_queue=QUEUE, reconcile=lambda: f"found by {os.getpid()}")
def charge() -> str:
    raise ConnectionResetError


@tool(effect="write", task_queue=QUEUE)
async def transfer(gate: str, bank: Ledger = use(bank)) -> None:
    bank.add("begun")
    while not Path(gate).exists():
        await asyncio.sleep(0.02)
    bank.add("transferred")


@tool(effect="read")
def customer(crm: object = use(crm)) -> None: ...


@flow
async def payout(ctx: Context, gate: str) -> list[object]:
    try:
        async with ctx.undoing():
            seen = [await ctx.call(hold), await ctx.call(charge)]
            raise LookupError
    except LookupError:
        await ctx.call(transfer, gate=gate)
    return seen


wiki = MCPServer("wiki", command=["no-such-program"], task_queue="wiki")
clerk = Agent("clerk", model="gpt-5", tools=[customer, wiki, payout])
