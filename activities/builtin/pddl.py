"""The classical planner: unified-planning reads the PDDL, and Fast Downward searches."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
import tempfile
import threading
from contextlib import suppress
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Final

from surefoot.definitions.tool import tool
from surefoot.errors import ToolError, needs_extra
from surefoot.records.base import one_line
from surefoot.records.pddl import GroundAction, Solution

MAX_PROBLEM_CHARACTERS: Final = 200_000
MAX_SECONDS: Final = 120
MAX_MEMORY: Final = "2G"

# Fast Downward's exit codes. 232 is a part of it that was ended by SIGXCPU.
_UNSOLVABLE = (10, 11, 12, 13)
_OUT_OF_ROOM = (20, 21, 22, 23, 24, 232)
_UNSUPPORTED = 34

# unified-planning keeps its types and expressions in one global environment.
_library = threading.Lock()


class _BadProblem(Exception):
    pass


def installed() -> bool:
    return bool(find_spec("unified_planning") and find_spec("up_fast_downward"))


@tool(effect="read", timeout=timedelta(seconds=MAX_SECONDS * 3), retries=2)
async def solve_pddl(domain: str, problem: str, optimal: bool = True) -> Solution:
    """Find the actions that lead from a PDDL problem's initial state to its goal."""
    if not installed():
        raise ToolError(needs_extra("This worker's planner", "pddl"))
    with tempfile.TemporaryDirectory(prefix="surefoot-pddl-") as name:
        folder = Path(name)
        try:
            parsed, writer = await asyncio.to_thread(_write, domain, problem, folder)
            await _search(folder, optimal)
        except _BadProblem as fault:
            return Solution(fault=str(fault))
        lines = (folder / "plan").read_text().splitlines()
    actions = []
    for line in lines:
        if line.startswith("("):
            action, *objects = map(writer.get_item_named, line.strip("() ").split())
            pairs = zip(action.parameters, objects, strict=True)
            actions.append(
                GroundAction(name=action.name, objects={p.name: o.name for p, o in pairs})
            )
    return Solution(actions=tuple(actions), domain_actions=tuple(a.name for a in parsed.actions))


def _write(domain: str, problem: str, folder: Path) -> tuple[Any, Any]:
    """Put the files where the search will look. It never sees the model's own text."""
    if len(problem) > MAX_PROBLEM_CHARACTERS:
        raise _BadProblem(f"A problem has at most {MAX_PROBLEM_CHARACTERS:,} characters.")
    with _library:
        from unified_planning.io import PDDLReader, PDDLWriter  # type: ignore[import-untyped]

        def read(problem: str | None) -> Any:
            return PDDLReader().parse_problem_string(domain, problem)

        # The reader raises anything from SyntaxError to KeyError on bad input.
        try:
            parsed = read(problem)
        except Exception as error:
            try:
                read(None)
            except Exception as cause:
                raise ToolError(f"Correct LLMPlusP(domain=): {_explain(cause)}") from None
            raise _BadProblem(f"The problem cannot be read: {_explain(error)}") from None
        writer = PDDLWriter(parsed)
        writer.write_domain(str(folder / "domain.pddl"))
        writer.write_problem(str(folder / "problem.pddl"))
        return parsed, writer


def _explain(error: Exception) -> str:
    return one_line(f"{error} is not declared" if isinstance(error, KeyError) else str(error), 600)


async def _search(folder: Path, optimal: bool) -> None:
    """Leave a plan in the folder, or raise."""
    # LM-cut handles neither conditional effects nor axioms, which a blind search does.
    searches = ["astar(lmcut())", "astar(blind())"] if optimal else [None]
    for search in searches:
        status, output = await _fast_downward(folder, search)
        if status != _UNSUPPORTED:
            break
    if status in _UNSOLVABLE:
        raise _BadProblem(
            "The problem is unsolvable: no actions lead from its initial state to its goal. "
            "A fact may be missing from :init, or the goal may contradict itself."
        )
    if status in _OUT_OF_ROOM:
        raise _BadProblem(f"The planner found nothing within {MAX_SECONDS} s and {MAX_MEMORY}B.")
    if not (folder / "plan").exists():
        raise ToolError(f"Fast Downward ended with status {status}: {output[-600:]}")


async def _fast_downward(folder: Path, search: str | None) -> tuple[int | None, str]:
    # unified-planning would run it in the worker's directory, where searches that overlap
    # overwrite each other's output.sas, and would offer no way to stop it.
    package = find_spec("up_fast_downward")
    assert package and package.origin
    command = [sys.executable, str(Path(package.origin).parent / "downward" / "fast-downward.py")]
    command += ["--plan-file", "plan", "--log-level", "warning"]
    if sys.platform != "win32":
        command += ["--overall-time-limit", str(MAX_SECONDS)]
    if sys.platform == "linux":
        command += ["--overall-memory-limit", MAX_MEMORY]
    files = ["domain.pddl", "problem.pddl"]
    command += [*files, "--search", search] if search else ["--alias", "lama-first", *files]
    process = await asyncio.create_subprocess_exec(
        *command,
        cwd=folder,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        output, _ = await process.communicate()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            process.kill() if sys.platform == "win32" else os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        raise
    return process.returncode, output.decode(errors="replace")
