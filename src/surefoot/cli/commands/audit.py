"""`surefoot audit` and `surefoot audit verify`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from surefoot.cli import NOT_COMPLETED, options
from surefoot.cli.render.json_output import print_json
from surefoot.cli.startup import async_command, connected
from surefoot.errors import UsageError

if TYPE_CHECKING:
    pass

_FILE = click.Path(path_type=Path)


@click.group(invoke_without_command=True, subcommand_metavar="[verify FILE...]")
@options.time_option("--since", "Rows that last changed since, like 30d (ago) or 2026-03-01.")
@options.time_option("--until", "Rows that last changed before this.")
@click.option("--name", metavar="NAME", help="Of this agent or flow.")
@options.caller_option
@click.option("--run", metavar="ID", help="All the rows of this one run.")
@click.option(
    "--format", "form", type=click.Choice(["jsonl", "csv"]), default="jsonl", show_default=True
)
@click.pass_context
def audit(ctx: click.Context, /, run: str | None, form: str, **filters: Any) -> None:
    """Print a row for each write and each request, with every decision and signature."""
    filtered = any(value is not None for value in filters.values())
    if ctx.invoked_subcommand:
        if filtered or run:
            raise UsageError("`audit verify` checks whole files. Leave out the filters.")
    elif run and filtered:
        raise UsageError("Give either --run or filters, not both.")
    else:
        _export(run, form, filters)


@async_command
async def _export(run: str | None, form: str, filters: dict[str, Any]) -> None:
    async with connected() as client:
        from surefoot.insights.audit_csv import csv_writer

        write = (
            csv_writer(sys.stdout) if form == "csv" else lambda row: print_json(row, indent=None)
        )
        if run:
            for row in await client.get(run).audit():
                write(row)
        else:
            async for row in client.audit(**filters):
                write(row)


@audit.command()
@click.argument("files", metavar="FILE...", type=_FILE, nargs=-1, required=True)
@click.option(
    "--keys", type=_FILE, metavar="FILE", help="The keys to trust: lines of NAME ssh-ed25519 KEY."
)
def verify(files: tuple[Path, ...], keys: Path | None) -> None:
    """Check that an export's rows say what was signed."""
    from surefoot.approvals.verification import problems
    from surefoot.cli.audit_files import read_keys, read_rows
    from surefoot.cli.render.terminal import Screen
    from surefoot.records.base import count

    screen, trusted = Screen(), read_keys(keys) if keys else None
    verified = unsigned = failed = 0
    for place, row in (each for file in files for each in read_rows(file)):
        found = list(problems(row, trusted))
        for problem in found:
            screen.say((f"{place}: ", "red"), problem)
        if found:
            failed += 1
        elif any(decision.statement for decision in row.counted):
            verified += 1
        else:
            unsigned += 1
    tally = f"{verified:,} verified, {unsigned:,} with no signature, {failed:,} failed"
    screen.say((f"{count(verified + unsigned + failed, 'row')}: {tally}.", "bold"))
    if verified and not keys:
        screen.say("The keys are the export's own. To check whose they are, pass --keys FILE.")
    if failed:
        sys.exit(NOT_COMPLETED)
