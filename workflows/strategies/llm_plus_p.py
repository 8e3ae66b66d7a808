"""LLM+P (arXiv 2304.11477): the model states the problem, and a classical planner solves it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Final

from surefoot.activities.builtin import pddl
from surefoot.definitions.context import Context
from surefoot.definitions.tool import Tool
from surefoot.errors import GaveUp, UsageError, needs_extra
from surefoot.records.base import digest, one_line, to_json
from surefoot.records.excerpts import excerpt
from surefoot.records.messages import Message
from surefoot.records.pddl import GroundAction, Solution
from surefoot.records.plans import Plan, PlanStep
from surefoot.workflows.plans.executor import Executor, Work
from surefoot.workflows.plans.planning import answer, tell
from surefoot.workflows.strategies.settings import check_counts, check_tool, refusal, settle

_PROBLEM_PROMPT: Final = (
    "State the user's task as a PDDL problem for the domain below. List every object and every "
    "fact that holds at the start, and give the goal. Do not solve it. Reply with the "
    "(define (problem ...) ...) alone."
)
_ANSWER_PROMPT: Final = (
    "Now answer the task. Tell the plan in the task's own words and not in PDDL, step by step, "
    "adding no step and leaving none out."
)


@dataclass
class _Progress:
    work: Work = field(default_factory=Work)
    first_step: int = 1


@dataclass(frozen=True)
class LLMPlusP:
    """The plan runs if the agent has tools named as the domain's actions, or else is told in words.

    Args:
        domain: The PDDL domain: its text, or the `Path` of its file.
        max_repairs: How often a problem that cannot be read or solved goes back to the model.
        optimal: Whether the plan must be a shortest one. If not, large problems go much faster.
        planner: A tool that takes `domain`, `problem` and `optimal`.
    """

    domain: str | PathLike[str]
    _: KW_ONLY
    max_repairs: int = 2
    optimal: bool = True
    planner: Tool[..., Any] = pddl.solve_pddl
    problem_prompt: str = _PROBLEM_PROMPT
    answer_prompt: str = _ANSWER_PROMPT

    async def solve(self, ctx: Context, task: str) -> Any:
        if not ctx.support.resumed:
            ctx.transcript.append(Message.user(task))
        progress = ctx.support.progress(_Progress())
        while plan := progress.work.under_way or await self._plan(ctx, progress.first_step):
            outcome = await Executor(ctx, progress.work).run(plan)
            if outcome.setbacks:
                raise GaveUp(f"The plan broke off. {outcome.trouble()}", reason="plan_failed")
            tell(ctx, f"It was carried out, from step {progress.first_step}. {outcome.describe()}")
            if not ctx.steered:
                break
            progress.work, progress.first_step = Work(), progress.first_step + len(plan.steps)
            tell(ctx, "State the problem again, from the state that the finished steps have left.")
            await ctx.support.checkpoint()
        return await answer(ctx, self.answer_prompt)

    async def _plan(self, ctx: Context, first_step: int) -> Plan | None:
        """The planner's plan as calls, or `None` if the agent has no tools for it."""
        solution = await self._state_and_solve(ctx)
        found = "\n".join(map(str, solution.actions)) or "(no steps: the goal holds already)"
        tell(ctx, f"The planner found this plan:\n{found}")
        tools = {_plain(tool.name): tool for tool in ctx.agent.tools}
        if not any(_plain(name) in tools for name in solution.domain_actions):
            ctx.status(f"Found a plan of {len(solution.actions)} steps")
            return None
        return await _as_calls(ctx, solution.actions, tools, first=first_step)

    async def _state_and_solve(self, ctx: Context) -> Solution:
        instructions = (
            f"{ctx.agent.instructions}\n\n{self.problem_prompt}\n\n{self.domain}".lstrip()
        )
        for repairs in range(1 + self.max_repairs):
            reply = await ctx.turn(ctx.transcript, instructions=instructions)
            ctx.transcript.append(reply.message)
            problem = _problem_in(reply.text)
            said = await ctx.call(
                self.planner, domain=self.domain, problem=problem, optimal=self.optimal
            )
            solution = Solution.model_validate(to_json(said))
            if solution.fault is None:
                return solution
            if repairs < self.max_repairs:
                key = digest(" ".join(problem.lower().split()))
                await ctx.support.gate_setbacks(
                    {key: f"the same problem: {one_line(solution.fault, 400)}"}
                )
            tell(ctx, f"{solution.fault}\nWrite the problem again, corrected.")
        raise GaveUp(
            f"{solution.fault} The last problem was:\n{excerpt(problem, 8_000)}",
            reason="plan_failed",
        )

    def __post_init__(self) -> None:
        if isinstance(self.domain, PathLike):
            try:
                settle(self, domain=Path(self.domain).read_text(encoding="utf-8-sig"))
            except (OSError, UnicodeError) as error:
                raise refusal(self, "domain", f"a file that can be read ({error})") from None
        if not (isinstance(self.domain, str) and re.search(r"\(\s*domain\s", self.domain, re.I)):
            raise refusal(self, "domain", "the text `(define (domain ...) ...)`, or a pathlib.Path")
        check_counts(self, max_repairs=0)
        check_tool(self, "planner", takes=["domain", "problem", "optimal"])
        if self.planner is pddl.solve_pddl and not pddl.installed():
            raise UsageError(needs_extra("The planner of LLMPlusP", "pddl"))


def _problem_in(text: str) -> str:
    """The problem's own parentheses, without the prose or the code fence around them."""
    start = re.search(r"\(\s*define\s*\(\s*problem", text, re.I)
    if not start:
        return text
    depth = 0
    for token in re.compile(r";.*|[()]").finditer(text, start.start()):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 0:
            return text[start.start() : token.end()]
    return text[start.start() :].partition("```")[0]


def _plain(name: str) -> str:
    """PDDL ignores case, and its hyphens cannot stand in a Python name."""
    return name.lower().replace("-", "_")


async def _as_calls(
    ctx: Context, actions: Sequence[GroundAction], tools: dict[str, Tool[..., Any]], first: int
) -> Plan:
    """One step after another. Raises before any of them runs, if one of them could not."""
    steps: list[PlanStep] = []
    for number, action in enumerate(actions, first):
        tool = tools.get(_plain(action.name))
        if not tool:
            raise UsageError(
                f"The plan needs {action}, and {ctx.agent.name} has no tool {_plain(action.name)}. "
                "Give it a tool for every action of the domain, or for none."
            )
        names = list(tool.parameters.get("properties", ()))
        args = {_plain(name): value for name, value in action.objects.items()}
        if not args.keys() <= set(names) and len(args) <= len(names):
            args = dict(zip(names, args.values(), strict=False))
        if faults := await ctx.validate(tool.name, args):
            raise GaveUp(
                f"{tool.name} cannot do {action}: {'; '.join(faults)}.", reason="plan_failed"
            )
        after = (steps[-1].id,) if steps else ()
        steps.append(PlanStep(id=str(number), tool=tool.name, args=args, after=after))
    return Plan(steps=tuple(steps))
