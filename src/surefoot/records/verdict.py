"""The outside signal that reflection works from."""

from __future__ import annotations

from pydantic import BaseModel, Field

from surefoot.records.base import Record


class Verdict(Record):
    """What a check says about an output."""

    passed: bool
    feedback: str = ""
    score: float | None = Field(default=None, allow_inf_nan=False)
    """How close the output came, from 0 to 1. It picks the best of several that failed."""

    def __init__(self, passed: bool, feedback: str = "", score: float | None = None) -> None:
        BaseModel.__init__(self, passed=passed, feedback=feedback, score=score)

    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]
