"""Prices and context windows, from genai-prices."""

from __future__ import annotations

import os
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from surefoot.activities.llm.profiles import profile_of
from surefoot.activities.llm.providers import PROVIDERS
from surefoot.records.models import Model, Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached_input": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}


def with_known_facts(model: Model) -> Model:
    """The model and its fallbacks, with published figures where the user gave none.

    The first lookup loads the price list, which takes about a second.
    """
    known: dict[str, Any] = {"fallback": tuple(map(with_known_facts, model.fallback))}
    if (model.price is None or model.context_window is None) and (listing := _listing(model)):
        known["price"] = model.price or _price(listing, model.extra_body.get("service_tier"))
        known["context_window"] = model.context_window or listing.context_window
    return model.model_copy(update=known)


def _listing(model: Model) -> ModelInfo | None:
    service = PROVIDERS[model.api].service
    url = model.base_url or os.environ.get(service.url_env) or service.url
    if profile_of(url, model.name).self_hosted:
        return None

    from genai_prices.data_snapshot import get_snapshot

    listings = get_snapshot()
    try:
        provider = listings.find_provider(None, None, url)
    except LookupError:
        provider = None  # A gateway: the name says whose model it passes on.
    with suppress(LookupError):
        return listings.find_provider_model(model.name, provider, None, None)[1]
    return None


def _price(listing: ModelInfo, service_tier: object) -> Price | None:
    """Today's price. Where it changes with the hour, the dearest: a run may last all day."""
    now = datetime.now(UTC)
    context = {"service_tier": service_tier} if isinstance(service_tier, str) else None
    hourly = [listing.get_prices(now.replace(hour=hour), context) for hour in range(24)]
    prices = [_tiered(listed) for listed in hourly if listed.input_mtok is not None]
    return max(prices, key=lambda price: price.input + price.output, default=None)


def _tiered(listed: ModelPrice) -> Price:
    rates = {ours: rate for ours, key in _RATES.items() if (rate := getattr(listed, key))}
    starts = {tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())}

    def above(tokens: int) -> dict[str, Any]:
        return {"input": 0, "output": 0} | {key: _rate(rate, tokens) for key, rate in rates.items()}

    return Price(**above(-1), tiers={start: Price(**above(start)) for start in sorted(starts)})


def _rate(rate: Any, tokens: int) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= tokens]
    return float(reached[-1] if reached else getattr(rate, "base", rate))
