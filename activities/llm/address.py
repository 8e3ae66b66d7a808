"""Where a model is, and the secrets that open it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

from surefoot.activities.llm.profiles import OPENAI_URL, Profile, profile_of
from surefoot.errors import ModelError
from surefoot.records.models import Model

_PATHS = {"chat": "/chat/completions", "responses": "/responses"}
_KEY_HEADERS = {"authorization", "api-key", "x-api-key"}
_HEADER_VALUE = re.compile(r"[ -~]*")
_MASKED_KEY = re.compile(r"[\w-]*\*{4,}[\w-]*")
_SHORTEST_SECRET = 4


@dataclass(frozen=True, slots=True)
class Address:
    url: str = field(repr=False)
    shown: str
    """The base URL with no password or query, for messages."""
    profile: Profile
    headers: Mapping[str, str] = field(repr=False)
    has_key: bool = False
    ambient: bool = False
    """Whether the environment's `OPENAI_*` headers, such as the project, are meant for it."""

    def redact(self, text: str) -> str:
        """The text without any secret, which endpoints and HTTP libraries like to quote."""
        parts = urlsplit(self.url)
        query = [value for name, value in parse_qsl(parts.query) if name != "api-version"]
        values = [*self.headers.values(), *query, parts.password or ""]
        secrets = {*values, *(value.rpartition(" ")[2] for value in values)}
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
        return _MASKED_KEY.sub("[hidden]", text)


def stand_in(model: Model, url: str) -> Address:
    """`url`, spoken to as the model's own endpoint would be, but with none of its secrets."""
    profile = profile_of(model.base_url or OPENAI_URL, model.name)
    return Address(url.rstrip("/") + _PATHS[model.api], url, profile, {})


def address_of(model: Model) -> Address:
    setting, given = "base_url=", model.base_url
    if given is None:
        setting, given = "OPENAI_BASE_URL", os.environ.get("OPENAI_BASE_URL", OPENAI_URL)
    if not (given := given.strip()):
        # A missing secret leaves this behind. The key and the prompt were meant for elsewhere.
        raise ModelError(
            f"{setting} is set but empty, so model {model.name!r} has no endpoint. Give it a URL, "
            "or remove it to use OpenAI's.",
            kind="not_found",
        )
    if not _is_http(given):
        raise ModelError(
            f"The endpoint of model {model.name!r} is not an HTTP URL. "
            f"Set {setting} to one like http://localhost:11434/v1.",
            kind="not_found",
        )
    parts = urlsplit(given)
    profile = profile_of(given, model.name)
    base = parts.path.rstrip("/").removesuffix(_PATHS["chat"]).removesuffix(_PATHS["responses"])
    if profile.azure and not base:
        base = "/openai/v1"
    headers = _headers(model, profile)
    return Address(
        url=parts._replace(path=base + _PATHS[model.api]).geturl(),
        shown=f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{base}",
        profile=profile,
        headers=headers,
        has_key=not _KEY_HEADERS.isdisjoint(headers),
        ambient=model.base_url is None or parts.hostname == "api.openai.com",
    )


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        reachable = bool(parts.hostname) and parts.port != 0 and url.isprintable()
        return parts.scheme in ("http", "https") and reachable
    except ValueError:
        return False


def _headers(model: Model, profile: Profile) -> dict[str, str]:
    extra = {name.lower(): value.strip() for name, value in model.extra_headers.items()}
    if model.header_names and not extra:
        raise ModelError(
            f"Model {model.name!r} has extra_headers=, whose values are never stored, and this "
            "worker's app does not define it with the values that the run began with. Define the "
            "Model at the top level of the app.",
            kind="auth",
        )
    key = os.environ.get(model.api_key_env, "").strip()
    expected = profile.needs_key or model.api_key_env != "OPENAI_API_KEY"
    if not key and expected and _KEY_HEADERS.isdisjoint(extra):
        raise ModelError(
            f"Model {model.name!r} needs an API key. "
            f"Set {model.api_key_env} in the worker's environment.",
            kind="auth",
        )
    for setting, value in [(model.api_key_env, key), *extra.items()]:
        if not _HEADER_VALUE.fullmatch(value):
            raise ModelError(
                f"The value of {setting} for model {model.name!r} holds a line break or a "
                "character outside ASCII. Copy it again.",
                kind="auth",
            )
    if not key:
        return extra
    # Azure takes its keys in a header of its own, and Entra tokens, which are JWTs, as bearers.
    if profile.azure and not key.startswith("eyJ"):
        return {"api-key": key} | extra
    return {"authorization": f"Bearer {key}"} | extra
