"""When a call needs a person's word, and whose."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Protocol

from surefoot.errors import UsageError
from surefoot.records.limits import LONGEST_WAIT

Approvers = Collection[str] | Mapping[str, str]


class Notifier(Protocol):
    """A `Tool`. That class has an approval, and so comes after this one."""

    @property
    def name(self) -> str: ...
    @property
    def parameters(self) -> dict[str, Any]: ...


@dataclass(frozen=True, kw_only=True)
class Approval:
    when: Callable[..., Any] | None = None
    """A function of the call's arguments. Only if it returns false does the call run unasked."""
    quorum: int = 1
    """How many different people must approve. One rejection is enough."""
    approvers: Approvers | Callable[..., Any] | None = None
    """Who may decide: names, or names with the `ssh-ed25519` keys that they must sign with."""
    timeout: timedelta | None = None
    """How long the request waits before it counts as rejected."""
    on_request: Notifier | None = None
    """A tool that takes `request` and tells people about it."""

    def __post_init__(self) -> None:
        if self.when is not None and not callable(self.when):
            raise UsageError(
                "Approval(when=) takes a function, such as `lambda cents: cents > 99`."
            )
        if not isinstance(self.quorum, int) or self.quorum < 1:
            raise UsageError("Approval(quorum=) is a number of people: 1 or more.")
        check_duration(self.timeout, "Approval(timeout=)")
        check_notifier(self.on_request)
        if self.approvers is not None and not callable(self.approvers):
            check_approvers(self.approvers, self.quorum)


def check_approvers(approvers: object, quorum: int) -> None:
    if isinstance(approvers, str) or not isinstance(approvers, Collection):
        raise UsageError('approvers are a list of names, or a dict {"name": "ssh-ed25519 ..."}.')
    if len(set(approvers)) < quorum:
        raise UsageError(f"A quorum of {quorum} needs at least {quorum} approvers.")
    if isinstance(approvers, Mapping):
        from surefoot.definitions.public_keys import public_key

        keys = {public_key(key, name).public_bytes_raw() for name, key in approvers.items()}
        if len(keys) < len(approvers):
            raise UsageError("Two approvers have the same key. Give each person their own.")


def check_duration(duration: object, what: str) -> None:
    if duration is not None and not (isinstance(duration, timedelta) and duration > timedelta(0)):
        raise UsageError(f"{what} takes a positive timedelta, such as timedelta(seconds=30).")
    if isinstance(duration, timedelta) and duration > LONGEST_WAIT:
        raise UsageError(f"{what} is longer than Temporal can wait. Make it 100 years at most.")


def check_notifier(tool: Any) -> None:
    if tool is None:
        return
    if list(getattr(tool, "parameters", {}).get("properties", ())) != ["request"]:
        raise UsageError("on_request= takes a @tool whose one argument is `request: Request`.")
    if tool.definition.approval:
        raise UsageError(f'{tool.name} cannot itself wait for approval. Make it "idempotent".')
