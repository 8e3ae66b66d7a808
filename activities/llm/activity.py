"""The model activity, and filling in what a declared model leaves open."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from temporalio import activity
from temporalio.client import Client

from surefoot.activities.heartbeat import Heartbeat
from surefoot.activities.in_process import shared
from surefoot.activities.llm import BudgetNeeded, Endpoints, with_known_facts
from surefoot.activities.llm.api_keys import ApiKeys
from surefoot.activities.llm.prompt_cache import Prompts
from surefoot.definitions.app import App
from surefoot.errors import ModelError
from surefoot.records.headers import with_rotated_headers
from surefoot.records.messages import Message
from surefoot.records.models import Model, Setup, Usage
from surefoot.records.tokens import message_tokens, setup_tokens, unanswered
from surefoot.records.wire import ModelInput, ModelOutcome, model_key


class Models:
    def __init__(
        self,
        endpoints: Endpoints,
        app: App,
        default: Model | None = None,
        *,
        wait_for_stand_in: bool = False,
    ) -> None:
        self.endpoints = endpoints
        self.api_keys = ApiKeys(app)
        self._default = default
        self._fails_at_once = endpoints.stands_in and not wait_for_stand_in
        self._resolved: dict[str, Model] = {}
        self._prompts = Prompts()

    async def resolve(self, declared: Model | None) -> Model:
        """The model with its name, price and context window, as far as they can be known."""
        name = os.environ.get("SUREFOOT_MODEL", "").strip()
        model = declared or self._default or (Model(name) if name else None)
        if model is None:
            raise ModelError(
                'No model is named. Pass model="gpt-5-mini", say, or set SUREFOOT_MODEL.',
                kind="not_found",
            )
        key = model_key(model)
        if self._fails_at_once and model.retry_for is None:
            # A scripted error is there to be seen, and not to be waited out for an hour.
            model = model.model_copy(update={"retry_for": timedelta()})
        if key not in self._resolved:
            self._resolved[key] = await asyncio.to_thread(with_known_facts, model)
        return self._resolved[key]

    async def call(
        self, client: Client, asked: ModelInput, declared: Sequence[Model]
    ) -> ModelOutcome:
        """Errors are returned, not raised: `Endpoints` has retried them, so Temporal must not.

        `declared` are the models with secret headers that the call's owner has today.
        """
        lost = activity.info().attempt - 1
        attempts = asked.attempts and asked.attempts.model_copy(deep=True)
        with Heartbeat() as heartbeat:
            setup, messages = await self._prompt(client, asked)
            if declared:
                model = with_rotated_headers(setup.model, declared)
                setup = setup.model_copy(update={"model": model})
            if asked.waited:
                setup = setup.model_copy(update={"model": _without_retries(setup.model)})
            wasted = [_prompt_alone(setup, messages)] * lost if lost and attempts else []
            try:
                completion = await self.endpoints.complete(
                    setup,
                    messages,
                    max_output_tokens=asked.max_output_tokens,
                    on_text=None
                    if asked.withheld
                    else lambda attempt, text: heartbeat.write(1000 * lost + attempt, text),
                    attempts=attempts,
                    on_waste=wasted.append if attempts else None,
                    key_of=partial(self.api_keys.key, asked.keys),
                )
                outcome = ModelOutcome(completion=completion)
            except BudgetNeeded:
                outcome = ModelOutcome(attempts=attempts)
            except ModelError as error:
                later = asked.may_wait and error.kind == "unavailable"
                outcome = ModelOutcome(error=str(error), kind=error.kind, later=later)
        waste = sum(wasted, Usage()) if wasted else None
        return outcome.model_copy(update={"fingerprint": asked.fingerprint, "wasted": waste})

    async def _prompt(self, client: Client, asked: ModelInput) -> tuple[Setup, list[Message]]:
        info = activity.info()
        run_id, execution = info.workflow_id or "", info.workflow_run_id or ""
        # A run that was replayed may hold another prompt than the one that this call was made for.
        prompt: tuple[Setup, list[Message]] | None = shared(
            (execution, asked.step, asked.fingerprint)
        )
        return prompt or await self._prompts.of(client, run_id, execution, asked.step)


def _without_retries(model: Model) -> Model:
    fallback = tuple(map(_without_retries, model.fallback))
    return model.model_copy(update={"retries": 0, "fallback": fallback})


def _prompt_alone(setup: Setup, messages: Sequence[Message]) -> Usage:
    """An attempt that was lost with its worker. The endpoint may have read that much."""
    tokens = setup_tokens(setup) + sum(map(message_tokens, messages))
    return unanswered(setup.model, tokens)
