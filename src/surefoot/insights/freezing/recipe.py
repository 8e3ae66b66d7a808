"""What a frozen flow does, before it is code."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from types import NoneType
from typing import Any, TypeAlias, get_args

from surefoot.definitions.tool import Tool
from surefoot.records.base import Json
from surefoot.records.models import Model

Path: TypeAlias = tuple[str | int | None, ...]
"""Keys and indices into a value. `None` reads a string as JSON."""


@dataclass(eq=False, kw_only=True)
class Named:
    """A variable of the flow."""

    name: str
    """What it might be called. Not yet an identifier."""
    value: Json = None
    """What it held in the run."""
    hint: Any = Any

    @property
    def is_void(self) -> bool:
        """Whether it is the result of a tool that returns nothing, which cannot be assigned."""
        return self.hint is NoneType or get_args(self.hint) == (NoneType,)


class Parameter(Named):
    pass


@dataclass(frozen=True)
class Part:
    of: Named
    path: Path = ()


@dataclass(frozen=True)
class Text:
    """Where the words hold the value of a parameter, the parameter takes its place."""

    pieces: tuple[str | Part, ...]


Value: TypeAlias = "Part | Text | list[Value] | dict[str, Value] | str | float | bool | None"


@dataclass(eq=False, kw_only=True)
class Step(Named):
    after: list[Step] = field(default_factory=list)
    """What it waits for, besides the steps whose results it takes."""


@dataclass(eq=False, kw_only=True)
class Call(Step):
    tool: Tool[..., Any]
    args: dict[str, Value] = field(default_factory=dict)
    over: Part | None = None
    """The list for each `item` of which the call is made."""
    item: Named | None = None


@dataclass(eq=False, kw_only=True)
class Ask(Step):
    prompt: Text
    shown: list[Named] = field(default_factory=list)
    """Values that follow the prompt, behind their names."""
    fields: dict[str, Named] = field(default_factory=dict)
    """Of the reply, if it is to have a class of its own."""
    tools: list[Tool[..., Any]] = field(default_factory=list)
    model: Model | None = None


@dataclass(frozen=True)
class Guess:
    """Words of ours, with a `{}` for each subject. The subjects are written as identifiers."""

    words: str
    subjects: tuple[Named | Tool[..., Any] | str, ...] = ()


@dataclass
class Recipe:
    run_id: str
    instructions: str
    task: Named
    wording: str
    """The run's task."""
    parameters: list[Parameter] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    output: Value = None
    guesses: list[Guess] = field(default_factory=list)

    def guess(self, words: str, *subjects: Named | Tool[..., Any] | str) -> None:
        self.guesses.append(Guess(words, subjects))


def parts_of(value: Value) -> Iterator[Part]:
    match value:
        case Part():
            yield value
        case Text():
            yield from (piece for piece in value.pieces if isinstance(piece, Part))
        case list() | dict():
            for item in value.values() if isinstance(value, dict) else value:
                yield from parts_of(item)


def inputs(step: Step) -> list[Named]:
    if isinstance(step, Call):
        return [part.of for part in parts_of([step.args, step.over])]
    assert isinstance(step, Ask)
    return [*(part.of for part in parts_of(step.prompt)), *step.shown]


def stages(steps: list[Step]) -> list[list[Step]]:
    """Each step in the first stage that comes after all that it waits for."""
    stage_of: dict[Named, int] = {}
    found: list[list[Step]] = []
    for step in steps:
        stage = 1 + max((stage_of.get(e, -1) for e in (*inputs(step), *step.after)), default=-1)
        stage_of[step] = stage
        found += [[]] if stage == len(found) else []
        found[stage].append(step)
    return found
