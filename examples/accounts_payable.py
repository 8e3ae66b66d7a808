"""Accounts payable: each morning, every new invoice is approved, paid and seen to settle.

    python examples/accounts_payable.py

It needs no model and no key. `main` plays the approvers and the bank, on a throwaway Temporal
server with a test clock, so the five days take seconds. docs/payments.md explains each control.
"""

import asyncio
from datetime import timedelta
from pathlib import Path

from pydantic import BaseModel

from surefoot import (
    AlreadyDone,
    Approval,
    Client,
    Context,
    DecisionError,
    Quota,
    Result,
    ToolContext,
    audit_rows,
    flow,
    tool,
)
from surefoot.testing import Clock, serve


class Invoice(BaseModel):
    id: str
    vendor: str
    number: str
    """The vendor's own. An invoice that was entered twice has two ids, but one number."""
    cents: int
    entered_by: str


class Settlement(BaseModel):
    bank_ref: str


# These stand in for your accounting system, your mailbox and your bank.
VENDORS = {"Fjord Paper": "NO9386011117947", "Nord Steel": "NO8330001234567"}
INVOICES: dict[str, Invoice] = {}
STATUS: dict[str, str] = {}
DOCUMENTS: dict[str, str] = {}
TRANSFERS: list[tuple[str, str, int]] = []
TEAM = {"ana", "ben", "cy"}


@tool(effect="read")
def new_invoices() -> list[Invoice]:
    return [invoice for id, invoice in INVOICES.items() if id not in STATUS]


@tool(effect="read")
def vendor_account(vendor: str) -> str:
    return VENDORS[vendor]


@tool(effect="read", untrusted=True)
def read_document(id: str) -> str:
    """The invoice as it was mailed to us. Anyone can have written it."""
    return DOCUMENTS[id]


@tool(effect="idempotent")
def set_status(id: str, status: str) -> None:
    STATUS[id] = status


@tool(
    effect="irreversible",
    once=lambda invoice: f"{invoice.vendor}/{invoice.number}",
    quota=Quota(
        "payouts",
        limit=5_000_000,
        per=timedelta(days=1),
        amount=lambda invoice: invoice.cents,
        wait=True,
    ),
    grounded=["invoice", "account"],
    approval=Approval(
        quorum=lambda invoice: 2 if invoice.cents > 100_000 else 1,
        approvers=lambda invoice: TEAM - {invoice.entered_by},
        editable=False,
    ),
)
def pay(ctx: ToolContext, invoice: Invoice, account: str) -> str:
    """The run's id goes to the bank as our reference, and comes back in its webhook."""
    TRANSFERS.append((ctx.run_id, account, invoice.cents))
    return "accepted"


@tool(effect="idempotent", retry_for=timedelta(days=1))
async def archive(result: Result) -> None:
    rows = "".join(f"{row.model_dump_json()}\n" for row in await audit_rows(result.run_id))
    Path("audit").mkdir(exist_ok=True)
    Path("audit", f"{result.run_id}.jsonl").write_text(rows, "utf-8")


@flow(on_finish=archive)
async def settle(ctx: Context, invoice: Invoice) -> str:
    await ctx.call(set_status, invoice.id, "in progress")
    # This is the one trusted source of an account, so `pay` refuses any other.
    await ctx.call(vendor_account, invoice.vendor)
    document = await ctx.call(read_document, invoice.id)
    try:
        await ctx.call(pay, invoice, account=document.split()[-1])
    except AlreadyDone as first:
        status = f"a duplicate of {first.args['invoice']['id']}"
    else:
        status = f"settled as {(await settlement_of(ctx, invoice)).bank_ref}"
    await ctx.call(set_status, invoice.id, status)
    return status


async def settlement_of(ctx: Context, invoice: Invoice) -> Settlement:
    try:
        return await ctx.wait_for("settled", output=Settlement, timeout=timedelta(days=3))
    except TimeoutError:
        question = f"{invoice.id} has not settled in three days. What does the bank say?"
        return await ctx.request(question, output=Settlement)


