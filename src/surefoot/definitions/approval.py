"""When a call needs a person's word, and whose."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Protocol

from surefoot.errors import UsageError
from surefoot.records.limits import LONGEST_WAIT
from surefoot.records.specs import ToolSpec

Approvers = Collection[str] | Mapping[str, str]


class Notifier(Protocol):
    """A `Tool`. That class has an approval, and so comes after this one."""

    @property
    def name(self) -> str: ...
    @property
    def parameters(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Escalation:
    """Once a request has waited this long, more people may decide and `on_request` runs again."""

    after: timedelta
    approvers: Approvers | Callable[..., Any]
    """Given like those of `Approval`, who may still decide."""

    def __post_init__(self) -> None:
        check_duration(self.after or timedelta(), "Escalation(after=)")
        if not callable(self.approvers):
            check_approvers(self.approvers)
            if not self.approvers:
                raise UsageError("Escalation(approvers=) is empty. To only notify, use remind=.")


@dataclass(frozen=True, kw_only=True)
class Approval:
    when: Callable[..., Any] | None = None
    """A function of the call's arguments. Only if it returns false does the call run unasked."""
    quorum: int | Callable[..., Any] = 1
    """How many people must approve, or a function of the arguments. One rejection is enough."""
    approvers: Approvers | Callable[..., Any] | None = None
    """Who may decide: names, or names with the `ssh-ed25519` keys that they must sign with."""
    timeout: timedelta | None = None
    """How long the request waits before it counts as rejected."""
    on_request: Notifier | None = None
    """A tool that takes `request` and tells people about it."""
    editable: bool | Collection[str] = True
    """Whether approvers may edit the arguments, or the names of those that they may."""
    escalate: Escalation | None = None
    remind: timedelta | None = None
    """How often `on_request` is called again while the request is open."""

    def __post_init__(self) -> None:
        if self.when is not None and not callable(self.when):
            raise UsageError(
                "Approval(when=) takes a function, such as `lambda cents: cents > 99`."
            )
        if not callable(self.quorum):
            check_quorum(self.quorum)
        if not (isinstance(self.editable, bool) or _are_names(self.editable)):
            raise UsageError('Approval(editable=) takes True, False or names, as in ["cents"].')
        if not isinstance(self.escalate, Escalation | None):
            raise UsageError("Approval(escalate=) takes an Escalation(after=, approvers=).")
        check_duration(self.timeout, "Approval(timeout=)")
        check_duration(self.remind, "Approval(remind=)")
        waits = {"remind": self.remind, "escalate": self.escalate and self.escalate.after}
        for name, wait in waits.items():
            if wait and self.timeout and wait >= self.timeout:
                raise UsageError(
                    f"The request would expire first. Make {name}= less than timeout=."
                )
        check_notifier(self.on_request)
        later = self.escalate.approvers if self.escalate else None
        if not callable(self.approvers):
            if self.approvers is not None:
                check_approvers(self.approvers)
            if not callable(later):
                least = 1 if callable(self.quorum) else self.quorum
                check_enough(joined(self.approvers, later), least)


def check_editable(approval: Approval, tool: ToolSpec) -> None:
    arguments = list(tool.parameters.get("properties", ()))
    named = () if isinstance(approval.editable, bool) else approval.editable
    if unknown := set(named).difference(arguments):
        raise UsageError(
            f"Tool {tool.name} has no argument `{min(unknown)}`, which editable= names. "
            f"It has: {', '.join(arguments) or '(none)'}."
        )


def check_quorum(quorum: object) -> None:
    if not isinstance(quorum, int) or quorum < 1:
        raise UsageError("Approval(quorum=) is a number of people: 1 or more.")


def check_enough(approvers: Approvers | None, quorum: int) -> None:
    if approvers is not None and len(set(approvers)) < quorum:
        raise UsageError(f"A quorum of {quorum} needs at least {quorum} approvers.")


def check_approvers(approvers: object) -> None:
    if not _are_names(approvers):
        raise UsageError('approvers are a list of names, or a dict {"name": "ssh-ed25519 ..."}.')
    if isinstance(approvers, Mapping):
        from surefoot.definitions.public_keys import public_key

        keys = {public_key(key, name).public_bytes_raw() for name, key in approvers.items()}
        if len(keys) < len(approvers):
            raise UsageError("Two approvers have the same key. Give each person their own.")


def joined(first: Approvers | None, later: Approvers | None) -> Approvers | None:
    """Who may decide once a request has escalated to `later`. `None` is anyone."""
    if not later:
        return first
    if isinstance(first, Mapping) and isinstance(later, Mapping):
        check_approvers(everyone := {**later, **first})
        return everyone
    if isinstance(first, Mapping) or isinstance(later, Mapping):
        raise UsageError(
            "Give keys to the approvers of both the Approval and its Escalation, or of neither. "
            "Anyone can decide under a name that has no key."
        )
    return None if first is None else {*first, *later}


def _are_names(given: object) -> bool:
    if isinstance(given, str) or not isinstance(given, Collection):
        return False
    return all(isinstance(name, str) for name in given)


def check_duration(duration: object, what: str) -> None:
    if duration is not None and not (isinstance(duration, timedelta) and duration > timedelta(0)):
        raise UsageError(f"{what} takes a positive timedelta, such as timedelta(seconds=30).")
    if isinstance(duration, timedelta) and duration > LONGEST_WAIT:
        raise UsageError(f"{what} is longer than Temporal can wait. Make it 100 years at most.")


def check_notifier(tool: Any, option: str = "on_request", takes: str = "request") -> None:
    if tool is None:
        return
    if list(getattr(tool, "parameters", {}).get("properties", ())) != [takes]:
        raise UsageError(
            f"{option}= takes a @tool whose one argument is `{takes}: {takes.title()}`."
        )
    if tool.definition.approval:
        raise UsageError(f'{tool.name} cannot itself wait for approval. Make it "idempotent".')
