"""The Chat Completions API. `chat_reply` reads its replies."""

from __future__ import annotations

from collections.abc import Callable

from pydantic_core import to_json

from surefoot.activities.llm.prompt import Prompt
from surefoot.activities.llm.providers.chat_reply import ChatReply
from surefoot.activities.llm.providers.openai_compatible import OpenAICompatible, as_text
from surefoot.activities.llm.reply_builder import ReplyBuilder
from surefoot.activities.llm.transcript import Entry
from surefoot.errors import ModelError
from surefoot.records.attachments import Attachment, Image
from surefoot.records.base import Json, JsonObject

# What Google documents for a call that Gemini did not make.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class ChatCompletions(OpenAICompatible):
    path = "/chat/completions"

    def build_request(self, prompt: Prompt) -> JsonObject:
        model = prompt.model
        body: JsonObject = {"model": model.name}
        if tools := prompt.tools():
            body["tools"] = [{"type": "function", "function": tool} for tool in tools]
        if prompt.output_mode == "json_object":
            body["response_format"] = {"type": "json_object"}
        elif prompt.output_mode != "prompt":
            body["response_format"] = {"type": "json_schema", "json_schema": prompt.output_format()}
        body["messages"] = [_message(entry, prompt) for entry in prompt.entries()]
        body[prompt.profile.limit_field] = prompt.limit
        if prompt.streamed:
            body["stream"] = True
            if prompt.profile.stream_options:
                body["stream_options"] = {"include_usage": True}
        if model.temperature is not None:
            body["temperature"] = model.temperature
        if model.reasoning_effort is not None:
            body["reasoning_effort"] = model.reasoning_effort
        return body

    def reply_builder(self, prompt: Prompt, on_text: Callable[[str], None] | None) -> ReplyBuilder:
        return ChatReply(prompt, on_text)


def _message(entry: Entry, prompt: Prompt) -> JsonObject:
    if entry.role == "tool":
        return {"role": "tool", "tool_call_id": entry.answers, "content": entry.text}
    if entry.role != "assistant":
        return {"role": entry.role, "content": _content(entry, prompt)}
    message: JsonObject = {"role": "assistant", "content": entry.text or None}
    if thinking := entry.carried.get("thinking"):
        thought = {"type": "thinking", "thinking": [{"type": "text", "text": thinking}]}
        said = [{"type": "text", "text": entry.text}] if entry.text else []
        message["content"] = [thought, *said]
    message |= entry.carried.get("fields", {})
    if entry.calls:
        message["tool_calls"] = _calls(entry, prompt)
    if prompt.profile.needs_reasoning and prompt.setup.tools:
        message.setdefault("reasoning_content", "")
    return message


def _content(entry: Entry, prompt: Prompt) -> Json:
    parts = [{"type": "text", "text": entry.text}] if entry.text else []
    parts += (_part(each, prompt) for each in entry.attachments)
    # Servers of text-only models may take nothing but a string.
    if all(part["type"] == "text" for part in parts):
        return "\n\n".join(part["text"] for part in parts)
    return parts


def _part(attached: Attachment, prompt: Prompt) -> JsonObject:
    if isinstance(attached, Image):
        return {"type": "image_url", "image_url": {"url": attached.url}}
    if attached.is_text:
        return {"type": "text", "text": as_text(attached)}
    if not attached.inline:
        raise ModelError(
            f"Model {prompt.model.name!r} uses Chat Completions, which cannot take a file by its "
            'URL. Download it and use File.from_bytes, or pass api="responses".',
            kind="bad_request",
        )
    return {"type": "file", "file": {"filename": attached.name, "file_data": attached.url}}


def _calls(entry: Entry, prompt: Prompt) -> Json:
    carried = entry.carried.get("calls", {})
    calls = [
        {
            "id": sent,
            "type": "function",
            "function": {
                "name": prompt.names.outward(call.name),
                "arguments": to_json(call.args).decode(),
            },
            **carried.get(call.id, {}),
        }
        for sent, call in entry.calls
    ]
    if prompt.profile.needs_signature and not (carried or entry.carried.get("fields")):
        calls[0]["extra_content"] = _NO_SIGNATURE
    return calls
