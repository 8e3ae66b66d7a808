"""A tool call, from its arguments to its result: validate, hook, approve, execute."""

from __future__ import annotations

import asyncio
import operator
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from temporalio import workflow
from temporalio.exceptions import FailureError

from surefoot.activities.dispatch import Activities
from surefoot.approvals import policy
from surefoot.definitions.tool import Tool
from surefoot.definitions.tool_definition import ToolContext
from surefoot.errors import AlreadyDone, InDoubt, Rejected, SurefootError, ToolError
from surefoot.records import tool_errors
from surefoot.records.attachments import attached_urls
from surefoot.records.base import Json, JsonObject, call_text, one_line, valid_text
from surefoot.records.children import Caution
from surefoot.records.events import CallStatus, ToolFinished, ToolStarted
from surefoot.records.identity import CallKeys, call_digest, same
from surefoot.records.provenance import Provenance
from surefoot.records.requests import Request
from surefoot.records.results import Write
from surefoot.records.wire import Similar, ToolInput, ToolOutcome
from surefoot.workflows.approvals import requests
from surefoot.workflows.controls.call_controls import CallControls
from surefoot.workflows.runtime.outages import Retry
from surefoot.workflows.runtime.scope import ResolvedTool, Scope
from surefoot.workflows.runtime.tasks import is_cancelled, spawn
from surefoot.workflows.runtime.undo_blocks import blocks
from surefoot.workflows.tools import reconcile
from surefoot.workflows.tools.activity import (
    as_later,
    attempt,
    attempts_made,
    explain,
    never_began,
)

_MOST_ROUNDS = 5


@dataclass(frozen=True)
class CallSite:
    """Where a call is made, and what that place adds to it."""

    scope: Scope
    path: tuple[str, ...]
    delegate: Callable[[Scope, JsonObject], Coroutine[Any, Any, Json]]
    """Runs a sub-agent or flow in the scope given."""
    before: Callable[[Call], Awaitable[str | None]] | None = None
    hooked: bool = False
    """Whether the run was recorded with a `before_tool` hook, which needs validated arguments."""
    notifies: bool = False
    guard: Callable[[Call], Awaitable[str | None]] | None = None
    """Gives the reason of a tool guardrail that blocks the call."""

    @property
    def inspects(self) -> bool:
        return self.hooked or self.guard is not None

    async def notify(self, scope: Scope, name: str, request: Request) -> None:
        """Call an `on_request` tool. Whatever comes of it is recorded, and holds up nothing."""
        blocks.set(())
        with suppress(SurefootError):
            if tool := scope.tools.get(name) or scope.run.app.tool("", name, loose=True):
                site = CallSite(scope, self.path, self.delegate, notifies=True)
                await Call(site, tool, {"request": request.model_dump(mode="json")}).start()


