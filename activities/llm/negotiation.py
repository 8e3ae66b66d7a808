"""What a refused request teaches about an endpoint's profile."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

from surefoot.activities.llm.failures import Failure
from surefoot.activities.llm.profiles import OutputMode, Profile
from surefoot.activities.llm.prompt import Prompt

_SHORTEST_REPLY = 128
_LIMIT = r"max_?(completion_?|output_?|new_)?tokens|(completion|output) tokens"
_FORMAT = r"response_?format|json[_ ](schema|object|mode)|text\.format|mime.type|structured output"
_FORMAT += r"|output_config\.format|output.format|schema is too complex|compiled grammar"
_STALE_REASONING = (
    r"invalid.encrypted.content|could not be (verified|decrypted)|'rs_\w+'"
    r"|(invalid|corrupted).{0,12}signature|signature is not valid"
)

# (words in the refusal, what they mean)
_CORRECTIONS: tuple[tuple[str, dict[str, Any]], ...] = (
    (r"stream_options|include_usage", {"stream_options": False}),
    (r"verified to stream|\bstream(ing)?\b.*(not |un)support|support.* stream", {"streams": False}),
    (r"cache_control.*(not permitted|unknown|unsupported)", {"caches": False}),
    (r"tool.?call.?id.*length of 9", {"short_call_ids": True}),
    (r"must alternate|unexpected role|expected last role|successive user", {"alternates": True}),
    (r"system role|does not support 'system'|developer instruction", {"system_role": False}),
    (r"missing.*thought.signature", {"needs_signature": True}),
    (r"missing.*reasoning_content|reasoning_content.*(missing|must be)", {"needs_reasoning": True}),
    (
        r"reasoning_(content|details)|\breasoning['\"`]|\.reasoning\b|extra_content|signature"
        r"|encrypted.content",
        {"takes_reasoning": False, "needs_reasoning": False, "needs_signature": False},
    ),
    (r"\$ref|\$defs|at the top level", {"plain_schemas": True}),
)


def corrected(prompt: Prompt, failure: Failure) -> Iterator[Prompt]:
    """Other ways to ask that the refusal suggests, likeliest first."""
    words = failure.detail.lower()
    if failure.kind == "context_length":
        yield from _leaving_room(prompt, words)
    if failure.kind == "quota":
        # OpenRouter holds credit for the longest reply. Credit changes, so nothing is learned.
        affordable = _number(r"can only afford (\d+)", words)
        if _SHORTEST_REPLY <= affordable < prompt.limit:
            yield replace(prompt, asked=affordable)
    if failure.kind in ("bad_request", "not_found") and re.search(_STALE_REASONING, words):
        # The fault is in this transcript, so nothing is learned of the endpoint.
        yield _without_reasoning(prompt)
    if failure.kind == "bad_request" and _cannot_think(prompt, words):
        extra_body = prompt.model.extra_body | {"thinking": {"type": "disabled"}}
        model = prompt.model.model_copy(update={"extra_body": extra_body})
        yield replace(_without_reasoning(prompt), model=model)
    if failure.kind in ("bad_request", "context_length"):
        for change in _changes(prompt, words):
            yield replace(prompt, profile=replace(prompt.profile, **change))


def _without_reasoning(prompt: Prompt) -> Prompt:
    bare = [message.model_copy(update={"provider": {}}) for message in prompt.messages]
    return replace(prompt, messages=bare)


def _cannot_think(prompt: Prompt, words: str) -> bool:
    """Claude cannot think in a turn that another model began, or in less than its budget."""
    shortened = prompt.limit < prompt.model.max_output_tokens
    return "expected `thinking`" in words or (shortened and "thinking.budget_tokens" in words)


def _changes(prompt: Prompt, words: str) -> Iterator[dict[str, Any]]:
    yield from (change for pattern, change in _CORRECTIONS if re.search(pattern, words))
    if re.search(_LIMIT, words) and not re.search(r"context (length|limit)", words):
        yield from _limit_changes(prompt.profile, prompt.limit, words)
    if prompt.output_mode != "prompt" and re.search(_FORMAT, words):
        if prompt.setup.tools and re.search(r"tool|function", words):
            yield {"output_mode_with_tools": False}
        modes = get_args(OutputMode)
        yield from ({"output_mode": mode} for mode in modes[modes.index(prompt.output_mode) + 1 :])


def _limit_changes(profile: Profile, limit: int, words: str) -> Iterator[dict[str, Any]]:
    if re.search(r"too (large|high|big)|at most|less than|range|exceed|maximum|[<>]", words):
        numbers = [int(number) for number in re.findall(r"(?<![\w.-])\d{3,9}\b", words)]
        # Gemini's range excludes its end.
        stated = [number - ("exclusive" in words) for number in numbers if number < limit]
        if (lower := max(stated, default=limit // 2)) >= _SHORTEST_REPLY:
            yield {"output_limit": lower}
    elif profile.limit_field in words:
        modern = profile.limit_field == "max_completion_tokens"
        yield {"limit_field": "max_tokens" if modern else "max_completion_tokens"}


def _leaving_room(prompt: Prompt, words: str) -> Iterator[Prompt]:
    """Some endpoints count the reply's limit against the window, so a shorter one may fit."""
    window = _number(r"\d \+ \d+ > (\d+)", words) or _number(
        r"(?:context length (?:is|of)(?: only)?|<=|limit ?:?|max_model_len=) ?(\d+)", words
    )
    total = _number(r"requested(?::| about| a total of)? (\d+)(?! output|\d)", words)
    if not window or not (total or re.search(rf"\b{prompt.limit}\b", words)):
        return
    given = _number(r"(\d+) (?:`?inputs?`? tokens|\+ \d+ >)", words) or max(total - prompt.limit, 0)
    # The input's size may be given as "at least", so the limit is at least halved.
    room = min(window - given, prompt.limit // 2)
    if room >= _SHORTEST_REPLY:
        yield replace(prompt, asked=room, profile=replace(prompt.profile, shared_window=window))


def _number(pattern: str, words: str) -> int:
    found = re.search(pattern, words)
    return int(found[1]) if found else 0
