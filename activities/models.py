"""The model activity, and filling in what a declared model leaves open."""

from __future__ import annotations

import asyncio
import os

from temporalio import activity
from temporalio.client import Client

from surefoot.activities.endpoints import Endpoints, with_known_facts
from surefoot.activities.handoff import handed
from surefoot.activities.prompts import Prompts
from surefoot.activities.pulse import Pulse
from surefoot.errors import ModelError
from surefoot.records.messages import Message
from surefoot.records.models import Model, Setup
from surefoot.records.wire import ModelInput, ModelOutcome, model_key


class Models:
    def __init__(self, endpoints: Endpoints, default: Model | None = None) -> None:
        self.endpoints = endpoints
        self._default = default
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
        if key not in self._resolved:
            self._resolved[key] = await asyncio.to_thread(with_known_facts, model)
        return self._resolved[key]

    async def call(self, client: Client, asked: ModelInput) -> ModelOutcome:
        """Errors are returned, not raised: `Endpoints` has retried them, so Temporal must not."""
        earlier = 1000 * (activity.info().attempt - 1)
        with Pulse() as pulse:
            setup, messages = await self._prompt(client, asked.step)
            try:
                completion = await self.endpoints.complete(
                    setup,
                    messages,
                    max_output_tokens=asked.max_output_tokens,
                    on_text=lambda attempt, text: pulse.write(earlier + attempt, text),
                )
            except ModelError as error:
                return ModelOutcome(error=str(error), kind=error.kind)
        return ModelOutcome(completion=completion)

    async def _prompt(self, client: Client, step: int) -> tuple[Setup, list[Message]]:
        info = activity.info()
        run_id, execution = info.workflow_id or "", info.workflow_run_id or ""
        prompt: tuple[Setup, list[Message]] | None = handed((execution, step))
        return prompt or await self._prompts.of(client, run_id, execution, step)
