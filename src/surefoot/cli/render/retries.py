"""What `surefoot retry` did, or would do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from surefoot.cli.render.terminal import Screen, text
from surefoot.client.retry import Retry
from surefoot.records.base import JsonObject, call_text, count

_FATES = {"unknown": "is in doubt", "undone": "was undone", "undo_failed": "may have been undone"}


def progress_bar(screen: Screen) -> Progress:
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    return Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal)


def outcome(retry: Retry | str, *, dry_run: bool) -> str:
    if isinstance(retry, str):
        return "refused"
    return "exists" if not retry.is_new else "would_start" if dry_run else "started"


def retry_json(id: str, retry: Retry | str, *, dry_run: bool) -> JsonObject:
    return {
        "retry_of": id,
        "run_id": None if isinstance(retry, str) else retry.id,
        "outcome": outcome(retry, dry_run=dry_run),
        "error": retry if isinstance(retry, str) else None,
    }


def caveat(retry: Retry) -> str:
    """Why the retry may wait for a person."""
    if not retry.unsettled:
        return ""
    first, *rest = retry.unsettled
    more = f", and {len(rest)} more" if rest else ""
    return f"May ask a person: {call_text(first.tool, first.args, 60)} {_FATES[first.state]}{more}."


def show_retries(
    screen: Screen, retries: Mapping[str, Retry | str], reasons: Mapping[str, str], *, dry_run: bool
) -> None:
    rows = [
        [text(id), text(reasons[id]), text(retry.id), text((caveat(retry), "yellow"))]
        for id, retry in retries.items()
        if isinstance(retry, Retry) and retry.is_new
    ]
    if rows:
        screen.table(["RUN", "REASON", "RETRY", "NOTE"], rows)
    for id, retry in retries.items():
        if isinstance(retry, str):
            screen.say((f"{id} is refused. ", "red"), retry)
    counts = Counter(outcome(retry, dry_run=dry_run) for retry in retries.values())
    parts = [f"{'Would retry' if dry_run else 'Retried'} {count(len(rows), 'run')}."]
    parts += [f"{counts['exists']} had a retry already."] * bool(counts["exists"])
    parts += [f"{counts['refused']} cannot be retried."] * bool(counts["refused"])
    screen.say(" ".join(parts))
