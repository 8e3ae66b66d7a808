"""Turning a completed run into a flow: `reader` makes a `Recipe` of it, and `codegen` the code."""

from __future__ import annotations

from dataclasses import dataclass
from types import ModuleType
from typing import Any

from surefoot.definitions.agent import Agent
from surefoot.insights.freezing.codegen import Writer
from surefoot.insights.freezing.reader import check_freezable, read_run
from surefoot.insights.freezing.recipe import Ask
from surefoot.records.trajectory import Trajectory

__all__ = ["Frozen", "check_freezable", "freeze"]


@dataclass(frozen=True)
class Frozen:
    name: str
    source: str
    guesses: tuple[str, ...]
    """What one run could not prove. The module's docstring lists them too."""
    asks: int
    """The fewest model calls that the flow makes."""


def freeze(
    run: Trajectory, agent: Agent[Any], module: ModuleType, *, name: str | None = None
) -> Frozen:
    """A module with a flow that does what the run did. `module` is where the agent is found."""
    recipe = read_run(run, agent)
    writer = Writer(recipe, agent, module, name)
    source = writer.module()
    asks = sum(isinstance(step, Ask) for step in recipe.steps)
    return Frozen(writer.name, source, writer.guesses, asks)
