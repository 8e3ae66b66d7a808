"""The agent behind the chat page, and stand-ins for the shop's bank and for a model."""

import hashlib
import hmac
import json
import os
import re
import secrets
import threading
import urllib.request
from datetime import timedelta

from pydantic import BaseModel

from surefoot import Agent, Context, Message, ToolContext, ToolError, flow, tool
from surefoot.testing import Streamed, call

ORDERS = {
    "1001": {"customer": "ana", "item": "Kettle", "cents": 4900},
    "1002": {"customer": "ben", "item": "Desk lamp", "cents": 2500},
}
BANK_SECRET = secrets.token_bytes()


class Settlement(BaseModel):
    id: str
    run_id: str
    reference: str


@tool(effect="read")
def get_order(ctx: ToolContext, order_id: str) -> dict:
    """Look up one of this customer's orders."""
    order = ORDERS.get(order_id)
    if not order or order["customer"] != ctx.caller["user"]:
        raise ToolError(f"You have no order {order_id}.")
    return order


@tool(effect="irreversible", once=lambda order_id: order_id)
def send_refund(ctx: ToolContext, order_id: str, cents: int) -> str:
    """Stands in for a bank, which takes the payment now and calls the webhook later."""
    settlement = Settlement(id=ctx.idempotency_key, run_id=ctx.run_id, reference=f"RF-{order_id}")
    threading.Timer(2, call_webhook, [settlement.model_dump_json().encode()]).start()
    return "Sent to the bank."


@flow
async def refund(ctx: Context, order_id: str) -> str:
    """Refund an order in full, and wait until the bank has settled it."""
    order = await ctx.call(get_order, order_id=order_id)
    await ctx.call(send_refund, order_id=order_id, cents=order["cents"])
    ctx.status("Waiting for the bank")
    settlement = await ctx.wait_for("settled", output=Settlement, timeout=timedelta(days=3))
    return f"Order {order_id} is refunded. The bank's reference is {settlement.reference}."


support = Agent("support", instructions="Help with orders. Be brief.", tools=[get_order, refund])


def signature_of(body: bytes) -> str:
    return hmac.new(BANK_SECRET, body, hashlib.sha256).hexdigest()


def call_webhook(body: bytes) -> None:
    post = urllib.request.Request(os.environ["BANK_WEBHOOK"], body)
    post.add_header("X-Signature", signature_of(body))
    no_proxy = urllib.request.ProxyHandler({})
    urllib.request.build_opener(no_proxy).open(post, timeout=10).close()


def scripted_model(messages: list[Message]) -> object:
    """Plays the model when there is none."""
    last = messages[-1]
    if last.role == "user" and (order := re.search(r"\d+", last.content)):
        name = "refund" if "refund" in last.content.lower() else "get_order"
        return call(name, order_id=order[0])
    if last.role == "user":
        text = "I can look up an order or refund it. Try “Refund order 1001”."
    elif last.content.startswith("{"):
        order = json.loads(last.content)
        text = f"That order is a {order['item'].lower()}, for ${order['cents'] / 100:.2f}."
    else:
        text = last.content.removeprefix("Error: ")
    return Streamed(text, pause=timedelta(milliseconds=60))
