"""The images and PDFs in a tool's result, in the form that reaches a model."""

from __future__ import annotations

from collections.abc import Sequence

from mcp import types

from surefoot.records.attachments import PDF, Attachment, File, Image
from surefoot.records.base import Json, to_json

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def attachment_of(block: types.ContentBlock) -> Attachment | None:
    """`None` for text, and for what models do not take."""
    match block:
        case types.ImageContent(mime_type=kind, data=data) if kind in _IMAGE_TYPES:
            return Image(url=f"data:{kind};base64,{data}")
        case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
            url = f"data:{resource.mime_type};base64,{resource.blob}"
            if resource.mime_type == PDF:
                return File(url=url, name=str(resource.uri).rpartition("/")[2] or "document.pdf")
            return Image(url=url) if resource.mime_type in _IMAGE_TYPES else None
    return None


def with_attachments(said: Json, content: Sequence[types.ContentBlock]) -> Json:
    """An object keeps its keys, which a flow may read. Anything else goes first in a list."""
    if not (attached := [to_json(each) for each in map(attachment_of, content) if each]):
        return said
    if isinstance(said, dict):
        return said | {"_attachments": attached}
    return attached if said == "" else [said, *attached]
