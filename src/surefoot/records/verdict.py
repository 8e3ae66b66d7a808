"""The outside signal that reflection works from."""

from __future__ import annotations

from surefoot.records.base import Record


class Verdict(Record):
    """What a check says about an output."""

    passed: bool
    feedback: str = ""

    def __init__(self, passed: bool, feedback: str = "") -> None:
        super().__init__(passed=passed, feedback=feedback)

    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]
