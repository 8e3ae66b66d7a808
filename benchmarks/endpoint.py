"""A chat completions endpoint that answers as its task says. It prints its URL and serves on.

It shares the machine with what is measured, so it is bare asyncio and does as little as it can.
"""

from __future__ import annotations

import asyncio
import json
import re
import sys
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json, to_json

from benchmarks import script

Json = dict[str, Any]

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_OK = b"HTTP/1.1 200 OK\r\ncontent-type: "
_ENVELOPE = {"id": "reply", "created": 1, "model": script.MODEL}
_PIECES_A_SECOND = 20


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def task_in(messages: list[Json]) -> Json:
    text = next(text for text in map(text_of, messages) if script.TASK_MARK in text)
    task: Json = json.JSONDecoder().raw_decode(text.partition(script.TASK_MARK)[2])[0]
    return task


def reply(request: Json, task: Json) -> Json:
    messages = request["messages"]
    if task["kind"] == "plan":
        planned = any(message["role"] == "assistant" for message in messages)
        steps = script.graph(task["steps"], task["seconds"]).steps
        return {"content": "Done." if planned else json.dumps({"steps": steps})}
    if not request.get("tools"):
        return {"content": "Goal: fetch records. Facts: some are fetched. Open work: the rest."}
    results = [text_of(message) for message in messages if message["role"] == "tool"]
    turn = int(results[-1].partition("-")[0]) + 1 if results else 1
    if turn == task["turns"]:
        return {"content": script.answer(results)}
    calls = [
        {
            "index": index,
            "id": f"call_{key}",
            "type": "function",
            "function": {"name": "fetch", "arguments": json.dumps({"key": key})},
        }
        for index, key in enumerate(script.keys(turn, task["calls"]))
    ]
    return {"content": None, "tool_calls": calls}


async def clock_words(task: Json) -> AsyncIterator[Json]:
    """Each word is the time at which it was sent."""
    for _ in range(task["words"]):
        await asyncio.sleep(task["pause"])
        yield {"content": f"{time.time():.4f} "}


async def paced(text: str, seconds: float) -> AsyncIterator[Json]:
    """The text in pieces. A late piece does not delay the next, so the whole takes `seconds`."""
    began, count = time.monotonic(), round(seconds * _PIECES_A_SECOND)
    for piece in range(1, count + 1):
        await asyncio.sleep(began + seconds * piece / count - time.monotonic())
        yield {"content": text[len(text) * (piece - 1) // count : len(text) * piece // count]}


def chunk(*choices: Json, last: bytes = b"", **rest: object) -> bytes:
    body = {**_ENVELOPE, "object": "chat.completion.chunk", "choices": choices, **rest}
    event = b"data: %b\n\n%b" % (to_json(body), last)
    return b"%x\r\n%b\r\n" % (len(event), event)


async def respond(body: bytes, writer: asyncio.StreamWriter) -> None:
    request = from_json(body)
    task = task_in(request["messages"])
    live = task["kind"] == "words"
    message = {"role": "assistant"} | ({} if live else reply(request, task))
    finish = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
    read = len(body) // 4
    usage = {"prompt_tokens": read, "completion_tokens": 20, "total_tokens": read + 20}
    pieces = clock_words(task) if live else None
    if seconds := task.get("reply_seconds"):
        message["content"] = message["content"] or script.REMARK
        pieces = paced(message["content"], seconds)
    if not request.get("stream"):
        if seconds:
            await asyncio.sleep(seconds)
        whole = {"object": "chat.completion", "choices": [finish | {"message": message}]}
        data = to_json(_ENVELOPE | whole | {"usage": usage})
        writer.write(_OK + b"application/json\r\ncontent-length: %d\r\n\r\n%b" % (len(data), data))
        return
    unsent = _OK + b"text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
    if pieces:
        message.pop("content", None)
        async for delta in pieces:
            if writer.is_closing():
                return
            writer.write(unsent + chunk({"index": 0, "delta": delta}))
            unsent = b""
    unsent += chunk({"index": 0, "delta": message}) + chunk(finish | {"delta": {}})
    writer.write(unsent + chunk(usage=usage, last=b"data: [DONE]\n\n") + b"0\r\n\r\n")


async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while length := _LENGTH.search(await reader.readuntil(b"\r\n\r\n")):
                await respond(await reader.readexactly(int(length[1])), writer)
    finally:
        writer.close()


async def main() -> None:
    server = await asyncio.start_server(converse, "127.0.0.1", 0, limit=2**22, backlog=1024)
    print(json.dumps(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"), flush=True)
    # The input closes when the harness ends, however it ends.
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main())
