"""From a `Recipe` to the source of a module."""

from __future__ import annotations

import ast
import builtins
import textwrap
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

from surefoot.definitions.agent import Agent
from surefoot.errors import UsageError
from surefoot.insights.freezing import hints, syntax
from surefoot.insights.freezing.declarations import Declarations
from surefoot.insights.freezing.expressions import Expressions
from surefoot.insights.freezing.recipe import (
    Ask,
    Call,
    Guess,
    Named,
    Part,
    Recipe,
    Step,
    Text,
    inputs,
    parts_of,
    stages,
)
from surefoot.insights.freezing.syntax import (
    Code,
    Group,
    Statement,
    String,
    identifier,
    lines,
    prefixed,
)

_RESERVED = """Agent Any BaseModel Context FROZEN_FROM Field GaveUp INSTRUCTIONS Literal _text
_with_results asyncio cast ctx flow json to_json to_jsonable_python"""
# With more, `asyncio.gather` no longer knows the type of each result.
_MOST_GATHERED = 6

_HELPERS = {
    "_with_results": """
def _with_results(prompt: str, /, **results: object) -> str:
    shown = (f"{name}: {_text(value)}" for name, value in results.items())
    return "\\n\\n".join([prompt, *shown])""",
    "_text": """
def _text(value: object) -> str:
    return value if isinstance(value, str) else to_json(value).decode()""",
}


