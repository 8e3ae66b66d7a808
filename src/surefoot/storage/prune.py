"""Remove the stored payloads of runs that Temporal no longer has."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from pydantic import ValidationError
from temporalio.client import Client, ScheduleActionStartWorkflow
from temporalio.service import RPCError, RPCStatusCode

from surefoot.errors import Unavailable, UsageError
from surefoot.records.base import Record
from surefoot.records.queries import quoted
from surefoot.storage.blobs import Blob, Blobs
from surefoot.storage.store import OWNER_FILE, Owner, find_store

# A run's task is stored before Temporal hears of the run.
GRACE = timedelta(days=1)
_FIRING = re.compile(r"(.+)-\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")


class Pruned(Record):
    removed_runs: int
    removed_bytes: int
    kept_runs: int
    # Not known to belong to this Temporal and namespace, and so left alone.
    foreign_runs: int


async def prune(
    temporal: Client,
    *,
    older_than: timedelta = GRACE,
    only_temporal: bool = False,
    dry_run: bool = False,
) -> Pruned:
    """Remove a run's payloads if Temporal has no trace of it and all are `older_than`.

    A Temporal that never had a run says the same as one that has forgotten it, so only payloads
    marked with this namespace's id are judged, unless `only_temporal` vouches for the rest.
    """
    store = find_store(temporal.data_converter.external_storage)
    if store is None:
        raise UsageError("This client has no payload store. Connect with `surefoot.connect()`.")
    cutoff = datetime.now(UTC) - older_than
    removed = size = kept = foreign = 0
    try:
        scheduled = await _scheduled_ids(temporal)
        for folder, files in _by_folder(await store.blobs.list()).items():
            owner = await _owner(store.blobs, folder)
            if owner is None:
                continue
            marked = owner.namespace_id is not None and owner.namespace_id == store.namespace_id
            if owner.namespace != temporal.namespace or not (marked or only_temporal):
                foreign += 1
            elif (
                owner.run_id is None
                or _schedule_of(owner.run_id) in scheduled
                or owner.run_id in scheduled
                or any(file.written_at > cutoff for file in files)
                or await _exists(temporal, owner.run_id)
                or await _has_other_firings(temporal, owner.run_id)
            ):
                kept += 1
            else:
                removed += 1
                size += sum(file.size for file in files)
                if not dry_run:
                    await _remove(store.blobs, files)
    except (OSError, RPCError) as error:
        raise Unavailable(
            f"Pruning {store.blobs} stopped: {error}. It is safe to run it again."
        ) from error
    return Pruned(removed_runs=removed, removed_bytes=size, kept_runs=kept, foreign_runs=foreign)


def _by_folder(files: Sequence[Blob]) -> dict[str, list[Blob]]:
    folders = defaultdict(list)
    for file in files:
        folders[file.key.partition("/")[0]].append(file)
    return folders


async def _owner(blobs: Blobs, folder: str) -> Owner | None:
    """`None` for a folder that Surefoot did not make."""
    try:
        owner = Owner.model_validate_json(await blobs.get(f"{folder}/{OWNER_FILE}"))
    except (FileNotFoundError, ValidationError):
        return None
    return owner if owner.folder == folder else None


async def _exists(temporal: Client, run_id: str) -> bool:
    try:
        await temporal.get_workflow_handle(run_id).describe()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
    else:
        return True
    # That asked about the newest execution. Listing lags, but also finds the earlier ones, and
    # those that a schedule started with a date after the id.
    query = f"WorkflowId = {quoted(run_id)} OR WorkflowId STARTS_WITH {quoted(f'{run_id}-20')}"
    return (await temporal.count_workflows(query)).count > 0


def _schedule_of(run_id: str) -> str | None:
    """The id that a schedule made this run's from.

    Temporal gives each run of a schedule the ending of an earlier one, however old. A worker that
    cannot fetch it cannot run or replay the run.
    """
    return found[1] if (found := _FIRING.fullmatch(run_id)) else None


async def _has_other_firings(temporal: Client, run_id: str) -> bool:
    return (stem := _schedule_of(run_id)) is not None and await _exists(temporal, stem)


async def _scheduled_ids(temporal: Client) -> set[str]:
    """A schedule's input is stored under the id of the runs that it has yet to start."""
    actions = [
        (await temporal.get_schedule_handle(listed.id).describe()).schedule.action
        async for listed in await temporal.list_schedules()
    ]
    return {action.id for action in actions if isinstance(action, ScheduleActionStartWorkflow)}


async def _remove(blobs: Blobs, files: Sequence[Blob]) -> None:
    # The owner goes last, so that a prune that is interrupted can be run again.
    for file in sorted(files, key=lambda file: file.key.endswith(OWNER_FILE)):
        await blobs.delete(file.key)
