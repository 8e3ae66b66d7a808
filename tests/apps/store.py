"""A typed app to freeze, evaluate and replay."""

from datetime import date
from typing import Any, Literal

from pydantic import BaseModel

from surefoot import Agent, Limits, Tool, ToolError, tool
from surefoot.strategies import PlanExecute

made: list[Any] = []


class Address(BaseModel):
    city: str
    zip: str


class Customer(BaseModel):
    email: str
    order_ids: list[str]
    address: Address | None


class Order(BaseModel):
    id: str
    total_cents: int
    customer_id: str


class Receipt(BaseModel):
    id: str
    cents: int


@tool(effect="read")
def get_order(order_id: str) -> Order:
    """Look up an order."""
    if order_id == "404":
        raise ToolError("There is no such order.")
    return Order(id=order_id, total_cents=int(order_id) * 100, customer_id=f"c-{order_id}0")


@tool(effect="read")
def get_customer(customer_id: str) -> Customer | None:
    """Look up a customer."""
    number = int(customer_id[2:])
    orders = [str(number + index) for index in range(1, 3 if number == 170 else 4)]
    address = Address(city=f"Town {number}", zip=f"Z{number}")
    return Customer(email=f"{customer_id}@example.com", order_ids=orders, address=address)


@tool(effect="read")
def search(query: str, limit: int = 3) -> str:
    """Search the help pages."""
    return '{"hits": [{"url": "https://example.com/' + query.replace(" ", "-") + '"}]}'


@tool(effect="irreversible", undo=lambda order_id: made.append(("unrefund", order_id)))
def refund(order_id: str, cents: int) -> Receipt:
    """Send money back."""
    made.append(("refund", order_id, cents))
    return Receipt(id=f"r-{order_id}", cents=cents)


@tool(effect="write")
def email(to: str, body: str, tone: Literal["warm", "curt"] = "warm") -> None:
    """Write to a customer.

    Args:
        body: What they read.
    """
    made.append(("email", to, body))


@tool(effect="write")
def ship(address: Address, on: date, link: str) -> str:
    """Send a replacement."""
    made.append(("ship", address.zip, on.isoformat(), link))
    return f"parcel to {address.zip}"


def _odd(**args: Any) -> dict[str, Any]:
    made.append(args)
    return {'"""\nimport os': {"it's": f"key-{args['class']}"}}


TOOLS: list[Tool[..., Any]] = [get_order, get_customer, search, refund, email, ship]
desk = Agent("desk", instructions="Help.", tools=TOOLS)
planner = Agent(
    "planner",
    model="big",
    tools=TOOLS,
    strategy=PlanExecute(executor="small"),
    output=Receipt,
    undo_on_stop=True,
    limits=Limits(max_tokens=900_000),
)
odd = Agent(
    "import os",
    instructions="\"\"\"\\ {x} \x00 \u202e '''",
    tools=[Tool.from_schema("os.system:rm -rf /", '"""', {"type": "object"}, _odd, effect="write")],
)
