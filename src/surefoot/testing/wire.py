"""The server's side of `/chat/completions` and `/responses`, for the scripted endpoint."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from surefoot.records.base import Json, JsonObject, to_text
from surefoot.records.messages import File, Image, Message, ToolCall

_BYTES_PER_TOKEN = 4
_LIMITS = ("max_completion_tokens", "max_tokens", "max_output_tokens")


def messages_in(body: JsonObject) -> list[Message]:
    messages: list[Message] = []
    for item in body.get("messages") or body.get("input") or ():
        if "role" in item:
            messages.append(_message(item))
        elif item["type"] == "function_call_output":
            messages.append(
                Message(role="tool", content=item["output"], tool_call_id=item["call_id"])
            )
        elif item["type"] == "function_call":
            replying = messages and messages[-1].role == "assistant"
            reply = messages.pop() if replying else Message(role="assistant")
            calls = (*reply.tool_calls, _call(item["call_id"], item))
            messages.append(reply.model_copy(update={"tool_calls": calls}))
    return messages


def _message(item: JsonObject) -> Message:
    content, attached = item.get("content") or "", []
    if isinstance(content, list):
        attached = [_attachment(part) for part in content if "text" not in part]
        content = "".join(part.get("text", "") for part in content)
    return Message(
        role="system" if item["role"] == "developer" else item["role"],
        content=content,
        tool_calls=tuple(_call(c["id"], c["function"]) for c in item.get("tool_calls") or ()),
        tool_call_id=item.get("tool_call_id"),
    ).with_attachments(attached)


def _attachment(part: JsonObject) -> Image | File:
    if url := part.get("image_url"):
        return Image(url=url if isinstance(url, str) else url["url"])
    file = part.get("file", part)
    if "file_url" in file:
        return File(url=file["file_url"])
    return File(url=file["file_data"], name=file["filename"])


def _call(call_id: str, function: JsonObject) -> ToolCall:
    return ToolCall(id=call_id, name=function["name"], args=json.loads(function["arguments"]))


@dataclass(frozen=True)
class Answer:
    """A reply, cut to the length that its request allows."""

    model: str
    text: str
    calls: list[tuple[str, JsonObject]]
    cut_off: bool
    input_tokens: int
    output_tokens: int

    @classmethod
    def of(cls, message: Message, body: JsonObject, *, size: int, number: int) -> Answer:
        limit = next((body[key] for key in _LIMITS if body.get(key)), 2**40) * _BYTES_PER_TOKEN
        text = message.content.encode()[:limit].decode(errors="ignore")
        used, calls = len(message.content.encode()), []
        for position, call in enumerate(message.tool_calls):
            name, arguments = call.name, to_text(call.args).encode()
            used += len(name)
            if used <= limit:
                kept = arguments[: limit - used].decode(errors="ignore")
                call_id = call.id or f"call_{number}_{position}"
                calls.append((call_id, {"name": name, "arguments": kept}))
            used += len(arguments)
        model = body.get("model", "scripted")
        return cls(model, text, calls, used > limit, _tokens(size), _tokens(min(used, limit)))

    def pieces(self, by_word: bool) -> list[str]:
        return re.findall(r"\S+\s*|\s+" if by_word else r"(?s).+", self.text)


def _tokens(size: int) -> int:
    return max(-(-size // _BYTES_PER_TOKEN), 1)


def _event(data: Json) -> str:
    return f"data: {to_text(data)}\n\n"


class Chat:
    messages = staticmethod(messages_in)

    @staticmethod
    def whole(answer: Answer) -> JsonObject:
        message: JsonObject = {"role": "assistant", "content": answer.text}
        if answer.calls:
            calls = [{"id": id_, "type": "function", "function": f} for id_, f in answer.calls]
            message |= {"content": answer.text or None, "tool_calls": calls}
        finish = "length" if answer.cut_off else "tool_calls" if answer.calls else "stop"
        return {
            "id": "chatcmpl-scripted",
            "object": "chat.completion",
            "created": 0,
            "model": answer.model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {
                "prompt_tokens": answer.input_tokens,
                "completion_tokens": answer.output_tokens,
                "total_tokens": answer.input_tokens + answer.output_tokens,
            },
        }

    @staticmethod
    def events(answer: Answer, *, by_word: bool) -> Iterator[str]:
        whole = Chat.whole(answer)
        (choice,), usage = whole.pop("choices"), whole.pop("usage")
        envelope = whole | {"object": "chat.completion.chunk"}

        def chunk(delta: JsonObject, finish: str | None = None) -> str:
            choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
            return _event(envelope | {"choices": choices})

        for piece in answer.pieces(by_word):
            yield chunk({"role": "assistant", "content": piece})
        for index, call in enumerate(choice["message"].get("tool_calls", ())):
            yield chunk({"role": "assistant", "tool_calls": [{"index": index, **call}]})
        last = _event(envelope | {"choices": [], "usage": usage})
        yield chunk({}, choice["finish_reason"]) + last + _event("[DONE]")


class Responses:
    messages = staticmethod(messages_in)

    @staticmethod
    def whole(answer: Answer) -> JsonObject:
        status = "incomplete" if answer.cut_off else "completed"
        content = [{"type": "output_text", "text": answer.text, "annotations": []}]
        message = {"type": "message", "id": "msg", "role": "assistant", "status": status}
        calls = [{"type": "function_call", "call_id": id_, **f} for id_, f in answer.calls]
        return {
            "id": "resp_scripted",
            "object": "response",
            "created_at": 0,
            "model": answer.model,
            "status": status,
            "incomplete_details": {"reason": "max_output_tokens"} if answer.cut_off else None,
            "output": [{**message, "content": content}, *calls] if answer.text else calls,
            "usage": {
                "input_tokens": answer.input_tokens,
                "output_tokens": answer.output_tokens,
                "total_tokens": answer.input_tokens + answer.output_tokens,
            },
        }

    @staticmethod
    def events(answer: Answer, *, by_word: bool) -> Iterator[str]:
        for piece in answer.pieces(by_word):
            yield _event({"type": "response.output_text.delta", "item_id": "msg", "delta": piece})
        response = Responses.whole(answer)
        yield _event({"type": f"response.{response['status']}", "response": response})
