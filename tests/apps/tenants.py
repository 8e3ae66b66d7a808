"""One agent for many tenants, each with its own key, model, API and instructions."""

import os

from surefoot import Agent, Context, Model, Setup, flow, tool
from tests.support import Ledger

APIS = ("chat", "responses", "anthropic")


def key_of(number):
    return f"sk-tenant-{number}-" + "secret"[::-1]


def vault(caller):
    return key_of(caller["tenant"])


def model_for(caller):
    """Even tenants share one function. Odd ones have a closure that holds the key itself."""
    number, key = caller["tenant"], vault(caller)
    return Model(
        f"model-{number}",
        api=APIS[number % 3],
        base_url=os.environ["OPENAI_BASE_URL"],
        api_key=(lambda _: key) if number % 2 else vault,
    )


def prepare(caller):
    Ledger().add("prepared", caller["tenant"])
    return Setup(model=model_for(caller), instructions=f"Serve tenant {caller['tenant']}.")


@tool(effect="irreversible")
async def pay() -> str:
    return "paid"


helper = Agent("helper", prepare=prepare)
support = Agent("support", tools=[helper, pay], prepare=prepare)


@flow
async def parent(ctx: Context, task: str) -> str:
    child = await ctx.start(support, task)
    return (await child.result()).output
