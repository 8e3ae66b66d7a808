"""A reply as it arrives, in any wire format, and the `Completion` that it makes."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from surefoot.activities.llm import lenient_json
from surefoot.activities.llm.arguments import read_arguments
from surefoot.activities.llm.failures import Failure
from surefoot.activities.llm.names import PLAIN_CALL_ID, fresh_call_id
from surefoot.activities.llm.prompt import Prompt
from surefoot.activities.llm.reasoning_filter import ReasoningFilter, mended
from surefoot.records.base import Json, JsonObject, to_text, valid_text
from surefoot.records.messages import Message, ToolCall
from surefoot.records.models import Completion, Finish, Usage
from surefoot.records.numbers import is_long_number
from surefoot.records.tokens import text_tokens

_SMALLEST_WINDOW = 4_096
_MOST_OVERESTIMATE = 3


@dataclass
class PartialCall:
    id: str = ""
    name: str = ""
    arguments: Json = ""
    carried: JsonObject = field(default_factory=dict)


class ReplyBuilder(ABC):
    def __init__(self, prompt: Prompt, on_text: Callable[[str], None] | None) -> None:
        self.prompt = prompt
        self.text = ReasoningFilter(on_text)
        self.calls: list[PartialCall] = []
        self.refusal = ""
        self.carried: JsonObject = {}
        """What the model needs back on later turns."""
        self.usage: JsonObject = {}
        self.written = 0
        """An estimate of the output's bytes, reasoning included."""
        self.begun = False
        self.finish: Finish | None = None
        """`None` until the endpoint says that the reply is whole."""

    @abstractmethod
    def read_whole(self, body: JsonObject) -> None:
        """Take a reply that was not streamed."""

    @abstractmethod
    def read_event(self, event: JsonObject) -> None:
        """Take the next event of a stream."""

    def read_end(self) -> None:  # noqa: B027
        """Take the marker that a stream ended in good order."""

    def check_prompt_was_read(self) -> None:
        """Raises if a server that cuts long prompts in silence counted far too few tokens."""
        prompt, read = self.prompt, _first(self.usage, "prompt_tokens", "input_tokens")
        if not (prompt.profile.cuts_prompts and read) or any(
            m.attachments for m in prompt.messages
        ):
            return
        if prompt.input_tokens > max(_SMALLEST_WINDOW, read * _MOST_OVERESTIMATE):
            raise Failure(
                "context_length",
                f"read only {read:,} tokens of a prompt of about {prompt.input_tokens:,}",
                fix="Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, and set the Model's "
                "context_window= to the same number.",
            )

    def completion(self, attempts: int) -> Completion:
        finish = "refused" if self.refusal else self.finish or "stop"
        text = self.text.close()
        calls: tuple[ToolCall, ...] = ()
        if finish == "malformed":
            text = "The endpoint could not read the tool call."
        elif finish == "refused":
            text = mended(self.refusal) or "The endpoint's content filter stopped the reply."
        else:
            calls = self._tool_calls(cut_off=finish == "length")
        message = Message(
            role="assistant", content=text, tool_calls=calls, provider=self._provider(calls)
        )
        return self._completion(message, finish, attempts)

    def thrown_away(self, why: str, attempts: int) -> Completion:
        """The completion of a reply that the endpoint found malformed and withheld."""
        self.written += len(why)
        return self._completion(Message.assistant(why), "malformed", attempts)

    def wasted(self) -> Usage:
        """What a reply that never became whole has cost. It is no turn."""
        return self._usage().model_copy(update={"turns": 0})

    def _completion(self, message: Message, finish: Finish, attempts: int) -> Completion:
        name = self.prompt.model.name
        usage = self._usage()
        return Completion(
            message=message, usage=usage, model=name, finish=finish, attempts=attempts
        )

    def _tool_calls(self, *, cut_off: bool) -> tuple[ToolCall, ...]:
        calls, taken = [], set[str]()
        for call in self.calls:
            call_id = valid_text(call.id)
            if not call_id.strip() or call_id in taken:
                call_id = fresh_call_id(f"{len(self.prompt.messages)}.{len(taken)}", taken)
            taken.add(call_id)
            given = mended(call.arguments) if isinstance(call.arguments, str) else call.arguments
            args, problem = read_arguments(given, cut_off=cut_off and call is self.calls[-1])
            name = self.prompt.names.inward(valid_text(call.name).strip())
            calls.append(ToolCall(id=call_id, name=name, args=args, problem=problem))
        return tuple(calls)

    def _provider(self, calls: tuple[ToolCall, ...]) -> JsonObject:
        provider = dict(self.carried)
        pairs = zip(calls, self.calls, strict=False)
        if by_call := {call.id: partial.carried for call, partial in pairs if partial.carried}:
            provider["calls"] = by_call
        # An odd id may mean something to its endpoint, which then needs it back as it is.
        if provider or not all(PLAIN_CALL_ID.fullmatch(call.id) for call in calls):
            with suppress(ValueError):
                return {"author": self.prompt.author, **lenient_json.storable(provider)}
        return {}

    def _usage(self) -> Usage:
        given = self.usage
        read = lenient_json.fields(
            given.get("prompt_tokens_details") or given.get("input_tokens_details")
        )
        wrote = given.get("completion_tokens_details") or given.get("output_tokens_details")
        inputs = _first(given, "prompt_tokens", "input_tokens")
        outputs = _first(given, "completion_tokens", "output_tokens")
        # Gemini and xAI bill reasoning as output, but count it only in the total.
        unlisted = max(_first(given, "total_tokens") - inputs - outputs, 0) if inputs else 0
        outputs += unlisted
        estimated = not (inputs and outputs)
        inputs = inputs or max(self.prompt.input_tokens, 1)
        outputs = outputs or max(min(self._output_estimate(), self.prompt.limit), 1)
        cached = _first(read, "cached_tokens") or _first(
            given, "prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens"
        )
        cached = min(cached, inputs)
        cache_written = min(_first(read, "cache_write_tokens"), inputs - cached)
        for_an_hour = min(_first(read, "cache_write_1h_tokens"), cache_written)
        return Usage(
            turns=1,
            input_tokens=inputs,
            output_tokens=outputs,
            cached_tokens=cached,
            reasoning_tokens=min(
                _first(lenient_json.fields(wrote), "reasoning_tokens") or unlisted, outputs
            ),
            cost_usd=self._cost(
                inputs, outputs, cached=cached, cache_written=cache_written, for_an_hour=for_an_hour
            ),
            estimated=estimated,
        )

    def _output_estimate(self) -> int:
        calls = "".join(call.name + to_text(call.arguments) for call in self.calls)
        return text_tokens("." * self.written + valid_text(calls))

    def _cost(self, inputs: int, outputs: int, **cache: int) -> float | None:
        if price := self.prompt.model.price:
            return price.cost(inputs, outputs, **cache)
        billed = self.usage.get("cost") if self.prompt.profile.reports_cost else None
        billed = float(str(billed)) if is_long_number(billed) else billed
        return billed if isinstance(billed, int | float) and 0 <= billed < math.inf else None


def _first(counts: JsonObject, *names: str) -> int:
    return next(filter(None, (lenient_json.count(counts.get(name)) for name in names)), 0)
