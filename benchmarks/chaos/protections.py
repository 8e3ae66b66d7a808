"""Each protection, and how a worker turns it off, to show that the audit then finds a fault."""

from __future__ import annotations

from typing import Any, NamedTuple

from temporalio.common import RetryPolicy

from surefoot.records.wire import Claimed


class Protection(NamedTuple):
    twists: tuple[str, ...]
    """Those of the orders that need it."""
    patches: dict[str, Any]


async def _unneeded(*_: object) -> bool:
    return False


async def _nothing(*_: object) -> None:
    return None


async def _unclaimed(*_: object) -> Claimed:
    return Claimed()


PROTECTIONS = {
    "one-attempt": Protection(
        ("death",), {"workflows.tools.activity.RetryPolicy": lambda **_: RetryPolicy()}
    ),
    "approval": Protection(
        (),
        {
            "approvals.policy.needs_approval": _unneeded,
            "activities.tools.needs_approval": _unneeded,
        },
    ),
    "exact-arguments": Protection(("deploy",), {"approvals.policy.same": lambda *_: True}),
    "edits": Protection((), {"approvals.decisions.same": lambda *_: True}),
    "late-no": Protection(("freeze",), {"workflows.approvals.inbox.too_early": lambda *_: None}),
    "inherited-writes": Protection(
        ("sequel",), {"workflows.approvals.repeats.in_ledger": lambda *_: []}
    ),
    "claims": Protection(("sequel",), {"workflows.approvals.repeats.claim": _unclaimed}),
    "call-identity": Protection(("sets",), {"workflows.tools.call.call_digest": lambda *_: "0"}),
    "sorted-sets": Protection(
        ("deploy",), {"records.base.with_sets_sorted": lambda _, plain: plain}
    ),
    "refusals": Protection(("store",), {"workflows.runtime.refusals.refusal": lambda _: None}),
    "decision-record": Protection(
        ("conflict",), {"workflows.approvals.inbox.Inbox._ignore": lambda *_: None}
    ),
}

CONTROLS = {
    "once": Protection(
        (),
        {"approvals.policy.business_key": _nothing, "activities.admission.business_key": _nothing},
    ),
    "quota": Protection((), {"controls.quotas.Window.fits": lambda *_: True}),
    "pause": Protection((), {"controls.pauses.Pauses.holding": _nothing}),
}
"""Those that the races for invoices put to the test."""
