"""A model call from start to end. This is the only layer that retries."""

from __future__ import annotations

import asyncio
import logging
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from pydantic_core import to_json

from surefoot.activities.llm import failures, negotiation
from surefoot.activities.llm.address import Address, address_of, stand_in
from surefoot.activities.llm.failures import Failure
from surefoot.activities.llm.profiles import Profile
from surefoot.activities.llm.prompt import Prompt
from surefoot.activities.llm.providers import PROVIDERS
from surefoot.activities.llm.providers.base import Provider
from surefoot.activities.llm.reply_builder import ReplyBuilder
from surefoot.activities.llm.stream import StreamReader
from surefoot.errors import ModelError
from surefoot.records.base import JsonObject, digest
from surefoot.records.messages import Message
from surefoot.records.models import Attempts, Completion, Model, Setup, Usage

if TYPE_CHECKING:
    from surefoot.activities.llm.transport import Transport

logger = logging.getLogger("surefoot.models")

_FIRST_WAIT = 0.5
_FIRST_WAIT_IN_TESTS = 0.005
_MOST_DOUBLINGS = 6
_LONGEST_RETRY_AFTER = 60.0
_MOST_CORRECTIONS = 12


@dataclass
class _Known:
    """What a worker keeps about one model at one endpoint."""

    profile: Profile | None = None
    slots: dict[int, asyncio.Semaphore] = field(default_factory=dict)


@dataclass
class _Call:
    setup: Setup
    messages: Sequence[Message]
    max_output_tokens: int
    on_text: Callable[[int, str], None] | None
    attempts: Attempts
    on_waste: Callable[[Usage], None] | None
    key_of: Callable[[Model], Awaitable[str]] | None
    wasted: bool = False

    def waste(self, builder: ReplyBuilder) -> None:
        if self.on_waste:
            self.on_waste(builder.wasted())
            self.wasted = True


class BudgetNeeded(Exception):
    """An attempt was paid for and broke off. The next one needs a reservation of its own."""


