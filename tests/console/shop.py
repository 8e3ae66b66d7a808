"""A shop's agents and flows, with one of everything that the console shows."""

import asyncio
from datetime import date, timedelta
from decimal import Decimal
from typing import Literal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from pydantic import BaseModel, Field

from surefoot import Agent, Approval, Context, Limits, Message, ToolError, flow, tool
from surefoot.strategies import PlanExecute, TreeOfThoughts
from surefoot.testing import call
from tests.support import Ledger

ledger = Ledger()
KEY = Ed25519PrivateKey.generate()
PUBLIC_KEY = KEY.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()


class Line(BaseModel):
    sku: str
    quantity: int = Field(gt=0)


class Address(BaseModel):
    street: str
    city: str
    forward_to: "Address | None" = None


class Delivery(BaseModel):
    day: date
    slot: Literal["morning", "afternoon"]
    note: str = ""


@tool(effect="read")
async def get_order(order_id: int) -> dict:
    """Look up an order."""
    return {"customer": "Maren Holt", "total": "184.50", "status": "delivered"}


@tool(effect="read")
async def check_photos(order_id: int) -> dict:
    """Have the customer's photos assessed."""
    await asyncio.sleep(0.1)
    return {"finding": "Two lamp shades cracked in transit", "covered": True}


@tool(effect="irreversible")
async def refund(
    order_id: int,
    amount: Decimal = Field(gt=0, description="In euros."),  # noqa: B008
    method: Literal["original card", "store credit"] = "original card",
    items: tuple[Line, ...] = (),
    note: str = "",
    collect_from: Address | None = None,
) -> str:
    """Send money back to the customer."""
    ledger.add("refund", order_id, str(amount))
    return f"Refunded {amount}"


@tool(effect="irreversible", approval=Approval(quorum=2, timeout=timedelta(hours=6)))
async def pay_supplier(supplier: str, cents: int) -> str:
    """Pay an invoice by bank transfer."""
    ledger.add("pay", supplier, cents)
    return "paid"


@tool(effect="irreversible", approval=Approval(approvers={"ana": PUBLIC_KEY}))
async def delete_customer(email: str) -> None:
    """Erase a customer and all their orders."""
    ledger.add("delete", email)


@tool(effect="irreversible", approval=Approval(when=lambda: False), timeout=timedelta(seconds=2))
async def charge_card(order_id: int, cents: int) -> Line:
    """Take a payment."""
    raise ConnectionResetError("the bank hung up")


@tool(effect="read", local=True)
async def export(size: int) -> dict:
    """Export a great deal."""
    if size < 0:
        raise ToolError("There is nothing to export.")
    return {
        "log": "x" * size + "the end",
        "rows": [{"n": n, "even": n % 2 == 0} for n in range(size // 150)],
    }


@flow(tools=[refund, pay_supplier, delete_customer, charge_card])
async def act(ctx: Context, name: str, args: dict) -> object:
    return await ctx.call(ACTIONS[name], **args)


@flow
async def book_delivery(ctx: Context) -> str:
    ready = await ctx.request("Has the replacement arrived?", "Order 20417 waits for two shades.")
    delivery = await ctx.request("When should it be delivered?", output=Delivery)
    return f"{ready} {delivery.day} {delivery.slot} {delivery.note!r}"


@flow
async def exports(ctx: Context, sizes: list[int]) -> None:
    for size in sizes:
        await ctx.call(export, size=size)


@flow
async def checks(ctx: Context, sizes: list[int]) -> None:
    await asyncio.gather(*(ctx.call(export, size=size) for size in sizes))


@flow
async def survey(ctx: Context, count: int) -> None:
    await asyncio.gather(*(ctx.request(f"Keep product {n} on sale?") for n in range(count)))


@tool(effect="read", local=True)
async def next_stops(thoughts: list[str]) -> list[str]:
    return [town for town in ("Bergen", "Voss", "Flåm") if town not in thoughts]


@tool(effect="read", local=True)
async def rate_route(thoughts: list[str]) -> float:
    return {"Bergen": 0.9, "Voss": 0.7, "Flåm": 0.2}[thoughts[-1]]


@tool(effect="read", local=True)
async def write_route(thoughts: list[str]) -> str:
    return " then ".join(thoughts)


ACTIONS = {each.name: each for each in (refund, pay_supplier, delete_customer, charge_card)}
TOOLS = [get_order, check_photos, refund]
ROUTING = TreeOfThoughts(
    propose=next_stops, evaluate=rate_route, answer=write_route, width=2, max_depth=2
)

support = Agent("support", tools=TOOLS, limits=Limits(max_cost_usd=2))
returns = Agent("returns", tools=TOOLS, strategy=PlanExecute())
router = Agent("router", strategy=ROUTING)
TARGETS = [support, returns, router, act, book_delivery, exports, checks, survey]

TASK = "Two of the lamp shades in order 20417 arrived cracked. Can I get my money back for those?"
WHY = (
    "The photos show two shades cracked in transit, which our policy covers. "
    "I will refund those two and leave the rest of the order as it is."
)
REFUND = {
    "order_id": 20417,
    "amount": "79.00",
    "items": [{"sku": "SHADE-OPAL-30", "quantity": 2}],
    "note": "Sorry about the broken shades.",
}
PLAN = [
    {"id": "order", "tool": "get_order", "args": {"order_id": 20417}},
    {"id": "photos", "tool": "check_photos", "args": {"order_id": 20417}},
    {"id": "pay", "tool": "refund", "args": REFUND, "after": ["order", "photos"]},
    {"id": "letter", "task": "Write to the customer about {{pay}}"},
]


def model(messages):
    """Looks the order up, then asks for a refund. A task that ends in `!` is its own reason."""
    task = next(message.content for message in messages if message.role == "user")
    said = [message for message in messages if message.role == "assistant"]
    if task.startswith("Plan"):
        return "All done." if said or "Write to" in messages[-1].content else {"steps": PLAN}
    if not said:
        return [call("get_order", order_id=20417), call("check_photos", order_id=20417)]
    if len(said) == 1:
        why, args = (task, REFUND | {"note": task}) if task.endswith("!") else (WHY, REFUND)
        return Message(role="assistant", content=why, tool_calls=(call("refund", **args),))
    return f"I was told: {messages[-1].content}"
