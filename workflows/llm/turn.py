"""A model call, under the turn gate and the budget."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import FailureError

from surefoot.activities.heartbeat import HEARTBEAT_TIMEOUT
from surefoot.activities.in_process import sharing
from surefoot.approvals.policy import Checked
from surefoot.errors import ModelError
from surefoot.records.base import digest, one_line
from surefoot.records.deltas import Delta
from surefoot.records.events import ModelFinished
from surefoot.records.forks import Answer
from surefoot.records.markdown import plain
from surefoot.records.messages import Message
from surefoot.records.models import Attempts, Completion, Model, Setup, Usage
from surefoot.records.report import spent
from surefoot.records.tokens import setup_tokens, unanswered
from surefoot.records.wire import (
    MODEL_ACTIVITY,
    LocalTurn,
    ModelInput,
    ModelOutcome,
    Notes,
    step_id,
)
from surefoot.workflows.gates import budget
from surefoot.workflows.llm.non_answers import why_no_answer
from surefoot.workflows.llm.outputs import Output
from surefoot.workflows.replay.rewording import fingerprint
from surefoot.workflows.runtime.outages import DEFAULT_RETRY_FOR, Retry
from surefoot.workflows.runtime.refusals import Refusals
from surefoot.workflows.runtime.scope import Scope
from surefoot.workflows.runtime.tasks import is_cancelled

_CORRECTIONS = 2
# An endpoint's chat template adds tokens of its own to every prompt.
_TEMPLATE_TOKENS = 100
# The activity retries the endpoint's errors itself. These attempts are for workers that die.
_AFTER_A_CRASH = RetryPolicy(maximum_attempts=8, initial_interval=timedelta(milliseconds=100))


async def answer(
    scope: Scope,
    path: tuple[str, ...],
    setup: Setup,
    messages: Sequence[Message],
    output: Output | None,
) -> tuple[Message, Any]:
    """A reply with calls, or with valid output. The model is told what is wrong with any other."""
    problem = ""
    for _ in range(1 + _CORRECTIONS):
        completion = await complete(scope, path, setup, messages)
        reply, why = completion.message, None
        if completion.finish == "refused":
            raise ModelError(f"{completion.model} refused: {reply.content}", kind="refused")
        if completion.finish == "malformed":
            problem = f"Your tool call could not be read: {reply.content}"
            messages = [*messages, Message.user(f"{problem}\nMake the call again.")]
            continue
        if reply.tool_calls and (setup.tools or output is None):
            if setup.tools:
                return reply, None
            problem = "There are no tools to call here"
        elif completion.finish == "length":
            raise ModelError(
                f"The reply of {completion.model} was cut off at its limit. Raise "
                "Model(max_output_tokens=), or ask for less.",
                kind="invalid_output",
            )
        elif why := _no_answer(scope, setup, reply):
            problem = why
        elif output is None:
            return reply, reply.content
        else:
            read = partial(lambda text, _: output.read(text), reply.content)
            checked = await scope.run.scheduler.call_local(
                read, Checked, summary="Check the output"
            )
            if not checked.problems:
                return reply, output.shape.restore(checked.value)
            problem = f"That reply is not valid: {'; '.join(checked.problems)}"
        again = "Reply again" + (", with nothing but JSON that fits the schema." if output else ".")
        said = Message.assistant(reply.content or ("" if why else "(a tool call)"))
        messages = [*messages, said, Message.user(f"{problem}. {again}")]
    raise ModelError(
        f"{setup.model.name} gave no valid reply in {1 + _CORRECTIONS} tries. {problem}",
        kind="invalid_output",
    )


def _no_answer(scope: Scope, setup: Setup, reply: Message) -> str | None:
    why = why_no_answer(reply.content, setup)
    return why if why and scope.run.patches.applies("non-answers") else None


async def complete(
    scope: Scope, path: tuple[str, ...], setup: Setup, messages: Sequence[Message]
) -> Completion:
    run = scope.run
    run.lifecycle.check_open()
    answer = run.fork.turn(path, setup, messages)
    if not (answer or scope.turns.take()):
        why = f"{scope.spec.name} has used all its {scope.turns.limit} turns."
        run.lifecycle.stop(
            "max_turns", why, f"before turn {scope.turns.taken + 1} of {scope.spec.name}"
        )
    turn = _Turn(scope, path, setup, messages)
    take = partial(turn.reuse, answer) if answer else turn.take
    return await run.lifecycle.launch(
        take, lambda: f"step {turn.step}, a call to {setup.model.name}"
    )


class _Turn:
    def __init__(
        self, scope: Scope, path: tuple[str, ...], setup: Setup, messages: Sequence[Message]
    ) -> None:
        self.step = scope.run.steps.next()
        self._scope, self._run, self._path = scope, scope.run, path
        self._setup, self._messages = setup, list(messages)
        self._setup_key = digest(setup.model_dump_json())
        self._setup_tokens = setup_tokens(setup)
        self._input_tokens = (
            _TEMPLATE_TOKENS + self._setup_tokens + self._run.prompts.tokens(messages)
        )
        self._delta: Delta | None = None
        self._used = Usage()
        self._reworded = False
        self._retry = Retry(scope.run, f"the model {setup.model.name}", self.step, path)
        asked = digest(self._setup_key + self._run.prompts.key(messages))
        self._fingerprint = fingerprint(asked, self._worded, scope.wording)

    async def take(self) -> Completion:
        await self._run.pauses.before_step(self.step, self._path)
        reservation, outcome = await self._reserve(), None
        self._run.rewording.asked(self.step, self._fingerprint)
        try:
            with self._retry:
                answered = await self._ask(reservation, Attempts())
                while answered.attempts or answered.later:
                    if answered.later:
                        await self._wait(answered)
                    reservation = await self._reserve()
                    answered = await self._ask(reservation, answered.attempts or Attempts())
            self._retry.answered()
            outcome = answered
        except (asyncio.CancelledError, FailureError) as error:
            died = isinstance(error, FailureError)
            why = f"The model call failed in the worker: {error}" if died else "cancelled"
            self._run.note(
                ModelFinished(path=self._path, step=self.step, usage=self._used, error=why)
            )
            if died:
                raise ModelError(why) from None
            raise
        finally:
            if observer := self._run.observer:
                observer.turned(self.step, self._setup, self._messages, outcome, self._used)
        self._run.visibility.refresh()
        self._reworded = self._run.is_reworded(self.step, self._fingerprint, outcome.fingerprint)
        if outcome.over_quota:
            self._run.lifecycle.stop("quota", outcome.error or "")
        if not outcome.completion:
            raise ModelError(outcome.error or "", kind=outcome.kind)
        self._remember(outcome.completion)
        shortened = reservation.output_tokens < self._setup.model.max_output_tokens
        if outcome.completion.finish == "length" and shortened:
            self._stop("The reply did not fit in what was left")
        return outcome.completion

    async def reuse(self, answer: Answer) -> Completion:
        """In a fork: the reply that its source got, which costs nothing."""
        completion = await self._run.fork.reply(answer, partial(self._input, 0))
        self._remember(completion)
        if is_cancelled():
            raise asyncio.CancelledError
        return completion

    async def _wait(self, put_off: ModelOutcome) -> None:
        if put_off.over_quota:
            await self._retry.wait_for_room(put_off.error or "", put_off.room_in)
        else:
            await self._retry.wait(put_off.error or "", self._retry_for)
        self._run.lifecycle.check_open()

    async def _reserve(self) -> budget.Reservation:
        budgets, model = self._scope.budgets, self._setup.model
        longest = model.max_output_tokens
        need = budget.Amount(self._input_tokens + longest, self._cost(longest))
        async with self._run.budget.reserving:
            while True:
                await self._run.allowance.draw(need)
                if reservation := budget.reserve(budgets, self._input_tokens, longest, self._cost):
                    return reservation
                if not budget.in_flight(budgets):
                    self._stop(
                        f"The next prompt, of about {self._input_tokens:,} tokens, does not fit"
                    )
                await self._run.leases.wait_for_room(budgets)

    @property
    def _retry_for(self) -> timedelta:
        model, run = self._setup.model, self._run
        if model.retry_for is not None:
            return model.retry_for
        # Until the run has got somewhere, a wrong URL is likelier than an outage.
        has_begun = run.budget.spent.turns or run.ledger.entries or run.archive.has_writes
        chose_retries = model.retries != Model.model_fields["retries"].default
        return DEFAULT_RETRY_FOR if has_begun and not chose_retries else timedelta()

    def _worded(self) -> str:
        said = (each.content for each in self._messages if each.role in ("system", "user"))
        return " ".join([self._setup.instructions, *said])

    def _input(self, max_output_tokens: int, attempts: Attempts | None = None) -> ModelInput:
        self._delta = self._delta or self._run.prompts.delta(self._messages)
        return ModelInput(
            step=self.step,
            path=self._path,
            prompt=self._delta,
            setup=self._run.prompts.setups.get(self._setup_key, self._setup),
            max_output_tokens=max_output_tokens,
            fingerprint=self._fingerprint,
            attempts=attempts,
            keys=self._scope.key_lookup(self._setup.model),
            withheld=self._scope.withholds_text,
            may_wait=bool(self._retry_for) and not self._retry.expired,
            waited=self._retry.tries > 0,
            quota=self._setup.model.quota,
            dollars=self._cost(max_output_tokens) if self._setup.model.quota else 0,
            owner=self._scope.spec.name if self._scope.declares(self._setup.model) else None,
        )

    async def _ask(self, reservation: budget.Reservation, attempts: Attempts) -> ModelOutcome:
        """Make attempts until one is paid for, and settle the reservation."""
        run, model, used = self._run, self._setup.model, Usage()
        who = "/".join(self._path) or self._scope.spec.name
        refusals = Refusals(run.patches, run.note, self.step)
        key = (workflow.info().run_id, self.step, self._fingerprint)
        make_input = partial(self._input, reservation.output_tokens, attempts)
        how: dict[str, Any] = (
            {"local": True} if model.local else {"heartbeat_timeout": HEARTBEAT_TIMEOUT}
        )
        began = workflow.now()
        try:
            with sharing(key, (self._setup, self._messages)):
                outcome = await run.scheduler.perform(
                    MODEL_ACTIVITY,
                    make_input,
                    ModelOutcome,
                    refused=refusals,
                    activity_id=step_id(self.step),
                    summary=plain(one_line(f"{who} asks {model.name}", 120)),
                    start_to_close_timeout=_longest(model),
                    retry_policy=_AFTER_A_CRASH,
                    **how,
                )
            used = outcome.usage
        except (asyncio.CancelledError, FailureError):
            # The endpoint may have read the prompt, so that much is charged.
            if self._delta:
                used = unanswered(model, self._input_tokens) + Usage(turns=1)
                if model.local:
                    turn = LocalTurn(
                        asked=make_input(), started_at=began, finished_at=workflow.now()
                    )
                    await run.scheduler.write(Notes(turn=turn))
            raise
        finally:
            if model.local:
                run.scheduler.took_local_turn()
            budget.settle(self._scope.budgets, reservation, used)
            self._used += used
        refusals.ended()
        return outcome

    def _remember(self, completion: Completion) -> None:
        assert self._delta
        usage, reply = completion.usage, completion.message
        self._run.sources.see(ModelFinished(step=self.step, text=reply.content))
        tokens = max(1, usage.tokens - usage.reasoning_tokens - self._setup_tokens)
        # The history holds the old words, so no later prompt may refer to these.
        stored = None if self._reworded else self._delta
        if stored:
            self._run.prompts.setups.setdefault(self._setup_key, self.step)
        self._run.prompts.answered(self.step, self._messages, stored, reply, tokens)

    def _cost(self, output_tokens: int) -> float:
        model = self._setup.model
        prices = [each.price for each in (model, *model.fallback) if each.price]
        return max((p.ceiling(self._input_tokens, output_tokens) for p in prices), default=0.0)

    def _stop(self, what: str) -> None:
        tightest = min(self._scope.budgets, key=lambda b: b.room(self._input_tokens, self._cost))
        if tightest is self._run.allowance.budget:
            parent = self._run.info.ancestors[-1]
            self._run.lifecycle.stop("budget", f"{what}: the budget of run {parent} is used up.")
        caps = [f"{tightest.max_tokens:,} tokens"] if tightest.max_tokens else []
        caps += [f"${tightest.max_cost_usd:g}"] if tightest.max_cost_usd else []
        self._run.lifecycle.stop(
            "budget", f"{what}: {spent(tightest.spent)} of {' and '.join(caps)} are spent."
        )


def _longest(model: Model) -> timedelta:
    """More than all attempts and fallbacks can take. A dead worker shows by its heartbeat."""
    attempts = (each.timeout * (1 + each.retries) for each in (model, *model.fallback))
    return sum(attempts, timedelta(hours=1))
