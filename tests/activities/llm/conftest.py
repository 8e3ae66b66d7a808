import json
from contextlib import AsyncExitStack

import pytest

from surefoot.activities.llm import Endpoints
from surefoot.records.messages import Message
from surefoot.records.models import Model, Setup, ToolSchema
from surefoot.testing.endpoint import HttpReply, ScriptedEndpoint


class Line:
    """A scripted endpoint, and a worker's `Endpoints` that calls it."""

    def __init__(self, endpoint, endpoints):
        self.url = endpoint.url
        self.requests = endpoint.requests
        self.received = endpoint.received
        self.endpoints = endpoints
        self.deltas = []

    async def ask(self, messages="Hello", *, model=None, tools=(), limit=16_000, **setup):
        tools = [ToolSchema(name=t, parameters={}) if isinstance(t, str) else t for t in tools]
        return await self.endpoints.complete(
            Setup(model=model or Model("gpt-5"), tools=tools, **setup),
            [Message.user(messages)] if isinstance(messages, str) else messages,
            max_output_tokens=limit,
            on_text=lambda *delta: self.deltas.append(delta),
        )


class Raw:
    """Chat replies written out by hand, for what the scripted endpoint would never send."""

    @staticmethod
    def whole(finish="stop", usage=None, **message):
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
        return HttpReply(body={"id": "1", "choices": [choice], "usage": usage})

    @staticmethod
    def stream(*deltas, finish="stop"):
        choices = [{"delta": delta} for delta in deltas] + [{"delta": {}, "finish_reason": finish}]
        events = [f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices]
        return HttpReply(body=[*events, "data: [DONE]\n\n"], content_type="text/event-stream")

    @staticmethod
    def error(status, message="No.", *, headers=None, **fields):
        return HttpReply(status, {"error": {"message": message, **fields}}, headers or {})

    @staticmethod
    def call(name, arguments, **fields):
        return {"type": "function", "function": {"name": name, "arguments": arguments}, **fields}


@pytest.fixture
def raw():
    return Raw


@pytest.fixture
async def dial(monkeypatch):
    """Opens a `Line`. With `override=False`, models are found as in production."""
    async with AsyncExitStack() as stack:

        def open_line(script, *, override=True):
            endpoint = stack.enter_context(ScriptedEndpoint(script))
            if not override:
                monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
                monkeypatch.setenv("ANTHROPIC_BASE_URL", endpoint.url)
                monkeypatch.setenv("NO_PROXY", "127.0.0.1")
            endpoints = Endpoints(override=endpoint.url if override else None)
            stack.push_async_callback(endpoints.aclose)
            return Line(endpoint, endpoints)

        yield open_line
