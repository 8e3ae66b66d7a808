"""A model, what it is asked, and what it answers."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError, field_validator

from surefoot.errors import UsageError
from surefoot.records.base import JsonObject, Record
from surefoot.records.controls import ModelQuota
from surefoot.records.messages import Message
from surefoot.records.validation_errors import explain

Finish = Literal["stop", "length", "refused", "malformed"]
ApiKey = Callable[[Any], str | Awaitable[str]]
"""Gives the key for a run's caller, which is `None` if the run has none."""

_MILLION = 1_000_000
# Before a call its input is an estimate, and one token over a tier's start reprices all of it.
# Stored runs replay their reservations, so this cannot change.
_TIER_MARGIN = 1.25
_KEY_IN_QUERY = re.compile(r"[?&][\w-]*(key|token|secret)=", re.IGNORECASE)


class Price(Record):
    """US dollars per million tokens."""

    model_config = ConfigDict(extra="forbid")

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)
    tiers: dict[int, Price] = {}
    """The rates of a whole call whose input has more tokens than the key."""

    def cost(
        self,
        input_tokens: int,
        output_tokens: int,
        *,
        cached: int = 0,
        cache_written: int = 0,
        for_an_hour: int = 0,
    ) -> float:
        """What a call cost. Tokens read from or written to a cache are part of its input.

        `for_an_hour` are those of the written ones that Anthropic keeps so long, at twice the rate.
        """
        passed = [start for start in self.tiers if input_tokens > start]
        rates = self.tiers[max(passed)] if passed else self
        write_rate = rates.input if rates.cache_write is None else rates.cache_write
        return (
            (input_tokens - cached - cache_written) * rates.input
            + cached * (rates.input if rates.cached_input is None else rates.cached_input)
            + (cache_written - for_an_hour) * write_rate
            + for_an_hour * 2 * rates.input
            + output_tokens * rates.output
        ) / _MILLION

    def ceiling(self, input_tokens: int, output_tokens: int) -> float:
        """The most that such a call can cost. Linear in `output_tokens`."""
        reach = input_tokens * _TIER_MARGIN
        possible = [self, *(rates for start, rates in self.tiers.items() if reach > start)]
        dearest_input = max(max(r.input, r.cached_input or 0, r.cache_write or 0) for r in possible)
        dearest_output = max(rates.output for rates in possible)
        return (input_tokens * dearest_input + output_tokens * dearest_output) / _MILLION


class Usage(Record):
    """What model calls consumed. Cached tokens are part of the input, reasoning of the output."""

    turns: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    cost_usd: float | None = None
    """The cost of the calls whose price is known; `None` if there is none."""
    estimated: bool = False
    """Whether an endpoint left out its counts, so that some are estimates."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        costs = [cost for cost in (self.cost_usd, other.cost_usd) if cost is not None]
        return Usage(
            turns=self.turns + other.turns,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            reasoning_tokens=self.reasoning_tokens + other.reasoning_tokens,
            cost_usd=sum(costs) if costs else None,
            estimated=self.estimated or other.estimated,
        )


# Header values are often secrets, so a stored Model holds their names and a slow digest. Every
# worker imports the app that defines the Model, and so finds the values here, by that digest.
_header_values: dict[tuple[str, str | None, tuple[str, ...]], dict[str, dict[str, str]]] = {}
_DIGEST_ROUNDS = 10_000


def _keep_headers(name: str, base_url: str | None, headers: Mapping[str, str]) -> JsonObject:
    """Keeps the values in this process, and gives the fields by which a Model finds them."""
    for header, value in headers.items():
        if not isinstance(value, str):
            raise UsageError(f"Model({name!r}): the value of header {header!r} must be a str.")
    names, values = tuple(sorted(headers)), dict(headers)
    known = _header_values.setdefault((name, base_url, names), {})
    key = next((key for key, kept in list(known.items()) if kept == values), None)
    if key is None:
        secret, salt = ascii(sorted(values.items())).encode(), ascii((name, base_url)).encode()
        key = hashlib.pbkdf2_hmac("sha256", secret, salt, _DIGEST_ROUNDS, dklen=8).hex()
        known[key] = values
    return {"header_names": names, "header_set": list(known).index(key), "header_digest": key}


class KeyFunction(Record):
    """All that is stored of a model's `api_key=`."""

    name: str
    prepared_by: str | None = None
    """The agent whose `prepare` made the function, if workers have no other way to it."""


