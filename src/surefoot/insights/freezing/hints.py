"""The types of a tool's arguments and result, and naming types and tools in generated code."""

from __future__ import annotations

import dataclasses
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType, NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel
from typing_extensions import is_typeddict

from surefoot.definitions.agent import Agent
from surefoot.definitions.flow import Flow
from surefoot.definitions.shapes import SchemaShape
from surefoot.definitions.tool import Tool
from surefoot.insights.freezing.syntax import Group, Names, String, flat, is_name, lines

_PLAIN = (str, int, float, bool)
_LIBRARIES = ("pydantic", "pydantic_core", "surefoot")


def hints_of(tool: Tool[..., Any]) -> dict[str, Any]:
    """By parameter, and `"return"`: as a type checker sees them. What is missing is `Any`."""
    target, hints = tool.definition.target, {}
    if isinstance(target, Agent):
        return {"task": str, "return": Any if isinstance(target.output, dict) else target.output}
    function = (
        target.definition.function
        if isinstance(target, Flow)
        else tool.definition.body and tool.definition.body.function
    )
    if function and not isinstance(tool.definition.signature.declared, SchemaShape):
        with suppress(NameError, TypeError):
            hints = get_type_hints(function)
    return {"return": Any} | hints


def options(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def fits(given: Any, wanted: Any) -> bool:
    """Whether a type checker is sure to take the one for the other."""
    if Any in (given, wanted) or given == wanted or wanted is object:
        return True
    if len(options(given)) > 1:
        return all(fits(each, wanted) for each in options(given))
    if get_origin(given) is Literal:
        return all(holds(wanted, value) for value in get_args(given))
    return any(each == given or (given, each) == (int, float) for each in options(wanted))


def holds(hint: Any, constant: object) -> bool:
    literals = [v for each in options(hint) if get_origin(each) is Literal for v in get_args(each)]
    same = (type(each) is type(constant) and each == constant for each in literals)
    return any(same) or fits(type(constant), hint)


def attributes(hint: Any) -> dict[str, Any] | None:
    """The fields of a class whose JSON keys are its attributes."""
    if not isinstance(hint, type):
        return None
    if issubclass(hint, BaseModel):
        fields = hint.model_fields
        plain = all(is_name(name) and not field.alias for name, field in fields.items())
        return (
            {n: f.annotation for n, f in fields.items()} if plain and "root" not in fields else None
        )
    with suppress(NameError):
        return get_type_hints(hint) if dataclasses.is_dataclass(hint) else None
    return None


def inside(hint: Any, key: str | int) -> Any | None:
    """The type of `value[key]`, if a type checker allows that."""
    origin, args = get_origin(hint) or hint, get_args(hint)
    if hint is Any:
        return Any
    if origin is list and isinstance(key, int):
        return args[0] if args else Any
    if origin is dict and isinstance(key, str) and args[:1] in ((), (str,), (Any,)):
        return args[1] if args else Any
    with suppress(NameError):
        return get_type_hints(hint).get(str(key)) if is_typeddict(hint) else None
    return None


class Imports:
    def __init__(self, app: ModuleType, names: Names) -> None:
        self._app, self._names = app, names
        self._modules: set[str] = set()
        self._from: dict[str, dict[str, str]] = defaultdict(dict)

    def module(self, name: str) -> str:
        self._modules.add(name)
        return name

    def fixed(self, module: str, name: str) -> str:
        """A name that `Names` has reserved."""
        self._from[module][name] = name
        return name

    def of(self, thing: object, *homes: str) -> str | None:
        """A name for a tool, an agent or a class, if some module has it at its top level."""
        modules = [sys.modules.get(home) for home in homes if home != "__main__"]
        for module in filter(None, [*modules, self._app]):
            for name, value in vars(module).items():
                if value is thing and is_name(name):
                    known = self._from[module.__name__]
                    known[name] = known.get(name) or self._names.take(name)
                    return known[name]
        return None

    def hint(self, hint: Any) -> str | None:
        """`None` if the type cannot be named from outside."""
        origin, args = get_origin(hint) or hint, get_args(hint)
        if hint is Any:
            return self.fixed("typing", "Any")
        if hint in (*_PLAIN, NoneType):
            return "None" if hint is NoneType else str(hint.__name__)
        if origin is Literal and all(type(value) in _PLAIN for value in args):
            values = (String([v]) if isinstance(v, str) else repr(v) for v in args)
            return flat(Group(f"{self.fixed('typing', 'Literal')}[", list(values), "]"))
        if origin in (Union, UnionType, list, dict, set, tuple):
            args = args or {dict: (str, Any), tuple: (Any, ...)}.get(origin, (Any,))
            named = ["..." if arg is ... else self.hint(arg) for arg in args]
            if None in named:
                return None
            if origin in (Union, UnionType):
                return " | ".join(map(str, named))
            return f"{origin.__name__}[{', '.join(map(str, named))}]"
        return self.of(hint, hint.__module__) if isinstance(hint, type) and not args else None

    def sections(self, used: set[str]) -> Iterator[list[str]]:
        """The imports of the names that are used, in isort's order."""
        by_section: dict[int, list[str]] = defaultdict(list)
        for module in sorted(self._modules & used):
            by_section[0].append(f"import {module}")
        for module, known in sorted(self._from.items()):
            top = module.partition(".")[0]
            section = by_section[0 if top in sys.stdlib_module_names else 2 - (top in _LIBRARIES)]
            names = sorted((n for n in known if known[n] in used), key=_isort_order)
            if plain := [name for name in names if known[name] == name]:
                short = f"from {module} import {', '.join(plain)}"
                long = lines(Group(f"from {module} import (", plain, ")"))
                section += [short] if len(long) == 1 else long
            section += [f"from {module} import {n} as {known[n]}" for n in names if known[n] != n]
        return (by_section[key] for key in sorted(by_section) if by_section[key])


def _isort_order(name: str) -> tuple[bool, bool, str]:
    return not name.isupper(), not name[0].isupper(), name.lower()
