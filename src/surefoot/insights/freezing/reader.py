"""From a completed run to a `Recipe`."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from surefoot.definitions.agent import Agent
from surefoot.definitions.tool import Tool
from surefoot.errors import UsageError
from surefoot.insights.freezing.builder import Draft
from surefoot.insights.freezing.origins import lists_holding, value_at
from surefoot.insights.freezing.plans import read_plans
from surefoot.insights.freezing.recipe import Call, Named, Part, Recipe, Value
from surefoot.provenance.values import parts
from surefoot.records.base import JsonObject, canonical
from surefoot.records.events import PlanMade
from surefoot.records.trajectory import ModelStep, ToolStep, Trajectory

_IN_A_ROW = ("ReAct", "Single")
_PLANNED = ("PlanExecute", "ReWOO")


def check_freezable(run: Trajectory) -> None:
    root = next((target for target in run.targets if target.name == run.name), None)
    if run.state != "completed" or root is None:
        how = run.state if root else "not a run of an agent"
        raise UsageError(f"Run {run.run_id} is {how}. Freeze one that completed.")
    if root.kind == "flow":
        raise UsageError(f"{run.name} is a flow already. Freeze a run of an agent.")
    if run.agent not in (None, run.name) or any(n.type == "handoff" for n in run.notes):
        raise UsageError(f"Run {run.run_id} has a handoff. Freeze a run of one agent.")
    strategy = (root.strategy or {}).get("strategy", "ReAct")
    if strategy not in (*_IN_A_ROW, *_PLANNED):
        raise UsageError(
            f"Run {run.run_id} used {strategy}, whose course depends on what it finds. "
            f"Freeze a run of {', '.join((*_IN_A_ROW, *_PLANNED))}."
        )


def read_run(run: Trajectory, agent: Agent[Any]) -> Recipe:
    check_freezable(run)
    draft = Draft(run, agent)
    if any(isinstance(note, PlanMade) and not note.path for note in run.notes):
        read_plans(draft)
    else:
        for _, same in groupby(_made(draft), key=lambda made: made.tool.name):
            _add(draft, list(same))
    return draft.finish()


@dataclass(frozen=True)
class _Made:
    turn: int
    tool: Tool[..., Any]
    args: JsonObject
    step: ToolStep


def _made(draft: Draft) -> list[_Made]:
    """The model's calls that went through. Of a read that was repeated, only the last."""
    made: list[_Made] = []
    turn, asked, unmade = 0, [], Counter[str]()
    for step in draft.run.steps:
        if step.path:
            continue
        if isinstance(step, ModelStep):
            turn, asked = step.number, list(step.reply.tool_calls if step.reply else ())
            unmade = Counter(call.name for call in asked)
        elif unmade[step.tool] and step.tool in draft.offered:
            given = [call.args for call in asked if call.name == step.tool][-unmade[step.tool]]
            unmade[step.tool] -= 1
            if step.status != "ok":
                draft.left_out(step)
                continue
            tool = draft.tool(step.tool)
            args = {name: value for name, value in step.args.items() if name in given}
            if tool.effect == "read" and made and (made[-1].tool, made[-1].args) == (tool, args):
                draft.recipe.guess("One call of {} is enough, though the run repeated it.", tool)
                made.pop()
            made.append(_Made(turn, tool, args, step))
    return made


def _add(draft: Draft, same: list[_Made]) -> None:
    """Calls of one tool in a row: as a loop if they are one, and else one by one."""
    first = same[0]
    draft.begin_turn(first.turn)
    if len(same) > 1 and (loop := _loop(draft, same)):
        draft.add(loop)
        return
    for made in same:
        draft.begin_turn(made.turn)
        call = draft.call(made.tool, made.step)
        call.args = draft.arguments(made.tool, made.args)
        draft.add(call)


def _loop(draft: Draft, same: list[_Made]) -> Call | None:
    first, tool = same[0], same[0].tool
    if any(made.args.keys() != first.args.keys() for made in same):
        return None
    varying = [n for n in first.args if any(made.args[n] != first.args[n] for made in same)]
    if not varying:
        return None
    item = Named(name="item")
    values = [made.args[varying[0]] for made in same]
    each: dict[str, Value]
    if found := _over_a_result(draft, same, varying, item):
        over, same, each = found
        draft.recipe.guess("{} is called for every item of the list in {}.", tool, over.of)
    elif len(varying) == 1 and draft.were_chosen_at_once(values, [made.turn for made in same]):
        over, each = draft.judge(tool, varying[0], values, many=True), {varying[0]: Part(item)}
    else:
        return None
    item.name = varying[0] if each[varying[0]] == Part(item) else "item"
    call = draft.call(tool, first.step)
    call.name += "s"
    call.value, call.hint = [made.step.result for made in same], list[call.hint]  # type: ignore[name-defined]
    fixed = draft.arguments(tool, {n: v for n, v in first.args.items() if n not in varying})
    call.args, call.over, call.item = {n: (fixed | each)[n] for n in first.args}, over, item
    return call


def _over_a_result(
    draft: Draft, same: list[_Made], varying: list[str], item: Named
) -> tuple[Part, list[_Made], dict[str, Value]] | None:
    """The list that the calls went through, the calls in its order, and their varying arguments."""
    lead = varying[0]
    for over, inside in lists_holding(draft.origins, [made.args[lead] for made in same]):
        items = value_at(over.of.value, over.path)
        by_value = {canonical(made.args[lead]): made for made in same}
        if len(by_value) < len(same):
            return None
        ordered = [by_value[canonical(value_at(each, inside))] for each in items]
        paths = {lead: inside}
        for name in varying[1:]:
            holding = [
                [path for path, part in parts(each) if part == made.args[name]]
                for each, made in zip(items, ordered, strict=True)
            ]
            common = [path for path in holding[0] if all(path in others for others in holding)]
            paths |= {name: common[0]} if common else {}
        if len(paths) == len(varying):
            return over, ordered, {name: Part(item, path) for name, path in paths.items()}
    return None
