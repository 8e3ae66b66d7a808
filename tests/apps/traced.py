"""An app whose runs have every kind of span."""

import asyncio
import os
import sys
from datetime import timedelta

from surefoot import Agent, Context, Limits, Model, Price, ToolContext, ToolError, flow, tool
from surefoot.workflows.runtime import checkpoints
from tests.support import Ledger

checkpoints._LONG_EVENTS = 30
MODEL = Model("priced", price=Price(input=1, output=2))

if path := os.environ.get("OWN_PROVIDER"):
    from opentelemetry import trace
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

    class Own(SpanProcessor):
        def on_end(self, span):
            Ledger(path).add(span.name)

        def force_flush(self, timeout_millis=0):
            raise RuntimeError("This provider is broken")

    provider = TracerProvider()
    provider.add_span_processor(Own())
    trace.set_tracer_provider(provider)


@tool(effect="read")
def lookup(name: str) -> str:
    if "opentelemetry.trace" in sys.modules:
        from opentelemetry import trace

        trace.get_tracer("shop").start_span("SELECT").end()
    return f"{name} owes"


@tool(effect="read")
async def slow(ctx: ToolContext) -> None:
    if ctx.attempt == 1:
        Ledger().add("slow")
        await asyncio.Event().wait()


@tool(effect="irreversible")
def refund(name: str) -> str:
    return f"{name} paid"


@tool(effect="write", undo=lambda: None)
def reserve() -> None: ...


@tool(effect="irreversible", timeout=timedelta(seconds=30))
def wire(name: str) -> None:
    raise ConnectionError(name)


@tool(effect="read")
def imported() -> list[str]:
    return [name for name in sys.modules if name.startswith("opentelemetry")]


helper = Agent("helper", model=MODEL, tools=[lookup])
support = Agent("support", model=MODEL, instructions="MARKER", tools=[lookup, slow, refund, helper])
wanderer = Agent("wanderer", model=MODEL, tools=[lookup], limits=Limits(max_turns=1))


@flow
async def transfer(ctx: Context, name: str) -> None:
    async with ctx.undoing():
        await ctx.call(reserve)
        await ctx.call(wire, name=name)
        raise ToolError(name)


@flow
async def modules(ctx: Context) -> list[str]:
    return await ctx.call(imported)
