"""An app for workers that get killed and redeployed. DEPLOY chooses the version."""

import asyncio
import os
import signal
import threading
from datetime import timedelta
from pathlib import Path

from surefoot import Agent, Approval, Context, Limits, ToolContext, flow, tool
from surefoot.strategies import ReAct, Single
from tests.support import Ledger

ledger = Ledger()
DEPLOY = os.environ.get("DEPLOY", "first")


def die_once(where):
    if (marker := ("died", where)) not in ledger.entries:
        ledger.add(*marker)
        os.kill(os.getpid(), signal.SIGKILL)


@tool(
    effect="irreversible",
    approval=Approval(timeout=timedelta(seconds=int(os.environ.get("EXPIRY", 600)))),
)
def pay(cents: int) -> str:
    if cents == 777:
        ledger.add("freezing")
        signal.pthread_kill(threading.get_ident(), signal.SIGSTOP)
    ledger.add("pay", cents)
    if cents == 666:
        die_once("pay")
    return "paid"


@tool(effect="idempotent")
def put(ctx: ToolContext) -> None:
    ledger.add("put", ctx.idempotency_key)
    die_once("put")


@tool(effect="write")
async def migrate() -> str:
    ledger.add("migrating")
    while not Path(f"{ledger.path}.go").exists():
        await asyncio.sleep(0.05)
    return "migrated"


@tool(effect="read" if DEPLOY == "first" else "irreversible")
def notify() -> str:
    ledger.add("notify")
    return "sent"


@tool(effect="read")
def audit() -> str:
    ledger.add("audit")
    return "fine"


@flow
async def payment(ctx: Context, cents: int) -> str:
    if DEPLOY == "broken":
        await ctx.call(audit)
    return await ctx.call(pay, cents=cents)


@flow
async def storing(ctx: Context) -> None:
    await ctx.call(put)


@flow
async def migration(ctx: Context) -> str:
    return await ctx.call(migrate)


if DEPLOY == "first":
    clerk = Agent("clerk", instructions="Old.", tools=[pay, notify, audit], strategy=ReAct())
else:
    clerk = Agent(
        "clerk",
        instructions="New.",
        tools=[notify, pay],
        output=int,
        strategy=Single(),
        limits=Limits(max_turns=1),
    )
