"""A server with the endpoint, and a browser's side of it."""

import json
import uuid
from contextlib import asynccontextmanager

import httpx2
from ag_ui import core as ag
from pydantic import TypeAdapter
from starlette.applications import Starlette
from starlette.routing import Mount

from surefoot.agui import app
from surefoot.console.server import listening

EVENT = TypeAdapter(ag.Event)


def current_user(request):
    return {"user": name} if (name := request.headers.get("x-user")) else None


async def approver(request):
    return request.headers.get("x-approver")


@asynccontextmanager
async def site(client, target="concierge"):
    """The URL of a server with the endpoint mounted in three ways."""
    mounts = {
        "/agent": {"decide": approver},
        "/no-approvals": {},
        "/discreet": {"decide": approver, "show_tools": ["balance"], "show_text": False},
    }
    routes = [Mount(at, app(client, target, caller=current_user, **o)) for at, o in mounts.items()]
    async with listening(Starlette(routes=routes), "127.0.0.1", 0) as url:
        yield url


class Events(list):
    def of(self, kind):
        return [event for event in self if event["type"] == kind]

    @property
    def result(self):
        assert self[-1].get("outcome") == {"type": "success"}, self[-1]
        return self[-1].get("result")

    @property
    def interrupts(self):
        assert self[-1].get("outcome", {}).get("type") == "interrupt", self[-1]
        return self[-1]["outcome"]["interrupts"]

    @property
    def error(self):
        assert self[-1]["type"] == "RUN_ERROR", self[-1]
        return f"{self[-1]['code']}: {self[-1]['message']}"

    @property
    def messages(self):
        return self.of("MESSAGES_SNAPSHOT")[-1]["messages"]

    @property
    def state(self):
        return self.of("STATE_SNAPSHOT")[-1]["snapshot"]

    @property
    def tools(self):
        return [c["function"]["name"] for m in self.messages for c in m.get("toolCalls", ())]


class Chat:
    """One person's requests about one thread."""

    def __init__(self, http, user="ana", *, approver="ana", thread=None, path="agent"):
        self.http, self.path = http, f"{path}/"
        self.thread = thread or uuid.uuid4().hex
        self.headers = {"x-user": user} | ({"x-approver": approver} if approver else {})

    async def post(self, *messages, until=None, **more):
        """The events of one request. The connection is dropped once `until(events)` holds."""
        body = {"threadId": self.thread, "runId": "r", "messages": messages} | more
        events = Events()
        async with self.http.stream("POST", self.path, json=body, headers=self.headers) as response:
            assert response.status_code == 200, await response.aread()
            async for line in response.aiter_lines():
                if line.startswith("data: "):
                    EVENT.validate_json(line[6:])
                    events.append(json.loads(line[6:]))
                    if until and until(events):
                        break
        return events

    async def say(self, text, **more):
        return await self.post(user(text), **more)

    async def resume(self, interrupt, payload, **more):
        return await self.post(resume=[entry(interrupt, payload)], **more)


def user(content):
    return {"id": uuid.uuid4().hex, "role": "user", "content": content}


def entry(interrupt, payload):
    """With `...` for a payload, the interrupt is cancelled."""
    how = {"status": "cancelled"} if payload is ... else {"status": "resolved", "payload": payload}
    return {"interruptId": interrupt["id"]} | how


def waiting_for(kind):
    return lambda events: events.of("STATE_SNAPSHOT") and kind in events.state["waitingFor"]


def http_client(url):
    return httpx2.AsyncClient(base_url=url, trust_env=False, timeout=60)
