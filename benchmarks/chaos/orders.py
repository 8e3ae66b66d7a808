"""What is to happen to each order. The seed fixes this, but not the timing."""

from __future__ import annotations

import random
from dataclasses import dataclass
from typing import Any

# A worker kills itself just after that effect and before its acknowledgement, or just before it.
_DEATHS = ("paid", "paid", "before-paid", "reserved", "recorded", "released", "thinking")
_HABITS = ("approve", "approve late", "approve twice", "reject", "conflict", "edit")
_SEQUELS = ("follows", "follows a refused run", "fork", "siblings")
_EVERY = {
    "death": 20,
    "freeze": 100,
    "deploy": 50,
    "store": 50,
    "sets": 50,
    "sequel": 5,
    "conflict": 50,
}
TWISTS = tuple(_EVERY)


@dataclass
class Order:
    number: int
    habit: str
    """How people decide about its payment."""
    cents: int
    twist: str | None = None
    how: str = ""
    """The moment of a death, or the kind of a sequel."""

    @property
    def task(self) -> dict[str, Any]:
        return {"order": self.number, "cents": self.cents, "long_memo": self.twist == "store"}


def make_orders(count: int, seed: int, twists: tuple[str, ...], at_least: int) -> list[Order]:
    """Payments of 30 cents never need approval, those of 70 after some deploys, 900 always."""
    chance = random.Random(seed)
    orders = [
        Order(number, chance.choice(_HABITS), chance.choice([30, 70, 900, 900, 900]))
        for number in range(count)
    ]
    free = chance.sample(orders, count)
    for twist in twists:
        kinds = {"death": _DEATHS, "sequel": _SEQUELS}.get(twist, ("",))
        least = max(at_least, len(kinds)) if twist == "sequel" else at_least
        for index in range(min(len(free), max(least, count // _EVERY[twist]))):
            # Odd orders are wired, and only a person can say that a wire did not go.
            wired = (each for each in reversed(free) if each.number % 2)
            free.remove(order := next(wired, free[-1]) if twist == "freeze" else free[-1])
            order.twist, order.how = twist, kinds[index % len(kinds)]
            order.habit = "reject" if order.how == "released" else "approve"
            order.habit = twist if twist in _HABITS else order.habit
            order.cents = order.cents if twist == "sequel" else 900
    return orders