class Endpoints:
    """A worker's connections to models, its caps on them, and what it has learned of them.

    `override` is a base URL that stands in for every model's. No key is then read or sent.
    """

    def __init__(self, *, override: str | None = None) -> None:
        self._override = override
        self._known: defaultdict[tuple[str, str], _Known] = defaultdict(_Known)
        self._opening: asyncio.Future[Transport] | None = None

    @property
    def stands_in(self) -> bool:
        return self._override is not None

    def check(self, model: Model) -> None:
        """Raises `ModelError` if the model or a fallback lacks a key, a valid URL or a package."""
        for each in (model, *model.fallback):
            self._address(each)

    async def complete(
        self,
        setup: Setup,
        messages: Sequence[Message],
        *,
        max_output_tokens: int,
        on_text: Callable[[int, str], None] | None = None,
        attempts: Attempts | None = None,
        on_waste: Callable[[Usage], None] | None = None,
        key_of: Callable[[Model], Awaitable[str]] | None = None,
    ) -> Completion:
        """The first whole reply of the model or its fallbacks, or else a `ModelError`.

        `on_text` gets the attempt, from 1, and each piece of visible text. The text of an attempt
        is void once a later one begins.

        `on_waste` gets the cost of an attempt that broke off. If it is given, `BudgetNeeded` is
        raised in place of the next attempt. Call again with the same `attempts` to go on.

        `key_of` is asked before each request to a model that has an `api_key=` function.
        """
        attempts = attempts or Attempts()
        call = _Call(setup, messages, max_output_tokens, on_text, attempts, on_waste, key_of)
        errors = call.attempts.errors
        for model in (setup.model, *setup.model.fallback)[len(errors) :]:
            if errors and not call.attempts.retries:
                logger.warning("%s Falling back to %r.", errors[-1][0], model.name)
            try:
                return await self._ask(model, call)
            except ModelError as error:
                errors.append((str(error), error.kind))
                call.attempts.retries = 0
                if error.kind == "refused":
                    break
        raise ModelError("\nFallback: ".join(said for said, _ in errors), kind=errors[0][1])

    async def warm_up(self, models: Iterable[Model] = ()) -> None:
        """Does the slow imports in a thread, so that the first call need not wait for them."""
        apis = {each.api for model in models for each in (model, *model.fallback)} or {"chat"}
        with suppress(ModelError):  # The first call reports it.
            for api in sorted(apis):
                await self._transport(_provider(api))

    async def aclose(self) -> None:
        opening, self._opening = self._opening, None
        if opening is not None:
            with suppress(ModelError):
                await (await opening).aclose()

    def _address(self, model: Model) -> Address:
        provider = _provider(model.api)
        if self._override:
            return stand_in(model, provider.service, provider.path, self._override)
        return address_of(model, provider.service, provider.path)

    async def _transport(self, provider: Provider) -> Transport:
        if self._opening is None:
            self._opening = asyncio.ensure_future(asyncio.to_thread(_open, not self._override))
        transport = await asyncio.shield(self._opening)
        await transport.connect(provider)
        return transport

    async def _ask(self, model: Model, call: _Call) -> Completion:
        address = self._address(model)
        known = self._known[model.base_url or address.shown, f"{model.api} {model.name}"]
        slots = known.slots.setdefault(
            model.max_concurrency, asyncio.Semaphore(model.max_concurrency)
        )
        prompt = first = Prompt(
            call.setup,
            call.messages,
            model,
            author=digest(f"{model.base_url} {model.api} {model.name}")[:8],
            profile=known.profile or address.profile,
            asked=min(call.max_output_tokens, model.max_output_tokens),
        )
        body = _body(prompt)
        refused: list[bytes] = []
        while True:
            try:
                async with slots:
                    if model.key_function and call.key_of and not (self._override or call.wasted):
                        address = replace(address, key=await call.key_of(model))
                    completion = await self._attempt(address, prompt, body, call)
            except Failure as failure:
                if failure.kind == "unavailable":
                    await self._wait(failure, call.attempts.retries, model, address)
                    call.attempts.retries += 1
                    continue
                refused.append(body)
                ways = ((other, _body(other)) for other in negotiation.corrected(prompt, failure))
                untried = next((way for way in ways if way[1] not in refused), None)
                if untried is None or len(refused) > _MOST_CORRECTIONS:
                    failures.blame_attachments(failure, call.messages)
                    raise ModelError(failure.explain(model, address), kind=failure.kind) from None
                prompt, body = untried
            else:
                # A correction is kept only once it has worked: the request may have been at fault.
                if prompt is not first:
                    known.profile = prompt.profile
                return completion

    async def _attempt(
        self, address: Address, prompt: Prompt, body: bytes, call: _Call
    ) -> Completion:
        if call.wasted:
            raise BudgetNeeded
        provider = PROVIDERS[prompt.model.api]
        transport = await self._transport(provider)
        number = call.attempts.count = call.attempts.count + 1
        on_text = partial(call.on_text, number) if call.on_text else None
        builder = provider.reply_builder(prompt, on_text)
        seconds = prompt.model.timeout.total_seconds()
        try:
            async with asyncio.timeout(seconds):
                await transport.post(provider, address, body, reader := StreamReader(builder))
            builder.check_prompt_was_read()
        except TimeoutError:
            call.waste(builder)
            what, fix = f"gave no whole reply in {seconds:g} s", "Raise the Model's timeout=."
            raise Failure("unavailable", what, fix=fix) from None
        except Failure as failure:
            if failure.kind == "malformed":
                return builder.thrown_away(address.redact(failure.detail), number)
            if builder.begun or reader.cut_short:
                call.waste(builder)
            raise
        return builder.completion(number)

    async def _wait(self, failure: Failure, retries: int, model: Model, address: Address) -> None:
        """Returns when it is time to try again, or raises if it will not be."""
        wait = failure.retry_after
        too_long = wait is not None and wait > _LONGEST_RETRY_AFTER
        if too_long:
            failure.what += f" and asked for a wait of {wait:.0f} s"
        elif retries and retries >= model.retries:
            failure.what += f" (attempt {retries + 1} of {retries + 1})"
        if too_long or retries >= model.retries:
            raise ModelError(failure.explain(model, address)) from None
        if wait is None:
            wait = _FIRST_WAIT_IN_TESTS if self._override else _FIRST_WAIT
            wait *= 2 ** min(retries, _MOST_DOUBLINGS)
        # Calls that failed together should not come back together.
        wait *= random.uniform(1, 1.25)
        logger.warning("Model %r %s. Trying again in %.1f s.", model.name, failure.what, wait)
        await asyncio.sleep(wait)


def _provider(api: str) -> Provider:
    provider = PROVIDERS[api]
    if (extra := provider.extra) and not find_spec(extra):
        raise ModelError(
            f'Model(api="{api}") needs the `{extra}` extra on the worker: '
            f"pip install 'surefoot[{extra}]'.",
            kind="not_found",
        )
    return provider


def _open(use_proxies: bool) -> Transport:
    from surefoot.activities.llm.transport import Transport

    try:
        return Transport(use_proxies=use_proxies)
    except (ImportError, OSError, ValueError) as error:
        # Its text could quote a proxy's password.
        raise ModelError(
            f"No HTTP client could be made ({type(error).__name__}). Check HTTPS_PROXY, ALL_PROXY "
            "and SSL_CERT_FILE. A SOCKS proxy needs the socksio package."
        ) from None


def _body(prompt: Prompt) -> bytes:
    body = PROVIDERS[prompt.model.api].build_request(prompt)
    return to_json(_merged(body, prompt.model.extra_body))


def _merged(body: JsonObject, extra: JsonObject) -> JsonObject:
    merged = body | extra
    for key, value in extra.items():
        if isinstance(value, dict) and isinstance(body.get(key), dict):
            merged[key] = _merged(body[key], value)
    return merged
