"""How endpoints differ, as one table. `negotiation` corrects it from what an endpoint refuses."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal
from urllib.parse import urlsplit

OPENAI_URL = "https://api.openai.com/v1"
ANTHROPIC_URL = "https://api.anthropic.com"

OutputMode = Literal["strict", "json_schema", "json_object", "prompt"]


@dataclass(frozen=True, slots=True)
class Profile:
    """The defaults suit a server of which nothing is known.

    They avoid whatever some server ignores in silence, since only a refusal can be learned from.
    """

    needs_key: bool = False
    azure: bool = False
    self_hosted: bool = False
    """No published price or context window applies."""
    reports_cost: bool = False

    limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    output_limit: int | None = None
    shared_window: int | None = None
    """A number of tokens that the input and the reply's limit must not exceed together."""
    cuts_prompts: bool = False
    """Whether a prompt that is too long is cut, with no error."""

    streams: bool = True
    stream_options: bool = True
    caches: bool = False
    """Whether a request marks what to cache."""

    output_mode: OutputMode = "strict"
    output_mode_with_tools: bool = False
    """Most servers enforce a format with a grammar, which leaves no way to call a tool."""
    shows_schema: bool = False
    """Whether the model is shown the format's schema, so that the prompt need not hold it."""
    plain_schemas: bool = False
    """No references, and no alternatives at the top."""

    short_call_ids: bool = False
    """Exactly nine letters and digits."""
    alternates: bool = False
    """The user and the assistant speak in turn, and only the assistant follows a tool."""
    system_role: bool = True
    attaches_to_results: bool = False
    """Whether a tool's result can hold images and files, or they follow in a user's message."""

    takes_reasoning: bool = True
    """Whether a model is sent back the reasoning and signatures that it gave."""
    needs_reasoning: bool = False
    """With tools, each earlier reply must have `reasoning_content`, even another model's."""
    needs_signature: bool = False
    """Each tool call must come with a thought signature, even another model's."""


_HOSTED = Profile(needs_key=True)
_OPENAI = replace(
    _HOSTED, limit_field="max_completion_tokens", output_mode_with_tools=True, shows_schema=True
)
_BY_HOST = {
    r"api\.openai\.com": _OPENAI,
    r"(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)": replace(_OPENAI, azure=True),
    r"generativelanguage\.googleapis\.com": replace(_HOSTED, needs_signature=True),
    r"api\.groq\.com": replace(_HOSTED, limit_field="max_completion_tokens"),
    r"api\.cerebras\.ai": replace(_HOSTED, limit_field="max_completion_tokens"),
    r"mistral\.ai": replace(_HOSTED, stream_options=False, short_call_ids=True, alternates=True),
    r"api\.deepseek\.com": replace(_HOSTED, output_mode="json_object", needs_reasoning=True),
    r"api\.z\.ai": replace(_HOSTED, output_mode="json_object"),
    r"openrouter\.ai": replace(_HOSTED, reports_cost=True),
}
_OLLAMA_PORT = ":11434"
_OPENAI_MODEL = re.compile(r"gpt-\d|o\d")


@lru_cache(maxsize=256)
def profile_of(url: str, model_name: str) -> Profile:
    parts = urlsplit(url)
    for host, profile in _BY_HOST.items():
        if re.search(rf"(^|\.){host}$", parts.hostname or ""):
            return profile
    if parts.netloc.endswith(_OLLAMA_PORT):
        return Profile(self_hosted=True, plain_schemas=True, cuts_prompts=True)
    if _OPENAI_MODEL.match(model_name):
        return replace(_OPENAI, needs_key=False)
    return Profile()


@lru_cache(maxsize=256)
def anthropic_profile_of(url: str, model_name: str) -> Profile:
    """For the Messages API, which gateways and local servers speak too."""
    host = profile_of(url, model_name)
    return Profile(
        needs_key=host.needs_key or urlsplit(url).hostname == urlsplit(ANTHROPIC_URL).hostname,
        self_hosted=host.self_hosted,
        plain_schemas=host.plain_schemas,
        cuts_prompts=host.cuts_prompts,
        caches=True,
        output_mode_with_tools="claude" in model_name,
        attaches_to_results=True,
    )
