"""`surefoot eval`."""

from __future__ import annotations

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from surefoot.cli import NOT_COMPLETED
from surefoot.cli.options import json_option
from surefoot.cli.parsing import duration_of
from surefoot.cli.render.json_output import json_text, print_json
from surefoot.cli.startup import async_command
from surefoot.errors import UsageError
from surefoot.workers import loader

if TYPE_CHECKING:
    from surefoot.testing.results import Evaluation

_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
_COUNT: dict[str, Any] = {"type": click.IntRange(1), "show_default": True, "metavar": "N"}


@click.command("eval")
@click.argument("app", metavar="APP[:NAME]")
@click.argument("cases", type=click.Path(path_type=Path))
@click.option("-k", "--trials", default=3, help="How often each case is run.", **_COUNT)
@click.option("--parallel", default=8, help="How many runs are open at once.", **_COUNT)
@click.option("--timeout", default="10m", show_default=True, metavar="TIME", help="For one run.")
@click.option("--real", multiple=True, metavar="TOOL", help="Run this tool, although it writes.")
@click.option(
    "--min-pass-rate",
    type=click.FloatRange(0, 1),
    default=1.0,
    show_default=True,
    metavar="RATE",
    help="The exit status is 1 if fewer trials pass.",
)
@click.option("--junit", type=_FILE, help="Write JUnit XML to this file.")
@click.option("--save", type=_FILE, help="Write the trajectories to this file, for `stats`.")
@json_option
@async_command
async def eval_cases(
    app: str,
    cases: Path,
    trials: int,
    parallel: int,
    timeout: str,
    real: tuple[str, ...],
    min_pass_rate: float,
    junit: Path | None,
    save: Path | None,
    as_json: bool,
) -> int:
    """Run the CASES in a YAML or JSON Lines file against an agent or flow of APP, and check them.

    The models are real, and so are the tools that read. A tool that writes is not run: it gives
    what the case says, or else a placeholder. Requests are approved, unless the case rejects them.
    """
    longest = duration_of(timeout)
    _check_outputs([path for path in (junit, save) if path], cases)
    # What an app prints is not the result.
    with redirect_stdout(sys.stderr):
        target = loader.load(app).target()

        from rich.progress import MofNCompleteColumn, Progress

        from surefoot.cli.render.stats import show_evaluation
        from surefoot.cli.render.terminal import Screen
        from surefoot.testing import evaluate
        from surefoot.testing.cases import read_cases

        stderr, total = Screen(stderr=True), trials * len(read_cases(cases))
        if real:
            stderr.say((f"For real, and approved with no person: {', '.join(real)}.", "yellow"))
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(
            *columns, console=stderr, transient=True, disable=not stderr.is_terminal
        ) as bar:
            task = bar.add_task("Trials", total=total)
            found = await evaluate(
                target,
                cases,
                trials=trials,
                parallel=parallel,
                timeout=longest,
                real=real,
                on_trial=lambda _: bar.advance(task),
            )
    if as_json:
        print_json(_as_json(found))
    else:
        show_evaluation(Screen(), found)
    if found.stood_in:
        stderr.say(
            (f"Not run, and stood in for by a placeholder: {', '.join(found.stood_in)}.", "dim")
        )
    if junit:
        junit.write_text(found.junit(), "utf-8")
    if save:
        lines = (json_text(trial.trajectory, indent=None) + "\n" for trial in found.trials)
        save.write_text("".join(lines), "utf-8")
    return 0 if found.pass_rate >= min_pass_rate else NOT_COMPLETED


def _check_outputs(paths: list[Path], cases: Path) -> None:
    """Before any model is paid for."""
    if len({path.resolve() for path in (*paths, cases)}) <= len(paths):
        raise UsageError("The cases, --junit and --save each need a file of their own.")
    for path in paths:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
        if not os.access(path.parent, os.W_OK):
            raise UsageError(f"Cannot write {path}: its folder is read-only.")


def _as_json(found: Evaluation) -> dict[str, Any]:
    trials = [
        trial.model_dump(exclude={"trajectory"})
        | {"passed": trial.passed, "status": trial.trajectory.state}
        | trial.trajectory.model_dump(include={"output", "usage"})
        for trial in found.trials
    ]
    figures = {"pass_rate": found.pass_rate, "pass_k": found.pass_k, "stood_in": found.stood_in}
    return {"name": found.name, **figures, "trials": trials}
