"""Flows that meet sets, for workers whose hash seeds differ."""

from pydantic import BaseModel

from surefoot import Context, flow, tool
from tests.support import Ledger

ledger = Ledger()
NAMES = {f"name-{n}" for n in range(12)}


class Batch(BaseModel):
    names: frozenset[str]


@tool(effect="irreversible")
def pay(name: str) -> str:
    ledger.add(name)
    return name


@tool(effect="irreversible")
def split(names: set[str], batch: Batch) -> None:
    ledger.add(len(names), len(batch.names))


@flow
async def paying(ctx: Context) -> None:
    for name in NAMES:
        await ctx.call(pay, name=name)


@flow
async def asking(ctx: Context) -> None:
    for name in NAMES:
        if await ctx.request(f"Pay {name}?"):
            await ctx.call(pay, name=name)


@flow
async def judging(ctx: Context) -> None:
    for name in NAMES:
        await ctx.ask(f"Judge {name}")
        await ctx.request("Go on?")


@flow
async def splitting(ctx: Context) -> None:
    await ctx.ask(f"Judge {NAMES}")
    await ctx.call(split, names=NAMES, batch=Batch(names=NAMES))
