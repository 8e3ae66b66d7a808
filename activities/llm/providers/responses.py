"""OpenAI's Responses API.

Nothing is stored with the provider: a run must go on from its own history, on any model. So
reasoning comes back encrypted, is kept with its message, and is sent again on later turns.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from pydantic_core import to_json

from surefoot.activities.llm import failures, lenient_json
from surefoot.activities.llm.prompt import Prompt
from surefoot.activities.llm.providers.openai_compatible import OpenAICompatible, as_text
from surefoot.activities.llm.reply_builder import PartialCall, ReplyBuilder
from surefoot.activities.llm.transcript import Entry
from surefoot.records.attachments import Attachment, Image
from surefoot.records.base import JsonObject

_LOWEST_LIMIT = 16
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class Responses(OpenAICompatible):
    path = "/responses"

    def build_request(self, prompt: Prompt) -> JsonObject:
        model = prompt.model
        body: JsonObject = {"model": model.name, "store": False}
        if prompt.profile.takes_reasoning:
            body["include"] = ["reasoning.encrypted_content"]
        if tools := prompt.tools():
            # This API is strict unless told otherwise, which would make every argument required.
            body["tools"] = [{"type": "function", **tool, "strict": False} for tool in tools]
        if prompt.output_mode == "json_object":
            body["text"] = {"format": {"type": "json_object"}}
        elif prompt.output_mode != "prompt":
            body["text"] = {"format": {"type": "json_schema", **prompt.output_format()}}
        body["input"] = [item for entry in prompt.entries() for item in _items(entry, prompt)]
        body["max_output_tokens"] = max(prompt.limit, _LOWEST_LIMIT)
        if prompt.streamed:
            body["stream"] = True
        if model.temperature is not None:
            body["temperature"] = model.temperature
        if model.reasoning_effort is not None:
            body["reasoning"] = {"effort": model.reasoning_effort}
        return body

    def reply_builder(self, prompt: Prompt, on_text: Callable[[str], None] | None) -> ReplyBuilder:
        return ResponsesReply(prompt, on_text)


def _items(entry: Entry, prompt: Prompt) -> Iterator[JsonObject]:
    if entry.role == "tool":
        yield {"type": "function_call_output", "call_id": entry.answers, "output": entry.text}
    elif entry.role == "assistant":
        yield from _reply_items(entry, prompt)
    elif entry.attachments:
        text = {"type": "input_text", "text": entry.text}
        yield {"role": entry.role, "content": [text, *map(_part, entry.attachments)]}
    else:
        yield {"role": entry.role, "content": entry.text}


def _part(attached: Attachment) -> JsonObject:
    if isinstance(attached, Image):
        return {"type": "input_image", "image_url": attached.url, "detail": "auto"}
    if attached.is_text:
        return {"type": "input_text", "text": as_text(attached)}
    if attached.inline:
        return {"type": "input_file", "filename": attached.name, "file_data": attached.url}
    return {"type": "input_file", "file_url": attached.url}


def _reply_items(entry: Entry, prompt: Prompt) -> Iterator[JsonObject]:
    """Each reasoning item goes back before the text or the call that it led to."""
    yield from entry.carried.get("reasoning", ())
    if entry.text:
        phase = {"phase": entry.carried["phase"]} if "phase" in entry.carried else {}
        yield {"role": "assistant", "content": entry.text, **phase}
    for sent, call in entry.calls:
        yield from entry.carried.get("calls", {}).get(call.id, {}).get("reasoning", ())
        name, arguments = prompt.names.outward(call.name), to_json(call.args).decode()
        yield {"type": "function_call", "call_id": sent, "name": name, "arguments": arguments}


class ResponsesReply(ReplyBuilder):
    def __init__(self, prompt: Prompt, on_text: Callable[[str], None] | None) -> None:
        super().__init__(prompt, on_text)
        self._text_streamed = False
        self._in_commentary = False
        self._done: list[JsonObject] = []

    def read_event(self, event: JsonObject) -> None:
        kind = event.get("type")
        if kind == "error" or event.get("error"):
            raise failures.from_body(event.get("error") or event)
        self.begun = True
        if kind == "response.output_item.added":
            self._in_commentary = _is_commentary(lenient_json.fields(event.get("item")))
        elif kind == "response.output_text.delta" and not self._in_commentary:
            self._text_streamed = True
            self.text.add(lenient_json.text(event.get("delta")))
        elif kind == "response.output_item.done":
            self._done.append(lenient_json.fields(event.get("item")))
        elif kind in _LAST_EVENTS:
            self.read_whole(lenient_json.fields(event.get("response")))

    def read_whole(self, body: JsonObject) -> None:
        self.usage = lenient_json.fields(body.get("usage"))
        status = body.get("status") or "completed"
        if body.get("error") or status not in ("completed", "incomplete"):
            raise failures.from_body(body.get("error") or f"The response is {status}.")
        items = lenient_json.objects(body.get("output")) or self._done
        if not items and "output" not in body:
            return
        self._read_items(items)
        reason = lenient_json.fields(body.get("incomplete_details")).get("reason")
        # llama.cpp says "completed" even of a reply that the limit cut off.
        if status == "completed" and self.usage.get("output_tokens") != self.prompt.limit:
            self.finish = "stop"
        else:
            self.finish = "refused" if reason == "content_filter" else "length"

    def _read_items(self, items: list[JsonObject]) -> None:
        reasoning: list[JsonObject] = []
        # Commentary says what the model is about to do. Without a call, it would be the output.
        calls = any(item.get("type") == "function_call" for item in items)
        for item in items:
            if item.get("type") == "reasoning" and item.get("encrypted_content"):
                kept = {
                    key: item[key] for key in ("type", "id", "encrypted_content") if key in item
                }
                reasoning.append(kept | {"summary": item.get("summary") or []})
            elif item.get("type") == "function_call":
                call_id, name = (
                    lenient_json.text(item.get("call_id")),
                    lenient_json.text(item.get("name")),
                )
                carried = {"reasoning": reasoning} if reasoning else {}
                self.calls.append(PartialCall(call_id, name, item.get("arguments"), carried))
                reasoning = []
            elif item.get("type") == "message":
                said = "".join(lenient_json.text(part.get("text")) for part in _parts(item))
                if said and _is_commentary(item) and not calls:
                    reasoning.append({"role": "assistant", "content": said, "phase": "commentary"})
                else:
                    self._read_message(item)
                if reasoning:
                    self.carried.setdefault("reasoning", []).extend(reasoning)
                reasoning = []

    def _read_message(self, item: JsonObject) -> None:
        if phase := lenient_json.text(item.get("phase")):
            self.carried["phase"] = phase
        for part in _parts(item):
            text = lenient_json.text(part.get("text"))
            self.written += len(text.encode(errors="replace"))
            self.refusal += lenient_json.text(part.get("refusal"))
            if not self._text_streamed:
                self.text.add(text)


def _is_commentary(item: JsonObject) -> bool:
    return item.get("phase") == "commentary"


def _parts(item: JsonObject) -> list[JsonObject]:
    return lenient_json.objects(item.get("content"))
