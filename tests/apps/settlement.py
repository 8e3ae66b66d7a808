from datetime import timedelta

from pydantic import BaseModel

from surefoot import Context, flow, tool
from tests.support import Ledger


class Settlement(BaseModel):
    ref: str


@tool(effect="write")
def book(entry: str) -> None:
    Ledger().add(entry)


@flow
async def settle(ctx: Context, seconds: float) -> str:
    await ctx.call(book, entry="paid")
    timeout = timedelta(seconds=seconds)
    settlement = await ctx.wait_for("settled", output=Settlement, timeout=timeout)
    await ctx.call(book, entry=settlement.ref)
    return settlement.ref
