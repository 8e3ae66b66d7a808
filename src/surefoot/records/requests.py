"""What a run asks of people, and what they send back."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from pydantic import ConfigDict, Field, StrictBool

from surefoot.records.base import Json, JsonObject, Record, parse_json
from surefoot.records.controls import QuotaNeed
from surefoot.records.provenance import Provenance

RequestKind = Literal["approval", "in_doubt", "question"]


class Request(Record):
    """Something that a run waits for a person to decide."""

    id: str
    run_id: str
    kind: RequestKind
    title: str
    reason: str = ""
    """Why the agent wants this, in the model's words, or why the call is in doubt."""
    details: str = ""
    """A question's details, or what Surefoot knows about earlier calls like this one."""
    tool: str | None = None
    args: JsonObject = {}
    """The validated arguments: exactly what the tool gets."""
    caller: JsonObject | None = None
    requested_at: datetime
    expires_at: datetime | None = None
    may_land_until: datetime | None = None
    """Until when a call in doubt may still take effect. Only then does "did not happen" count."""
    step: int = 0
    path: tuple[str, ...] = ()
    form: JsonObject | None = None
    """JSON Schema of what a person may supply: the arguments, a call's result, or the answer."""
    quorum: int = 1
    approvers: tuple[str, ...] | None = None
    """Who may decide. `None` means anyone."""
    signed: bool = False
    """Whether a decision counts only with its approver's signature."""
    approved_by: tuple[str, ...] = ()
    """Who has approved these arguments so far."""
    revision: int = 0
    """How often the arguments have been edited."""
    provenance: Provenance = {}
    """Where each value in `args` appeared earlier. With no place, it was made up or computed."""
    editable: bool | tuple[str, ...] = True
    """Whether an approver may edit the arguments, or which of them."""
    tiered: bool = False
    """Whether the quorum depends on the arguments, so that an edit may change it."""
    escalates_at: datetime | None = None
    escalates_to: tuple[str, ...] = ()
    """Who joins the `approvers` at `escalates_at`."""
    escalated: bool = False
    reminder: int = 0
    """For `on_request`: which reminder this is, from 1. It is 0 if this is no reminder."""
    quotas: tuple[QuotaNeed, ...] = ()
    """What the call would take of its tool's quotas. `Client.quota` says what is left."""

    def may_edit(self, name: str) -> bool:
        return self.editable if isinstance(self.editable, bool) else name in self.editable


class Decision(Record):
    """The input of the `decide` signal."""

    # A misspelt `args` must not turn an edit into an approval of the original.
    model_config = ConfigDict(extra="forbid")

    id: str
    by: str = Field(pattern=r"\S", max_length=200)
    approved: StrictBool | None = None
    args: JsonObject | None = None
    """An edit: these replace the request's arguments of the same name."""
    happened: StrictBool | None = None
    result: Json = None
    answer: Json = None
    reason: str = Field(default="", max_length=10_000)
    revision: int | None = None
    """The revision of the request that the sender saw. If given, it must be the current one."""
    decision_id: str | None = Field(default=None, max_length=200)
    signature: str | None = None

    @property
    def has_answer(self) -> bool:
        return "answer" in self.model_fields_set


def unwrapped(sent: Json) -> Json:
    """The input of a `decide` signal, which may be JSON inside a string."""
    return (parse_json(sent) or (sent,))[0] if isinstance(sent, str) else sent


def sender_of(sent: Json) -> dict[str, str | None]:
    """What identifies a decision, however malformed it is."""
    fields = {"request_id": "id", "by": "by", "decision_id": "decision_id"}
    said = sent if isinstance(sent, dict) else {}
    return {
        to: said[key][:200] if isinstance(said.get(key), str) else None
        for to, key in fields.items()
    }


EXPIRED = "Nobody decided in time."


def rejection_text(by: str | None, reason: str) -> str:
    return f"Rejected by {by}: {reason.rstrip('.')}." if reason else f"Rejected by {by}."
