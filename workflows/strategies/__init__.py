"""The agent loops. Each is written against `Context` alone."""

from surefoot.records.notes import Draft, Lesson
from surefoot.records.searches import Action, Thought, search_trees
from surefoot.workflows.strategies.lats import LATS
from surefoot.workflows.strategies.llm_plus_p import LLMPlusP
from surefoot.workflows.strategies.plan_execute import PlanExecute
from surefoot.workflows.strategies.react import ReAct
from surefoot.workflows.strategies.reflexion import Reflexion
from surefoot.workflows.strategies.rewoo import ReWOO
from surefoot.workflows.strategies.self_refine import SelfRefine
from surefoot.workflows.strategies.single import Single
from surefoot.workflows.strategies.tree_of_thoughts import TreeOfThoughts

__all__ = [
    "LATS",
    "Action",
    "Draft",
    "LLMPlusP",
    "Lesson",
    "PlanExecute",
    "ReAct",
    "ReWOO",
    "Reflexion",
    "SelfRefine",
    "Single",
    "Thought",
    "TreeOfThoughts",
    "search_trees",
]
