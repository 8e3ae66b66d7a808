"""Images and files, and finding them in a task or a tool's result."""

from __future__ import annotations

import base64
import mimetypes
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final, Literal, Self, TypeAlias

from pydantic import Field, ValidationError, model_validator
from pydantic.json_schema import SkipJsonSchema

from surefoot.errors import UsageError
from surefoot.records.base import Json, Record, digest, valid_text

PDF: Final = "application/pdf"
IMAGE_TAG: Final = "surefoot.image"
FILE_TAG: Final = "surefoot.file"

_TEXT: Final = "data:text/plain;base64,"
_FILE_URLS: Final = ("https://", "http://", f"data:{PDF};base64,", _TEXT)


class _Attachment(Record):
    url: str

    @property
    def inline(self) -> tuple[str, str] | None:
        """The media type and the base64 of a `data:` URL."""
        if not self.url.startswith("data:"):
            return None
        head, _, data = self.url.partition(",")
        return head.removeprefix("data:").partition(";")[0], data


class Image(_Attachment):
    """A picture: an `https:` or `data:` URL."""

    # Tells it from other data once it is JSON.
    type: SkipJsonSchema[Literal["surefoot.image"]] = Field(default=IMAGE_TAG, repr=False)

    @classmethod
    def from_file(cls, path: str | Path) -> Image:
        media_type, _ = mimetypes.guess_type(path)
        if not media_type or not media_type.startswith("image/"):
            raise UsageError(f"{path} is not named like an image. Use a PNG, JPEG, GIF or WebP.")
        return cls.from_bytes(Path(path).read_bytes(), media_type)

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str) -> Image:
        if not media_type.lower().startswith("image/"):
            raise UsageError(f'{media_type!r} is no media type of an image, such as "image/png".')
        return cls(url=_data_url(data, media_type))


class File(_Attachment):
    """A PDF or a text document. `File(url=)` takes the `https:` URL of a PDF."""

    name: str = "document.pdf"
    type: SkipJsonSchema[Literal["surefoot.file"]] = Field(default=FILE_TAG, repr=False)

    @classmethod
    def from_file(cls, path: str | Path) -> File:
        return cls.from_bytes(Path(path).read_bytes(), Path(path).name)

    @classmethod
    def from_bytes(cls, data: bytes, name: str) -> File:
        """The content says which kind it is. The model is shown the `name`."""
        if not data:
            raise UsageError(f"{name} is empty, so a model would have nothing to read.")
        is_pdf = data[:1024].lstrip().startswith(b"%PDF-")
        if not is_pdf and (name.lower().endswith(".pdf") or not _is_text(data)):
            raise UsageError(
                f"{name} is neither a PDF nor UTF-8 text. Convert it to one of those, or use "
                "Image for a picture."
            )
        return cls(url=_data_url(data, PDF if is_pdf else "text/plain"), name=valid_text(name))

    @property
    def is_text(self) -> bool:
        return self.url.startswith(_TEXT)

    @property
    def text(self) -> str:
        """The content of a text document."""
        return base64.b64decode(self.url.removeprefix(_TEXT)).decode("utf-8-sig", "replace")

    @model_validator(mode="after")
    def _is_readable(self) -> Self:
        if not self.url.startswith(_FILE_URLS):
            raise ValueError("give the https: URL of a PDF, or use File.from_file(path)")
        if self.is_text and not self.text:
            raise ValueError("the document is empty")
        return self


Attachment: TypeAlias = Image | File


def _data_url(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def _is_text(data: bytes) -> bool:
    try:
        return "\0" not in data.decode()
    except UnicodeDecodeError:
        return False


def as_attachment(value: object) -> Attachment | None:
    """The image or file that the value is, or is the JSON of."""
    if isinstance(value, dict) and value.get("type") in (IMAGE_TAG, FILE_TAG):
        with suppress(ValidationError):
            return (Image if value["type"] == IMAGE_TAG else File).model_validate(value)
    return value if isinstance(value, Image | File) else None


def split_task(task: object) -> tuple[object, Sequence[Attachment]]:
    """The text and the attachments of a list of those. Any other task comes back as it is."""
    parts = task if isinstance(task, list | tuple) else [task]
    words = [part for part in parts if isinstance(part, str)]
    attached = [found for part in parts if (found := as_attachment(part))]
    if not attached or len(words) + len(attached) < len(parts):
        return task, ()
    return "\n\n".join(words), attached


def split_result(result: Json) -> tuple[Json, Sequence[Attachment]]:
    """The result with a label in place of each attachment, and those in their order."""
    attached: list[Attachment] = []

    def labelled(value: Json) -> Json:
        if isinstance(value, list):
            return [labelled(item) for item in value]
        if not isinstance(value, dict):
            return value
        if not (found := as_attachment(value)):
            return {key: labelled(item) for key, item in value.items()}
        attached.append(found)
        # With the digest, the loop gate can tell a new screenshot from the last one.
        what = f"file {found.name}" if isinstance(found, File) else "image"
        return f"[{what}, attached as {digest(found.url)[:8]}]"

    shown = labelled(result)
    return shown if attached else result, attached


def attached_urls(result: Json) -> list[str]:
    return [each.url for each in split_result(result)[1]]
