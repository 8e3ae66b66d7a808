"""The server's side of Anthropic's `/v1/messages`, for the scripted endpoint."""

from __future__ import annotations

from collections.abc import Iterator

from surefoot.records.base import Json, JsonObject, parse_json, to_text
from surefoot.records.messages import File, Image, Message, ToolCall
from surefoot.testing.wire import Answer


class Anthropic:
    @staticmethod
    def messages(body: JsonObject) -> list[Message]:
        """As the other APIs give them: the instructions first, and each result on its own."""
        messages = [Message(role="system", content=b["text"]) for b in _blocks(body.get("system"))]
        for item in body["messages"]:
            blocks = _blocks(item["content"])
            messages += _user_messages(blocks) if item["role"] == "user" else [_reply(blocks)]
        return messages

    @staticmethod
    def whole(answer: Answer) -> JsonObject:
        content: list[JsonObject] = [{"type": "text", "text": answer.text}] if answer.text else []
        for id_, call in answer.calls:
            (args,) = parse_json(call["arguments"]) or ({},)
            content.append({"type": "tool_use", "id": id_, "name": call["name"], "input": args})
        reason = "max_tokens" if answer.cut_off else "tool_use" if answer.calls else "end_turn"
        return {
            "id": "msg_scripted",
            "type": "message",
            "role": "assistant",
            "model": answer.model,
            "content": content,
            "stop_reason": reason,
            "stop_sequence": None,
            "usage": {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens},
        }

    @staticmethod
    def events(answer: Answer, *, by_word: bool) -> Iterator[str]:
        """One piece for each word or call, and a last one that ends the reply."""
        whole = Anthropic.whole(answer)
        held = _event("message_start", message=whole | {"content": [], "stop_reason": None})
        for index, block in enumerate(whole["content"]):
            if block["type"] == "text":
                empty = block | {"text": ""}
                deltas = [{"type": "text_delta", "text": it} for it in answer.pieces(by_word)]
            else:
                empty = block | {"input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": to_text(block["input"])}]
            held += _event("content_block_start", index=index, content_block=empty)
            for delta in deltas:
                yield held + _event("content_block_delta", index=index, delta=delta)
                held = ""
            held = _event("content_block_stop", index=index)
        ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        held += _event("message_delta", delta=ending, usage=whole["usage"])
        yield held + _event("message_stop")


def _event(kind: str, **fields: Json) -> str:
    return f"event: {kind}\ndata: {to_text({'type': kind, **fields})}\n\n"


def _blocks(content: str | list[JsonObject] | None) -> list[JsonObject]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _text(blocks: list[JsonObject]) -> str:
    return "".join(block["text"] for block in blocks if block["type"] == "text")


def _reply(blocks: list[JsonObject]) -> Message:
    calls = tuple(
        ToolCall(id=block["id"], name=block["name"], args=block["input"])
        for block in blocks
        if block["type"] == "tool_use"
    )
    return Message(role="assistant", content=_text(blocks), tool_calls=calls)


def _user_messages(blocks: list[JsonObject]) -> list[Message]:
    messages: list[Message] = []
    for block in blocks:
        if block["type"] == "text":
            messages.append(Message.user(block["text"]))
        elif block["type"] == "tool_result":
            parts = _blocks(block.get("content"))
            result = Message(role="tool", content=_text(parts), tool_call_id=block["tool_use_id"])
            messages.append(
                result.with_attachments([_attachment(p) for p in parts if "source" in p])
            )
        else:
            last = messages.pop() if messages and messages[-1].role == "user" else Message.user("")
            messages.append(last.with_attachments([*last.attachments, _attachment(block)]))
    return messages


def _attachment(block: JsonObject) -> Image | File:
    source, name = block["source"], block.get("title", "document")
    if source["type"] == "text":
        return File.from_bytes(source["data"].encode(), name)
    url = source.get("url") or f"data:{source['media_type']};base64,{source['data']}"
    return Image(url=url) if block["type"] == "image" else File(url=url, name=name)
