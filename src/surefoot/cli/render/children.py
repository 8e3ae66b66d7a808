"""The child runs of a run."""

from __future__ import annotations

from rich.text import Text

from surefoot.cli.render import lines
from surefoot.cli.render.terminal import Screen, brief, command
from surefoot.records.base import count
from surefoot.records.children import ChildStep, Tally
from surefoot.records.trajectory import Trajectory


def children_line(step: ChildStep) -> Text:
    tally = step.tally
    whole = tally.ended == step.count and not tally.failed
    state = "ok" if whole else "error" if step.finished_at else "running"
    what = f"child run {step.run_id}" if step.run_id else count(step.count, "child run")
    ended = (tally.ended and f"  → {tally.describe()}") or ""
    return lines.line(state, step.path, (brief(step.name), "bold"), f"  {what}", (ended, "dim"))


def show_children(screen: Screen, run: Trajectory) -> None:
    tally = sum((step.tally for step in run.children), Tally())
    # The report, if there is one, lists these.
    for failure in () if run.report else tally.failures:
        how = brief(f"{failure.status} ({failure.stop_reason}): {failure.why}", 300)
        screen.row(lines.line("error", (), (failure.run_id, "bold"), f"  {how}"))
    if tally.write_states:
        states = (f"{state.replace('_', ' ')}: {n:,}" for state, n in tally.write_states.items())
        screen.say(f"Their writes, by state ({', '.join(states)}).")
    screen.say((f"List them with: {command('runs', '--parent', run.run_id)}", "dim"))
