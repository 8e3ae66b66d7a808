"""The other calls that a call may be repeating, which a person must be shown before it is made."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from temporalio import workflow

from surefoot.activities.claims import claim
from surefoot.errors import Unavailable
from surefoot.records.base import call_text
from surefoot.records.identity import same
from surefoot.records.wire import Claim, Claimed, Similar

if TYPE_CHECKING:
    from surefoot.workflows.tools.call import Call

_MOST_TOLD = 3
_UNCHECKED = "unchecked"
_CAUTION = "caution"
_FATES = {
    "waiting": "is also waiting to be made",
    "running": "is still running",
    "stands": "went through",
    "unknown": "has an unknown outcome",
    "not_happened": "was in doubt, and was found not to have happened",
    "undone": "was undone",
    "undo_failed": "went through, and its undo failed",
}


def in_ledger(call: Call, keys: Sequence[str]) -> list[Similar]:
    """Those of this run, and of the runs that it follows or was forked from."""
    effect, alike = call.found.spec.effect, call.run.ledger.alike(keys)
    if effect != "irreversible":
        alike = [write for write in alike if write.state == "unknown" and effect == "write"]
    forked = [write for write in call.may_repeat() if write not in alike]
    cautions = [
        Similar(run_id=c.run_id, step=c.step, tool="", args={}, state=_CAUTION, note=c.text)
        for c in call.cautions()
    ]
    return [*cautions, *map(Similar.of, forked), *(Similar.of(w) for w in alike if not w.reused)]


async def in_other_branches(call: Call) -> list[Similar]:
    """Those of other runs that follow, or were forked from, a run of this conversation."""
    run, spec, keys = call.run, call.found.spec, call.keys
    if not (conversation := run.info.conversation) or spec.effect != "irreversible":
        return []
    mine = Claim(run_id=run.id, execution=workflow.info().run_id, step=call.step, call=keys.exact)
    known = {run.id, *(write.run_id for write in run.ledger.alike(keys))}
    try:
        claimed = await run.scheduler.call_local(
            lambda activities: claim(
                activities.client,
                conversation,
                (keys.validated, keys.given),
                mine,
                call.waiting,
                known,
            ),
            Claimed,
            summary=f"Claim {spec.name}",
            id=run.check_id(call.step, call.digest),
        )
    except Unavailable:
        return [call.waiting.model_copy(update={"state": _UNCHECKED})]
    return list(claimed.others)


def describe(calls: Sequence[Similar], this: Similar) -> list[str]:
    more = [f"{len(calls) - _MOST_TOLD} more like these are not listed."] * (
        len(calls) > _MOST_TOLD
    )
    return [*(_describe(each, this) for each in calls[-_MOST_TOLD:]), *more]


def _describe(call: Similar, this: Similar) -> str:
    if call.state == _UNCHECKED:
        return "Whether another run of this conversation made this call could not be checked."
    if call.state == _CAUTION:
        return call.note
    is_same = call.tool == this.tool and same(call.args, this.args)
    what = "The same call" if is_same else call_text(call.tool, call.args)
    note = f": {call.note}." if call.note else "."
    return f"{what} (step {call.step} of run {call.run_id}) {_FATES[call.state]}{note}"
