"""Token counts before an endpoint has given its own."""

from __future__ import annotations

from surefoot.records.base import to_text
from surefoot.records.messages import File, Message
from surefoot.records.models import Model, Setup, Usage

# English runs at about four bytes a token, JSON and Chinese at about three. A budget is safer
# with the higher count. Stored runs replay these numbers, so they cannot change.
_BYTES_PER_TOKEN = 3
_PER_MESSAGE = 4
_PER_IMAGE = 1_600
# A PDF is billed by its pages, of which its size says little: a scan has few.
_PDF_BYTES_PER_TOKEN = 20
_LEAST_PER_PDF, _MOST_PER_PDF = 3_000, 50_000


def text_tokens(text: str) -> int:
    size = len(text) if text.isascii() else len(text.encode())
    return -(-size // _BYTES_PER_TOKEN)


def message_tokens(message: Message) -> int:
    calls = sum(text_tokens(call.name + to_text(call.args)) for call in message.tool_calls)
    attached = _PER_IMAGE * len(message.images) + sum(map(_file_tokens, message.files))
    return _PER_MESSAGE + text_tokens(message.content) + calls + attached


def _file_tokens(file: File) -> int:
    size = len(file.url) * 3 // 4
    if file.is_text:
        return size // _BYTES_PER_TOKEN
    return min(max(size // _PDF_BYTES_PER_TOKEN, _LEAST_PER_PDF), _MOST_PER_PDF)


def setup_tokens(setup: Setup) -> int:
    tools = sum(text_tokens(tool.model_dump_json()) for tool in setup.tools)
    output = text_tokens(to_text(setup.output_schema)) if setup.output_schema else 0
    return text_tokens(setup.instructions) + tools + output


def unanswered(model: Model, input_tokens: int) -> Usage:
    """What is charged for a prompt whose reply nobody saw."""
    cost = model.price.cost(input_tokens, 0) if model.price else None
    return Usage(input_tokens=input_tokens, cost_usd=cost, estimated=True)
