"""The app under attack, and its worker. Each order reserves stock, is recorded and is paid.

CHAOS_DEATHS and CHAOS_FREEZES list the moments, as "what:order", at which a worker kills or stops
itself. CHAOS_DEPLOY counts deploys, each of which changes validators, policies and wording.
"""

import asyncio
import os
import signal
import threading
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any
from unittest import mock

from pydantic import AfterValidator

import surefoot
from benchmarks.chaos.ledger import Ledger, payment
from benchmarks.chaos.protections import CONTROLS, PROTECTIONS
from surefoot import (
    Agent,
    AlreadyDone,
    Approval,
    Context,
    GaveUp,
    Model,
    Quota,
    QuotaExceeded,
    Rejected,
    ToolContext,
    ToolError,
    TryLater,
    flow,
    tool,
)
from surefoot.storage.blobs import Folder

ledger = Ledger(Path(os.environ["CHAOS_LEDGER"]))
STORE_IS_DOWN = Path(os.environ["CHAOS_STORE_IS_DOWN"])
BANK_IS_DOWN = Path(os.environ["CHAOS_BANK_IS_DOWN"])
DEATHS = set(os.environ.get("CHAOS_DEATHS", "").split())
FREEZES = set(os.environ.get("CHAOS_FREEZES", "").split())
TIMEOUT = timedelta(seconds=float(os.environ.get("CHAOS_TIMEOUT", 300)))
LIMIT = int(os.environ.get("CHAOS_LIMIT", 0))
WINDOW = timedelta(seconds=float(os.environ.get("CHAOS_WINDOW", 1)))

VERSION = int(os.environ.get("CHAOS_DEPLOY", 0)) % 3
UNASKED_UP_TO = (100, 50, 100)[VERSION]
WORDING = ("Pay", "Please pay", "Settle")[VERSION]
Accounts = Annotated[list[str], AfterValidator(sorted if VERSION == 1 else list)]
TAGS = {"eu", "b2b", "sepa", "net-30", "priority"}


def perhaps_fail(moment: str, order: int) -> None:
    for planned, what, how in (DEATHS, "died", signal.SIGKILL), (FREEZES, "froze", signal.SIGSTOP):
        if f"{moment}:{order}" in planned and not ledger.find(what, order):
            ledger.add(what, order, moment, details=os.getpid())
            # To this thread, or it would go on until another had taken the signal.
            signal.pthread_kill(threading.get_ident(), how)


def effect(what: str, order: int, ctx: ToolContext, details: Any = None) -> str:
    perhaps_fail(f"before-{what}", order)
    ledger.add(what, order, ctx.idempotency_key, ctx.run_id, details)
    perhaps_fail(what, order)
    return what


def release(ctx: ToolContext, order: int) -> None:
    effect("released", order, ctx)


def find_reservation(ctx: ToolContext, order: int) -> str | None:
    return look_up("reserved", order, ctx)


def find_charge(ctx: ToolContext, order: int) -> str | None:
    return look_up("paid", order, ctx)


def look_up(what: str, order: int, ctx: ToolContext) -> str | None:
    return what if any(e.key == ctx.idempotency_key for e in ledger.find(what, order)) else None


@tool(effect="write", undo=release, reconcile=find_reservation, timeout=TIMEOUT)
def reserve(ctx: ToolContext, order: int, tags: set[str]) -> str:
    """Set the order's goods aside."""
    return effect("reserved", order, ctx)


@tool(effect="idempotent", retries=10)
def record(ctx: ToolContext, order: int) -> str:
    """Put the order into the books."""
    return effect("recorded", order, ctx)


def pay(
    ctx: ToolContext, order: int, cents: int, accounts: Accounts, tags: set[str], memo: str
) -> str:
    return paid(ctx, order=order, cents=cents, accounts=accounts, tags=tags, memo=memo)


