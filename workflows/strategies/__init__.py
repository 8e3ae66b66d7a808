"""The agent loops. Each is written against `Context` alone."""

from surefoot.workflows.strategies.react import ReAct
from surefoot.workflows.strategies.single import Single

__all__ = ["ReAct", "Single"]
