"""`surefoot retry`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from surefoot.cli import INTERRUPTED, NOT_COMPLETED, options
from surefoot.cli.render.json_output import print_json
from surefoot.cli.startup import async_command, connected
from surefoot.errors import UsageError

if TYPE_CHECKING:
    from surefoot.client.client import Client
    from surefoot.client.retry import Retry
    from surefoot.records.limits import Limits
    from surefoot.records.results import RunSummary


@click.command()
@click.argument("id", required=False)
@options.filter_options
@options.limit_options
@click.option("--dry-run", is_flag=True, help="Say what would be retried, and start nothing.")
@options.json_option
@async_command
async def retry(
    id: str | None,
    limits: Callable[[], Limits | None],
    dry_run: bool,
    as_json: bool,
    **filters: Any,
) -> int:
    """Carry on run ID, or every run that matches, from where it failed or was stopped.

    Finished steps are reused, and no write is repeated unasked. A run has only one retry, so this
    is safe to interrupt and repeat. A filter leaves out the runs that were cancelled, terminated or
    rejected, unless --reason names that.
    """
    if (id is not None) == any(filters.values()):
        raise UsageError(
            "Give either the id of a run, or filters such as --since 12h. "
            "The filters are --name, --since, --until, --reason and --caller."
        )
    async with connected() as client:
        if id is None:
            return await _retry_all(client, filters, limits(), dry_run, as_json)
        await _retry_one(client, id, limits(), dry_run, as_json)
        return 0


async def _retry_one(
    client: Client, id: str, limits: Limits | None, dry_run: bool, as_json: bool
) -> None:
    from surefoot.cli.diagnostics import wait_until_started
    from surefoot.cli.render.retries import caveat, retry_json
    from surefoot.cli.render.terminal import Screen, command
    from surefoot.client.retry import retry
    from surefoot.client.run import no_worker

    made = await retry(client, client.get(id).id, limits, dry_run=dry_run)
    stderr, run = Screen(stderr=True), client.get(made.id)
    if made.is_new:
        stderr.say(f"{made.id} {'would carry' if dry_run else 'carries'} on from {id}.")
    else:
        trajectory = await run.trajectory()
        stderr.say(f"{id} has a retry already: {made.id} ({trajectory.state}).")
        if trajectory.report:
            stderr.say(f"To try once more: {command('retry', made.id)}")
    if made.unsettled:
        stderr.say((caveat(made), "yellow"))
    started = made.is_new and not dry_run
    if started and not await wait_until_started(client, run):
        stderr.say((no_worker(client.task_queue), "yellow"))
    if as_json:
        print_json(retry_json(id, made, dry_run=dry_run))
    elif not dry_run:
        click.echo(made.id)
        if started:
            stderr.say((f"Follow it with: {command('watch', made.id)}", "dim"))


async def _retry_all(
    client: Client, filters: dict[str, Any], limits: Limits | None, dry_run: bool, as_json: bool
) -> int:
    from surefoot.cli.interrupts import first_of, interrupts
    from surefoot.cli.render.retries import progress_bar, retry_json, show_retries
    from surefoot.cli.render.terminal import Screen
    from surefoot.client.bulk_retry import matching, retry_all
    from surefoot.client.run import no_worker
    from surefoot.records.base import count

    stderr = Screen(stderr=True)
    runs, left_out = await matching(client, **filters)
    finished: dict[str, Retry | str] = {}
    with progress_bar(stderr) as bar, interrupts() as interrupted:
        task = bar.add_task("Checking" if dry_run else "Retrying", total=len(runs))

        def done(run: RunSummary, made: Retry | str) -> None:
            finished[run.id] = made
            bar.advance(task)

        await first_of(retry_all(client, runs, limits, done, dry_run=dry_run), interrupted.wait())
    retries = {run.id: finished[run.id] for run in runs if run.id in finished}
    if as_json:
        print_json([retry_json(id, made, dry_run=dry_run) for id, made in retries.items()])
    elif runs:
        reasons = {run.id: run.stop_reason or "" for run in runs}
        show_retries(Screen(), retries, reasons, dry_run=dry_run)
    else:
        Screen().say(f"No failed or stopped run on the task queue {client.task_queue!r} matches.")
    if left_out:
        flags = " ".join(sorted({f"--reason {run.stop_reason}" for run in left_out}))
        how_many = count(len(left_out), "run")
        stderr.say((f"Left out {how_many} that a person ended. To retry those: {flags}", "dim"))
    if len(retries) < len(runs):
        stderr.say(("Interrupted. Run the same command again for the rest.", "yellow"))
        return INTERRUPTED
    if runs and not dry_run and not await client.has_worker():
        stderr.say((no_worker(client.task_queue), "yellow"))
    return NOT_COMPLETED if any(isinstance(made, str) for made in retries.values()) else 0
