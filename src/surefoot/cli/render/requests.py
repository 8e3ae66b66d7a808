"""A request as the person who decides sees it: all of it, with nothing cut."""

from __future__ import annotations

import json
from datetime import UTC, datetime

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table

from surefoot.approvals.decisions import is_yes_or_no
from surefoot.cli.render.terminal import Screen, ago, brief, command, format_duration, text
from surefoot.records.base import Json, clock_time, to_text
from surefoot.records.provenance import Provenance
from surefoot.records.requests import Request

_HEADINGS = {
    "approval": "Approval needed",
    "in_doubt": "Did this call happen?",
    "question": "Question",
}
_MAX_WIDTH = 100
_TRUSTED, _UNTRUSTED, _ALSO = ("trusted", "green"), ("NOT TRUSTED", "bold red"), ("also in", "dim")
_NO_PLACE = (("no source", "yellow"), "made up or computed")


def show_request(screen: Screen, request: Request) -> None:
    parts: list[RenderableType] = [text((request.tool or request.title, "bold"))]
    if request.args:
        args = {f"  {brief(name)}": _format_value(value) for name, value in request.args.items()}
        parts.append(_fields(args, "cyan"))
    if request.provenance:
        parts += [
            "",
            text(("Where the values came from", "dim")),
            provenance_table(request.provenance),
        ]
    if request.details:
        parts += ["", text(request.details)]
    parts += ["", _fields(_facts(request), "dim")]
    title = text((_HEADINGS[request.kind], "bold yellow"))
    screen.print(
        Panel(Group(*parts), title=title, title_align="left", border_style="yellow", expand=False),
        width=min(screen.width, _MAX_WIDTH),
    )


def provenance_table(provenance: Provenance) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="cyan", overflow="fold")
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for path, places in provenance.items():
        otherwise = _ALSO if any(place.trusted for place in places) else _UNTRUSTED
        rows = [(_TRUSTED if p.trusted else otherwise, brief(p.describe())) for p in places]
        for index, (trust, where) in enumerate(rows or [_NO_PLACE]):
            table.add_row(text("" if index else f"  {brief(path)}"), text(trust), text(where))
    return table


def show_commands(screen: Screen, request: Request) -> None:
    for line in commands_for(request):
        screen.say("  ", (line, "bold"))


def commands_for(request: Request) -> list[str]:
    signed = " --by NAME --key FILE" if request.signed else ""
    return [f"{command(*words)}{blanks}{signed}" for words, blanks in _commands(request)]


def _commands(request: Request) -> list[tuple[list[str], str]]:
    id = request.id
    if request.kind == "in_doubt":
        return [(["resolve", id, how], "") for how in ("--happened", "--not-happened")]
    if is_yes_or_no(request):
        return [(["answer", id, "yes"], ""), (["answer", id, "no"], "")]
    if request.kind == "question":
        return [(["answer", id], " VALUE"), (["reject", id], "")]
    # Only a request that needs several people, or may come to, can be edited and stay open.
    may_change = request.quorum > 1 or request.tiered
    revision = ["--revision", str(request.revision)] if may_change else []
    return [(["approve", id, *revision], ""), (["reject", id], ' --reason "..."')]


def _facts(request: Request) -> dict[str, str]:
    votes = ", ".join(request.approved_by) or "nobody yet"
    takes_json = request.kind == "question" and request.form not in (
        {"type": "string"},
        {"type": "boolean"},
    )
    facts = {
        "why": request.reason,
        "answer": to_text(request.form) if takes_json and request.form else "",
        "caller": to_text(request.caller) if request.caller else "",
        "approvers": ", ".join(request.approvers or ()),
        "needs": f"{request.quorum} people; approved by {votes}" if request.quorum > 1 else "",
        "edited": f"revision {request.revision}" if request.revision else "",
        "editable": _editable(request.editable),
        "escalated" if request.escalated else "escalates": _escalation(request),
        "expires": f"in {format_duration(at - datetime.now(UTC))}"
        if (at := request.expires_at)
        else "",
        "may land": f"until {clock_time(at)}" if (at := request.may_land_until) else "",
        "run": " › ".join([request.run_id, *request.path]),
        "request": request.id,
    }
    return {name: fact for name, fact in facts.items() if fact}


def _editable(editable: bool | tuple[str, ...]) -> str:
    if isinstance(editable, bool):
        return "" if editable else "no"
    return f"only {', '.join(editable)}"


def _escalation(request: Request) -> str:
    if not (at := request.escalates_at):
        return ""
    when = ago(at) if request.escalated else f"in {format_duration(at - datetime.now(UTC))}"
    return f"{when}, to {', '.join(request.escalates_to)}" if request.escalates_to else when


def _format_value(value: Json) -> str:
    """With a string's quotes, so that "17" is not taken for 17, nor a trailing space missed."""
    line = json.dumps(value, ensure_ascii=False)
    if isinstance(value, str):
        return f'"""\n{value}"""' if "\n" in value else line
    return line if len(line) < 60 else json.dumps(value, ensure_ascii=False, indent=2)


def _fields(fields: dict[str, str], style: str) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style=style, overflow="fold")
    table.add_column(overflow="fold")
    for name, value in fields.items():
        table.add_row(text(name), text(value))
    return table
