"""Adding steps to a recipe, with a model call wherever a value took judgement."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from surefoot.definitions.agent import Agent, as_model, toolsets_of
from surefoot.definitions.guardrails import kinds_of
from surefoot.definitions.tool import Tool
from surefoot.errors import UsageError
from surefoot.insights.freezing.hints import hints_of
from surefoot.insights.freezing.origins import Judged, Origins, Slot, likeness, value_at
from surefoot.insights.freezing.recipe import (
    Ask,
    Call,
    Named,
    Part,
    Recipe,
    Step,
    Text,
    Value,
    inputs,
    parts_of,
)
from surefoot.provenance.values import mentions
from surefoot.records.base import Json, JsonObject, one_line, to_text
from surefoot.records.events import MessageReceived
from surefoot.records.trajectory import ToolStep, Trajectory

_FETCHES = re.compile(r"(get|fetch|read|load|find|list|look_?up|track|check)_(?=[A-Za-z]{3})")
_ANSWER = (
    "\n\nThe work is done. Answer from these results, and claim nothing that they do not show."
)


class Draft:
    def __init__(self, run: Trajectory, agent: Agent[Any]) -> None:
        self.run, self._agent = run, agent
        root = next(target for target in run.targets if target.name == run.name)
        self.executor = as_model(getattr(agent.strategy, "executor", None))
        self.offered = {tool.name for tool in root.tools}
        self.recipe = Recipe(
            run.run_id, root.instructions, Named(name="task", hint=str), to_text(run.task)
        )
        self._besides = [message.content for message in run.history if message.role == "user"]
        self._besides += [note.text for note in run.notes if isinstance(note, MessageReceived)]
        self._said = "\n".join([self.recipe.wording, *self._besides])
        self.origins = Origins(self.recipe, self._said)
        self._turn: int | None = None
        self._seen: list[Step] = []
        self._ask: Ask | None = None
        self._asked_about: dict[str, Tool[..., Any]] = {}

    def tool(self, name: str) -> Tool[..., Any]:
        listed = [tool for toolset in toolsets_of(self._agent) for tool in toolset.listed]
        for tool in (*self._agent.tools, *listed):
            if tool.name == name:
                return tool
        raise UsageError(f"The run called {name}, which {self._agent.name} no longer has.")

    def begin_turn(self, turn: int) -> None:
        """What follows was asked for by a model that had seen all that came before."""
        if turn != self._turn:
            self._turn, self._seen = turn, list(self.recipe.steps)
            self._ask, self._asked_about = None, {}
            self.origins.known = [step for step in self._seen if isinstance(step, Call)]

    def call(self, tool: Tool[..., Any], made: ToolStep) -> Call:
        short = _FETCHES.match(tool.name)
        name = tool.name[short.end() :] if short else f"{tool.name}_result"
        return Call(name=name, value=made.result, hint=hints_of(tool)["return"], tool=tool)

    def add(self, step: Step) -> None:
        """A write keeps its place among the steps of other turns."""
        step.after += [other for other in self._seen if _writes(step) or _writes(other)]
        self.recipe.steps.append(step)
        if isinstance(step, Call) and _writes(step):
            self.recipe.guess("{} is always called. The model could have chosen not to.", step.tool)

    def left_out(self, made: ToolStep) -> None:
        how = {"rejected": "was rejected", "unknown": "had an unknown outcome"}.get(made.status)
        self.recipe.guess(f"A call of {{}} that {how or 'failed'} is left out.", made.tool)

    def arguments(self, tool: Tool[..., Any], given: JsonObject) -> dict[str, Value]:
        hints, writes = hints_of(tool), tool.effect != "read"
        strangers = given.keys() - tool.parameters.get("properties", {}).keys()
        if strangers and tool.parameters.get("additionalProperties") is False:
            raise UsageError(f"{tool.name} no longer takes {min(strangers)}. Freeze a new run.")
        found: dict[str, Value] = {}
        guesses: dict[str, slice] = {}
        for name, value in given.items():
            before = len(self.recipe.guesses)
            try:
                found[name] = self.origins.of(
                    value, Slot(tool.name, name, hints.get(name, Any), writes)
                )
            except Judged:
                continue
            guesses[name] = slice(before, len(self.recipe.guesses))
        if writes and (len(found) < len(given) or self._has_weighed(found)):
            # An amount that merely equalled a figure may not in the next case.
            for name in reversed([name for name in found if _is_amount(name, found[name])]):
                del found[name], self.recipe.guesses[guesses[name]]
        return {n: found[n] if n in found else self.judge(tool, n, v) for n, v in given.items()}

    def judge(self, tool: Tool[..., Any], name: str, value: Json, *, many: bool = False) -> Part:
        """One model call gives all that was judged in one turn."""
        if not self._ask:
            self._ask = Ask(name=f"{tool.name}_args", prompt=Text(()), shown=self._context())
            self._ask.value = {}
            self.recipe.steps.append(self._ask)
        ask, hint = self._ask, hints_of(tool).get(name, Any)
        hint = type(value[0] if many else value) if hint is Any else hint
        key = wanted = f"{name}_list" if many else name
        while key in ask.fields:
            key = f"{wanted}_{len(ask.fields) + 1}" if key == wanted else f"{key}_"
        about = tool.parameters.get("properties", {}).get(name, {})
        said = about.get("description") if isinstance(about, dict) else None
        ask.fields[key] = Named(name=key, value=said, hint=list[hint] if many else hint)  # type: ignore[valid-type]
        ask.value[key], self._asked_about[tool.name] = value, tool
        tools = (f"{t.name}: {one_line(t.description, 300)}" for t in self._asked_about.values())
        lines = "\n".join(line.removesuffix(": ") for line in tools)
        ask.prompt = Text((Part(self.recipe.task), f"\n\nChoose the arguments for {lines}"))
        return Part(ask, (key,))

    def were_chosen_at_once(self, values: Sequence[Json], turns: Sequence[int]) -> bool:
        """Whether a model made up this list, or picked it from what it knew before the first."""
        if any(mentions(self._said, to_text(value)) for value in values):
            return False
        return len(set(turns)) == 1 or all(any(self.origins.places(value)) for value in values)

    def finish(self) -> Recipe:
        recipe, run, agent = self.recipe, self.run, self._agent
        self.begin_turn(-1)
        hint = Any if isinstance(agent.output, dict) else agent.output
        parameters, guesses = list(recipe.parameters), list(recipe.guesses)
        try:
            recipe.output = self.origins.of(run.output, Slot(run.name, "answer", hint))
            # An answer that is only words from the task or the instructions was picked.
            if not any(isinstance(part.of, Step) for part in parts_of(recipe.output)):
                raise Judged
            recipe.guess("The answer is always made of the same parts of the results.")
        except Judged:
            recipe.parameters[:], recipe.guesses[:] = parameters, guesses
            prompt = Text((Part(recipe.task), *([_ANSWER] if recipe.steps else [])))
            answer = Ask(name="answer", prompt=prompt, shown=self._context(), hint=agent.output)
            recipe.steps.append(answer)
            recipe.output = Part(answer)
        if self._besides or run.images or run.files:
            recipe.guess(
                "The flow can do without the earlier messages and the attachments of the run."
            )
        if any(vars(agent.hooks).values()):
            recipe.guess("The agent's hooks are not needed. A flow has none, so they do not run.")
        if kinds_of(agent.guardrails):
            recipe.guess("The agent's guardrails are not needed. To keep them, give them to @flow.")
        if agent.prepare:
            recipe.guess("Every caller gets what `prepare` chose for this run. A flow has none.")
        return recipe

    def _context(self) -> list[Named]:
        beside = [p for p in self.recipe.parameters if not mentions(self.recipe.wording, p.value)]
        return [*beside, *self._seen]

    def _has_weighed(self, found: dict[str, Value]) -> bool:
        """Whether the model read something that shows in no argument, and so bore on a choice."""
        used = [part.of for part in parts_of(found)]
        used += [each for step in self._seen if isinstance(step, Call) for each in inputs(step)]
        return any(call not in used and not _writes(call) for call in self.origins.known)


def _writes(step: Step) -> bool:
    tools = [step.tool] if isinstance(step, Call) else getattr(step, "tools", ())
    return any(tool.effect != "read" for tool in tools)


def _is_amount(name: str, value: Value) -> bool:
    if not (isinstance(value, Part) and isinstance(value.of, Call)) or name.lower().endswith("id"):
        return False
    is_number = isinstance(value_at(value.of.value, value.path), int | float)
    return is_number and likeness(value, name) < 2
