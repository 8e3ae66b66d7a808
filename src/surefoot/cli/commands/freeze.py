"""`surefoot freeze`."""

from __future__ import annotations

import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click

from surefoot.cli.options import json_option
from surefoot.cli.render.json_output import print_json
from surefoot.cli.startup import async_command, connected
from surefoot.errors import UsageError
from surefoot.workers import loader

if TYPE_CHECKING:
    from surefoot.records.trajectory import Trajectory


@click.command()
@click.argument("id", metavar="ID|FILE")
@click.option("--app", metavar="APP", help="Where the agent is.  [default: as the run recorded]")
@click.option("--name", help="Of the flow.  [default: the agent's, and _flow]")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write this file, which must be new.  [default: the standard output]",
)
@json_option
@async_command
async def freeze(
    id: str, app: str | None, name: str | None, output: Path | None, as_json: bool
) -> None:
    """Write a typed flow that does what a completed plan or ReAct run did.

    A model call stays only where an argument or the answer took judgement. One run cannot prove
    all that the code assumes, so read the guesses at its top. FILE is from `show ID --json`.
    """
    if output and output.exists():
        raise UsageError(f"{output} exists. Remove it, or name another file.")
    is_file = id.lower().removesuffix(".gz").endswith((".json", ".jsonl"))
    run = await _trajectory(id, is_file)

    from surefoot.cli.render.terminal import Screen
    from surefoot.definitions.agent import Agent
    from surefoot.insights import freezing
    from surefoot.records.base import count

    freezing.check_freezable(run)
    with redirect_stdout(sys.stderr):
        loaded = loader.load(app) if app else _recorded_app(run, is_file)
    if not isinstance(agent := loaded.app.target(run.name), Agent):
        raise UsageError(f"{loaded.where} has no agent {run.name}. Name its file with --app.")
    await loaded.app.list_tools()
    frozen = freezing.freeze(run, agent, loaded.module, name=name)
    source = _format_with_ruff(frozen.source, output or Path(f"{frozen.name}.py"))
    if output:
        try:
            output.write_text(source, "utf-8")
        except OSError as error:
            raise UsageError(f"Cannot write {output}: {error.strerror}.") from None
    if as_json:
        print_json(vars(frozen) | {"source": source})
        return
    stderr = Screen(stderr=True)
    if output:
        for guess in frozen.guesses:
            stderr.say(("Guess: ", "yellow"), guess)
    else:
        click.echo(source, nl=False)
    stderr.say(
        (f"{frozen.name} makes {count(frozen.asks, 'model call')}", "bold"),
        f", where the run made {len(run.model_calls)}.",
    )


async def _trajectory(id: str, is_file: bool) -> Trajectory:
    if is_file:
        from surefoot.insights.exports import load_trajectory

        return load_trajectory(id)
    async with connected() as client:
        return await client.get(id).trajectory()


def _recorded_app(run: Trajectory, is_file: bool) -> loader.Loaded:
    module = next(target.module for target in run.targets if target.name == run.name)
    # A file may come from anyone, and must not choose what is imported.
    if is_file or not module:
        raise UsageError(f"Say where the agent {run.name} is defined: --app app.py.")
    try:
        return loader.load(module)
    except UsageError as error:
        raise UsageError(f"{error} Say where the agent {run.name} is with --app.") from None


def _format_with_ruff(source: str, path: Path) -> str:
    """In the style of the project that it is written into, if that has ruff."""
    ruff = shutil.which("ruff", path=Path(sys.executable).parent) or shutil.which("ruff")
    for command in (["check", "--select", "I", "--fix"], ["format"]) if ruff else ():
        words = [str(ruff), *command, "--quiet", "--no-cache", f"--stdin-filename={path}"]
        done = subprocess.run(words, input=source.encode(), capture_output=True)
        source = done.stdout.decode() if done.stdout and not done.returncode else source
    return source
