import asyncio
import os

from surefoot import Context, flow, tool
from tests.support import Ledger


@tool(effect="write")
async def pay(payee: int) -> None:
    """Pay, slowly enough to be interrupted."""
    Ledger().add("began", payee, os.getpid())
    while not Ledger().path.with_name("bank-is-open").exists():
        await asyncio.sleep(0.1)
    Ledger().add("paid", payee, os.getpid())


@flow
async def payout(ctx: Context, payee: int) -> None:
    await ctx.call(pay, payee=payee)
