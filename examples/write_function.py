r"""Write a function until its tests pass, and hand over to a person after three failures.

    surefoot run examples/write_function.py:write_function \
        '{"spec": "def slug(title: str) -> str", "tests": "assert slug(\"A b\") == \"a-b\""}'

The model's code runs in a subprocess with limits on time and memory and none of the worker's
environment variables. That contains accidents. It is NOT a security boundary: the code can read
the worker's files and reach its network. For that, run the worker in a sandbox. Needs POSIX.
"""

import asyncio
import os
import re
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from surefoot import Agent, Context, GaveUp, Verdict, flow, tool
from surefoot.strategies import SelfRefine

SECONDS = 10
MEMORY = 512 * 2**20
OUTPUT = 2**20
TESTS_FOLLOW = "\n\nIt must pass these tests:\n"

# The CPU limit ends a runaway even if the worker dies. A draft could exit with status 0 before
# any test has run, so passing takes the file that the last line writes.
RUNNER = f"""
import resource, runpy, sys
resource.setrlimit(resource.RLIMIT_CPU, ({SECONDS + 1}, {SECONDS + 1}))
resource.setrlimit(resource.RLIMIT_FSIZE, ({OUTPUT}, {OUTPUT}))
if sys.platform != "darwin":
    resource.setrlimit(resource.RLIMIT_AS, ({MEMORY}, {MEMORY}))
runpy.run_path("draft.py")
open(sys.argv[1], "w").close()
"""


@tool(effect="read")
async def run_tests(output: str, task: str) -> Verdict:
    """Run the task's tests on a draft."""
    tests = task.rpartition(TESTS_FOLLOW)[2]
    with tempfile.TemporaryDirectory() as name:
        draft, log, passed = (Path(name, file) for file in ("draft.py", "log", "passed"))
        draft.write_text(f"{code_in(output)}\n\n{tests}\n", encoding="utf-8")
        with log.open("wb") as stream:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", "-X", "utf8", "-c", RUNNER, passed),
                cwd=name,
                env={},
                stdin=asyncio.subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
                start_new_session=True,
            )
        try:
            await asyncio.wait_for(process.wait(), SECONDS)
        except TimeoutError:
            return Verdict(False, f"The tests did not finish in {SECONDS} seconds.")
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        if passed.exists():
            return Verdict(True)
        printed = log.read_text(encoding="utf-8", errors="replace")[-3000:]
        return Verdict(False, printed or "The program ended before the tests did.")


def code_in(reply: str) -> str:
    fenced = re.search(r"^```\w*\n(.*?)^```", reply, re.DOTALL | re.MULTILINE)
    return fenced[1] if fenced else reply


writer = Agent(
    "writer",
    instructions="Write the Python function. Reply with code alone, using the standard library.",
    strategy=SelfRefine(check=run_tests, max_rounds=3),
)


@flow
async def write_function(ctx: Context, spec: str, tests: str) -> str:
    """Code that passes the tests, by the model if it can and by a person if not."""
    task = spec + TESTS_FOLLOW + tests
    try:
        return code_in(await ctx.run(writer, task))
    except GaveUp as error:
        trouble = str(error)
    while True:
        code = await ctx.request("Please write this function", f"{task}\n\n{trouble}", output=str)
        verdict = await ctx.call(run_tests, output=code, task=task)
        if verdict.passed:
            return code_in(code)
        trouble = f"Your code fails too:\n{verdict.feedback}"
