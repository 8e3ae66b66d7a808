"""The app under attack, and its worker. Each order reserves stock, is recorded and is paid.

CHAOS_DEATHS lists the moments, as "what:order", at which a worker kills itself: just after that
effect and before its acknowledgement, or just before it.
"""

from __future__ import annotations

import asyncio
import os
import signal
from datetime import timedelta
from pathlib import Path
from unittest import mock

from temporalio.common import RetryPolicy

import surefoot
from benchmarks.chaos.ledger import Ledger
from surefoot import Agent, Context, GaveUp, ToolContext, flow, tool

ledger = Ledger(Path(os.environ["CHAOS_LEDGER"]))
DEATHS = set(os.environ.get("CHAOS_DEATHS", "").split())
TIMEOUT = timedelta(seconds=float(os.environ.get("CHAOS_TIMEOUT", 300)))


def perhaps_die(moment: str, order: int) -> None:
    if f"{moment}:{order}" in DEATHS and moment not in [e.key for e in ledger.find("died", order)]:
        ledger.add("died", order, moment)
        os.kill(os.getpid(), signal.SIGKILL)


def effect(what: str, order: int, ctx: ToolContext) -> str:
    perhaps_die(f"before-{what}", order)
    ledger.add(what, order, ctx.idempotency_key)
    perhaps_die(what, order)
    return what


def release(ctx: ToolContext, order: int) -> None:
    effect("released", order, ctx)


def find_reservation(order: int) -> str | None:
    return "reserved" if ledger.find("reserved", order) else None


def find_charge(order: int) -> str | None:
    return "paid" if ledger.find("paid", order) else None


@tool(effect="write", undo=release, reconcile=find_reservation, timeout=TIMEOUT)
def reserve(ctx: ToolContext, order: int) -> str:
    """Set the order's goods aside."""
    return effect("reserved", order, ctx)


@tool(effect="idempotent", retries=10)
def record(ctx: ToolContext, order: int) -> str:
    """Put the order into the books."""
    return effect("recorded", order, ctx)


@tool(effect="irreversible", reconcile=find_charge, timeout=TIMEOUT)
def charge(ctx: ToolContext, order: int) -> str:
    """Charge a card. The provider can be asked whether it did."""
    return effect("paid", order, ctx)


@tool(effect="irreversible", timeout=TIMEOUT)
def wire(ctx: ToolContext, order: int) -> str:
    """Send a wire. Only a person can find out whether it went."""
    return effect("paid", order, ctx)


clerk = Agent("clerk", tools=[record, charge, wire], output=bool)


@flow
async def fulfil(ctx: Context, order: int) -> None:
    perhaps_die("thinking", order)
    async with ctx.undoing():
        await ctx.call(reserve, order=order)
        if not await ctx.run(clerk, str(order)):
            raise GaveUp("The order was not paid.", reason="unpaid")


async def work() -> None:
    if os.environ.get("CHAOS_UNPROTECTED"):
        # Temporal's default, which retries every activity without limit.
        mock.patch("surefoot.workflows.attempts.RetryPolicy", lambda **_: RetryPolicy()).start()
    async with surefoot.serve(fulfil):
        print("serving", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(work())