@flow
async def payment_run(ctx: Context) -> dict[str, str]:
    invoices = await ctx.call(new_invoices)
    # A run holds its slot until the payment has settled, so there are many slots.
    results = await ctx.map(settle, invoices, concurrency=200, id=lambda each: f"settle-{each.id}")
    return {result.run_id: result.status for result in results}


async def on_bank_webhook(client: Client, event: dict[str, str]) -> None:
    """Call this from your web app, once it has verified the bank's signature."""
    settlement = Settlement(bank_ref=event["bank_ref"])
    await client.notify(event["our_ref"], "settled", settlement, id=event["id"])


# The rest plays the people and the bank.


def enter(id: str, vendor: str, number: str, cents: int, by: str, account: str = "") -> None:
    INVOICES[id] = Invoice(id=id, vendor=vendor, number=number, cents=cents, entered_by=by)
    DOCUMENTS[id] = f"Invoice {number}. Please pay to {account or VENDORS[vendor]}"


async def approve(client: Client, id: str, *people: str) -> None:
    run = client.get(f"settle-{id}")
    (request,) = await run.pending()
    for person in people:
        try:
            await run.approve(request.id, by=person)
            print(f"  {id}: {person} approves ({request.quorum} needed).")
        except DecisionError as error:
            print(f"  {id}: {error}")


async def main() -> None:
    clock = Clock()
    async with serve(payment_run, clock=clock) as client:

        async def show(heading: str, *ids: str, after: timedelta = timedelta()) -> None:
            await clock.advance(after)
            print(heading)
            for id in ids:
                run = await client.get(f"settle-{id}").trajectory()
                awaited = [wait.text for wait in run.waits] + [
                    f"a person: {r.title}" for r in run.pending
                ]
                errors = [call.error for call in run.tool_calls if call.error]
                outcome = run.output or (errors and errors[-1]) or f"waits for {awaited[0]}"
                print(f"  {id}: {outcome}")

        async def webhook(id: str, bank_ref: str) -> None:
            event = {"id": f"evt-{bank_ref}", "our_ref": f"settle-{id}", "bank_ref": bank_ref}
            await on_bank_webhook(client, event)

        enter("AP-1", "Fjord Paper", "F-204", 48_000, by="ana")
        enter("AP-2", "Nord Steel", "N-77", 2_500_000, by="ben")
        enter("AP-3", "Nord Steel", "N-78", 3_000_000, by="ben")
        enter("AP-4", "Fjord Paper", "F-205", 90_000, by="ana", account="NO0215036666667")
        # A day's run stays open until its payments settle, and must not hold up the next day's.
        await client.schedule(payment_run, id="payment-run", cron="0 6 * * *", overlap="allow_all")
        await show("Day 1. One document names another account.", "AP-4", after=timedelta(days=1))

        await approve(client, "AP-1", "ana", "ben")
        await approve(client, "AP-2", "ana", "cy")
        await show("Two payments are out.", "AP-1", "AP-2")
        await approve(client, "AP-3", "ana", "cy")
        await webhook("AP-1", "B-1001")
        await show("One settles, and the third is over the day's limit.", "AP-1", "AP-3")

        enter("AP-5", "Fjord Paper", "F-204", 48_000, by="cy")
        await show("Day 2. F-204 is entered again.", "AP-3", "AP-5", after=timedelta(hours=25))
        await webhook("AP-3", "B-1003")
        await client.unschedule("payment-run")

        await show("Day 5. The bank has said nothing of one.", "AP-2", after=timedelta(days=3))
        late = client.get("settle-AP-2")
        (question,) = await late.pending()
        await late.answer(question.id, {"bank_ref": "B-1002"}, by="cy")
        await show("cy calls the bank.", "AP-2", "AP-3")
    print(f"The bank got {len(TRANSFERS)} transfers. Each run's audit trail is in audit/.")


if __name__ == "__main__":
    asyncio.run(main())
