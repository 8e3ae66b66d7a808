"""`surefoot pause`, `resume` and `pauses`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from surefoot.cli import options
from surefoot.cli.render.json_output import print_json
from surefoot.cli.startup import async_command, connected
from surefoot.errors import UsageError

if TYPE_CHECKING:
    from surefoot.client.client import Client

_RUNS_LOOKED_AT = 200


def _scope_options(command: options.Command) -> options.Command:
    for option in (
        options.json_option,
        click.option("--reason", default="", help="Kept on record."),
        options.by_option,
        click.option("--all", "everything", is_flag=True, help="The whole task queue."),
        click.option("--tool", metavar="NAME", help="The calls of this tool."),
        click.option("--name", metavar="NAME", help="The runs of this agent or flow."),
        click.argument("id", required=False),
    ):
        command = option(command)
    return command


def _check_scope(id: str | None, name: str | None, tool: str | None, everything: bool) -> None:
    if [id is not None, (name, tool) != (None, None), everything].count(True) != 1:
        raise UsageError("Give one of: a run's ID, --name or --tool or both, or --all.")


@click.command()
@_scope_options
@async_command
async def pause(
    id: str | None, name: str | None, tool: str | None, everything: bool, as_json: bool, **who: str
) -> None:
    """Hold the run ID, or the writes of all open and future runs that match.

    Once this has returned, no matching write begins. Those that have begun finish.
    """
    _check_scope(id, name, tool, everything)
    async with connected() as client:
        from surefoot.cli.render.controls import resume_command
        from surefoot.cli.render.terminal import Screen

        made = await (
            client.pause(name, tool, **who) if id is None else client.get(id).pause(**who)
        )
        if as_json:
            print_json(made)
        else:
            Screen().say(f"Paused {made.scope}. To go on: {resume_command(made)}")
        if id is None and (doubt := await _doubt(client, name, tool)):
            Screen(stderr=True).say((f"{doubt} A wrong name holds nothing: check it.", "yellow"))


async def _doubt(client: Client, name: str | None, tool: str | None) -> str | None:
    """No worker need be up, so only the latest runs can tell which names there are."""
    runs = await client.runs(name, limit=_RUNS_LOOKED_AT)
    if not runs:
        return f"The task queue {client.task_queue!r} lists no run{f' of {name}' if name else ''}."
    if tool is None:
        return None
    from surefoot.history.reader import HistoryReader

    known: set[str] = set()
    for id in {run.name: run.id for run in runs}.values():
        known |= await HistoryReader(client.session.temporal, id).tools()
    such = f" They have: {', '.join(sorted(known))}." if known else ""
    return None if tool in known else f"None of the latest runs has a tool {tool}.{such}"


@click.command()
@_scope_options
@async_command
async def resume(
    id: str | None, name: str | None, tool: str | None, everything: bool, as_json: bool, **who: str
) -> int:
    """Lift the pause that was made with the same ID or options. Other pauses stay."""
    _check_scope(id, name, tool, everything)
    async with connected() as client:
        resuming = client.resume(name, tool, **who) if id is None else client.get(id).resume(**who)
        lifted, left = await resuming, await client.pauses()

    from surefoot.cli.render.controls import show_pauses
    from surefoot.cli.render.terminal import Screen

    if as_json:
        print_json(lifted)
    else:
        screen = Screen()
        screen.say(f"Resumed {lifted.scope}." if lifted else "There is no such pause.")
        if left:
            screen.say(("Still paused:", "yellow"))
            show_pauses(screen, left)
    return 0 if lifted else 1


@click.command()
@click.option("--resumed", is_flag=True, help="Also list the last 100 that were lifted.")
@options.json_option
@async_command
async def pauses(resumed: bool, as_json: bool) -> None:
    """List the pauses of the task queue."""
    async with connected() as client:
        found = await client.pauses(resumed=resumed)

    from surefoot.cli.render.controls import show_pauses
    from surefoot.cli.render.terminal import Screen

    if as_json:
        print_json(found)
    elif found:
        show_pauses(Screen(), found)
    else:
        Screen().say(f"Nothing is paused on the task queue {client.task_queue!r}.")
