"""What `check` found."""

from __future__ import annotations

from surefoot.cli.render import lines
from surefoot.cli.render.terminal import Screen
from surefoot.records.base import count
from surefoot.workers.replay_check import Findings


def show_findings(screen: Screen, findings: Findings) -> None:
    for hazard in findings.hazards:
        screen.say(("! ", "yellow"), hazard)
    for stall in findings.stalls:
        screen.say(lines.MARKS["error"], " ", (stall.run_id, "bold"), f" would stall: {stall.why}")
    if findings.pinned:
        screen.say(f"Not replayed: {count(findings.pinned, 'run')} pinned to a build.")
    replayed = count(findings.replayed, "open run")
    if findings.stalls:
        screen.say(
            (f"{len(findings.stalls)} of {replayed} would stall.", "bold red"),
            " Put the change behind `if ctx.patched(NAME):`, deploy it as a new build "
            "(`surefoot worker --deployment`), or wait for those runs to end.",
        )
    else:
        screen.say(lines.MARKS["ok"], f" Replayed {replayed}. None would stall.")
