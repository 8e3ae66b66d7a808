"""A reply from `/v1/messages`. A whole one is read as a stream whose blocks come complete."""

from __future__ import annotations

from collections.abc import Callable

from surefoot.activities.llm import failures, lenient_json
from surefoot.activities.llm.prompt import Prompt
from surefoot.activities.llm.reply_builder import PartialCall, ReplyBuilder
from surefoot.records.base import Json, JsonObject
from surefoot.records.models import Finish

_FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refused",
}
_GROWING = ("thinking", "signature", "content")
_PARAGRAPH = "\n\n"


class AnthropicReply(ReplyBuilder):
    """Thinking, and the work of tools that Anthropic runs, must go back as they came.

    So a reply with any carries its `blocks`, where text and calls only have their places marked.
    """

    def __init__(self, prompt: Prompt, on_text: Callable[[str], None] | None) -> None:
        super().__init__(prompt, on_text)
        self._layout: list[JsonObject] = []
        self._open: dict[int, JsonObject] = {}
        """By index: the blocks that are not text."""
        self._inputs: dict[int, str] = {}
        """By index: the JSON that has been streamed for a call."""
        self._length = 0
        self._counts: JsonObject = {}

    def read_whole(self, body: JsonObject) -> None:
        if error := body.get("error"):
            raise failures.from_body(error)
        if not isinstance(body.get("content"), list):
            return
        self.begun = True
        for index, block in enumerate(lenient_json.objects(body["content"])):
            self._start(index, block)
        self._count(body.get("usage"))
        self._stop(body)

    def read_event(self, event: JsonObject) -> None:
        index, delta = (
            lenient_json.count(event.get("index")),
            lenient_json.fields(event.get("delta")),
        )
        match event.get("type"):
            case "error":
                raise failures.from_body(event.get("error") or event)
            case "message_start":
                self.begun = True
                usage = lenient_json.fields(lenient_json.fields(event.get("message")).get("usage"))
                self._count(usage | {"output_tokens": None})
            case "content_block_start":
                self._start(index, lenient_json.fields(event.get("content_block")))
            case "content_block_delta":
                self._grow(index, delta)
            case "message_delta":
                self._count(event.get("usage"))
                if delta.get("stop_reason") and self.finish is None:
                    self._stop(delta)

    def _start(self, index: int, block: JsonObject) -> None:
        if block.get("type") == "text":
            self._say(lenient_json.text(block.get("text")))
        elif block.get("type"):
            self._open[index] = dict(block)
            self._layout.append(self._open[index])

    def _grow(self, index: int, delta: JsonObject) -> None:
        if delta.get("type") == "text_delta":
            self._say(lenient_json.text(delta.get("text")))
        elif block := self._open.get(index):
            if piece := lenient_json.text(delta.get("partial_json")):
                self._inputs[index] = self._inputs.get(index, "") + piece
                self.written += len(piece)
            for key in _GROWING:
                if piece := lenient_json.text(delta.get(key)):
                    block[key] = lenient_json.text(block.get(key)) + piece
            self.written += len(lenient_json.text(delta.get("thinking")))

    def _say(self, text: str) -> None:
        """Citations split a sentence into blocks. Only another kind of block ends a paragraph."""
        if not text:
            return
        if not self._layout or self._layout[-1]["type"] != "text":
            if self._length:
                self.text.add(_PARAGRAPH)
                self._length += len(_PARAGRAPH)
            self._layout.append({"type": "text", "start": self._length})
        self.text.add(text)
        self._length += len(text)
        self.written += len(text.encode(errors="replace"))

    def _stop(self, ending: JsonObject) -> None:
        reason = lenient_json.text(ending.get("stop_reason"))
        if reason == "pause_turn":
            raise failures.Failure(
                "invalid_output",
                "paused its turn in a tool that Anthropic runs",
                fix="Surefoot does not resume such a turn. Lower that tool's max_uses.",
            )
        self.finish = _FINISHES.get(reason, "stop")
        if self.finish == "refused":
            details = lenient_json.fields(ending.get("stop_details"))
            self.refusal = lenient_json.text(details.get("explanation"))
        for index, block in self._open.items():
            if block["type"] == "tool_use":
                id_, name = lenient_json.text(block.get("id")), lenient_json.text(block.get("name"))
                self.calls.append(
                    PartialCall(id_, name, self._inputs.get(index, block.get("input")))
                )
            elif index in self._inputs:
                block["input"] = lenient_json.parsed(self._inputs[index]) or {}
        if reason == "schema_enforcement_failed" and self.calls:
            self.finish = "malformed"
        if any(block["type"] != "tool_use" for block in self._open.values()):
            self.carried["blocks"] = [
                {"type": "tool_use"} if block["type"] == "tool_use" else block
                for block in self._layout
            ]

    def _count(self, usage: Json) -> None:
        """Later counts replace earlier ones. This API leaves the cache out of `input_tokens`."""
        counts = self._counts
        counts |= {key: n for key, n in lenient_json.fields(usage).items() if n is not None}
        read = lenient_json.count(counts.get("cache_read_input_tokens"))
        written = lenient_json.count(counts.get("cache_creation_input_tokens"))
        lasting = lenient_json.fields(counts.get("cache_creation"))
        output = lenient_json.fields(counts.get("output_tokens_details"))
        self.usage = {
            "input_tokens": lenient_json.count(counts.get("input_tokens")) + read + written,
            "output_tokens": counts.get("output_tokens"),
            "input_tokens_details": {
                "cached_tokens": read,
                "cache_write_tokens": written,
                "cache_write_1h_tokens": lasting.get("ephemeral_1h_input_tokens"),
            },
            "output_tokens_details": {"reasoning_tokens": output.get("thinking_tokens")},
        }