class Call:
    def __init__(
        self, site: CallSite, tool: Tool[..., Any], args: JsonObject, reason: str = ""
    ) -> None:
        self.site, self.run, self.reason = site, site.scope.run, reason
        self.step = self.run.steps.next()
        self.found = ResolvedTool(tool.definition.spec, None)
        self.args = args
        self.given: JsonObject | None = None
        """The arguments as they came, once `args` are the validated ones."""
        self.checked: policy.CheckedCall | None = None
        self.approved_by: tuple[str, ...] = ()
        self.was_approved = False
        self.edited = False
        self.untrusted = False
        self.revision = 0
        self.shown: set[tuple[str, int]] = set()
        """The other calls, by run and step, that its approvers were told of."""
        self.digest = _digest(site, tool, args)
        """Of what was asked for. A replay must ask for the same."""
        self.execution = self.run.info.execution
        self.requests = 0
        self.doing = "starting"
        self.status: CallStatus = "cancelled"
        self.result: Json = None
        self.error = "The run ended before this call was made."
        self.error_kind: str | None = None
        self.controls = CallControls(self)
        self._tool = tool
        self._keys: tuple[tuple[object, ...], CallKeys] | None = None
        self._attempts = self._earlier_attempts = 0
        self._repeated = False
        """Whether an attempt at this idempotent call has broken off, and so may have made it."""
        self._doubt_reason: str | None = None
        self.recorded = False
        """Whether an activity's result says how the call ended, so that no note has to."""

    def start(self) -> asyncio.Task[Json]:
        return self.run.lifecycle.launch(
            self._make, lambda: f"step {self.step}, {self.text}, {self.doing}"
        )

    def refuse(self, error: str) -> None:
        """End a call that cannot be made at all."""
        self.status, self.error = "error", error
        self._finish()

    @property
    def text(self) -> str:
        return call_text(self.found.spec.name, self.args)

    @property
    def started(self) -> ToolStarted:
        spec = self.found.spec
        about: dict[str, Any] = {
            "tool": spec.name,
            "effect": spec.effect,
            "delegated": spec.delegated,
        }
        return ToolStarted(path=self.site.path, step=self.step, args=self.args, **about)

    @property
    def provenance(self) -> Provenance:
        """Empty if the arguments are not the checked ones, as when a retry takes a write over."""
        return self.checked.provenance if self.checked and self.checked.args == self.args else {}

    @property
    def keys(self) -> CallKeys:
        of = (self.found.spec.name, self.args, self.given)
        if not (self._keys and all(map(operator.is_, of, self._keys[0]))):
            self._keys = of, CallKeys.of(*of)
        return self._keys[1]

    @property
    def waiting(self) -> Similar:
        """The call as others are told of it, until it begins."""
        about: dict[str, Any] = {"tool": self.found.spec.name, "args": self.args}
        return Similar(run_id=self.run.id, step=self.step, state="waiting", **about)

    def may_repeat(self) -> list[Write]:
        """In a fork: the writes of earlier runs that this call may be making again."""
        return (
            [] if self.site.notifies else self.run.fork.possible_repeats(self.found.spec, self.args)
        )

    def cautions(self) -> list[Caution]:
        """Why the call may be repeating what a child run or its parent has done."""
        return [] if self.site.notifies else self.run.fork.cautions(self.found.spec)

    def tool_context(self) -> ToolContext:
        key = self.run.stable_id(self.step, self.found.spec.name, self.args)
        return ToolContext(caller=self.run.info.caller, idempotency_key=key, run_id=self.run.id)

    def input(self) -> ToolInput:
        spec = self.found.spec
        return ToolInput(
            step=self.step,
            path=self.site.path,
            owner=self.site.scope.spec.name,
            tool=spec.name,
            loose=self.found.loose,
            routed=bool(spec.task_queue),
            args=self.args,
            given=None if self.given is None or same(self.given, self.args) else self.given,
            checked=self.checked is not None,
            effect=spec.effect,
            approved=bool(self.approved_by),
            caller=self.run.info.caller,
            key=self.tool_context().idempotency_key,
            execution=self.execution if spec.once else None,
            repeated=self._repeated,
            earlier_attempts=self._earlier_attempts,
            business_key=self.controls.key.text if self.controls.key else None,
            run_queue=spec.task_queue and workflow.info().task_queue,
            ancestors=self.run.info.ancestors,
            ancestor_names=(*self.run.info.ancestor_names, *self.site.scope.receivers),
            grounded=self.checked.grounded if self.checked else (),
            provenance=self.provenance,
            untrusted=self.untrusted,
        )

    def failure(self, message: str, kind: str | None, about: Json) -> ToolError:
        """End the call with an error of this `error_kind`, and return that to be raised."""
        self.error_kind, self.result = kind, about
        error = tool_errors.restored(message, kind, about)
        if isinstance(error, AlreadyDone) and (today := self.found.today):
            error.result = today.signature.returns.restore(error.result)
        return error

    async def _make(self) -> Json:
        try:
            self.found = await self.site.scope.find(self._tool)
            self.untrusted = self.found.untrusted
            self.result = await (self._delegate() if self.found.spec.delegated else self._execute())
            self.status = "ok"
        except Exception as error:
            kinds: dict[type, CallStatus] = {Rejected: "rejected", InDoubt: "unknown"}
            self.status = kinds.get(type(error), "error")
            self.error = valid_text(str(error) or type(error).__name__)
            if not is_cancelled():
                raise
        finally:
            self.run.pending_calls.remove(self.step)
            self._finish()
        if is_cancelled():
            raise asyncio.CancelledError
        return self.result

    async def _delegate(self) -> Json:
        await self.check()
        spec, today = self.found.spec, self.found.today
        scope = await self.site.scope.enter(spec.name, today.target if today else None)
        self.run.note(self.started)
        self.doing, self.error = "running", "The run ended during this call."
        given = self.args if self.given is None else self.given
        # In a task of its own, so that a cancel that it gets over is not taken for this call's.
        return await spawn(self.site.delegate(scope, given))

    async def _execute(self) -> Json:
        if reused := await self.run.fork.call(self, blocks.get()):
            return reused[0]
        await self._record_local_turns()
        await self.run.pauses.before_step(self.step, self.site.path)
        try:
            self.result = await self._in_rounds()
        except (Exception, asyncio.CancelledError):
            await self.controls.settle()
            raise
        await self.controls.settle()
        return self.result

    async def _in_rounds(self) -> Json:
        must_ask = False
        for _ in range(_MOST_ROUNDS):
            spec = self.found.spec
            gated = spec.once or spec.has_approval or spec.grounded
            if gated or self.site.inspects or self.may_repeat() or self.cautions():
                await self.check()
                await self.controls.claim(anew=True)
                await requests.obtain(self, regardless=must_ask)
            try:
                outcome = await self._through_outages()
            except FailureError as failure:
                return await self._after(failure)
            if outcome.status == "ok":
                return self.stands(outcome.result)
            if outcome.status == "reset":
                if found := await reconcile.after_reset(self):
                    return self.stands(*found)
                self.execution = outcome.execution or self.execution
            self.run.ledger.forget(self.step)
            if outcome.status == "error":
                raise self.failure(outcome.error, outcome.error_kind, outcome.result)
            if is_cancelled():
                raise asyncio.CancelledError
            if outcome.spec:
                self.found = ResolvedTool(outcome.spec, self.found.today, self.found.loose)
            must_ask = self.found.spec.has_approval and (
                bool(self.approved_by) or (outcome.spec == spec and not outcome.reread)
            )
            self.approved_by = ()
            self.was_approved &= outcome.status != "reset"
        raise ToolError(f"Workers disagree about {self.found.spec.name}. Finish the deploy.")

    async def check(self) -> None:
        """Validate the arguments. If that changes them, they are a new call to every rule."""
        run, before, spec, today = self.run, self.checked, self.found.spec, self.found.today
        given = self.args if self.given is None else self.given
        owner, context = self.site.scope.spec.name, self.tool_context()
        run.sources.passed(given)
        trace = run.sources.tracer(self)

        async def check(on: Activities) -> policy.CheckedCall:
            tool = on.tools.in_force(today)
            checked = await policy.check_call(tool, owner, spec.name, given, context)
            if run.archive.has_writes and spec.once and not checked.problem:
                keys = CallKeys.of(spec.name, checked.args, given)
                archived = await run.archive.alike(on, keys, spec.effect)
                checked = checked.model_copy(update={"archived": archived})
            return await trace(on, checked, given)

        with run.pending_calls.checking(spec.name):
            checked = await run.scheduler.call_local(
                check,
                policy.CheckedCall,
                summary=f"Check {spec.name}",
                id=run.check_id(self.step, self.digest),
            )
        if checked.problem:
            raise ToolError(checked.problem)
        run.ledger.recall(checked.archived)
        if not same(checked.args, self.args):
            self.approved_by = ()
        self.checked, self.given, self.args = checked, given, checked.args
        if spec.once:
            run.pending_calls.add(self.waiting, self.keys)
        is_new = before is None or (
            not same(before.args, checked.args) and run.patches.applies("repeat-checks")
        )
        if is_new and self.site.guard and (reason := await self.site.guard(self)):
            raise self.failure(f"A guardrail blocked the call: {reason}", "guardrail", None)
        if is_new and self.site.before and (reason := await self.site.before(self)):
            raise Rejected(f"The call was blocked: {reason}", reason=str(reason))
        await self._record_local_turns()

    async def _record_local_turns(self) -> None:
        spec = self.found.spec
        if self.site.notifies or not (spec.effect == "read" or spec.delegated):
            await self.run.scheduler.record_local_turns()

    async def _through_outages(self) -> ToolOutcome:
        """Attempt the call until it is not told to try later, or its `retry_for` has passed."""
        run, name = self.run, self.found.spec.name
        with Retry(run, f"the tool {name}", self.step, self.site.path) as retry:
            while True:
                spec, failure = self.found.spec, None
                try:
                    outcome = await self._attempt()
                except FailureError as error:
                    if not (later := as_later(error, spec, self._earlier_attempts)):
                        raise
                    outcome, failure = later, error
                if outcome.status != "later":
                    retry.answered()
                    return outcome
                self._put_off(outcome)
                if is_cancelled():
                    raise asyncio.CancelledError
                if not await retry.wait_after(self.input(), outcome, spec):
                    if self._repeated:
                        raise InDoubt(self.error) from failure
                    raise ToolError(outcome.error) from failure
                if self.checked:
                    # The same call may have been made by another meanwhile.
                    await requests.obtain(self, regardless=False)

    def _put_off(self, outcome: ToolOutcome) -> None:
        self._attempts = self._earlier_attempts = outcome.attempts
        self._repeated |= outcome.repeated
        if self._repeated:
            self.in_doubt(
                f"An attempt broke off, and none since has ended well: {outcome.error.rstrip('.')}"
            )
        else:
            self.run.ledger.forget(self.step)
            self.error = "The run ended before this call was made."
        if self.found.spec.once:
            self.run.pending_calls.add(self.waiting, self.keys)
        how = "for" if outcome.held_by else "to be tried again:"
        self.doing = f"waiting {how} {one_line(outcome.error, 160)}"

    async def _attempt(self) -> ToolOutcome:
        spec = self.found.spec
        self.run.lifecycle.check_open()
        if spec.effect != "read":
            about = self.input().model_dump(include={"step", "tool", "args", "given", "effect"})
            self.run.pending_calls.remove(self.step)
            self.run.ledger.begin(
                Write(run_id=self.run.id, state="running", approved_by=self.approved_by, **about)
            )
            for block in blocks.get():
                block.steps.append(self.step)
        self.doing = "running"
        self.run.sources.see(self.started)
        digest = self.digest if self.run.patches.applies("call-identity") else None
        try:
            outcome = await attempt(self.run, self.input(), spec, self.found.today, digest)
        except asyncio.CancelledError:
            if spec.effect == "idempotent":
                self.in_doubt(
                    "The run ended while the call was waiting to be tried, or tried again"
                )
            self.error = self.error if spec.effect != "read" else "The run ended during this call."
            if spec.once:
                self.run.ledger.forget(self.step)
            raise
        self.recorded = outcome.status in ("ok", "error")
        self._attempts = outcome.attempts if self.recorded else 0
        return outcome

    async def _after(self, failure: FailureError) -> Json:
        spec = self.found.spec
        why = explain(failure, spec)
        self._attempts = attempts_made(failure, spec, self._earlier_attempts)
        if spec.effect == "read" or (never_began(failure) and not self._repeated):
            self.run.ledger.forget(self.step)
            raise ToolError(f"{why}.")
        return self.stands(await reconcile.after_failure(self, why, failure))

    def in_doubt(self, why: str) -> None:
        self.doing, self.status, self._doubt_reason = "in doubt", "unknown", why
        self.error = (
            f"The outcome of {self.text} is unknown. {why}. It may have taken effect, so find out "
            "before trying again."
        )
        self.run.ledger.mark(self.step, "unknown", why)

    def stands(self, result: Json) -> Json:
        if self.step in self.run.ledger.entries:
            self.run.ledger.stands(self.input(), self.found.spec, result)
        if self.found.spec.has_undo:
            self.run.undo.tools[self.step] = self.found.today
        return result

    def _finish(self) -> None:
        run, spec, ok = self.run, self.found.spec, self.status == "ok"
        if self.status in ("ok", "unknown"):
            for block in blocks.get():
                if spec.name in block.pivots:
                    block.commit()
        if ok and self.recorded:
            run.prompts.stored(attached_urls(self.result))
        if self.status != "cancelled":
            run.steps.finished(f"{self.text}: {'ok' if ok else one_line(self.error, 160)}")
        finished = ToolFinished(
            path=self.site.path,
            step=self.step,
            tool=spec.name,
            args=self.args,
            effect=spec.effect,
            status=self.status,
            result=self.result,
            error=None if ok else self.error,
            error_kind=self.error_kind,
            attempts=self._attempts,
            doubt_reason=self._doubt_reason if self.status == "unknown" else None,
            untrusted=self.untrusted,
        )
        if not self.recorded:
            run.note(finished)
            return
        run.sources.see(finished)
        if run.observer:
            run.observer.saw(finished)


def _digest(site: CallSite, tool: Tool[..., Any], args: JsonObject) -> str:
    if tool.definition.spec.delegated:
        # Its task is a prompt, which may be reworded. The steps that it takes are compared.
        return call_digest(tool.name, {})
    # Surefoot words a request itself, and may word it otherwise in a later version.
    return call_digest(tool.name, {"request": args["request"]["id"]} if site.notifies else args)
