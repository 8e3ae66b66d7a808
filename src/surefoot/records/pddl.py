"""What a classical planner answers."""

from __future__ import annotations

from surefoot.records.base import Record


class GroundAction(Record):
    name: str
    objects: dict[str, str]
    """By parameter, in the domain's order and without the `?`."""

    def __str__(self) -> str:
        return f"({' '.join([self.name, *self.objects.values()])})"


class Solution(Record):
    actions: tuple[GroundAction, ...] = ()
    fault: str | None = None
    """Why there is no plan, if that is the problem's fault and not the domain's."""
    domain_actions: tuple[str, ...] = ()