class Model(Record):
    """A model, and the API that it is called through. It names its key and never holds it."""

    name: str = Field(min_length=1)
    base_url: str | None = None
    api_key_env: str = "OPENAI_API_KEY"
    api: Literal["chat", "responses", "anthropic"] = "chat"
    stream: bool = True
    context_window: int | None = Field(default=None, gt=0)
    compact_at: int | None = Field(default=None, gt=0)
    max_output_tokens: int = Field(default=16_000, gt=0)
    price: Price | None = None
    fallback: tuple[Model, ...] = ()
    temperature: float | None = None
    reasoning_effort: str | None = None
    extra_body: JsonObject = {}
    header_names: tuple[str, ...] = ()
    header_set: int = Field(default=0, ge=0)
    header_digest: str | None = None
    timeout: timedelta = timedelta(minutes=10)
    retries: int = Field(default=4, ge=0)
    # Left out unless set, since digests of whole models are stored.
    retry_for: timedelta | None = Field(
        default=None, ge=timedelta(), le=timedelta(days=36_500), exclude_if=lambda it: it is None
    )
    max_concurrency: int = Field(default=64, gt=0)
    quota: ModelQuota | None = Field(default=None, exclude_if=lambda it: it is None)
    local: bool = Field(default=False, exclude_if=lambda it: not it)
    key_function: KeyFunction | None = Field(default=None, exclude_if=lambda it: it is None)
    _api_key: ApiKey | None = PrivateAttr(default=None)

    def __init__(
        self,
        name: str,
        *,
        api_key: ApiKey | None = None,
        extra_headers: Mapping[str, str] | None = None,
        **settings: Any,
    ) -> None:
        if unknown := settings.keys() - Model.model_fields.keys():
            raise UsageError(
                f"Model({name!r}) has no setting {min(unknown)!r}. Send other request fields "
                "with extra_body=, and name the variable that holds a key with api_key_env=."
            )
        if api_key is not None:
            if not callable(api_key) or "api_key_env" in settings:
                raise UsageError(
                    f"Model({name!r}) takes either api_key=, a function of the run's caller, or "
                    "api_key_env=, the name of a variable. It never takes the key itself."
                )
            called = getattr(api_key, "__qualname__", type(api_key).__qualname__)
            settings["key_function"] = KeyFunction(name=called)
        if settings.get("api") == "anthropic":
            settings.setdefault("api_key_env", "ANTHROPIC_API_KEY")
        if extra_headers:
            settings |= _keep_headers(name, settings.get("base_url"), extra_headers)
        try:
            super().__init__(**{"name": name, **settings})
        except ValidationError as error:
            raise UsageError(f"Model({name!r}): {explain(error)}") from None
        self._api_key = api_key

    # Tells pydantic to read stored models without __init__, whose checks are for users' typos.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @property
    def api_key(self) -> ApiKey | None:
        """The function that it was given. A model that was read from a run has none."""
        return self._api_key

    @property
    def extra_headers(self) -> Mapping[str, str]:
        known = _header_values.get((self.name, self.base_url, self.header_names), {})
        # Runs of 0.1.0 stored no digest, and could tell only one set of values from none.
        if self.header_digest is None and len(known) == 1:
            return next(iter(known.values()))
        return known.get(self.header_digest or "", {})

    @field_validator("base_url")
    @classmethod
    def _holds_no_secret(cls, url: str | None) -> str | None:
        if url and (urlsplit(url).password or _KEY_IN_QUERY.search(url)):
            raise ValueError(
                "it is stored with each run, so move its secret to api_key_env= or extra_headers="
            )
        return url

    @field_validator("quota", mode="before")
    @classmethod
    def _as_stored(cls, given: Any) -> Any:
        return given._for_model() if hasattr(given, "_for_model") else given

    @field_validator("fallback", mode="before")
    @classmethod
    def _as_models(cls, given: object) -> list[object]:
        many = isinstance(given, Sequence) and not isinstance(given, str)
        models = list(given) if many else [given] if given else []  # type: ignore[call-overload]
        return [Model(model) if isinstance(model, str) else model for model in models]

    @field_validator("fallback")
    @classmethod
    def _flat(cls, models: tuple[Model, ...]) -> tuple[Model, ...]:
        """A fallback's own fallbacks follow it, so that one list holds all that may be asked."""
        if any(model.quota for model in models):
            raise ValueError("give quota= to the first model, where it covers the fallbacks too")
        return tuple(
            each
            for model in models
            for each in (model.model_copy(update={"fallback": ()}), *model.fallback)
        )


class ToolSchema(Record):
    """A tool as a model sees it."""

    name: str
    description: str = ""
    parameters: JsonObject


class Setup(Record):
    """All of a model call but its messages. It seldom changes, so a run stores each one once."""

    model: Model
    instructions: str = ""
    tools: tuple[ToolSchema, ...] = ()
    output_schema: JsonObject | None = None
    """The JSON Schema that a reply without tool calls must meet. `None` asks for free text."""


class Attempts(BaseModel):
    """How far a model call has got through its retries and fallbacks."""

    count: int = 0
    retries: int = 0
    """Of the model that is being asked."""
    errors: list[tuple[str, str]] = []
    """The message and the kind of error with which each model before it was given up."""


class Completion(Record):
    """A whole reply."""

    message: Message
    usage: Usage
    model: str
    """The name of the `Model` that answered: a fallback's, if it came to that."""
    finish: Finish = "stop"
    """`malformed`: the endpoint threw the model's tool call away, and `content` says why."""
    attempts: int = 1