class Writer:
    def __init__(
        self, recipe: Recipe, agent: Agent[Any], app: ModuleType, name: str | None
    ) -> None:
        self._recipe, self._agent = recipe, agent
        names = syntax.Names(*_RESERVED.split(), *vars(builtins))
        self.name = name or f"{identifier(agent.name)}_flow"
        if not syntax.is_name(self.name) or names.take(self.name) != self.name:
            raise UsageError(
                f"{self.name!r} cannot name the flow. Use a name such as settle_order."
            )
        self._imports = hints.Imports(app, names)
        self._values = Expressions(recipe, self._imports)
        self._declared = Declarations(recipe, agent, names, self._imports, self._values)
        self._used = [each for step in recipe.steps for each in inputs(step)]
        self._used += [part.of for part in parts_of(recipe.output)]
        self._used = [each for each in self._used if not each.is_void]
        self._parameters: list[Named] = [*recipe.parameters]
        handed_on = (p.of for s in recipe.steps if isinstance(s, Call) for p in parts_of(s.args))
        if recipe.task in (handed_on if recipe.parameters else self._used):
            self._parameters.append(recipe.task)
        variables = self._values.names
        for parameter in (*recipe.parameters, recipe.task):
            variables[parameter] = names.take(identifier(parameter.name))
        for step in recipe.steps:
            for tool in [step.tool] if isinstance(step, Call) else []:
                self._declared.tool(tool)
        for step in recipe.steps:
            variables[step] = names.take(identifier(step.name))
            if isinstance(step, Call) and step.item:
                variables[step.item] = names.take(identifier(step.item.name))
        self.guesses: tuple[str, ...] = ()

    def module(self) -> str:
        function = self._function()
        blocks = [*self._declared.blocks, function]
        for name, source in _HELPERS.items():
            blocks += [source.strip().split("\n")] if name in _names_in(blocks) else []
        constants = {"FROZEN_FROM": self._recipe.run_id, "INSTRUCTIONS": self._recipe.instructions}
        used = _names_in(blocks) | {"FROZEN_FROM"}
        self._imports.fixed("pydantic_core", "to_json")
        self.guesses = tuple(dict.fromkeys(map(self._said, self._recipe.guesses)))
        top = [
            self._docstring(),
            *self._imports.sections(used),
            *(
                lines(String([text], f"{name} = "))
                for name, text in constants.items()
                if name in used
            ),
        ]
        joined = ["\n\n".join(map("\n".join, top)), *map("\n".join, blocks)]
        return "\n\n\n".join(joined) + "\n"

    def _function(self) -> list[str]:
        recipe, agent, values = self._recipe, self._agent, self._values
        parameters = [f"ctx: {self._imports.fixed('surefoot', 'Context')}"]
        parameters += [f"{values.names[p]}: {self._declared.hint(p)}" for p in self._parameters]
        depth, body = 1 + agent.undo_on_stop, []
        if recipe.task in self._used and recipe.task not in self._parameters:
            task = prefixed(f"{values.names[recipe.task]} = ", values.text(Text((recipe.wording,))))
            body += lines(task, 1)
            recipe.guess("The rest of the task's wording is the same in every case.")
        body += ["    async with ctx.undoing():"] if agent.undo_on_stop else []
        output = Named(name="answer", hint=Any if isinstance(agent.output, dict) else agent.output)
        returns = self._declared.hint(output)
        body += [
            line
            for statement in self._statements(output.hint, returns)
            for line in lines(statement, depth)
        ]
        signature = Group(f"async def {self.name}(", parameters, f") -> {returns}:")
        return [*lines(self._declared.decorator()), *lines(signature), *body]

    def _statements(self, output: Any, returns: str) -> Iterator[Statement]:
        recipe, values = self._recipe, self._values
        last = recipe.steps[-1]
        in_order = stages(recipe.steps)
        is_whole = recipe.output == Part(last) and in_order[-1] == [last]
        answers = is_whole and (
            not last.over and last.hint == output
            if isinstance(last, Call)
            else last.hint == self._agent.output and not getattr(last, "fields", None)
        )
        for stage in in_order[:-1] if answers else in_order:
            # Writes in a loop go one by one, so that a failure leaves no more than one in doubt.
            alone = [s for s in stage if isinstance(s, Call) and s.over and s.tool.effect != "read"]
            together = [step for step in stage if step not in alone]
            groups: list[list[Step]] = [together] if together else []
            groups += [[step] for step in alone]
            for steps in groups:
                statement = self._statement(steps)
                yield from self._checks()
                yield from statement
        if answers:
            work = self._awaitable(last)
            yield from self._checks()
            yield prefixed("return await ", work)
            return
        answer = values.of(recipe.output, output)
        yield from self._checks()
        is_plain = not isinstance(recipe.output, Part) or values.part(recipe.output)[1] == output
        if is_plain and not syntax.flat(answer).startswith("cast("):
            yield prefixed("return ", answer)
        else:
            yield Group(f"return {self._imports.fixed('typing', 'cast')}(", [returns, answer], ")")

    def _checks(self) -> Iterator[Statement]:
        while self._values.unchecked:
            name = self._values.names[self._values.unchecked.pop(0)]
            gave_up = self._imports.fixed("surefoot", "GaveUp")
            yield f"if {name} is None:"
            yield syntax.Indented(f'raise {gave_up}("There is no {name}.")')

    def _statement(self, steps: Sequence[Step]) -> list[Statement]:
        step, is_used = steps[0], any(step in self._used for step in steps)
        if len(steps) == 1 and isinstance(step, Call) and step.over and step.tool.effect != "read":
            loop, call = self._for(step), prefixed("await ", self._call(step))
            if not is_used:
                return [f"{loop}:", syntax.Indented(call)]
            return [Group(f"{self._values.names[step]} = [", [call, loop], "]", commas=False)]
        targets, work = self._gathered(steps)
        targets = targets[1:-1] if len(steps) > 1 else targets
        return [prefixed(f"{targets} = await " if is_used else "await ", work)]

    def _gathered(self, steps: Sequence[Step]) -> tuple[str, Code]:
        if len(steps) == 1:
            name = self._values.names[steps[0]] if steps[0] in self._used else "_"
            return name, self._awaitable(steps[0])
        size = -(-len(steps) // _MOST_GATHERED)
        parts = [self._gathered(steps[at : at + size]) for at in range(0, len(steps), size)]
        gather = Group(f"{self._imports.module('asyncio')}.gather(", [w for _, w in parts], ")")
        return f"({', '.join(targets for targets, _ in parts)})", gather

    def _awaitable(self, step: Step) -> Code:
        if isinstance(step, Ask):
            return self._ask(step)
        assert isinstance(step, Call)
        if not step.over:
            return self._call(step)
        loop = self._for(step)
        calls = Group("*(", [self._call(step), loop], ")", commas=False)
        return Group(f"{self._imports.module('asyncio')}.gather(", [calls], ")", commas=False)

    def _for(self, step: Call) -> str:
        assert step.over and step.item
        items, hint = self._values.part(step.over)
        if (item := hints.inside(hint, 0)) is None:
            items, item = self._values.as_json(items), Any
        step.item.hint = item
        return f"for {self._values.names[step.item]} in {items}"

    def _call(self, step: Call) -> Code:
        arguments = self._values.keywords(step.args, hints.hints_of(step.tool))
        return Group("ctx.call(", [self._declared.tool(step.tool), *arguments], ")")

    def _ask(self, ask: Ask) -> Code:
        prompt = self._values.text(ask.prompt)
        names = self._values.names
        if shown := [f"{names[e]}=" + ('"done"' if e.is_void else names[e]) for e in ask.shown]:
            prompt = Group("_with_results(", [prompt, *shown], ")")
        settings = self._declared.settings(ask)
        if ask.tools:
            return Group("ctx.run(", [self._declared.agent(ask, settings), prompt], ")")
        return Group("ctx.ask(", [prompt, *settings], ")")

    def _said(self, guess: Guess) -> str:
        """Only identifiers, so that no text of the run lands outside a literal."""
        names = self._values.names
        subjects = (
            names[s] if isinstance(s, Named) else identifier(getattr(s, "name", s))  # type: ignore[arg-type]
            for s in guess.subjects
        )
        return guess.words.format(*(f"`{subject}`" for subject in subjects))

    def _docstring(self) -> list[str]:
        first = f'"""A run of the agent {identifier(self._agent.name)}, frozen into a flow.'
        if not self.guesses:
            return [f'{first}"""']
        indents = {"initial_indent": "- ", "subsequent_indent": "  "}
        listed = [line for g in self.guesses for line in textwrap.wrap(g, syntax.WIDTH, **indents)]  # type: ignore[arg-type]
        return [first, "", "One run cannot prove these guesses. Check them:", *listed, '"""']


def _names_in(blocks: Sequence[Sequence[str]]) -> set[str]:
    tree = ast.parse("\n".join(line for block in blocks for line in block))
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
