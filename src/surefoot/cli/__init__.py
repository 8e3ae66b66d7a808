"""The command line. A command is one line in `COMMANDS` and a click command in `commands/`."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path
from typing import Any

import click

from surefoot.errors import RunConflict, RunNotFound, SurefootError, UsageError

# By section, name: (module, summary). The module has a click command of that name, and is imported
# only when it is used. It leaves slow imports to its commands' bodies, so that help comes at once.
COMMANDS: dict[str, dict[str, tuple[str, str]]] = {
    "Run": {
        "demo": ("demo", "Watch a refund desk at work. Needs no key."),
        "run": ("run", "Run an agent or a flow to its end, here."),
        "chat": ("chat", "Talk with an agent."),
        "start": ("start", "Start a run on the workers."),
    },
    "Schedule": {
        "schedule": ("schedule", "Start a run at set times."),
        "schedules": ("schedule", "List schedules."),
        "unschedule": ("schedule", "Delete a schedule."),
    },
    "Serve": {
        "dev": ("worker", "Serve an app, with Temporal, its UI and the console."),
        "worker": ("worker", "Serve an app in production."),
        "check": ("check", "Find the open runs that new code would stall."),
        "console": ("console", "Serve the web page for approvers and whoever is on call."),
        "codec": ("codec", "Decode encrypted and stored payloads for the Temporal UI."),
        "prune": ("prune", "Remove the stored payloads of runs that Temporal has forgotten."),
    },
    "Look": {
        "runs": ("runs", "List runs."),
        "show": ("show", "Show a run's steps, plans, requests and report."),
        "watch": ("watch", "Follow a run live."),
        "audit": ("audit", "Export every write and decision, or verify an export."),
    },
    "Decide": {
        "inbox": ("inbox", "Show what waits for a person."),
        "approve": ("decide", "Let a call run, or edit it first."),
        "reject": ("decide", "Refuse a call, or decline a question."),
        "resolve": ("decide", "Say whether a call in doubt happened."),
        "answer": ("decide", "Answer a question."),
        "send": ("send", "Steer an open run."),
        "notify": ("notify", "Send an event that a run waits for."),
        "cancel": ("cancel", "Stop a run."),
        "retry": ("retry", "Carry on runs that failed or were stopped."),
    },
    "Control": {
        "pause": ("pause", "Hold a run, or the writes of an agent, a tool or the task queue."),
        "resume": ("pause", "Lift a pause."),
        "pauses": ("pause", "List what is paused, by whom and why."),
        "key": ("keys", "Show what has become of a business key."),
        "release": ("keys", "Free a business key, so that its tool can act again."),
        "quota": ("quota", "Show what is used and left of a quota."),
    },
    "Improve": {
        "stats": ("stats", "Measure how reliable runs are, and what would shorten them."),
        "eval": ("eval", "Run cases several times each, and check the runs."),
        "freeze": ("freeze", "Turn a completed run of an agent into a flow."),
        "fork": ("fork", "Go on from a step of an ended run, repeating no effect."),
    },
}

NOT_COMPLETED, USAGE_ERROR, INTERRUPTED = 1, 2, 130
ARGV = "surefoot.argv"
"""Where a click context's `meta` has the command line as it was typed."""


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in COMMANDS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for section in COMMANDS.values():
            if cmd_name in section:
                module = importlib.import_module(f"{__name__}.commands.{section[cmd_name][0]}")
                commands = (c for c in vars(module).values() if isinstance(c, click.Command))
                return next(command for command in commands if command.name == cmd_name)
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            if section:
                with formatter.section(title):
                    formatter.write_dl([(f"{n:10}", said) for n, (_, said) in section.items()])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[ARGV] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SurefootError as error:
            from surefoot.records.base import visible

            click.echo(f"{click.style('Error:', 'red', bold=True)} {visible(str(error))}", err=True)
            is_usage_error = isinstance(error, UsageError | RunNotFound | RunConflict)
            ctx.exit(USAGE_ERROR if is_usage_error else NOT_COMPLETED)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


@click.group("surefoot", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="surefoot", message="%(prog)s %(version)s")
@click.option(
    "--env-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Read settings from this file before ./.env.",
)
def main(env_file: Path | None) -> None:
    """Run LLM agents as durable Temporal workflows. Try `surefoot demo`."""
    from surefoot.settings import load_env

    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            # What reads a pipe expects UTF-8, whatever the locale or the code page says.
            reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    for path in filter(None, [env_file, Path(".env")]):
        load_env(path)
