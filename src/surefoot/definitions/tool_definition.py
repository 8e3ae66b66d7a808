"""All that Surefoot knows of a tool, made from its function and options."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import (
    Any,
    TypedDict,
)

from surefoot.definitions.approval import Approval, check_duration, check_editable
from surefoot.definitions.grounded import checked_paths
from surefoot.definitions.parameters import signature_of
from surefoot.definitions.quota import Quota
from surefoot.definitions.resources import Resource
from surefoot.definitions.signatures import (
    Callback,
    Signature,
    takes_first,
)
from surefoot.definitions.target import BaseTarget
from surefoot.errors import UsageError
from surefoot.records.base import JsonObject
from surefoot.records.specs import EFFECTS, Effect, ToolSpec

DEFAULT_TIMEOUT = timedelta(minutes=5)

DEFAULT_RETRIES = 3

DEFAULT_ONCE_FOR = timedelta(days=400)

CHOOSE_AN_EFFECT = (
    'Say what a call does: effect="read" (changes nothing), "idempotent" (safe to repeat), '
    '"write" (never repeated) or "irreversible" (never repeated, and waits for approval).'
)


@dataclass(frozen=True, kw_only=True)
class ToolContext:
    """What a tool knows about its call. The model never sees or sets any of it."""

    caller: JsonObject | None = None
    idempotency_key: str = ""
    """The same for every attempt at this call, and different for every other call."""
    run_id: str = ""
    attempt: int = 1
    on_progress: Callable[[str], object] | None = field(default=None, repr=False)

    def progress(self, text: str) -> None:
        """Tell whoever is watching the run how far the call has got."""
        if self.on_progress:
            self.on_progress(text)


class ToolOptions(TypedDict, total=False):
    effect: Effect
    approval: bool | Approval | None
    undo: Callable[..., Any] | None
    reconcile: Callable[..., Any] | None
    timeout: timedelta
    retries: int
    retry_for: timedelta | None
    once: Callable[..., Any] | None
    once_for: timedelta
    quota: Quota | Sequence[Quota] | None
    polls: bool
    local: bool
    task_queue: str | None
    grounded: Sequence[str]
    untrusted: bool


@dataclass(frozen=True)
class ToolQuota:
    """A quota, with its functions bound to one tool's arguments."""

    quota: Quota
    amount: Callback | None
    key: Callback | None


@dataclass(frozen=True)
class ToolDefinition:
    spec: ToolSpec
    """What a run records."""
    signature: Signature
    body: Callback | None = None
    approval: Approval | None = None
    callbacks: Mapping[str, Callback] = field(default_factory=dict)
    """By role: `undo`, `reconcile`, `when`, `quorum`, `approvers` and `escalate`."""
    target: BaseTarget | None = None
    """The agent or flow that it hands its calls to, in place of a body."""
    today: ToolDefinition | None = None
    """Today's definition, if `spec` is the one that a run recorded."""
    once: Callback | None = None
    once_for: timedelta = DEFAULT_ONCE_FOR
    quotas: tuple[ToolQuota, ...] = ()

    @property
    def resources(self) -> list[Resource[Any]]:
        functions = [self.body, self.once, *self.callbacks.values()]
        functions += [function for each in self.quotas for function in (each.amount, each.key)]
        return [resource for f in functions if f for resource in f.uses.values()]


def check_name(name: object, what: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.:/ -]{0,199}", name):
        raise UsageError(
            f"{name!r} cannot name {what}. Use up to 200 letters, digits, spaces or `_.:/-`."
        )
    if name.startswith("surefoot."):
        raise UsageError(f"Names that start with `surefoot.` are reserved. Rename {name}.")


def define_tool(
    name: str, signature: Signature, function: Callable[..., Any], options: ToolOptions
) -> ToolDefinition:
    check_name(name, "a tool")
    _check(name, options)
    effect, asked = options["effect"], options.get("approval")
    approval = Approval() if asked is True or (not asked and effect == "irreversible") else asked
    spec = ToolSpec(
        name=name,
        description=signature.description,
        parameters=signature.parameters,
        effect=effect,
        timeout=options.get("timeout") or DEFAULT_TIMEOUT,
        retries=options.get("retries", DEFAULT_RETRIES if effect in EFFECTS[:2] else 0),
        retry_for=options.get("retry_for"),
        has_approval=bool(approval),
        has_undo=options.get("undo") is not None,
        has_reconcile=options.get("reconcile") is not None,
        polls=options.get("polls", False),
        local=options.get("local", False),
        task_queue=options.get("task_queue"),
        aliased=_is_activity(function),
        grounded=checked_paths(name, options.get("grounded", ()), signature.arguments),
        untrusted=options.get("untrusted", False),
    )
    body = Callback(function, takes_context=takes_first(function, ToolContext))
    functions = {
        "undo": options.get("undo"),
        "reconcile": options.get("reconcile"),
        "when": approval.when if approval else None,
        "quorum": approval.quorum if approval else None,
        "approvers": approval.approvers if approval else None,
        "escalate": approval.escalate.approvers if approval and approval.escalate else None,
    }
    if approval:
        check_editable(approval, spec)
    callbacks = {role: callback(spec, role, f) for role, f in functions.items() if callable(f)}
    once = options.get("once")
    return ToolDefinition(
        spec,
        signature,
        body,
        approval or None,
        callbacks,
        once=callback(spec, "once", once) if once else None,
        once_for=options.get("once_for") or DEFAULT_ONCE_FOR,
        quotas=_quotas(spec, options.get("quota") or ()),
    )


