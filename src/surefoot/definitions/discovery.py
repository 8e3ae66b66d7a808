"""What a flow's code mentions: the tools that a worker must have, and calls that cannot replay."""

from __future__ import annotations

import asyncio
import dis
import inspect
import os
import random
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from surefoot.definitions.agent import Agent, Target
from surefoot.definitions.flow import Flow
from surefoot.definitions.tool import Tool
from surefoot.definitions.toolsets import Toolset

_LARGEST_COLLECTION = 1000

_UNREPLAYABLE: list[tuple[tuple[object, ...], str]] = [
    ((time.time, time.monotonic, datetime.now, datetime.today, date.today), "use ctx.now()"),
    ((uuid.uuid1, uuid.uuid4), "use ctx.uuid()"),
    # These keep their tasks in a set, and so start or cancel them in another order each time.
    ((asyncio.TaskGroup, asyncio.wait, asyncio.as_completed), "use asyncio.gather"),
    ((time.sleep,), "use `await ctx.sleep(...)`"),
    (
        (random.random, random.choice, random.randint, random.sample, random.shuffle, os.urandom),
        "use random.Random(ctx.uuid().int)",
    ),
]


def mentioned(flow: Flow[..., Any]) -> list[Tool[..., Any] | Target | Toolset]:
    """The tools, agents and flows that the flow names, itself or through the user's functions."""
    values = (value for _, value in _reachable(flow))
    return [value for value in values if isinstance(value, Tool | Agent | Flow | Toolset)]


def hazards(flow: Flow[..., Any]) -> list[str]:
    """Uses of clocks, randomness and sets of tasks, which would lead a replay astray."""
    return [
        f"Flow {flow.name} uses {name}, which differs on replay: {fix}, or move it into a tool."
        for name, value in _reachable(flow)
        if inspect.isroutine(value) or inspect.isclass(value)
        for functions, fix in _UNREPLAYABLE
        if value in functions
    ]


def _reachable(flow: Flow[..., Any]) -> Iterator[tuple[str, object]]:
    seen: dict[int, object] = {id(flow): flow}
    todo = list(_named_by(flow._function))
    for name, value in todo:
        if id(value) in seen:
            continue
        seen[id(value)] = value
        yield name, value
        match value:
            case FunctionType() if _is_users(value, flow):
                todo += _named_by(value)
            case partial():
                todo += [(name, item) for item in (value.func, *value.args)]
            case dict() if len(value) <= _LARGEST_COLLECTION:
                todo += [(name, item) for item in value.values()]
            case list() | tuple() if len(value) <= _LARGEST_COLLECTION:
                todo += [(name, item) for item in value]


def _is_users(function: FunctionType, flow: Flow[..., Any]) -> bool:
    package = (function.__module__ or "").partition(".")[0]
    installed = package in sys.stdlib_module_names or "-packages" in function.__code__.co_filename
    own = package == flow._function.__module__.partition(".")[0]
    return own or not (installed or package == "surefoot")


def _named_by(function: Callable[..., Any]) -> Iterator[tuple[str, object]]:
    function = inspect.unwrap(function)
    if not isinstance(function, FunctionType):
        return
    scope = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            scope[name] = cell.cell_contents
    yield from _loaded(function.__code__, scope, function.__code__.co_freevars)


def _loaded(
    code: CodeType, scope: dict[str, object], free: tuple[str, ...]
) -> Iterator[tuple[str, object]]:
    name, value = "", None
    for step in dis.get_instructions(code):
        if step.opname == "LOAD_GLOBAL" or (step.opname == "LOAD_DEREF" and step.argval in free):
            name, value = step.argval, scope.get(step.argval)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(
            value, ModuleType | type | SimpleNamespace
        ):
            name, value = f"{name}.{step.argval}", getattr(value, step.argval, None)
        elif step.opname != "EXTENDED_ARG":
            value = None
        if value is not None:
            yield name, value
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _loaded(constant, scope, free)
