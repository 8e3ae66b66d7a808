"""Finding the function of a `Model(api_key=)`, of which a run stores only the name."""

from __future__ import annotations

from collections.abc import Sequence
from types import FunctionType

from surefoot.records.headers import chain
from surefoot.records.models import ApiKey, Model


class KeyFunctions:
    """Those that one agent or flow has on every worker."""

    def __init__(self, values: Sequence[object]) -> None:
        """`values` are what it declares, and what its code names."""
        self._models = [each for it in values if isinstance(it, Model) for each in chain(it)]
        self._named = [each for each in values if isinstance(each, FunctionType)]

    def find(self, stored: Model) -> ApiKey | None:
        """`None` also if several would fit: a guess might send another tenant's key."""
        assert stored.key_function
        fitting: list[ApiKey | None] = [m.api_key for m in self._models if is_alike(m, stored)]
        fitting = fitting or [f for f in self._named if f.__qualname__ == stored.key_function.name]
        return fitting[0] if fitting and all(each == fitting[0] for each in fitting) else None

    def lacks(self, model: Model) -> bool:
        """Whether the model holds a function that its stored form would not lead back to."""
        return model.api_key is not None and self.find(model) != model.api_key


def is_alike(model: Model, stored: Model) -> bool:
    """Whether the model's key function is meant for the stored one's endpoint."""
    ours, theirs = model.key_function, stored.key_function
    same_function = bool(ours and theirs and ours.name == theirs.name)
    return same_function and (model.name, model.base_url) == (stored.name, stored.base_url)
