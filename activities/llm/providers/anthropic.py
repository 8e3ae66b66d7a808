"""Anthropic's Messages API. `anthropic_reply` reads its replies."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

from surefoot.activities.llm import failures
from surefoot.activities.llm.address import Service
from surefoot.activities.llm.failures import Failure
from surefoot.activities.llm.profiles import ANTHROPIC_URL, anthropic_profile_of
from surefoot.activities.llm.prompt import Prompt
from surefoot.activities.llm.providers.anthropic_reply import AnthropicReply
from surefoot.activities.llm.providers.base import Provider, Send
from surefoot.activities.llm.reply_builder import ReplyBuilder
from surefoot.activities.llm.transcript import GO_ON, Entry
from surefoot.records.attachments import Attachment, Image
from surefoot.records.base import JsonObject

if TYPE_CHECKING:
    import httpx2

_CACHE = {"type": "ephemeral"}


class Anthropic(Provider):
    service = Service(
        url=ANTHROPIC_URL,
        url_env="ANTHROPIC_BASE_URL",
        key_env="ANTHROPIC_API_KEY",
        paths=("/messages", "/v1"),
        profile=anthropic_profile_of,
    )
    path = "/v1/messages"
    extra = "anthropic"

    def build_request(self, prompt: Prompt) -> JsonObject:
        model, entries = prompt.model, prompt.entries()
        body: JsonObject = {"model": model.name, "max_tokens": prompt.limit}
        if tools := [_tool(**tool) for tool in prompt.tools()]:
            body["tools"] = tools
        opening = list(takewhile(lambda entry: entry.role == "system", entries))
        if system := [block for entry in opening for block in _text(entry.text)]:
            body["system"] = system
        body["messages"] = _messages(entries[len(opening) :], prompt)
        if prompt.profile.caches and (cache := model.extra_body.get("cache_control", _CACHE)):
            # The first mark moves along with the conversation. The second serves other runs too.
            body["cache_control"] = cache
            if shared := system or tools:
                shared[-1]["cache_control"] = cache
        if config := _output_config(prompt):
            body["output_config"] = config
        if model.reasoning_effort is not None:
            body["thinking"] = {"type": "adaptive"}
        if model.temperature is not None:
            body["temperature"] = model.temperature
        if prompt.streamed:
            body["stream"] = True
        return body

    def reply_builder(self, prompt: Prompt, on_text: Callable[[str], None] | None) -> ReplyBuilder:
        return AnthropicReply(prompt, on_text)

    def classify_error(self, status: int, body: str, headers: Mapping[str, str]) -> Failure:
        return failures.from_response(status, body, headers)

    def connect(self, http: httpx2.AsyncClient) -> Send:
        from surefoot.activities.llm.providers.anthropic_client import Clients

        return Clients(http).send


def _tool(name: str, description: str, parameters: JsonObject) -> JsonObject:
    return {"name": name, "description": description, "input_schema": parameters}


def _output_config(prompt: Prompt) -> JsonObject:
    config: JsonObject = {}
    if prompt.model.reasoning_effort is not None:
        config["effort"] = prompt.model.reasoning_effort
    # The API takes only a strict schema. Any other is left to the instructions.
    if prompt.output_mode == "strict" and (form := prompt.output_format())["strict"]:
        config["format"] = {"type": "json_schema", "schema": form["schema"]}
    return config


def _messages(entries: Sequence[Entry], prompt: Prompt) -> list[JsonObject]:
    """The user speaks last, and a turn's results are one message of the user's."""
    messages: list[JsonObject] = []
    for entry in entries:
        role = "assistant" if entry.role == "assistant" else "user"
        blocks = list(_reply(entry, prompt)) if role == "assistant" else _said(entry)
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})
    if not messages or messages[-1]["role"] != "user":
        messages.append({"role": "user", "content": _text(GO_ON)})
    return messages


def _said(entry: Entry) -> list[JsonObject]:
    blocks = [*_text(entry.text), *map(_attachment, entry.attachments)]
    if entry.role != "tool":
        return blocks
    content = {"content": blocks} if blocks else {}
    return [{"type": "tool_result", "tool_use_id": entry.answers, **content}]


def _text(text: str) -> list[JsonObject]:
    """The API refuses a blank block."""
    return [{"type": "text", "text": text}] if text.strip() else []


def _attachment(attached: Attachment) -> JsonObject:
    source = {"type": "url", "url": attached.url}
    if inline := attached.inline:
        source = {"type": "base64", "media_type": inline[0], "data": inline[1]}
    if isinstance(attached, Image):
        return {"type": "image", "source": source}
    if attached.is_text:
        source |= {"type": "text", "data": attached.text}
    return {"type": "document", "source": source, "title": attached.name}


def _reply(entry: Entry, prompt: Prompt) -> Iterator[JsonObject]:
    """A reply's blocks in the order in which they came, which signed thinking depends on."""
    layout = entry.carried.get("blocks", ())
    calls = (
        {"type": "tool_use", "id": id_, "name": prompt.names.outward(call.name), "input": call.args}
        for id_, call in entry.calls
    )
    starts = [block["start"] for block in layout if block["type"] == "text"] or [0]
    texts = (entry.text[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True))
    for block in layout:
        if block["type"] == "text":
            yield from _text(next(texts))
        elif block["type"] != "tool_use":
            yield block
        elif call := next(calls, None):
            yield call
    yield from _text("".join(texts))
    yield from calls
