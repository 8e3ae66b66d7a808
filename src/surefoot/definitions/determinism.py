"""What in a flow, a hook or a strategy would go otherwise on replay, or beside other runs."""

from __future__ import annotations

import asyncio
import dis
import importlib.util
import inspect
import os
import random
import sys
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from types import FunctionType, ModuleType

from surefoot.definitions.agent import Target
from surefoot.definitions.discovery import Code, is_users, nested, reachable, replayed_code
from surefoot.definitions.flow import Flow
from surefoot.definitions.tool import Tool
from surefoot.records.base import canonical, digest

_CLOCKS = (time.time, time.monotonic, datetime.now, datetime.today, date.today)
_UUIDS = (uuid.uuid1, uuid.uuid4)
_SHUFFLES = (random.choice, random.sample, random.shuffle)
_RANDOM = (random.random, random.randint, os.urandom)
# These keep their tasks in a set, and so start or cancel them in another order each time.
_TASK_SETS = (asyncio.TaskGroup, asyncio.wait, asyncio.as_completed)

_FIXES: list[tuple[tuple[object, ...], str]] = [
    (_CLOCKS, "use ctx.now()"),
    (_UUIDS, "use ctx.uuid()"),
    ((asyncio.TaskGroup,), "use asyncio.gather"),
    ((asyncio.wait,), "use temporalio.workflow.wait"),
    ((asyncio.as_completed,), "use temporalio.workflow.as_completed"),
    ((time.sleep,), "use `await ctx.sleep(...)`"),
    ((*_SHUFFLES, *_RANDOM), "use random.Random(ctx.uuid().int)"),
]
_LOCKS = (asyncio.Semaphore, asyncio.Lock, asyncio.Condition, asyncio.Barrier)
_WAITS = (asyncio.Event.wait, asyncio.Queue.get, asyncio.Queue.join)
_DRAWN_BY_SECRETS = "secrets"
_BUILDS_A_SET = ("BUILD_SET", "SET_ADD")
_READS_A_FILE = {"open", "read_text"}


def hazards(target: Target) -> list[str]:
    """Uses of clocks, randomness and sets of tasks, which would lead a replay astray."""
    return [
        f"{_title(target)} uses {name}, which differs on replay: {fix}, or move it into a tool."
        for name, value in reachable(replayed_code(target))
        if (fix := _fix(value))
    ]


def _fix(value: object) -> str | None:
    if inspect.isfunction(value) and value.__module__ == _DRAWN_BY_SECRETS:
        return "use ctx.uuid()"
    return next((fix for functions, fix in _FIXES if _is_among(value, functions)), None)


def shared_wait(target: Target) -> str | None:
    """Why its runs would hang. Each has an event loop of its own, which no other run can wake."""
    for name, value in reachable(replayed_code(target)):
        if isinstance(value, _LOCKS) or _is_among(value, _WAITS):
            return (
                f"{_title(target)} waits on {name}, which all its runs would share, so they would "
                "hang. Create it inside the flow to limit one run, or use it inside a tool to "
                "limit the whole worker."
            )
    return None


def may_reorder(target: Target) -> bool:
    """Whether its code has sets, and so may take things in another order in another process."""
    code = replayed_code(target)
    values = [value for _, value in reachable(code)]
    schemas = [
        each.definition.signature.returns.schema for each in values if isinstance(each, Tool)
    ]
    return (
        '"uniqueItems":true' in canonical([target.definition.signature.parameters, schemas])
        or any(isinstance(value, set | frozenset) for value in values)
        or any(_is_among(value, (*_TASK_SETS, *_SHUFFLES)) for value in values)
        or any(
            step.opname in _BUILDS_A_SET
            or isinstance(step.argval, frozenset)
            or (step.opname == "LOAD_GLOBAL" and step.argval in ("set", "frozenset"))
            for function in _functions(code, values)
            for part in nested(function.__code__)
            for step in dis.get_instructions(part)
        )
    )


def wording_digest(targets: Iterable[Target]) -> str | None:
    """Changes with all that could reword a prompt. `None` if prompts may change without it."""
    code = [function for target in targets for function in replayed_code(target)]
    values = [value for _, value in reachable(code)]
    functions = _functions(code, values)
    names = {name for f in functions for part in nested(f.__code__) for name in part.co_names}
    if names & _READS_A_FILE or any(
        value is os.environ or _is_among(value, (os.getenv, *_CLOCKS, *_UUIDS, *_RANDOM))
        for value in values
    ):
        return None
    constants = [ascii(value) for value in values if isinstance(value, str | int | float)]
    sources = []
    for file in {*_files(functions, code), *_own_workflow_files()}:
        with suppress(OSError):
            sources.append(digest(ascii(file.read_bytes())))
    bytecode = [_constants(function) for function in functions]
    return digest(canonical(sorted({*constants, *sources, *bytecode})))


def _constants(function: FunctionType) -> str:
    """For code that has no file, or shares it with another version of itself."""
    parts = nested(function.__code__)
    return ascii([each for part in parts for each in part.co_consts if isinstance(each, str)])


def _functions(code: Code, values: Iterable[object]) -> list[FunctionType]:
    return [
        each
        for each in (*map(inspect.unwrap, code), *values)
        if isinstance(each, FunctionType)
        and is_users(each.__module__, each.__code__.co_filename, code)
    ]


def _files(functions: Iterable[FunctionType], code: Code) -> Iterator[Path]:
    """Those that the functions are in, and the user's own that these import from."""
    for function in functions:
        yield Path(function.__code__.co_filename)
        for value in list(function.__globals__.values()):
            if isinstance(value, FunctionType | type):
                value = sys.modules.get(value.__module__)
            file = vars(value).get("__file__") if isinstance(value, ModuleType) else None
            if file and is_users(value.__name__, file, code):
                yield Path(file)


def _own_workflow_files() -> Iterator[Path]:
    """Surefoot words some prompts itself."""
    package = importlib.util.find_spec("surefoot.workflows")
    assert package and package.origin
    return Path(package.origin).parent.rglob("*.py")


def _is_among(value: object, functions: tuple[object, ...]) -> bool:
    return (inspect.isroutine(value) or inspect.isclass(value)) and value in functions


def _title(target: Target) -> str:
    return f"{'Flow' if isinstance(target, Flow) else 'Agent'} {target.name}"
