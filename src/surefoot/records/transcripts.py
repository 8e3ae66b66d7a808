"""Whole transcripts: importing one, and closing one that was cut short."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from surefoot.errors import UsageError
from surefoot.records.attachments import Attachment
from surefoot.records.base import parse_json, to_json
from surefoot.records.messages import Image, Message, ToolCall


def closed(messages: Sequence[Message], result_of: Callable[[ToolCall], Message]) -> list[Message]:
    """The transcript with a result for every call, as endpoints demand."""
    whole: list[Message] = []
    unanswered: list[ToolCall] = []
    for message in messages:
        if message.role == "tool":
            ids = [call.id for call in unanswered]
            if message.tool_call_id in ids:
                del unanswered[ids.index(message.tool_call_id)]
        elif message.role != "custom":
            whole += map(result_of, unanswered)
            unanswered = list(message.tool_calls)
        whole.append(message)
    return [*whole, *map(result_of, unanswered)]


def leading(attached: Sequence[Attachment]) -> list[Message]:
    """A task's images and files, which go before the text that a strategy makes of it."""
    return [Message.user("").with_attachments(attached)] if attached else []


def no_result(call: ToolCall) -> Message:
    return Message.result(call, "The conversation broke off. Whether this call ran is unknown.")


def imported(history: Iterable[Message | Mapping[str, Any]]) -> list[Message]:
    """A transcript from Surefoot's own messages or OpenAI-style ones."""
    messages: list[Message] = []
    unanswered: list[str] = []
    for index, given in enumerate(history):
        try:
            message = given if isinstance(given, Message) else _from_openai(to_json(given))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise UsageError(
                f"history[{index}] is not a chat message such as "
                f'{{"role": "user", "content": "..."}}: {type(error).__name__}: {error}'
            ) from None
        if message.role == "tool":
            if not unanswered:
                raise UsageError(
                    f"history[{index}] is a tool result with no call before it. Include the "
                    "assistant message that made the call."
                )
            if message.tool_call_id not in unanswered:
                message = message.model_copy(update={"tool_call_id": unanswered[0]})
            unanswered.remove(message.tool_call_id or "")
        elif message.role != "custom":
            unanswered = [call.id for call in message.tool_calls]
        messages.append(message)
    return closed(messages, no_result)


def _from_openai(given: dict[str, Any]) -> Message:
    content, images = given.get("content") or "", list(given.get("images", ()))
    if not isinstance(content, str):
        parts = [(part["type"], part) for part in content]
        if unknown := {kind for kind, _ in parts} - {"text", "image_url"}:
            raise ValueError(f"parts of the type {min(unknown)!r} cannot be imported")
        images = [Image(url=p["image_url"]["url"]) for kind, p in parts if kind == "image_url"]
        content = "\n".join(part["text"] for kind, part in parts if kind == "text")
    calls = [_call(call, index) for index, call in enumerate(given.get("tool_calls") or ())]
    role = "system" if given["role"] == "developer" else given["role"]
    read = {"role": role, "content": content, "images": images, "tool_calls": calls}
    return Message.model_validate(given | read)


def _call(given: dict[str, Any], index: int) -> ToolCall:
    if "function" not in given:
        return ToolCall.model_validate(given)
    arguments = given["function"].get("arguments") or {}
    (args,) = (parse_json(arguments) or (None,)) if isinstance(arguments, str) else (arguments,)
    return ToolCall(
        id=given.get("id") or f"call_{index}",
        name=given["function"]["name"],
        args=args if isinstance(args, dict) else {},
        problem=None if isinstance(args, dict) else "The arguments are not a JSON object.",
    )
