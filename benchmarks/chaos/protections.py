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


async def _unclaimed(*_: object) -> Claimed:
    return Claimed()


PROTECTIONS = {
    "one-attempt": Protection(
        ("death",), {"workflows.attempts.RetryPolicy": lambda **_: RetryPolicy()}
    ),
    "approval": Protection(
        (),
        {
            "activities.policy.needs_approval": _unneeded,
            "activities.tools.needs_approval": _unneeded,
        },
    ),
    "exact-arguments": Protection(("deploy",), {"activities.policy.same": lambda *_: True}),
    "edits": Protection((), {"workflows.decisions.same": lambda *_: True}),
    "late-no": Protection(("freeze",), {"workflows.inbox.too_early": lambda *_: None}),
    "inherited-writes": Protection(("sequel",), {"workflows.repeats.in_ledger": lambda *_: []}),
    "claims": Protection(("sequel",), {"workflows.repeats.claim": _unclaimed}),
    "call-identity": Protection(("sets",), {"workflows.calls.call_digest": lambda *_: "0"}),
    "sorted-sets": Protection(
        ("deploy",), {"records.base.with_sets_sorted": lambda _, plain: plain}
    ),
    "refusals": Protection(("store",), {"workflows.refusals.refusal": lambda _: None}),
    "decision-record": Protection((), {"workflows.inbox.Inbox._ignore": lambda *_: None}),
}
