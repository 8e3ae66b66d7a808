"""What counts as a success, a failure and a step."""

from __future__ import annotations

from surefoot.records.trajectory import ModelStep, ToolStep, Trajectory

# Rewards are often sums of floats.
_FULL_REWARD = 1 - 1e-6


def succeeded(run: Trajectory) -> bool | None:
    """By its reward if it has one, else by its ending. `None` if it is open or was cancelled."""
    if run.reward is not None:
        return run.reward >= _FULL_REWARD
    if run.state in ("running", "waiting", "cancelled"):
        return None
    return run.state == "completed"


def chain_length(run: Trajectory) -> int:
    """Model and tool calls. A sub-agent counts by its own steps."""
    return sum(isinstance(step, ModelStep) or not step.delegated for step in run.steps)


def made_calls(run: Trajectory) -> list[ToolStep]:
    """The calls that came to an end in this run, rather than in the one that it was forked from."""
    ended = ("ok", "error", "unknown", "rejected")
    return [call for call in run.tool_calls if call.status in ended and not call.reused]


def failed(call: ToolStep) -> bool:
    return call.status in ("error", "unknown")
