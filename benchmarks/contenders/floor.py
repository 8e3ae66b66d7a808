"""The floor: a bare loop straight on Temporal, with no features.

The model activity gets only the new messages, and keeps the rest in its process. It could not
survive that process's death: no real agent can do less.
"""

from __future__ import annotations

import asyncio
import json
import os
from contextlib import AbstractAsyncContextManager
from datetime import timedelta
from typing import Any

import httpx2
from pydantic_core import from_json, to_json
from temporalio import activity, workflow

from benchmarks import script
from benchmarks.contenders import Solve
from benchmarks.contenders.temporal import on_temporal

Json = dict[str, Any]

_TIMEOUT = timedelta(minutes=1)
_FETCH = {
    "name": "fetch",
    "description": "Look up a record.",
    "parameters": {"type": "object", "properties": {"key": {"type": "string"}}},
}

_http = httpx2.AsyncClient(limits=httpx2.Limits(max_keepalive_connections=256))
_transcripts: dict[str | None, list[Json]] = {}


@activity.defn
async def ask(new: list) -> dict:  # type: ignore[type-arg]  # Temporal would check each item.
    run = activity.info().workflow_id
    messages = _transcripts.setdefault(run, [{"role": "system", "content": script.INSTRUCTIONS}])
    messages += new
    tools = [{"type": "function", "function": _FETCH}]
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    request = {"model": script.MODEL, "messages": messages, "tools": tools}
    if script.is_streamed(messages[1]["content"]):
        reply = await _streamed(url, request)
    else:
        reply = (await _http.post(url, content=to_json(request))).json()["choices"][0]["message"]
    messages.append(reply)
    if "tool_calls" not in reply:
        del _transcripts[run]
    return reply


async def _streamed(url: str, request: Json) -> Json:
    reply: Json = {"content": ""}
    async with _http.stream("POST", url, content=to_json(request | {"stream": True})) as response:
        async for line in response.aiter_lines():
            for choice in from_json(line[6:])["choices"] if line.startswith("data: {") else ():
                delta = choice["delta"]
                reply |= delta | {"content": reply["content"] + delta.get("content", "")}
    return reply


@activity.defn
async def fetch(key: str) -> str:
    return script.record(key)


@workflow.defn
class Floor:
    @workflow.run
    async def run(self, task: str) -> str:
        new = [{"role": "user", "content": task}]
        while True:
            reply = await workflow.execute_activity(ask, new, start_to_close_timeout=_TIMEOUT)
            if "tool_calls" not in reply:
                return str(reply["content"])
            new = await asyncio.gather(*map(self._call, reply["tool_calls"]))

    async def _call(self, call: Json) -> Json:
        key = json.loads(call["function"]["arguments"])["key"]
        result = await workflow.execute_activity(fetch, key, start_to_close_timeout=_TIMEOUT)
        return {"role": "tool", "tool_call_id": call["id"], "content": result}


def serve() -> AbstractAsyncContextManager[Solve]:
    return on_temporal(Floor, [ask, fetch], tuned=True)