def pay_with_fee(
    ctx: ToolContext,
    order: int,
    cents: int,
    accounts: Accounts,
    tags: set[str],
    memo: str,
    fee: int = 5,
) -> str:
    return paid(ctx, order=order, cents=cents, accounts=accounts, tags=tags, memo=memo, fee=fee)


def paid(ctx: ToolContext, **args: Any) -> str:
    if BANK_IS_DOWN.exists():
        raise TryLater("The bank is down.")
    details = {"args": payment(args), "needs_approval": args["cents"] > UNASKED_UP_TO}
    return effect("paid", args["order"], ctx, details)


_terms: dict[str, Any] = {
    "effect": "irreversible",
    "approval": Approval(when=lambda cents: cents > UNASKED_UP_TO),
    "timeout": TIMEOUT,
}
# The provider of cards can be asked whether it charged one. Only a person can trace a wire.
charge = tool(name="charge", reconcile=find_charge, **_terms)(pay_with_fee if VERSION == 2 else pay)
wire = tool(name="wire", **_terms)(pay_with_fee if VERSION == 2 else pay)

clerk, local_clerk = (
    Agent(
        name,
        model=Model("clerk", max_output_tokens=60_000, compact_at=10**6, local=name != "clerk"),
        instructions=f"{WORDING} orders.",
        tools=[record, charge, wire],
        output=bool,
    )
    for name in ("clerk", "local_clerk")
)


@flow
async def fulfil(ctx: Context, order: int, cents: int = 900, long_memo: bool = False) -> None:
    perhaps_fail("thinking", order)
    async with ctx.undoing():
        await ctx.call(reserve, order=order, tags=TAGS)
        if order % 10 == 9:
            await ctx.request(f"{WORDING} order {order}?")
        agent = local_clerk if order % 3 == 1 else clerk
        if not await ctx.run(agent, f"{WORDING}: {order} {cents} {int(long_memo)}"):
            raise GaveUp("The order was not paid.", reason="unpaid")


def find_remittance(ctx: ToolContext, invoice: int) -> str | None:
    if invoice % 2:
        raise ConnectionError("Only a person can trace this one.")
    return look_up("paid", invoice, ctx)


@tool(
    effect="irreversible",
    once=lambda invoice: invoice,
    quota=Quota("payouts", limit=LIMIT, per=WINDOW, amount=lambda cents: cents, wait=True),
    reconcile=find_remittance,
    timeout=TIMEOUT,
)
def remit(ctx: ToolContext, invoice: int, cents: int) -> str:
    return effect("paid", invoice, ctx, cents)


@flow
async def pay_invoice(ctx: Context, invoice: int, cents: int) -> str:
    while True:
        try:
            return await ctx.call(remit, invoice=invoice, cents=cents)
        except (AlreadyDone, QuotaExceeded, Rejected) as error:
            return type(error).__name__
        except ToolError:
            continue  # It was cut short, and did not happen.


@flow
async def greet(ctx: Context) -> None: ...


@tool(effect="write", approval=True)
def stamp(tag: str) -> str:
    return tag


@flow
async def stamp_all(ctx: Context) -> dict[str, str]:
    """A mistake: each worker lists the set in an order of its own."""
    return {tag: await ctx.call(stamp, tag=tag) for tag in TAGS}


async def work() -> None:
    get = Folder.get

    async def get_unless_down(self: Folder, key: str) -> bytes:
        if STORE_IS_DOWN.exists():
            raise OSError("it is down")
        return await get(self, key)

    mock.patch.object(Folder, "get", get_unless_down).start()
    if without := os.environ.get("CHAOS_WITHOUT"):
        for name, replacement in (PROTECTIONS | CONTROLS)[without].patches.items():
            mock.patch(f"surefoot.{name}", replacement).start()
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with surefoot.serve(fulfil, pay_invoice, greet, stamp_all):
        print("serving", flush=True)
        await stop.wait()


if __name__ == "__main__":
    asyncio.run(work())
