"""Where a model is, and the secrets that open it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

from surefoot.activities.llm.profiles import Profile, profile_of
from surefoot.errors import ModelError
from surefoot.records.models import Model

_KEY_HEADERS = {"authorization", "api-key", "x-api-key"}
_HEADER_VALUE = re.compile(r"[ -~]*")
_MASKED_KEY = re.compile(r"[\w-]*\*{4,}[\w-]*")
_SHORTEST_SECRET = 4


@dataclass(frozen=True, slots=True)
class Service:
    """Where a provider's models are, unless a model says otherwise."""

    url: str
    url_env: str
    key_env: str
    paths: tuple[str, ...]
    """Request paths, which are dropped from a base URL that was copied with one."""
    profile: Callable[[str, str], Profile] | None = None
    """Of a URL and a model's name, if the API is not OpenAI-compatible."""

    def profile_at(self, url: str, model_name: str) -> Profile:
        return (self.profile or profile_of)(url, model_name)

    def base_of(self, url: str) -> str:
        url = url.rstrip("/")
        for copied in self.paths:
            url = url.removesuffix(copied)
        return url


@dataclass(frozen=True, slots=True)
class Address:
    url: str = field(repr=False)
    shown: str
    """The base URL with no password or query, for messages."""
    setting: str
    """The argument or variable that sets the URL, for messages."""
    profile: Profile
    key: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    ambient: bool = False
    """Whether the service's other variables, such as `OPENAI_PROJECT_ID`, are meant for it."""

    @property
    def has_key(self) -> bool:
        return bool(self.key) or not _KEY_HEADERS.isdisjoint(self.headers)

    def redact(self, text: str) -> str:
        """The text without any secret, which endpoints and HTTP libraries like to quote."""
        parts = urlsplit(self.url)
        query = [value for name, value in parse_qsl(parts.query) if name != "api-version"]
        values = [self.key, *self.headers.values(), *query, parts.password or ""]
        secrets = {*values, *(value.rpartition(" ")[2] for value in values)}
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
        return _MASKED_KEY.sub("[hidden]", text)


def stand_in(model: Model, service: Service, path: str, url: str) -> Address:
    """`url`, spoken to as the model's own endpoint would be, but with none of its secrets."""
    profile = service.profile_at(model.base_url or service.url, model.name)
    setting = "base_url=" if model.base_url else service.url_env
    return Address(service.base_of(url) + path, url, setting, profile)


def address_of(model: Model, service: Service, path: str) -> Address:
    setting, given = "base_url=", model.base_url
    if given is None:
        setting, given = service.url_env, os.environ.get(service.url_env, service.url)
    if not (given := given.strip()):
        # A missing secret leaves this behind. The key and the prompt were meant for elsewhere.
        raise ModelError(
            f"{setting} is set but empty, so model {model.name!r} has no endpoint. Give it a URL, "
            f"or remove it to use {service.url}.",
            kind="not_found",
        )
    if not _is_http(given):
        raise ModelError(
            f"The endpoint of model {model.name!r} is not an HTTP URL. "
            f"Set {setting} to one like http://localhost:11434/v1.",
            kind="not_found",
        )
    parts = urlsplit(given)
    profile = service.profile_at(given, model.name)
    base = service.base_of(parts.path)
    if profile.azure and not base:
        base = "/openai/v1"
    if profile.azure and path == "/responses":
        # Here the deployment is named only in the body.
        base = base.partition("/deployments/")[0]
    key, headers = _credentials(model, service, profile)
    is_usual = model.base_url is None or parts.hostname == urlsplit(service.url).hostname
    return Address(
        url=parts._replace(path=base + path).geturl(),
        shown=f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{base}",
        setting=setting,
        profile=profile,
        key=key,
        headers=headers,
        # The worker's organisation and project are not those of a caller's key.
        ambient=is_usual and not model.key_function,
    )


def api_hint(model: Model) -> str:
    """For whoever named a Claude model, and so asked OpenAI for it."""
    astray = model.name.startswith("claude") and model.api != "anthropic" and not model.base_url
    return f' For Claude, use Model({model.name!r}, api="anthropic").' if astray else ""


def is_header_value(text: str) -> bool:
    return bool(_HEADER_VALUE.fullmatch(text))


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        reachable = bool(parts.hostname) and parts.port != 0 and url.isprintable()
        return parts.scheme in ("http", "https") and reachable
    except ValueError:
        return False


def _credentials(model: Model, service: Service, profile: Profile) -> tuple[str, dict[str, str]]:
    extra = {name.lower(): value.strip() for name, value in model.extra_headers.items()}
    if model.header_names and not extra:
        raise ModelError(
            f"Model {model.name!r} has extra_headers=, whose values are never stored, and this "
            "worker's app does not define it with the values that the run began with. Define the "
            "Model at the top level of the app.",
            kind="auth",
        )
    key = "" if model.key_function else os.environ.get(model.api_key_env, "").strip()
    expected = profile.needs_key or model.api_key_env != service.key_env
    if not (key or model.key_function) and expected and _KEY_HEADERS.isdisjoint(extra):
        raise ModelError(
            f"Model {model.name!r} needs an API key. "
            f"Set {model.api_key_env} in the worker's environment.{api_hint(model)}",
            kind="auth",
        )
    for setting, value in [(model.api_key_env, key), *extra.items()]:
        if not is_header_value(value):
            raise ModelError(
                f"The value of {setting} for model {model.name!r} holds a line break or a "
                "character outside ASCII. Copy it again.",
                kind="auth",
            )
    return key, extra
