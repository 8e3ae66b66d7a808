"""The agent loops. Each is written against `Context` alone."""

from surefoot.workflows.strategies.plan_execute import PlanExecute
from surefoot.workflows.strategies.react import ReAct
from surefoot.workflows.strategies.rewoo import ReWOO
from surefoot.workflows.strategies.single import Single

__all__ = ["PlanExecute", "ReAct", "ReWOO", "Single"]
