"""Surefoot's records as attributes of OpenTelemetry's GenAI conventions."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from surefoot.activities.llm.providers import PROVIDERS
from surefoot.records.base import Json, to_text
from surefoot.records.excerpts import excerpt
from surefoot.records.messages import Message
from surefoot.records.models import Completion, Model, Setup, Usage

Attributes = dict[str, Any]

_PROVIDERS = {
    r"azure\.(com|us|cn)": "azure.ai.openai",
    r"generativelanguage\.googleapis\.com": "gcp.gemini",
    r"anthropic\.com": "anthropic",
    r"deepseek\.com": "deepseek",
    r"groq\.com": "groq",
    r"mistral\.ai": "mistral_ai",
    r"perplexity\.ai": "perplexity",
    r"x\.ai": "x_ai",
}
_FINISHES = {"refused": "content_filter", "malformed": "error"}
_LONGEST_TEXT = 8_000
_LONGEST_PROMPT = 64_000


def wants_content() -> bool:
    said = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
    return said.strip().lower() in ("true", "span_only", "span_and_event")


def model_call(model: Model, completion: Completion | None) -> Attributes:
    """What spans and metrics share. A server that is not known counts as the API it speaks."""
    answered = completion.model if completion else None
    asked = next((each for each in (model, *model.fallback) if each.name == answered), model)
    service = PROVIDERS[asked.api].service
    url = urlsplit(asked.base_url or os.environ.get(service.url_env) or service.url)
    known = (
        p for host, p in _PROVIDERS.items() if re.search(rf"(^|\.){host}$", url.hostname or "")
    )
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": next(known, "anthropic" if asked.api == "anthropic" else "openai"),
        "gen_ai.request.model": model.name,
        "gen_ai.response.model": answered,
        "server.address": url.hostname,
        "server.port": url.port or (443 if url.scheme == "https" else 80),
    }


def exchange(setup: Setup, completion: Completion | None) -> Attributes:
    return {
        "gen_ai.request.temperature": setup.model.temperature,
        "gen_ai.output.type": "json" if setup.output_schema else "text",
        "gen_ai.response.finish_reasons": [_finish(completion)] if completion else None,
        "surefoot.attempts": completion.attempts if completion else None,
    }


def usage(used: Usage) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": used.input_tokens,
        "gen_ai.usage.output_tokens": used.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": used.cached_tokens or None,
        "gen_ai.usage.reasoning.output_tokens": used.reasoning_tokens or None,
        "surefoot.usage.cost_usd": used.cost_usd,
        "surefoot.usage.estimated": used.estimated or None,
    }


def invocation(name: str, *, is_flow: bool) -> tuple[str, Attributes]:
    operation, kind = ("invoke_workflow", "workflow") if is_flow else ("invoke_agent", "agent")
    return f"{operation} {name}", {"gen_ai.operation.name": operation, f"gen_ai.{kind}.name": name}


def execution(tool: str) -> tuple[str, Attributes]:
    return f"execute_tool {tool}", {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool,
        "gen_ai.tool.type": "function",
    }


def text(value: Json) -> str | None:
    return None if value is None else excerpt(to_text(value), _LONGEST_TEXT)


def conversation(
    instructions: str, messages: Sequence[Message], completion: Completion | None
) -> Attributes:
    """The newest messages that fit: whole prompts would grow with the square of the turns."""
    shown: list[Json] = []
    room = _LONGEST_PROMPT
    for message in reversed(messages):
        if message.role != "custom" or message.content:
            shown.append(_message(message))
            if (room := room - len(to_text(shown[-1]))) < 0:
                break
    reply = completion and _message(completion.message) | {"finish_reason": _finish(completion)}
    return {
        "gen_ai.system_instructions": to_text([_part(instructions)]) if instructions else None,
        "gen_ai.input.messages": to_text(shown[::-1]),
        "gen_ai.output.messages": to_text([reply]) if reply else None,
    }


def arguments_and_result(args: Json, result: Json) -> Attributes:
    return {"gen_ai.tool.call.arguments": text(args), "gen_ai.tool.call.result": text(result)}


def task_and_output(task: Json, output: Json) -> Attributes:
    reply = {"role": "assistant", "parts": [_part(output)], "finish_reason": "stop"}
    return {
        "gen_ai.input.messages": to_text([{"role": "user", "parts": [_part(task)]}]),
        "gen_ai.output.messages": None if output is None else to_text([reply]),
    }


def _message(message: Message) -> Attributes:
    if message.role == "tool":
        response = {"id": message.tool_call_id, "response": text(message.content)}
        return {"role": "tool", "parts": [{"type": "tool_call_response", **response}]}
    parts = [_part(message.content)] if message.content else []
    for call in message.tool_calls:
        args = call.args if len(to_text(call.args)) <= _LONGEST_TEXT else text(call.args)
        parts.append({"type": "tool_call", "id": call.id, "name": call.name, "arguments": args})
    return {"role": "user" if message.role == "custom" else message.role, "parts": parts}


def _part(content: Json) -> Attributes:
    return {"type": "text", "content": text(content) or ""}


def _finish(completion: Completion) -> str:
    if completion.finish == "stop" and completion.message.tool_calls:
        return "tool_call"
    return _FINISHES.get(completion.finish, completion.finish)
