"""A reply from `/chat/completions`. A whole one is read as a stream of one chunk."""

from __future__ import annotations

from collections.abc import Callable

from surefoot.activities.llm import failures, lenient_json
from surefoot.activities.llm.prompt import Prompt
from surefoot.activities.llm.reply_builder import PartialCall, ReplyBuilder
from surefoot.records.base import Json, JsonObject, to_text
from surefoot.records.models import Finish

_FINISHES: dict[str, Finish] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "model_context_window_exceeded": "length",
    "content_filter": "refused",
    "sensitive": "refused",
}
_BROKEN = {"error", "network_error", "insufficient_system_resource", "abort"}
_SIGNATURES = ("extra_content", "thought_signature")
_GROWING = ("text", "summary")


class ChatReply(ReplyBuilder):
    def __init__(self, prompt: Prompt, on_text: Callable[[str], None] | None) -> None:
        super().__init__(prompt, on_text)
        self._latest: dict[int, PartialCall] = {}
        """By the index that its chunks have."""

    def read_whole(self, body: JsonObject) -> None:
        self._read(body, "message")
        self.read_end()

    def read_event(self, event: JsonObject) -> None:
        self._read(event, "delta")

    def read_end(self) -> None:
        if self.begun and self.finish is None:
            self.finish = "stop"

    def _read(self, body: JsonObject, part: str) -> None:
        usage = body.get("usage") or lenient_json.fields(body.get("x_groq")).get("usage")
        self.usage = lenient_json.fields(usage) or self.usage
        if error := body.get("error") or (body.get("object") == "error" and body):
            raise failures.from_body(error)
        choices = lenient_json.objects(body.get("choices"))
        choice = next((c for c in choices if len(choices) == 1 or not c.get("index")), {})
        if error := choice.get("error"):
            raise failures.from_body(error)
        if isinstance(message := choice.get(part), dict):
            self.begun = True
            self._read_content(message.get("content"))
            self._read_reasoning(message)
            self.refusal += lenient_json.text(message.get("refusal"))
            self.text.add(
                lenient_json.text(lenient_json.fields(message.get("audio")).get("transcript"))
            )
            self._read_calls(message, streamed=part == "delta")
        if reason := lenient_json.text(choice.get("finish_reason")).lower():
            self._read_finish(reason, lenient_json.text(choice.get("native_finish_reason")).lower())

    def _read_finish(self, reason: str, native: str) -> None:
        if "malformed_function_call" in reason + native:
            self.finish = "malformed"
        elif reason in _BROKEN:
            raise failures.Failure("unavailable", "gave up part way", detail=native or reason)
        elif self.finish in (None, "stop"):
            self.finish = _FINISHES.get(reason.partition(":")[0], "stop")

    def _read_content(self, content: Json) -> None:
        parts = [{"text": content}] if isinstance(content, str) else lenient_json.objects(content)
        for part in parts:
            text = lenient_json.text(part.get("text"))
            self.written += len(text.encode(errors="replace"))
            if part.get("type", "text") == "text":
                self.text.add(text)
            self.refusal += lenient_json.text(part.get("refusal"))
            # Mistral's reasoning.
            for thought in (
                lenient_json.objects(part.get("thinking")) if self.prompt.setup.tools else ()
            ):
                said = lenient_json.text(thought.get("text"))
                self.carried["thinking"] = self.carried.get("thinking", "") + said

    def _read_reasoning(self, message: JsonObject) -> None:
        # It goes back in the field that it came in: Ollama and vLLM read only `reasoning`.
        field = "reasoning_content" if message.get("reasoning_content") else "reasoning"
        reasoning = lenient_json.text(message.get(field))
        self.written += len(reasoning)
        # Endpoints need reasoning back only to go on with tools, and it would swell the history.
        if not self.prompt.setup.tools:
            return
        if reasoning and not (field == "reasoning" and message.get("reasoning_details")):
            kept = self.carried.setdefault("fields", {})
            kept[field] = kept.get(field, "") + reasoning
        for detail in lenient_json.objects(message.get("reasoning_details")):
            kept = self.carried.setdefault("fields", {})
            _add_detail(kept.setdefault("reasoning_details", []), detail)
        if signatures := _signatures(message):
            self.carried.setdefault("fields", {}).update(signatures)

    def _read_calls(self, message: JsonObject, *, streamed: bool) -> None:
        pieces = lenient_json.objects(message.get("tool_calls"))
        legacy = lenient_json.fields(message.get("function_call"))
        if not pieces and (legacy.get("name") or legacy.get("arguments")):
            pieces = [{"function": legacy}]
        for piece in pieces:
            function = lenient_json.fields(piece.get("function"))
            call_id, name = (
                lenient_json.text(piece.get("id")),
                lenient_json.text(function.get("name")),
            )
            arguments = function.get("arguments")
            index = lenient_json.count(piece.get("index"))
            call = self._continued(index, call_id, name, arguments) if streamed else None
            if call is None:
                if not (call_id or name or arguments):
                    continue
                self.calls.append(call := PartialCall())
            self._latest[index] = call
            call.id, call.name = call.id or call_id, call.name or name
            call.arguments += "" if arguments is None else to_text(arguments)
            call.carried |= _signatures(piece)

    def _continued(self, index: int, call_id: str, name: str, more: Json) -> PartialCall | None:
        """The call that a chunk goes on with. Neither its index nor its id can be relied on."""
        call = self._latest.get(index)
        if call is None:
            return self.calls[-1] if self.calls and not (call_id or name) else None
        if call_id and call.id and call_id != call.id:
            earlier = [other for other in self.calls if other.id == call_id]
            if not earlier:
                return None if name else call
            call = earlier[-1]
        if not name or not call.name:
            return call
        if name != call.name:
            return None
        # A name that comes again begins another call only once this one's arguments are whole.
        whole = isinstance(lenient_json.parsed(call.arguments), dict)
        echo = bool(call_id) and not more and call.id not in (c.id for c in self.calls[:-1])
        return None if whole and not echo else call


def _signatures(part: JsonObject) -> JsonObject:
    return {key: part[key] for key in _SIGNATURES if part.get(key)}


def _add_detail(details: list[JsonObject], piece: JsonObject) -> None:
    """OpenRouter streams a block of reasoning in pieces, and must get it back whole."""
    last = details[-1] if details else {}
    same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
    if not details or not same or "data" in piece or last.get("signature"):
        details.append(dict(piece))
        return
    for key, value in piece.items():
        if key in _GROWING:
            last[key] = lenient_json.text(last.get(key)) + lenient_json.text(value)
        elif value:
            last[key] = value
