"""The budget gate: tokens and dollars are reserved before a call and settled after it."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from surefoot.records.models import Usage
from surefoot.records.wire import RunSetup, Start
from surefoot.workflows.runtime.parts import Part

_SHORTEST_REPLY = 16

Cost = Callable[[int], float]
"""The most that a call can cost, by the length of its reply. Linear."""


class Amount(NamedTuple):
    tokens: float = 0
    dollars: float = 0

    @classmethod
    def least(cls, amounts: Iterable[Amount]) -> Amount:
        return cls(*map(min, zip(*amounts, strict=True)))

    @classmethod
    def most(cls, amounts: Iterable[Amount]) -> Amount:
        return cls(*map(max, zip(*amounts, strict=True)))

    def plus(self, other: Amount) -> Amount:
        return Amount(self.tokens + other.tokens, self.dollars + other.dollars)

    def halved(self) -> Amount:
        return Amount(self.tokens // 2, self.dollars / 2)

    def covers(self, other: Amount) -> bool:
        return self.tokens >= other.tokens and self.dollars >= other.dollars


@dataclass(eq=False)
class Reservation:
    output_tokens: int
    tokens: int
    dollars: float
    in_flight: bool = True
    """False for what an idle child run has spent, which will make no room when it settles."""


@dataclass
class Budget:
    max_tokens: int | None
    max_cost_usd: float | None
    spent: Usage = field(default_factory=Usage)
    reserved: list[Reservation] = field(default_factory=list)

    @property
    def taken(self) -> Amount:
        tokens = self.spent.tokens + sum(each.tokens for each in self.reserved)
        promised = math.fsum(each.dollars for each in self.reserved)
        return Amount(tokens, (self.spent.cost_usd or 0) + promised)

    @property
    def free(self) -> Amount:
        limits = zip((self.max_tokens, self.max_cost_usd), self.taken, strict=True)
        return Amount(*(math.inf if limit is None else limit - taken for limit, taken in limits))

    def room(self, input_tokens: int, cost: Cost) -> float:
        """The longest reply that fits beside what is spent and reserved. It may be negative."""
        room = math.inf
        if self.max_tokens is not None:
            taken = self.spent.tokens + sum(each.tokens for each in self.reserved)
            room = self.max_tokens - taken - input_tokens
        if self.max_cost_usd is not None:
            promised = math.fsum(each.dollars for each in self.reserved)
            left = self.max_cost_usd - (self.spent.cost_usd or 0) - promised - cost(0)
            per_token = (cost(1_000_000) - cost(0)) / 1_000_000
            room = min(room, left / per_token if per_token > 0 else math.copysign(math.inf, left))
        return room


class RunBudget(Budget, Part):
    """That of the whole run. A sub-agent's lasts only as long as its call."""

    def __init__(self) -> None:
        super().__init__(None, None)
        self.reserving = asyncio.Lock()

    def restore(self, start: Start, setup: RunSetup) -> None:
        if start.carry:
            self.spent = start.carry.usage

    def snapshot(self) -> dict[str, Any]:
        return {"usage": self.spent}


def reserve(
    budgets: Sequence[Budget], input_tokens: int, wanted: int, cost: Cost
) -> Reservation | None:
    """Reserve a call in all the budgets, with a shorter reply if that is all that will ever fit.

    `None` means that it does not fit now. It may once the calls `in_flight` have settled.
    """
    room = min(wanted, *(budget.room(input_tokens, cost) for budget in budgets))
    if room < wanted and (in_flight(budgets) or room < _SHORTEST_REPLY):
        return None
    output_tokens = int(room)
    reservation = Reservation(output_tokens, input_tokens + output_tokens, cost(output_tokens))
    for budget in budgets:
        budget.reserved.append(reservation)
    return reservation


def in_flight(budgets: Sequence[Budget]) -> int:
    return max(sum(each.in_flight for each in budget.reserved) for budget in budgets)


def settle(budgets: Sequence[Budget], reservation: Reservation, used: Usage) -> None:
    for budget in budgets:
        budget.reserved.remove(reservation)
        budget.spent += used
