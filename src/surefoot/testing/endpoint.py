"""An endpoint on this machine that answers from a script, in OpenAI's APIs and Anthropic's."""

from __future__ import annotations

import asyncio
import json
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Self

from surefoot.definitions.parameters import signature_of
from surefoot.errors import UsageError
from surefoot.records.base import JsonObject, valid_text
from surefoot.records.messages import Message
from surefoot.testing import wire
from surefoot.testing.anthropic_wire import Anthropic
from surefoot.testing.http_server import Received, Server
from surefoot.testing.replies import HttpReply, Reply, Script, Streamed, as_message, call

__all__ = ["HttpReply", "Received", "Reply", "Script", "ScriptedEndpoint", "Streamed", "call"]


class ScriptedEndpoint:
    """Serves `script`: a list of replies, or a function that gives one for each request.

    The function gets the messages and, if it has a second parameter, the request's body. An async
    one runs on the loop that entered the `with` block, and any other in its connection's thread.
    """

    url: str

    def __init__(self, script: Script) -> None:
        if isinstance(script, str) or not (callable(script) or isinstance(script, list | tuple)):
            raise UsageError("A scripted model is a list of replies or a function of the messages.")
        self.requests: list[JsonObject] = []
        self.received: list[Received] = []
        self._script = script
        self._wants_body = callable(script) and _required_parameters(script) > 1
        self._lock = threading.Lock()
        self._awaited: set[Future[Reply]] = set()
        self._loop: asyncio.AbstractEventLoop | None = None

    def __enter__(self) -> Self:
        with suppress(RuntimeError):
            self._loop = asyncio.get_running_loop()
        self._server = Server(self._answer)
        self.url = f"http://127.0.0.1:{self._server.port}/v1"
        return self

    def __exit__(self, *_: object) -> None:
        self._server.close()
        with self._lock:
            for future in self._awaited.copy():
                future.cancel()

    def _answer(self, request: Received) -> HttpReply:
        try:
            body = json.loads(request.body)
        except ValueError:
            return _refusal("The scripted endpoint takes only a POST with a JSON body.")
        with self._lock:
            self.received.append(request)
            self.requests.append(body)
            number = len(self.requests)
        try:
            if callable(self._script):
                reply = self._run(self._script, _api(request).messages(body), body)
            elif number <= len(self._script):
                reply = self._script[number - 1]
            else:
                return _refusal(
                    f"The scripted model ran out of replies: it has {len(self._script)}, "
                    f"and this is request {number}. Add a reply to the script."
                )
            return _rendered(reply, request, body, number)
        except BaseException as error:  # pytest's failures are not Exceptions.
            return _refusal(f"The scripted model raised {type(error).__name__}: {error}")

    def _run(
        self,
        script: Callable[..., Reply | Awaitable[Reply]],
        messages: list[Message],
        body: JsonObject,
    ) -> Reply:
        reply = script(messages, body) if self._wants_body else script(messages)
        if not isinstance(reply, Awaitable):
            return reply
        if self._loop is None:
            return asyncio.run(_awaited(reply))
        # The script may begin, and the block end, before this thread runs its next line.
        with self._lock:
            future = asyncio.run_coroutine_threadsafe(_awaited(reply), self._loop)
            self._awaited.add(future)
            if self._server.closed.is_set():
                future.cancel()
        try:
            return future.result()
        finally:
            self._awaited.discard(future)


async def _awaited(reply: Awaitable[Reply]) -> Reply:
    return await reply


def _required_parameters(function: Callable[..., object]) -> int:
    parameters = signature_of(function).parameters.values()
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)


def _refusal(message: str) -> HttpReply:
    return HttpReply(400, {"error": {"message": valid_text(message)}})


def _api(request: Received) -> type[wire.Chat | wire.Responses | Anthropic]:
    name = request.path.partition("?")[0].rpartition("/")[2]
    return Anthropic if name == "messages" else wire.Responses if name == "responses" else wire.Chat


def _rendered(reply: Reply, request: Received, body: JsonObject, number: int) -> HttpReply:
    if isinstance(reply, HttpReply):
        return reply
    paced = reply if isinstance(reply, Streamed) else Streamed(reply)
    answer = wire.Answer.of(as_message(paced.reply), body, size=len(request.body), number=number)
    api = _api(request)
    broken = paced.break_after is not None
    if not body.get("stream"):
        whole = json.dumps(api.whole(answer))
        return HttpReply(body=[whole[:-2]] if broken else whole, pause=paced.pause, broken=broken)
    events = list(api.events(answer, by_word=paced is reply))
    if broken:
        events = events[:-1][: paced.break_after]
    return HttpReply(
        body=events if paced is reply else "".join(events),
        content_type="text/event-stream",
        pause=paced.pause,
        broken=broken,
    )
