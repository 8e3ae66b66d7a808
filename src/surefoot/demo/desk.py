"""The refund desk: four tools that read, one that pays, and an agent that plans."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from surefoot.definitions.agent import Agent
from surefoot.definitions.approval import Approval
from surefoot.definitions.tool import tool
from surefoot.definitions.tool_definition import ToolContext
from surefoot.demo import shop
from surefoot.demo.shop import Refund
from surefoot.errors import ToolError
from surefoot.workflows.strategies.plan_execute import PlanExecute


class Order(BaseModel):
    item: str
    paid_cents: int
    refunded_cents: int
    customer: str


class Ticket(BaseModel):
    claim: Literal["damaged", "unwanted", "not_received"]
    message: str


class Parcel(BaseModel):
    status: Literal["delivered", "lost"]
    days_ago: int


class Policy(BaseModel):
    return_days: int
    restocking_percent: int
    rules: str


def _about(order_id: str, query: str) -> dict[str, Any]:
    if found := shop.row(query, order_id):
        return found
    raise ToolError(f"There is no order {order_id}.")


@tool(effect="read")
def get_order(order_id: str) -> Order:
    """What was bought, what was paid, and how much has been refunded already."""
    refunded = sum(each.cents for each in shop.refunds_of(order_id))
    return Order(**_about(order_id, "SELECT * FROM orders WHERE id = ?"), refunded_cents=refunded)


@tool(effect="read")
def get_ticket(order_id: str) -> Ticket:
    """What the customer says about an order."""
    return Ticket(**_about(order_id, "SELECT * FROM tickets WHERE order_id = ?"))


@tool(effect="read")
def track_parcel(order_id: str) -> Parcel:
    """What became of an order's parcel, and when."""
    return Parcel(**_about(order_id, "SELECT * FROM parcels WHERE order_id = ?"))


@tool(effect="read")
def get_policy() -> Policy:
    """The shop's rules for refunds."""
    return Policy.model_validate(shop.row("SELECT * FROM policy"))


def find_refund(ctx: ToolContext, order_id: str) -> Refund | None:
    """If a worker dies while paying, this tells whether the money went."""
    return next(iter(shop.refunds_of(order_id, key=ctx.idempotency_key)), None)


@tool(effect="irreversible", approval=Approval(when=lambda cents: cents > 0), reconcile=find_refund)
def refund(
    ctx: ToolContext, order_id: str, cents: Annotated[int, Field(ge=0)], reason: str
) -> Refund:
    """Send money back to the customer.

    Args:
        order_id: The order to refund.
        cents: How much. 0 declines the claim, and pays nothing.
        reason: One short sentence that the customer will read.
    """
    if cents == 0:
        return Refund(id=None, cents=0)
    if made := shop.pay_back(order_id, cents, reason, ctx.idempotency_key):
        return made
    raise ToolError(f"Order {order_id} has less than {shop.dollars(cents)} left to refund.")


refund_desk = Agent(
    "refund_desk",
    instructions=(
        "You settle refund claims for a small shop. Read the order, the ticket, the parcel and "
        "the policy at the same time. Then have one task step apply the policy, call no tool, and "
        'reply with JSON alone: {"cents": ..., "reason": "..."}. Call refund with those, also when '
        "cents is 0. If a person rejects the refund, plan nothing more. Answer with a short note "
        "to the customer."
    ),
    tools=[get_order, get_ticket, track_parcel, get_policy, refund],
    strategy=PlanExecute(),
)


def task_for(order_id: str) -> str:
    return f"Settle the refund claim on order {order_id}."
