"""What replayed code mentions, read from its bytecode: above all, the tools that a flow calls."""

from __future__ import annotations

import dis
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import partial
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from surefoot.definitions import strategy_settings
from surefoot.definitions.agent import Agent, Target
from surefoot.definitions.flow import Flow
from surefoot.definitions.guardrails import functions_of
from surefoot.definitions.tool import Tool
from surefoot.definitions.toolsets import Toolset

_LARGEST_COLLECTION = 1000

Code = Sequence[Callable[..., Any]]
"""Functions that are replayed: a flow's, or an agent's hooks and strategy, and guardrails."""


def mentioned(target: Target) -> list[Tool[..., Any] | Target | Toolset]:
    """The tools, agents and flows named by a flow or a guardrail, or by a function that it uses."""
    code = replayed_code(target) if isinstance(target, Flow) else functions_of(target.guardrails)
    values = (value for _, value in reachable(code, instances=False))
    return [v for v in values if isinstance(v, Tool | Agent | Flow | Toolset) and v is not target]


def constants(target: Target) -> list[str | int | float]:
    """The strings and numbers that its code spells or names. None in a list, which may change."""
    code = _own_code(target)  # What a guardrail spells may be just what must not be trusted.
    found: list[object] = []
    for function in (*map(inspect.unwrap, code), *(v for _, v in reachable(code, instances=False))):
        if isinstance(function, FunctionType) and is_users(
            function.__module__, function.__code__.co_filename, code
        ):
            found += [value for each in nested(function.__code__) for value in each.co_consts]
            found += [value for _, value in _named_by(function, instances=False)]
    for value in found:
        if isinstance(value, tuple | frozenset):
            found += value
    return [v for v in found if isinstance(v, str | int | float) and not isinstance(v, bool)]


def replayed_code(target: Target) -> Code:
    return [*_own_code(target), *functions_of(target.guardrails)]


def _own_code(target: Target) -> Code:
    if isinstance(target, Flow):
        assert target.definition.function
        return [target.definition.function]
    strategies = [
        part for part in strategy_settings.parts(target.strategy) if hasattr(part, "solve")
    ]
    own = [each for each in strategies if not type(each).__module__.startswith("surefoot.")]
    hooks = [getattr(target.hooks, field.name) for field in fields(target.hooks)]
    methods = [inspect.getattr_static(each, "solve") for each in own]
    return [*methods, *filter(None, hooks)]


def reachable(code: Code, *, instances: bool = True) -> Iterator[tuple[str, object]]:
    """Each value that the code names, and by what name. `instances`: also objects' attributes."""
    seen: dict[int, object] = {}
    todo = [named for function in code for named in _named_by(function, instances)]
    for name, value in todo:
        if id(value) in seen:
            continue
        seen[id(value)] = value
        yield name, value
        match value:
            case FunctionType() if is_users(value.__module__, value.__code__.co_filename, code):
                todo += _named_by(value, instances)
            case partial():
                todo += [(name, item) for item in (value.func, *value.args)]
            case dict() if len(value) <= _LARGEST_COLLECTION:
                todo += [(name, item) for item in value.values()]
            case list() | tuple() if len(value) <= _LARGEST_COLLECTION:
                todo += [(name, item) for item in value]


def is_users(module: str | None, file: str, code: Code) -> bool:
    """Whether a module is the user's own, and not a library's."""
    package = (module or "").partition(".")[0]
    installed = package in sys.stdlib_module_names or "-packages" in file
    own = any(package == str(getattr(each, "__module__", "")).partition(".")[0] for each in code)
    return own or not (installed or package == "surefoot")


def _named_by(function: Callable[..., Any], instances: bool) -> Iterator[tuple[str, object]]:
    function = inspect.unwrap(function)
    if not isinstance(function, FunctionType):
        return
    scope = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            scope[name] = cell.cell_contents
    for code in nested(function.__code__):
        yield from _loaded(code, scope, function.__code__.co_freevars, instances)


def nested(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the functions and comprehensions in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def _loaded(
    code: CodeType, scope: dict[str, object], free: tuple[str, ...], instances: bool
) -> Iterator[tuple[str, object]]:
    name, value = "", None
    for step in dis.get_instructions(code):
        if step.opname == "LOAD_GLOBAL" or (step.opname == "LOAD_DEREF" and step.argval in free):
            name, value = step.argval, scope.get(step.argval)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and value is not None:
            name, value = f"{name}.{step.argval}", _attribute(value, step.argval, instances)
        elif step.opname != "EXTENDED_ARG":
            value = None
        if value is not None:
            yield name, value


def _attribute(value: object, name: str, instances: bool) -> object:
    if isinstance(value, ModuleType | type | SimpleNamespace):
        return getattr(value, name, None)
    # An instance's properties are left alone: they may do anything.
    return inspect.getattr_static(value, name, None) if instances else None
