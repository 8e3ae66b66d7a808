"""`surefoot prune`."""

from __future__ import annotations

from datetime import timedelta

import click

from surefoot.cli.options import json_option
from surefoot.cli.render.json_output import print_json
from surefoot.cli.startup import async_command, connected


@click.command()
@click.option(
    "--older-than",
    "hours",
    type=click.IntRange(0, 1_000_000),
    default=24,
    show_default=True,
    metavar="HOURS",
    help="Keep a run's payloads if any is newer. A task is stored before its run starts.",
)
@click.option(
    "--only-temporal",
    is_flag=True,
    help="No other Temporal uses this store: judge payloads not marked as this one's too.",
)
@click.option("--dry-run", is_flag=True, help="Say what would be removed, and remove nothing.")
@json_option
@async_command
async def prune(hours: int, only_temporal: bool, dry_run: bool, as_json: bool) -> None:
    """Remove the stored payloads of runs that Temporal no longer has."""
    async with connected() as client:
        from surefoot.records.base import count
        from surefoot.storage.prune import prune

        pruned = await prune(
            client.temporal,
            older_than=timedelta(hours=hours),
            only_temporal=only_temporal,
            dry_run=dry_run,
        )
    if as_json:
        print_json(pruned)
        return
    click.echo(
        f"{'Would remove' if dry_run else 'Removed'} the payloads of "
        f"{count(pruned.removed_runs, 'run')} ({pruned.removed_bytes / 1e6:.1f} MB). "
        f"Kept those of {count(pruned.kept_runs, 'run')}."
    )
    if pruned.foreign_runs:
        click.echo(
            f"Left those of {count(pruned.foreign_runs, 'run')} not marked as this Temporal's "
            "and this namespace's. Check TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE, or see "
            "--only-temporal."
        )
