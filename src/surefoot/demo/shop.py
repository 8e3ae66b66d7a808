"""The shop: a SQLite file under Surefoot's home, made on first use. It knows nothing of agents."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.resources import files
from typing import Any

from pydantic import BaseModel

from surefoot import settings
from surefoot.errors import UsageError

_MODEL_ORDER = 1001


class Refund(BaseModel):
    id: str | None
    cents: int


@contextmanager
def opened() -> Iterator[sqlite3.Connection]:
    """One transaction."""
    with closing(sqlite3.connect(settings.make_home() / "shop.db", timeout=30)) as db:
        db.row_factory = sqlite3.Row
        if not db.execute("PRAGMA user_version").fetchone()[0]:
            stock = files(__package__).joinpath("shop.sql").read_text("utf-8")
            db.executescript(f"BEGIN IMMEDIATE; {stock} PRAGMA user_version = 1; COMMIT;")
        with db:
            yield db


def row(query: str, *values: object) -> dict[str, Any] | None:
    with opened() as db:
        found = db.execute(query, values).fetchone()
    return dict(found) if found else None


def place_order() -> str:
    """Another broken teapot, so that each demo has a refund to make and none is ever erased."""
    with opened() as db:
        order = db.execute(
            "INSERT INTO orders SELECT NULL, customer, item, paid_cents FROM orders WHERE id = ?",
            [_MODEL_ORDER],
        ).lastrowid
        for copy in (
            "INSERT INTO tickets SELECT ?, claim, message FROM tickets WHERE order_id = ?",
            "INSERT INTO parcels SELECT ?, status, days_ago FROM parcels WHERE order_id = ?",
        ):
            db.execute(copy, [order, _MODEL_ORDER])
    return str(order)


def message_about(order_id: str) -> str:
    if ticket := row("SELECT message FROM tickets WHERE order_id = ?", order_id):
        return str(ticket["message"])
    raise UsageError(f"The shop has no order {order_id}. Try one from 1001 to 1005.")


def pay_back(order_id: str, cents: int, reason: str, key: str) -> Refund | None:
    """`None` if the order has less than that left to refund."""
    with opened() as db:
        made = db.execute(
            "INSERT INTO refunds SELECT NULL, id, :cents, :reason, :key FROM orders"
            " WHERE id = :id AND :cents <= paid_cents"
            " - (SELECT TOTAL(cents) FROM refunds WHERE order_id = :id)",
            {"id": order_id, "cents": cents, "reason": reason, "key": key},
        )
    return Refund(id=f"R-{made.lastrowid}", cents=cents) if made.rowcount else None


def refunds_of(order_id: str, *, key: str | None = None) -> list[Refund]:
    with opened() as db:
        rows = db.execute("SELECT * FROM refunds WHERE order_id = ?", [order_id]).fetchall()
    return [Refund(id=f"R-{r['id']}", cents=r["cents"]) for r in rows if key in (None, r["key"])]


def dollars(cents: int) -> str:
    return f"${cents / 100:,.2f}"
