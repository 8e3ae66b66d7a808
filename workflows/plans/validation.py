"""From a planner's reply to a graph that can run, or to the reasons why it cannot."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Final

from pydantic import ValidationError

from surefoot.records.base import Json, one_line, to_json
from surefoot.records.numbers import read_number
from surefoot.records.plans import Plan, PlanStep
from surefoot.records.validation_errors import problems
from surefoot.workflows.plans.references import STEP_ID, BadReference, path_of, references

MAX_STEPS: Final = 200
MAX_CHARACTERS: Final = 200_000
MAX_DEPTH: Final = 32

_START = re.compile(r'(?=\{\s*"steps"\s*:)|\A\s*(?:```\w*\s*)?(?=\{|\[\s*[{\]])')
_FIELDS = ", ".join(PlanStep.model_fields)


class BadPlan(Exception):
    def __init__(self, *found: str) -> None:
        more = [f"and {len(found) - 20} more"] if len(found) > 20 else []
        super().__init__("\n".join(f"- {problem}" for problem in [*found[:20], *more]))


def parse_plan(text: str) -> Plan:
    """The plan in a reply, which may have prose or a code fence around it.

    Broken JSON is never repaired: half a plan could do half a job.
    """
    if len(text) > MAX_CHARACTERS:
        raise BadPlan(f"a plan has at most {MAX_CHARACTERS:,} characters")
    start = _START.search(text)
    if not start:
        raise BadPlan('the reply holds no JSON of the form {"steps": [...]}')
    try:
        written, _ = json.JSONDecoder(parse_float=read_number).raw_decode(text, start.end())
    except (ValueError, RecursionError) as error:
        raise BadPlan(f"the JSON is not valid: {error}") from None
    return read_plan(written.get("steps") if isinstance(written, dict) else written)


def read_plan(steps: Json) -> Plan:
    if not isinstance(steps, list) or not all(isinstance(step, dict) for step in steps):
        raise BadPlan('"steps" must be a list of objects')
    if len(steps) > MAX_STEPS:
        raise BadPlan(f"a plan has at most {MAX_STEPS} steps, and this has {len(steps)}")
    if _deeper_than(MAX_DEPTH, steps):
        raise BadPlan(f"a plan's JSON nests at most {MAX_DEPTH} deep")
    # Ignoring a field such as "depends_on" would run the steps in an order that nobody meant.
    if unknown := [key for step in steps for key in step if key not in PlanStep.model_fields]:
        raise BadPlan(f"a step has no field {one_line(unknown[0], 40)!r}. Its fields are {_FIELDS}")
    try:
        return Plan.model_validate({"steps": [_as_meant(step) for step in to_json(steps)]})
    except ValidationError as error:
        raise BadPlan(*problems(error)) from None


def _deeper_than(depth: int, value: Json) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_deeper_than(depth - 1, item) for item in items)


def _as_meant(step: dict[str, Json]) -> dict[str, Json]:
    def as_id(given: Json) -> Json:
        return str(given) if type(given) is int else given

    step = {key: value for key, value in step.items() if value not in (None, "")}
    after = step.get("after", [])
    after = after if isinstance(after, list) else [after]
    return {**step, "id": as_id(step.get("id")), "after": [as_id(item) for item in after]}


def check_plan(
    plan: Plan, *, tools: Collection[str], tasks: bool, finished: Mapping[str, PlanStep]
) -> Plan:
    """The steps still to run, each with all that it waits for in `after`. Raises `BadPlan`."""
    counts = Counter(step.id for step in plan.steps)
    found = [f"{count} steps have the id {id}" for id, count in counts.items() if count > 1]
    todo = [step for step in plan.steps if not _same_work(step, finished.get(step.id))]
    for step in todo:
        faults = [*_form(step, tools, tasks), *_links(step, counts.keys() | finished.keys())]
        if step.id in finished:
            faults.append("a finished step has this id. Give new work a new id")
        found += [f"step {one_line(step.id, 64)}: {fault}" for fault in faults]
    if found:
        raise BadPlan(*found)
    todo = [step.model_copy(update={"after": _inputs(step)}) for step in todo]
    try:
        TopologicalSorter({step.id: step.after for step in todo}).prepare()
    except CycleError as error:
        raise BadPlan(f"these steps wait for each other: {' -> '.join(error.args[1])}") from None
    return Plan(steps=tuple(todo))


def _same_work(step: PlanStep, other: PlanStep | None) -> bool:
    return bool(other and (step.tool, step.args, step.task) == (other.tool, other.args, other.task))


def _form(step: PlanStep, tools: Collection[str], tasks: bool) -> Iterator[str]:
    if not re.fullmatch(STEP_ID, step.id):
        yield "an id has up to 64 letters, digits, _ or -"
    if step.task is not None and not tasks:
        yield 'every step must call a "tool"; a "task" is not possible here'
    elif (step.tool is None) == (step.task is None):
        yield 'a step has either a "tool" or a "task"'
    elif step.tool is None and step.args:
        yield 'a task has no "args". Put references into its text'
    elif step.tool is not None and step.tool not in tools:
        yield f"there is no tool {one_line(step.tool, 80)}. The tools are {', '.join(tools)}"


def _links(step: PlanStep, ids: Collection[str]) -> Iterator[str]:
    for id in step.after:
        if id not in ids:
            yield f'"after" names {one_line(id, 64)}, which is no step'
    for reference in references([step.args, step.task]):
        try:
            id = path_of(reference)[0]
        except BadReference as error:
            yield f"{error}. For literal braces write {{{{!...}}}}"
        else:
            if id not in ids:
                yield f"it refers to {id}, which is no step. For literal braces write {{{{!{id}}}}}"


def _inputs(step: PlanStep) -> tuple[str, ...]:
    named = (path_of(reference)[0] for reference in references([step.args, step.task]))
    return tuple(dict.fromkeys([*step.after, *named]))
