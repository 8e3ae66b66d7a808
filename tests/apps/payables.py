"""An app with a business key and a quota."""

from datetime import timedelta

from surefoot import Context, Quota, flow, tool
from tests.support import Ledger

daily = Quota("cli-payouts", limit=5_000, per=timedelta(days=1), amount=lambda cents: cents)


@tool(effect="write", once=lambda invoice: invoice, quota=daily)
def pay_invoice(invoice: str, cents: int) -> str:
    Ledger().add(invoice)
    return "paid"


@flow
async def payable(ctx: Context, invoice: str) -> str:
    return await ctx.call(pay_invoice, invoice=invoice, cents=1_200)
