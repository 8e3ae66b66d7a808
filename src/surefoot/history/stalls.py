"""Why a run is stalled, from the failure of its workflow task, and how to recover it."""

from __future__ import annotations

import re
import shlex

from surefoot.records.base import call_text, one_line
from surefoot.records.trajectory import Trajectory

_MESSAGE = re.compile(r'Failure \{ message: "((?:[^"\\]|\\.)*)"')

_STEP = re.compile(r"'(?:step|check)-(\d+)-\w+'")


def explain_stall(failure: str, run: Trajectory | None = None) -> str:
    """One sentence from a failed workflow task, which Temporal may give as a dump of its state."""
    quoted = _MESSAGE.search(failure)
    said = re.sub(r"\\(.)", r"\1", quoted[1].replace("\\n", " ")) if quoted else failure
    _, diverged, detail = said.partition("Nondeterminism error: ")
    steps = _STEP.findall(detail)
    if len(steps) == 2 and steps[0] == steps[1]:
        call = next((s for s in run.tool_calls if s.number == int(steps[0])), None) if run else None
        was = f"was {call_text(call.tool, call.args)}" if call else "is on record"
        said = (
            f"Step {steps[0]} {was}, and the code now makes another call there. Look for a loop "
            "over a set, an argument that is random or holds the time, or a change to the flow"
        )
    elif diverged:
        said = f"The code now makes other calls than the run has on record ({detail})"
    return one_line(said.removeprefix("Unreplayable: "), 500).rstrip(".") + "."


def stall_advice(run_id: str) -> str:
    """The ways out. A cancel is not one: it takes code that replays the run to act on it."""
    id = shlex.quote(run_id)
    return (
        "It is unharmed, and goes on once the deploy is rolled back or the code is mended. "
        f"If no code can replay it, terminate it (`temporal workflow terminate -w {id}`, or in the "
        f"Temporal UI; nothing is undone), then retry it: `surefoot retry {id}`."
    )
