"""The steps of a run's plans, which name their own dependencies."""

from __future__ import annotations

import re
from graphlib import TopologicalSorter
from typing import Any

from surefoot.errors import UsageError
from surefoot.insights.freezing.builder import Draft
from surefoot.insights.freezing.hints import hints_of
from surefoot.insights.freezing.recipe import Ask, Named, Part, Path, Step, Text, Value
from surefoot.records.base import Json
from surefoot.records.events import PlanMade, PlanProgress
from surefoot.records.plans import PlanStep
from surefoot.workflows.plans.references import opened, path_of, references

_REFERENCE = re.compile(r"\{\{([^{}]*)\}\}")
_TELLS_NOTHING = re.compile(r"(step|task|.{1,2})?[_-]?\d*", re.IGNORECASE)
_ONE_STEP = "\n\nDo this one step of that task, and reply with its result alone: "


def read_plans(draft: Draft) -> None:
    reader = _Reader(draft)
    for number, plan in enumerate(_finished(draft)):
        draft.begin_turn(number)
        order = TopologicalSorter({id: [i for i in s.after if i in plan] for id, s in plan.items()})
        for id in order.static_order():
            reader.add(plan[id])
    for made in draft.run.tool_calls:
        if len(made.path) == 1 and made.status != "ok" and made.tool in draft.offered:
            draft.left_out(made)
    if any(made.tool == "review_plan" for made in draft.run.tool_calls):
        draft.recipe.guess("Nobody needs to review the plan of each run, now that it is code.")


def _finished(draft: Draft) -> list[dict[str, PlanStep]]:
    """For each plan, the steps that were done under it."""
    plans: list[dict[str, PlanStep]] = []
    planned: dict[str, PlanStep] = {}
    for note in (note for note in draft.run.notes if not note.path):
        if isinstance(note, PlanMade):
            planned = {step.id: step for step in note.plan.steps}
            plans.append({})
        elif isinstance(note, PlanProgress) and note.state == "done":
            is_new = not any(note.id in plan for plan in plans)
            done = {*plans[-1], note.id} if is_new else plans[-1].keys()
            plans[-1] = {id: step for id, step in planned.items() if id in done}
    return plans


class _Reader:
    def __init__(self, draft: Draft) -> None:
        self._draft, self._run = draft, draft.run
        self._steps: dict[str, Step] = {}

    def add(self, planned: PlanStep) -> None:
        step = self._call(planned, planned.tool) if planned.tool else self._task(planned)
        step.after += [self._steps[id] for id in planned.after]
        step.name = step.name if _TELLS_NOTHING.fullmatch(planned.id) else planned.id
        self._steps[planned.id] = step
        self._draft.add(step)

    def _call(self, planned: PlanStep, name: str) -> Step:
        here = (c for c in self._run.tool_calls if (c.path, c.tool) == ((planned.id,), name))
        if not (made := [call for call in here if call.status == "ok"]):
            raise UsageError(
                f"Step {planned.id} of the plan took over another's result. Freeze a run that "
                "needed no second plan."
            )
        tool = self._draft.tool(name)
        call, hints = self._draft.call(tool, made[-1]), hints_of(tool)
        plain = {name: value for name, value in planned.args.items() if not any(references(value))}
        found = self._draft.arguments(tool, {n: made[-1].args.get(n, v) for n, v in plain.items()})
        call.args = {
            name: found[name] if name in found else self._value(value, hints.get(name, Any))
            for name, value in planned.args.items()
        }
        return call

    def _task(self, planned: PlanStep) -> Step:
        path, text = (planned.id,), planned.task or ""
        turns = [turn for turn in self._run.model_calls if turn.path == path and turn.reply]
        used = (call.tool for call in self._run.tool_calls if call.path == path)
        named = [path_of(reference)[0] for reference in references(text)]
        ask = Ask(
            name="judgement",
            value=turns[-1].reply.content if turns and turns[-1].reply else "",
            hint=str,
            prompt=Text((Part(self._draft.recipe.task), _ONE_STEP, *self._text(text).pieces)),
            shown=[self._steps[id] for id in planned.after if id not in named],
            tools=[self._draft.tool(n) for n in dict.fromkeys(used) if n in self._draft.offered],
            model=self._draft.executor,
        )
        self._draft.recipe.guess("The planner's wording of {} suits every case.", ask)
        return ask

    def _value(self, planned: Json, hint: Any = Any) -> Value:
        if isinstance(planned, dict):
            return {key: self._value(item) for key, item in planned.items()}
        if isinstance(planned, list):
            return [self._value(item) for item in planned]
        if not isinstance(planned, str):
            return planned  # type: ignore[no-any-return]
        whole = _REFERENCE.fullmatch(planned)
        if whole and not whole[1].startswith("!"):
            return self._part(whole[1], hint)
        return self._text(planned)

    def _text(self, planned: str) -> Text:
        pieces: list[str | Part] = []
        for index, piece in enumerate(_REFERENCE.split(planned)):
            if index % 2 and not piece.startswith("!"):
                pieces.append(self._part(piece, Any))
            else:
                pieces.append("{{" + piece[1:] + "}}" if index % 2 else piece)
        return Text(tuple(pieces))

    def _part(self, reference: str, hint: Any) -> Part:
        id, *keys = path_of(reference)
        step = self._steps[id]
        if keys and isinstance(step, Ask):
            _give_structure(step)
            if len(keys) == 1 and hint is not Any and keys[0] in step.fields:
                step.fields[keys[0]].hint = hint
        value = step.value
        path: Path = ()
        for key in keys:
            if isinstance(value, str):
                path, value = (*path, None), opened(value)
            index = int(key) if isinstance(value, list) else key
            path, value = (*path, index), value[index]
        return Part(step, path)


def _give_structure(ask: Ask) -> None:
    """A reply that later steps reach into is asked for as typed output."""
    if isinstance(ask.value, str):
        ask.value = opened(ask.value)
        ask.hint = list[Any]
        if isinstance(ask.value, dict):
            ask.fields = {k: Named(name=k, hint=type(v)) for k, v in ask.value.items()}
