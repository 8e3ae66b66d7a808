"""What plays the model when there is none. Like a model, it knows only what it is sent."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from surefoot.demo.shop import dollars
from surefoot.records.base import JsonObject
from surefoot.records.messages import Message

if TYPE_CHECKING:
    from surefoot.testing.replies import Reply

_DECIDE = "Apply the refund policy"
_TYPING = timedelta(milliseconds=6)


def stand_in(messages: Sequence[Message]) -> Reply:
    """A scripted model for the refund desk, for `surefoot.testing.serve(model=)`."""
    from surefoot.testing.replies import Streamed

    instructions = "".join(m.content for m in messages if m.role == "system")
    heard = [m.content for m in messages if m.role == "user"]
    if "Write a plan" in instructions:
        order = None if "Write a new plan" in heard[-1] else re.search(r"\d{3,}", heard[-1])
        return {"steps": _plan(order[0]) if order else []}
    if _DECIDE in heard[-1]:
        return _decide(_facts(heard[-1]))
    return Streamed(_note("\n".join(heard)), pause=_TYPING)


def _plan(order_id: str) -> list[JsonObject]:
    order = {"order_id": order_id}
    decide = (
        f"{_DECIDE} {{{{policy}}}} to the order {{{{order}}}}, its ticket {{{{ticket}}}} and its "
        'parcel {{parcel}}. Reply with JSON alone: {"cents": ..., "reason": "..."}'
    )
    decided = {"cents": "{{decide.cents}}", "reason": "{{decide.reason}}"}
    return [
        {"id": "order", "tool": "get_order", "args": order},
        {"id": "ticket", "tool": "get_ticket", "args": order},
        {"id": "parcel", "tool": "track_parcel", "args": order},
        {"id": "policy", "tool": "get_policy"},
        {"id": "decide", "task": decide},
        {"id": "pay", "tool": "refund", "args": order | decided},
    ]


def _decide(facts: JsonObject) -> JsonObject:
    left = facts["paid_cents"] - facts["refunded_cents"]
    days, fee = facts["return_days"], facts["restocking_percent"]
    if facts["refunded_cents"]:
        cents, reason = 0, "This order has been refunded already."
    elif facts["status"] == "lost":
        cents, reason = left, "The parcel was lost on its way."
    elif facts["days_ago"] > days:
        cents, reason = 0, f"It came {facts['days_ago']} days ago, and returns end after {days}."
    elif facts["claim"] == "damaged":
        cents, reason = left, "It arrived damaged."
    elif facts["claim"] == "unwanted":
        cents, reason = left * (100 - fee) // 100, f"It was returned, less a {fee}% fee."
    else:
        cents, reason = 0, "The carrier shows the parcel as delivered."
    return {"cents": cents, "reason": reason}


def _note(heard: str) -> str:
    facts = _facts(heard)
    if "customer" not in facts:
        return "We could not find that order. Please check its number."
    dear, item = f"Dear {facts['customer']},", facts["item"].lower()
    if "id" not in facts:
        return f"{dear} we have not refunded your {item}. A colleague will write to you about it."
    if not facts["cents"]:
        return f"{dear} we are sorry that we cannot refund your {item}. {facts['reason']}"
    return (
        f"{dear} we have refunded {dollars(facts['cents'])} for your {item}. {facts['reason']} "
        f"Your reference is {facts['id']}."
    )


def _facts(text: str) -> dict[str, Any]:
    """The fields of all the JSON objects in the text. Later ones win."""
    facts: dict[str, Any] = {}
    for opening in re.finditer(r"\{", text):
        with suppress(ValueError):
            facts |= json.JSONDecoder().raw_decode(text, opening.start())[0]
    return facts
