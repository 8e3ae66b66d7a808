"""Why a request failed, whether to try again, and what to tell the user."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime

from surefoot.activities.llm import lenient_json
from surefoot.activities.llm.address import Address, api_hint
from surefoot.records.base import Json, one_line, to_text, valid_text
from surefoot.records.messages import Message
from surefoot.records.models import Model

_LONGEST_DETAIL = 4_000
_PASSED_ON = ("temperature", "reasoning_effort", "extra_body")
_ABOUT_MEDIA = re.compile(
    r"image|\bfile|pdf|document|vision|multi-?modal|content.{0,4}type|message format"
    r"|must be a string",
    re.IGNORECASE,
)

# The first row that matches decides: (kind, statuses, words in the error's code or message).
# A status of 200 is an error in a reply's body that gives no status of its own.
_CLIENT_ERRORS = frozenset({200, 400, 403, 413, 422})
_OVERFLOWS = (
    r"context[_ ](length|window|size)",  # OpenAI, OpenRouter, Mistral, llama.cpp and most others
    r"prompt (is )?too long|exceed context limit",  # Anthropic
    r"input is too long|too many (input tokens|total text bytes)",  # Bedrock
    r"exceeds the maximum number of tokens",  # Gemini
    r"reduce the length",  # Groq
    r"maximum prompt length",  # xAI
    r"exceeded model token limit|token length too long",  # Moonshot
    r"range of input length",  # Alibaba
    r"prompt exceeds max length",  # Z.ai
    r"max_model_len|maximum model length|maximum allowed input length",  # vLLM
    r"max_new_tokens. must be <=",  # Text Generation Inference
)
_KINDS: tuple[tuple[str, frozenset[int], str], ...] = (
    ("malformed", _CLIENT_ERRORS, r"tool_use_failed|output_parse_failed|json_validate_failed"),
    ("malformed", frozenset({200, 500}), r"error parsing tool call|failed to parse tool call"),
    ("quota", frozenset({402}), ""),
    (
        "quota",
        _CLIENT_ERRORS | {429},
        r"insufficient[_ ](quota|balance|credits)|billing_(hard_limit|not_active)|credit balance"
        r"|exceeded_current_quota|billing_error|reached your specified (workspace )?api usage",
    ),
    ("context_length", _CLIENT_ERRORS | {500}, "|".join(_OVERFLOWS)),
    ("context_length", frozenset({413}), ""),
    ("context_length", frozenset({429}), r"request too large"),
    ("refused", _CLIENT_ERRORS, r"content_filter|content_policy|invalid_prompt|was flagged"),
    ("auth", frozenset({401, 403, 407}), ""),
    ("auth", _CLIENT_ERRORS, r"api[_ ]key|authentication_error"),
    ("not_found", frozenset({*range(300, 400), 404, 405, 410}), ""),
    (
        "not_found",
        _CLIENT_ERRORS,
        r"model_not_found|model_decommissioned|(invalid|unknown)[_ ]model|not a valid model"
        r"|model not exist",
    ),
    ("bad_request", frozenset({200}), r"invalid_request"),
    ("bad_request", frozenset({500}), r"roles must alternate|system role not supported"),
    ("bad_request", frozenset({500}), r"image input is not supported"),
    ("unavailable", frozenset({200, 408, 409, 424, 425, 429, 498, 499, *range(500, 600)}), ""),
)


class Failure(Exception):
    """One request gave no reply.

    `kind` is a `ModelError`'s, of which only `"unavailable"` is worth a retry, or `"malformed"`
    where the endpoint threw away what the model wrote.
    """

    def __init__(
        self,
        kind: str,
        what: str,
        *,
        detail: str = "",
        retry_after: float | None = None,
        fix: str = "",
    ) -> None:
        super().__init__(what)
        self.kind = kind
        self.what = what
        self.detail = valid_text(detail[:_LONGEST_DETAIL])
        """The endpoint's own words. They may quote a secret."""
        self.retry_after = retry_after
        self.fix = fix

    def explain(self, model: Model, address: Address) -> str:
        said = f": {one_line(address.redact(self.detail), 600)}" if self.detail else ""
        cause = f"Model {model.name!r} at {address.shown} {self.what}{said}".rstrip(".")
        return f"{cause}. {self.fix or _fix(self, model, address)}".strip()


