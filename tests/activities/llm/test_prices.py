import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surefoot.activities.llm import with_known_facts
from surefoot.records.models import Model, Price

LONG = Price(input=6, output=22.5, cached_input=0.6, cache_write=7.5)
TIERED = Price(input=3, output=15, cached_input=0.3, cache_write=3.75, tiers={200_000: LONG})


def test_published_figures_fill_only_what_the_user_left_out():
    own = Price(input=1, output=1)
    fallback = [Model("gpt-4o", price=own), Model("gpt-4o", context_window=9), "home-made"]

    model = with_known_facts(Model("gpt-4o-2024-08-06", fallback=fallback))

    listed = Price(input=2.5, output=10, cached_input=1.25)
    assert [(each.price, each.context_window) for each in (model, *model.fallback)] == [
        (listed, 128_000),
        (own, 128_000),
        (listed, 9),
        (None, None),
    ]


def test_the_endpoint_decides_whose_price_applies(monkeypatch):
    def price(name, url=None, **settings):
        return with_known_facts(Model(name, base_url=url, **settings)).price

    assert price("gpt-4o", "http://gateway.invalid/v1") == price("gpt-4o")
    assert price("gpt-5", extra_body={"service_tier": "priority"}).input > price("gpt-5").input
    assert price("gpt-4o", "http://localhost:11434/v1") is None
    assert price("llama-3.3-70b-versatile") is None
    monkeypatch.setenv("OPENAI_BASE_URL", "https://api.groq.com/openai/v1")
    assert price("llama-3.3-70b-versatile")


@pytest.mark.parametrize("name", ["gpt-4o", "gpt-5.4", "claude-sonnet-4-5"])
@pytest.mark.parametrize("tokens", [1_000, 200_000, 200_001, 272_000, 272_001])
def test_a_stored_price_gives_what_genai_prices_does(name, tokens):
    from genai_prices import Usage, calc_price

    model = with_known_facts(Model(name, base_url="http://gateway.invalid"))
    price = Model.model_validate_json(model.model_dump_json()).price
    usage = Usage(
        input_tokens=tokens, output_tokens=70, cache_read_tokens=500, cache_write_tokens=90
    )

    cost = price.cost(tokens, 70, cached=500, cache_written=90)

    assert cost == pytest.approx(float(calc_price(usage, name).total_price))


async def test_a_call_is_priced_with_its_cached_and_unlisted_reasoning_tokens(dial, raw):
    details = {"cached_tokens": 600, "cache_write_tokens": 100}
    usage = {"prompt_tokens": 1_000, "completion_tokens": 10, "total_tokens": 1_100}
    reply = raw.whole(content="Yes.", usage=usage | {"prompt_tokens_details": details})

    got = (await dial([reply]).ask(model=Model("m", price=TIERED))).usage

    assert (got.output_tokens, got.reasoning_tokens, got.cached_tokens) == (100, 90, 600)
    assert got.cost_usd == pytest.approx((300 * 3 + 600 * 0.3 + 100 * 3.75 + 100 * 15) / 1e6)


async def test_openrouters_own_bill_counts_where_no_price_is_known(dial, raw):
    reply = raw.whole(content="Yes.", usage={"prompt_tokens": 1, "completion_tokens": 1, "cost": 2})
    line = dial(lambda _: reply)

    routed = await line.ask(model=Model("m", base_url="https://openrouter.ai/api/v1"))

    assert (routed.usage.cost_usd, (await line.ask()).usage.cost_usd) == (2, None)


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(0, 400_000), st.integers(0, 50_000), st.floats(0, 1))
def test_the_ceiling_covers_any_cost_and_is_linear_in_the_output(inputs, outputs, share):
    written = int(inputs * share)
    base, slope = TIERED.ceiling(inputs, 0), TIERED.ceiling(inputs, 1) - TIERED.ceiling(inputs, 0)

    ceiling = TIERED.ceiling(inputs, outputs)

    assert ceiling >= TIERED.cost(inputs, outputs, cache_written=written) - 1e-12
    assert ceiling == pytest.approx(base + slope * outputs)


def test_an_estimate_just_under_a_tier_reserves_at_the_tiers_rates():
    assert TIERED.ceiling(190_000, 1_000) > TIERED.cost(200_001, 1_000)
    assert Price(input=2, output=10).ceiling(1_000, 100) == pytest.approx(0.003)
