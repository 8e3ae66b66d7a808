"""Checking a row of an audit trail against its signatures, with no server. Pure."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from surefoot.approvals.signatures import verifies
from surefoot.definitions.public_keys import public_key
from surefoot.errors import UsageError
from surefoot.records.audit import AuditDecision
from surefoot.records.base import JsonObject, Record, canonical, one_line, parse_json
from surefoot.records.identity import repeat_digest, same

TrustedKeys = Mapping[str, Collection[str]]
"""By name: a person's `ssh-ed25519` keys, present and past."""

_VERDICTS: dict[str, JsonObject] = {
    "approved": {"approved": True},
    "counted": {"approved": True},
    "rejected": {"approved": False},
    "happened": {"happened": True},
    "not_happened": {"happened": False},
}


class SignedRow(Record):
    """The fields of an `AuditRow` that signatures bear on. A spreadsheet may respell the rest."""

    kind: str
    namespace: str
    run_id: str
    tool: str | None
    args: JsonObject
    outcome: str
    request_id: str | None
    quorum: int | None
    signed: bool
    approved_by: tuple[str, ...]
    decisions: tuple[AuditDecision, ...]

    @property
    def counted(self) -> list[AuditDecision]:
        return [decision for decision in self.decisions if decision.counts]


def problems(row: SignedRow, trusted: TrustedKeys | None) -> Iterator[str]:
    """With no `trusted` keys, those in the row are believed."""
    counted = row.counted
    votes = {d.by: d for d in counted if d.approved and d.request_id == row.request_id}
    # An edit voids the votes before it, which were for other arguments.
    standing = [*counted[-1:], *(votes[by] for by in row.approved_by if by in votes)]
    for decision in counted:
        if decision.statement or decision.public_key:
            try:
                _check_signature(decision, trusted)
                _check_statement(row, decision, stands=decision in standing)
            except UsageError as error:
                yield str(error)
        elif row.signed and decision in standing:
            yield f"The decision of {decision.by} needs a signature, and has none."
    if row.signed or any(decision.statement for decision in votes.values()):
        for by in row.approved_by:
            if by not in votes:
                yield f"The row has {by} as an approver, and no approval of theirs."
        went_ahead = row.kind == "write" or row.outcome == "approved"
        if went_ahead and len(set(row.approved_by)) < (row.quorum or 1):
            yield f"The call needed {row.quorum or 1} to approve it, and has fewer."
        last = counted[-1].outcome if counted else None
        if row.kind != "write" and row.outcome in _VERDICTS and row.outcome != last:
            yield f"The row's outcome is {row.outcome}, and its last decision's is not."


def _check_signature(decision: AuditDecision, trusted: TrustedKeys | None) -> None:
    by = decision.by or ""
    if trusted is None and not decision.public_key:
        raise UsageError(f"The export has no public key for {by}. Pass a file of keys as --keys.")
    keys = [decision.public_key or ""] if trusted is None else trusted.get(by)
    if not keys:
        raise UsageError(f"{by} has no key among the trusted ones.")
    statement, signature = (decision.statement or "").encode(), decision.signature or ""
    if not any(verifies(statement, signature, public_key(key, by)) for key in keys):
        raise UsageError(f"The signature is not that of {by} on its statement.")


def _check_statement(row: SignedRow, decision: AuditDecision, *, stands: bool) -> None:
    (signed,) = parse_json(decision.statement or "") or (None,)
    if not (isinstance(signed, dict) and isinstance(args := signed.get("args"), dict)):
        raise UsageError(f"What {decision.by} signed is not a decision.")
    claimed = {
        "surefoot": "decision/1",
        "namespace": row.namespace,
        "run": row.run_id,
        "request": decision.request_id if row.kind == "write" else row.request_id,
        "tool": row.tool,
        "args": args | (decision.edit or {}),
        **decision.model_dump(include={"by", "approved", "happened", "result", "reason"}),
        **_VERDICTS.get(decision.outcome, {}),
    }
    # An edit is signed as it was typed, and validation may have turned "5" into 5.
    if stands and not (decision.edit and repeat_digest("", args) == repeat_digest("", row.args)):
        claimed["args"] = row.args
    for name, value in claimed.items():
        if not same(signed.get(name), value):
            was, now = (one_line(canonical(each), 300) for each in (signed.get(name), value))
            edited = name == "args" and decision.edit
            excuse = " It was an edit, which a validator may have changed." if edited else ""
            raise UsageError(f"{decision.by} signed {name} {was}, but the row has {now}.{excuse}")