def _quotas(spec: ToolSpec, given: Quota | Sequence[Quota]) -> tuple[ToolQuota, ...]:
    quotas = given if isinstance(given, Sequence) else [given]
    if len({each.name for each in quotas if isinstance(each, Quota)}) < len(quotas):
        raise UsageError(f"quota= of {spec.name} takes a Quota, or a list with different names.")
    return tuple(
        ToolQuota(
            quota,
            callback(spec, "amount", quota.amount) if quota.amount else None,
            callback(spec, "key", quota.key) if quota.key else None,
        )
        for quota in quotas
    )


def _is_activity(function: Callable[..., Any]) -> bool:
    """Defining a tool does not import Temporal. Whoever has defined an activity has done so."""
    if "temporalio.activity" not in sys.modules:
        return False
    from surefoot.temporal_private import is_activity

    return is_activity(function)


def callback(spec: ToolSpec, role: str, function: Callable[..., Any]) -> Callback:
    """`function` as a callback on the calls of a tool, if it asks only for what they have."""
    if isinstance(tool := getattr(function, "definition", None), ToolDefinition) and tool.body:
        function = tool.body.function
    available = [*spec.parameters.get("properties", ()), *(["result"] if role == "undo" else [])]
    first = next(iter(signature_of(function).parameters), None)
    takes_context = takes_first(function, ToolContext) or (
        first == "ctx" and first not in available
    )
    made = Callback(function, takes_context=takes_context)
    if lacking := made.lacks(available):
        raise UsageError(
            f"The {role} function of {spec.name} takes `{lacking[0]}`, which a call does not have. "
            f"Name its parameters after any of: {', '.join(available) or '(none)'}."
        )
    return made


def _check(name: str, options: ToolOptions) -> None:
    if unknown := options.keys() - ToolOptions.__optional_keys__:
        known = ", ".join(sorted(ToolOptions.__optional_keys__))
        raise UsageError(f"Tool {name} has no option `{min(unknown)}`. The options are {known}.")
    effect = options.get("effect")
    if effect not in EFFECTS:
        had = "no effect" if effect is None else f"the unknown effect {effect!r}"
        raise UsageError(f"Tool {name} has {had}. {CHOOSE_AN_EFFECT}")
    check_duration(options.get("timeout"), f"The timeout of {name}")
    if options.get("retry_for") != timedelta():
        check_duration(options.get("retry_for"), f"retry_for= of {name}")
    check_duration(options.get("once_for"), f"once_for= of {name}")
    once, keyed = effect in ("write", "irreversible"), options.get("once")
    approval, retries = options.get("approval"), options.get("retries", 0)
    faults = {
        "approval= takes True or an Approval(...)": not isinstance(
            approval, bool | Approval | None
        ),
        "an irreversible call always needs approval; let some pass with Approval(when=...)": (
            effect == "irreversible" and approval is False
        ),
        "retries= takes a count of 0 or more": not isinstance(retries, int) or retries < 0,
        'it is never retried; drop retries=, or make it effect="idempotent"': once and retries,
        "only read and idempotent tools can be local": once and options.get("local"),
        "a local tool runs beside its run; drop local= or task_queue=": (
            options.get("local") and options.get("task_queue")
        ),
        "a read has nothing to undo; drop undo=, or change the effect": (
            effect == "read" and options.get("undo")
        ),
        "it is repeated and so never in doubt; drop reconcile=": (
            not once and options.get("reconcile")
        ),
        "once= takes a function, such as `lambda invoice: invoice`": (
            keyed is not None and not callable(keyed)
        ),
        'it may be repeated; drop once=, or make it effect="write"': keyed and not once,
        "once_for= needs once=": options.get("once_for") and not keyed,
        "untrusted= takes True or False": not isinstance(options.get("untrusted", False), bool),
        "undo= and reconcile= take functions": any(
            f is not None and not callable(f)
            for f in (options.get("undo"), options.get("reconcile"))
        ),
    }
    for fix, found in faults.items():
        if found:
            raise UsageError(f"Tool {name} ({effect}): {fix}.")
