"""The fourth gate: an honest account of a run that did not complete, written by code."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from surefoot.records.base import call_text, count
from surefoot.records.children import Tally
from surefoot.records.models import Usage
from surefoot.records.results import Status, Write

_MOST_LINES = 20

_RETRY = "`surefoot retry {id}` carries on from here, and repeats no write unasked."
_NEXT = {
    "max_turns": f"If the run was making progress, {_RETRY} It takes --max-turns.",
    "budget": f"{_RETRY} It takes --max-tokens and --max-cost-usd.",
    "deadline": f"{_RETRY} It takes --deadline, which includes waits for people.",
    "loop": "See why the repeated call does not help, and mend the tool or the instructions. "
    f"A tool that is meant to be asked again and again takes polls=True. Then {_RETRY}",
    "history_limit": "Call ctx.checkpoint(state) between batches, or give the items to ctx.map. "
    f"Then {_RETRY}",
    "check_failed": f"Take over from the best draft above, or mend the check. Then {_RETRY}",
    "in_doubt": f"Find out whether the call took effect, since a retry may ask. {_RETRY}",
    "rejected": "Nothing, if the refusal stands. A flow that should go on can catch Rejected. "
    "`surefoot retry {id}` asks again.",
    "already_done": "Nothing, if the first call stands. A flow that should go on can catch "
    "AlreadyDone. To make the call again, `surefoot release` its key and retry the run.",
    "guardrail": f"Nothing, if the guardrail is right. If it is not, mend it. Then {_RETRY}",
    "quota": f"Once `surefoot quota` shows room, {_RETRY}",
    "cancelled": f"Nothing more will happen in this run. If it should go on, {_RETRY}",
    # Each reader words this report anew, and a stored run must read as it always did.
    "terminated": "Nothing was undone, since a terminated run does no more work.",
}
_OTHERWISE = f"Mend the cause above. Then {_RETRY}"

_HEADINGS = {
    "unknown": "Outcome unknown (check these by hand)",
    "undo_failed": "Undo failed (check these by hand)",
    "stands": "Effects that stand",
    "undone": "Undone",
}


def write_report(
    *,
    run_id: str,
    name: str,
    status: Status,
    stop_reason: str,
    why: str,
    usage: Usage,
    calls_done: int,
    latest: Sequence[str],
    stuck_at: Sequence[str],
    writes: Sequence[Write],
    children: Tally | None,
) -> str:
    children = children or Tally()
    how = status if stop_reason == status else f"{status} ({stop_reason})"
    done = f"{count(usage.turns, 'model call')} and {count(calls_done, 'tool call')}"
    lines = [
        f"Run {run_id} of {name}: {how}.",
        f"Why: {why}",
        f"Done: {done}, for {spent(usage)}." + (" The latest:" if latest else ""),
        *_bullets(latest),
    ]
    if stuck_at:
        lines += ["Stuck at:", *_bullets(stuck_at)]
    if children.ended:
        failures = [f"{f.run_id} {f.status} ({f.stop_reason}): {f.why}" for f in children.failures]
        lines += [f"Child runs: {children.describe()}.", *_bullets(failures, children.failed)]
    for state, heading in _HEADINGS.items():
        listed = [_describe(write) for write in writes if write.state == state]
        if total := len(listed) + children.write_states.get(state, 0):
            below = (write for write in children.writes if write.state == state)
            listed += [f"step {write.step} of run {write.run_id}, {write.call}" for write in below]
            lines += [f"{heading}:", *_bullets(listed, total)]
        elif state == "stands":
            lines.append(f"{heading}: none.")
    lines += _warnings(writes)
    advice = _NEXT.get(stop_reason, _OTHERWISE).format(id=shlex.quote(run_id))
    return "\n".join([*lines, f"Next: {advice} `surefoot show {run_id}` has every step."])


def spent(usage: Usage) -> str:
    tokens = f"{'about ' if usage.estimated else ''}{usage.tokens:,} tokens"
    return tokens if usage.cost_usd is None else f"{tokens} (${usage.cost_usd:.4f})"


def _warnings(writes: Sequence[Write]) -> list[str]:
    passed = {(write.run_id, write.undone_past) for write in writes if write.state == "undone"}
    return [
        f"Warning: calls before step {write.step}, {call_text(write.tool, write.args)}, were "
        "undone, but that call is irreversible and was not. A new run may make it again. To keep "
        f"what it rests on, call ctx.commit(after={write.tool}) in the block."
        for write in writes
        if (write.run_id, write.step) in passed
    ][:_MOST_LINES]


def _describe(write: Write) -> str:
    approved = f", approved by {', '.join(write.approved_by)}" if write.approved_by else ""
    note = f": {write.note}" if write.note else ""
    return f"step {write.step}, {call_text(write.tool, write.args, 200)}{approved}{note}"


def _bullets(lines: Sequence[str], total: int = 0) -> list[str]:
    """`total` is how many there are, if not all are given."""
    shown = lines[:_MOST_LINES]
    left = max(total, len(lines)) - len(shown)
    return [f"  - {line}" for line in [*shown, *([f"and {left} more"] if left else [])]]
