"""`surefoot approve`, `reject`, `resolve` and `answer`."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import click

from surefoot.cli import parsing
from surefoot.cli.options import Decider, decider_options, json_option
from surefoot.cli.render.json_output import print_json
from surefoot.cli.startup import async_command, connected
from surefoot.errors import UsageError

if TYPE_CHECKING:
    from surefoot.client.run import Run
    from surefoot.records.requests import Request

_ID = "ID is that of a request, or of a run that has only one open."


@click.command(epilog=_ID)
@click.argument("id")
@click.option(
    "--args",
    "edits",
    multiple=True,
    metavar="JSON",
    help="Change arguments: a JSON object, @FILE or NAME=VALUE.",
)
@click.option("--reason", default="", help="Kept with the decision.")
@click.option("--revision", type=click.IntRange(0), metavar="N", help="The revision that you saw.")
@decider_options
@json_option
@async_command
async def approve(
    id: str,
    edits: tuple[str, ...],
    reason: str,
    revision: int | None,
    decider: Decider,
    as_json: bool,
) -> None:
    """Let a call run, as it was asked for or with other arguments."""
    async with _open_request(id) as (run, request):
        edit = parsing.object_of(edits, "--args", like=request.args)
        if unknown := edit.keys() - _editable(request, edit):
            known = ", ".join(_editable(request, {})) or "none"
            raise UsageError(
                f"There is no argument {min(unknown)!r} to change. There are: {known}."
            )
        decision = run.approve(
            request.id,
            by=decider.by,
            args=edit or None,
            reason=reason,
            key=decider.key,
            revision=request.revision if revision is None else revision,
        )
        await _report(run, request, decision, as_json)


def _editable(request: Request, edit: dict[str, Any]) -> list[str]:
    form = request.form or {}
    named = [*form.get("properties", ()), *request.args]
    return list(dict.fromkeys([*named, *(edit if form.get("additionalProperties") else ())]))


@click.command(epilog=_ID)
@click.argument("id")
@click.option("--reason", default="", help="The agent or flow is told this.")
@decider_options
@json_option
@async_command
async def reject(id: str, reason: str, decider: Decider, as_json: bool) -> None:
    """Refuse a call, or decline a question."""
    async with _open_request(id) as (run, request):
        decision = run.reject(request.id, by=decider.by, reason=reason, key=decider.key)
        await _report(run, request, decision, as_json)


@click.command(epilog=_ID)
@click.argument("id")
@click.option("--happened/--not-happened", default=None, help="What you found. Required.")
@click.option("--result", metavar="VALUE", help="What the call gave: text, JSON or @FILE.")
@decider_options
@json_option
@async_command
async def resolve(
    id: str, happened: bool | None, result: str | None, decider: Decider, as_json: bool
) -> None:
    """Say whether a call in doubt took effect. Look in the system that it writes to first."""
    if happened is None:
        raise UsageError("Say what you found: --happened or --not-happened.")
    if result is not None and not happened:
        raise UsageError("A call that did not happen has no result. Leave out --result.")
    text = None if result is None else parsing.text_of(result)
    async with _open_request(id) as (run, request):
        value = None if text is None else parsing.value_for(request.form, text, "--result")
        decision = run.resolve(
            request.id, by=decider.by, happened=happened, result=value, key=decider.key
        )
        await _report(run, request, decision, as_json)


# So that an answer may be a negative number.
@click.command(epilog=_ID, context_settings={"ignore_unknown_options": True})
@click.argument("id")
@click.argument("value")
@decider_options
@json_option
@async_command
async def answer(id: str, value: str, decider: Decider, as_json: bool) -> None:
    """Answer a question. VALUE is text, yes or no, JSON or @FILE, as the question needs."""
    text = parsing.text_of(value)
    async with _open_request(id) as (run, request):
        form = request.form if request.kind == "question" else None
        decision = run.answer(request.id, parsing.value_for(form, text, "VALUE"), by=decider.by)
        await _report(run, request, decision, as_json)


@asynccontextmanager
async def _open_request(id: str) -> AsyncIterator[tuple[Run[Any], Request]]:
    async with connected() as client:
        from surefoot.cli.request_lookup import find_request

        request = await find_request(client, id)
        yield client.get(request.run_id), request


async def _report(run: Run[Any], request: Request, decision: Awaitable[str], as_json: bool) -> None:
    from surefoot.cli.diagnostics import find_stall
    from surefoot.cli.render.lines import event_line
    from surefoot.cli.render.requests import show_commands, show_request
    from surefoot.cli.render.terminal import Screen, brief
    from surefoot.cli.request_lookup import find_new_request
    from surefoot.records.events import ApprovalDecided, DecisionIgnored

    receipt, screen = await decision, Screen(stderr=as_json)
    stall = await find_stall(run) if receipt == "queued" else None
    if as_json:
        print_json({"run_id": run.id, "request_id": request.id, "receipt": receipt})
    elif receipt == "queued":
        screen.say(
            ("Queued", "bold"),
            f" the decision on {brief(request.title)}. ",
            "It is kept, and judged if this run goes on."
            if stall
            else "No worker has taken it up yet. It is kept, and judged when one does.",
        )
    else:
        *_, latest = (
            each
            for each in (await run.trajectory()).decisions
            if not isinstance(each, DecisionIgnored) and each.request.id == request.id
        )
        screen.say(event_line(latest) or "")
        if isinstance(latest, ApprovalDecided) and (again := await find_new_request(run, latest)):
            screen.say(("The call has not run, and is asked about again:", "bold yellow"))
            show_request(screen, again)
            show_commands(screen, again)
    if stall:
        screen.say((stall, "yellow"))
