"""Reading what the browser sends. Of its messages, only the user's new words are believed."""

from __future__ import annotations

import base64
import binascii
from collections.abc import Collection
from dataclasses import dataclass
from itertools import takewhile

from ag_ui import core as ag
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request

from surefoot.agui.errors import Refused
from surefoot.errors import UsageError
from surefoot.records.attachments import PDF, Attachment, File, Image
from surefoot.records.limits import MAX_TASK_BYTES
from surefoot.records.validation_errors import explain

_LONGEST_ID = 200
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@dataclass(frozen=True)
class NewMessage:
    id: str
    text: str
    attachments: tuple[Attachment, ...]


async def read_input(request: Request) -> ag.RunAgentInput:
    # No form on another site can send this type.
    if request.headers.get("content-type", "").split(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send a RunAgentInput as application/json.")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_TASK_BYTES:
            raise HTTPException(
                413, f"The request is over {MAX_TASK_BYTES:,} bytes. Send only the new message."
            )
    try:
        given = ag.RunAgentInput.model_validate_json(body)
    except ValidationError as error:
        raise HTTPException(400, f"The body is not a RunAgentInput: {explain(error)}.") from None
    if not 0 < len(given.thread_id) <= _LONGEST_ID:
        raise HTTPException(400, f"Give a threadId of 1 to {_LONGEST_ID} characters.")
    return given


def new_message(given: ag.RunAgentInput, known: Collection[str]) -> NewMessage | None:
    """The user's messages at the end of the list that the thread has not had yet, as one.

    A message with a reply behind it is never new, even if Temporal no longer keeps its run.
    """
    said = [m for m in given.messages if m.role in ("user", "assistant", "tool")]
    latest = takewhile(lambda m: m.role == "user" and m.id not in known, reversed(said))
    messages = [m for m in latest if isinstance(m, ag.UserMessage)][::-1]
    if not messages:
        return None
    if not 0 < len(messages[-1].id) <= _LONGEST_ID:
        raise Refused(
            "invalid_message", f"Give the message an id of 1 to {_LONGEST_ID} characters."
        )
    parts = [part for message in messages for part in _parts(message)]
    text = "\n\n".join(part for part in parts if isinstance(part, str))
    attachments = tuple(part for part in parts if not isinstance(part, str))
    if not (text.strip() or attachments):
        raise Refused("invalid_message", "The message is empty. Write something, and send it.")
    return NewMessage(messages[-1].id, text, attachments)


def _parts(message: ag.UserMessage) -> list[str | Attachment]:
    if isinstance(message.content, str):
        return [message.content]
    try:
        return [_part(part) for part in message.content]
    except binascii.Error:
        raise Refused("invalid_message", "An attachment is not valid base64.") from None
    except ValueError as error:
        raise Refused("invalid_message", str(error)) from None


def _part(part: object) -> str | Attachment:
    """Nothing is taken by URL: the model's server would fetch it, maybe inside your network."""
    match part:
        case ag.TextPart(text=text):
            return text
        case ag.ImagePart(source=ag.DataSource() as data) if data.mime_type in _IMAGE_TYPES:
            return Image.from_bytes(base64.b64decode(data.value, validate=True), data.mime_type)
        case ag.DocumentPart(source=ag.DataSource() as data):
            name = "document.pdf" if data.mime_type == PDF else "document.txt"
            return File.from_bytes(base64.b64decode(data.value, validate=True), name)
    raise UsageError(
        "A message may hold text and, as inline data, PNG, JPEG, GIF and WebP images, PDFs and "
        "text documents. Leave out the rest."
    )
