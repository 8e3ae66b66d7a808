"""Pauses, business keys and quotas, laid out for reading."""

from __future__ import annotations

from collections.abc import Sequence

from surefoot.cli.render.terminal import Screen, brief, command, exact_duration
from surefoot.records.base import call_text, clock_time, to_text
from surefoot.records.controls import Intervention, KeyStatus, Pause, QuotaUsage

_KEY_STATES = {
    "free": "is free",
    "pending": "is held by run {run_id}, whose call has not begun",
    "running": "is held by run {run_id}, whose call is under way",
    "in_doubt": "is in doubt: nobody knows whether the call of run {run_id} took effect",
    "done": "is done, by run {run_id}",
}


def show_pauses(screen: Screen, pauses: Sequence[Pause]) -> None:
    for pause in pauses:
        screen.say((pause.scope, "dim" if pause.resumed else "bold"))
        screen.say(f"  {_told('Paused', pause)}")
        if pause.resumed:
            screen.say(f"  {_told('Resumed', pause.resumed)}")
        else:
            screen.say((f"  {resume_command(pause)}", "dim"))


def resume_command(pause: Pause) -> str:
    named = {"--name": pause.name, "--tool": pause.tool}
    options = [word for flag, value in named.items() if value for word in (flag, value)]
    return command("resume", *([pause.run_id] if pause.run_id else options or ["--all"]))


def show_key(screen: Screen, status: KeyStatus) -> None:
    state = _KEY_STATES[status.state].format(run_id=status.run_id)
    screen.say(f"The key {status.key!r} of {status.tool} {state}.")
    if status.state == "free" and not status.releases:
        screen.say(("  So is any key with a typo. Check its spelling, and the tool's.", "dim"))
    if status.args is not None and status.called_at:
        screen.say(f"  {call_text(status.tool, status.args, 400)}")
        screen.say(f"  Began at {clock_time(status.called_at)}")
    if status.kept_until:
        screen.say(f"  Returned {brief(to_text(status.result))}")
        screen.say(f"  Kept until {clock_time(status.kept_until)}")
    for release in status.releases:
        screen.say(f"  {_told('Released', release)}")


def show_quota(screen: Screen, usage: QuotaUsage) -> None:
    name = usage.name if usage.key is None else f"{usage.name} for {usage.key}"
    screen.say(
        f"{name}: {usage.used:,f} used in the last {exact_duration(usage.per)}, ",
        (f"{usage.left:,f} left", "green" if usage.left else "red"),
        f" of {usage.limit:,f}.",
    )


def _told(verb: str, who: Intervention) -> str:
    return brief(f"{verb}{f' at {clock_time(who.at)}' if who.at else ''}{who.describe()}", 1300)
