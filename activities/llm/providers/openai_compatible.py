"""What Chat Completions and Responses share: variables, errors and a client."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

from surefoot.activities.llm import failures
from surefoot.activities.llm.address import Service
from surefoot.activities.llm.failures import Failure
from surefoot.activities.llm.profiles import OPENAI_URL
from surefoot.activities.llm.providers.base import Provider, Send
from surefoot.records.attachments import File

if TYPE_CHECKING:
    import httpx2


def as_text(file: File) -> str:
    """A text document as part of a message, so that any model can read it."""
    return f"<document name={json.dumps(file.name, ensure_ascii=False)}>\n{file.text}\n</document>"


class OpenAICompatible(Provider):
    service = Service(
        url=OPENAI_URL,
        url_env="OPENAI_BASE_URL",
        key_env="OPENAI_API_KEY",
        paths=("/chat/completions", "/responses"),
    )

    def classify_error(self, status: int, body: str, headers: Mapping[str, str]) -> Failure:
        return failures.from_response(status, body, headers)

    def connect(self, http: httpx2.AsyncClient) -> Send:
        from surefoot.activities.llm.providers.openai_client import Clients

        return Clients(http).send