def _fix(failure: Failure, model: Model, address: Address) -> str:
    url = address.setting
    key = "the result of api_key=" if model.key_function else model.api_key_env
    match failure.kind:
        case "bad_request" if model.api == "chat" and "/v1/responses" in failure.detail:
            return f'Use Model({model.name!r}, api="responses").'
        case "auth" if address.has_key:
            return f"Check that {key} holds a key for this endpoint that may use this model."
        case "auth":
            return f"No key was sent: set {key} in the worker's environment."
        case "not_found":
            usual = "" if model.api == "anthropic" else ", which usually ends in /v1"
            return f"Check the model's name, and {url}{usual}.{api_hint(model)}"
        case "quota":
            return f"Add credit to the account behind {key}, or give the Model a fallback=."
        case "context_length":
            return "Shorten the input, or set the Model's context_window= to what it really is."
        case "bad_request":
            given = [f"{name}=" for name in _PASSED_ON if getattr(model, name) not in (None, {})]
            return f"Check the Model's {' and '.join(given)}." if given else ""
        case "unavailable":
            return f"Check {url}, or give the Model a longer retry_for= or a fallback=."
        case _:
            return ""


def from_response(status: int, body: str, headers: Mapping[str, str]) -> Failure:
    """The failure that an HTTP error stands for."""
    error = lenient_json.parsed(body) or re.sub(r"<[^<>]*>", " ", body[:_LONGEST_DETAIL])
    failure = _sorted(status, error, f"answered HTTP {status}")
    if (wait := _retry_after(headers)) is not None:
        failure.retry_after = wait
    return failure


def from_body(error: Json) -> Failure:
    """The failure that an error inside an HTTP 200 stands for."""
    given = (str(lenient_json.fields(error).get(key)) for key in ("status_code", "status", "code"))
    status = next((int(code) for code in given if re.fullmatch(r"[45]\d\d", code)), 200)
    return _sorted(status, error, "answered with an error")


def blame_attachments(failure: Failure, messages: Sequence[Message]) -> None:
    """Name the fix, if the endpoint's words suggest that it cannot take an image or a PDF."""
    if failure.kind in ("bad_request", "not_found") and _ABOUT_MEDIA.search(failure.detail):
        sent = {"images" for message in messages if message.images}
        sent |= {"PDFs" for message in messages for file in message.files if not file.is_text}
        if sent:
            failure.fix = (
                f"The conversation holds {' and '.join(sorted(sent))}, which this model may not "
                "take. Use a model that does, or send their content as text."
            )


def from_connection(what: str, error: BaseException) -> Failure:
    """The failure that an HTTP library's exception stands for."""
    cause = error.__cause__ or error
    return Failure("unavailable", what, detail=str(cause) or type(cause).__name__)


def _sorted(status: int, error: Json, what: str) -> Failure:
    detail = _words(error)[:_LONGEST_DETAIL].strip()
    kinds = (
        kind
        for kind, statuses, words in _KINDS
        if status in statuses and re.search(words, detail, re.IGNORECASE)
    )
    return Failure(next(kinds, "bad_request"), what, detail=detail, retry_after=_retry_info(error))


def _words(error: Json) -> str:
    """An error's message and codes, from any of the envelopes that endpoints put them in."""
    if isinstance(error, list) and len(error) == 1:
        return _words(error[0])
    if not isinstance(error, dict):
        return to_text(error)
    if error.get("error") and (isinstance(error["error"], dict) or "message" not in error):
        return _words(error["error"])
    message = to_text(error.get("message") or error.get("detail") or error)
    if upstream := lenient_json.fields(error.get("metadata")).get("raw"):
        message += f": {to_text(upstream)}"
    codes = dict.fromkeys(lenient_json.text(error.get(key)) for key in ("code", "type", "param"))
    labels = ", ".join(code for code in codes if code and code not in message)
    return f"{message} ({labels})" if labels else message


def _retry_info(error: Json) -> float | None:
    """The wait that Google's APIs ask for in an error's details."""
    found = re.search(r'"retryDelay":"(\d{1,12}(\.\d+)?)s"', to_text(error))
    return float(found[1]) if found else None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) * unit
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
