"""The bytes of an HTTP 200, read into a builder. The content type is too often wrong to go by."""

from __future__ import annotations

from surefoot.activities.llm import failures, lenient_json
from surefoot.activities.llm.failures import Failure
from surefoot.activities.llm.reply_builder import ReplyBuilder

_STREAM_STARTS = (b"data:", b"event:", b"id:", b"retry:", b"error:", b":")
_BLANK = b"\xef\xbb\xbf \t\r\n"
_REPLY_FIELDS = {"id", "object", "choices", "usage", "output"}
_LARGEST = 128 * 2**20


class StreamReader:
    def __init__(self, builder: ReplyBuilder) -> None:
        self.builder = builder
        self.ended = False
        """Whether a stream's last event has come."""
        self._streaming = False
        self._unread = bytearray()
        self._data: list[str] = []
        self._event = ""
        self._size = 0

    @property
    def cut_short(self) -> bool:
        """Whether a reply that is not streamed has come in part."""
        body = self._unread.decode(errors="replace")
        return not self._streaming and body.startswith("{") and lenient_json.parsed(body) is None

    def feed(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size > _LARGEST:
            raise Failure("invalid_output", f"sent a reply of over {_LARGEST >> 20} MB")
        self._unread += chunk if self._unread or self._streaming else chunk.lstrip(_BLANK)
        self._streaming = self._streaming or self._unread.startswith(_STREAM_STARTS)
        if self._streaming and (b"\n" in chunk or b"\r" in chunk):
            *lines, last = self._unread.splitlines(keepends=True)
            # A line that ends in CR may yet get its LF.
            whole = last.endswith(b"\n")
            self._unread = bytearray() if whole else last
            for line in [*lines, last] if whole else lines:
                self._read_line(line)

    def close(self) -> None:
        """Raises unless the reply is whole: half of one is never used."""
        if self._streaming:
            self._read_line(self._unread)
            self._dispatch(last=True)
        else:
            self._read_body(self._unread.decode(errors="replace"))
        if self.builder.finish is None:
            what = "broke off its reply" if self.builder.begun else "sent an empty reply"
            raise Failure("unavailable", what)

    def _read_line(self, raw: bytearray) -> None:
        line = raw.decode(errors="replace").rstrip("\r\n")
        name, _, value = line.partition(":")
        if not line:
            self._dispatch()
        elif name == "data":
            # Some servers leave out the blank line between events.
            if self._data and isinstance(lenient_json.parsed("\n".join(self._data)), dict):
                self._dispatch()
            self._data.append(value)
        elif name == "event":
            self._event = value.strip()
        elif name == "error":
            raise failures.from_body(lenient_json.parsed(value) or value)

    def _dispatch(self, *, last: bool = False) -> None:
        data, name = "\n".join(self._data).strip(), self._event
        self._data, self._event = [], ""
        if self.ended or not data or name in ("ping", "keepalive"):
            return
        if data == "[DONE]":
            self.ended = True
            self.builder.read_end()
            return
        event = lenient_json.parsed(data)
        if name == "error":
            raise failures.from_body(lenient_json.fields(event).get("error") or event or data)
        if isinstance(event, dict):
            self.builder.read_event(event)
        elif not last:
            raise Failure("unavailable", "sent an event that is not JSON", detail=data)

    def _read_body(self, source: str) -> None:
        body = lenient_json.parsed(source)
        if isinstance(body, list) and len(body) == 1:
            body = body[0]
        if isinstance(body, dict):
            self.builder.read_whole(body)
            plausible = not body or not _REPLY_FIELDS.isdisjoint(body)
        else:
            plausible = source.startswith(("{", "null")) or "data:".startswith(source)
        if self.builder.finish is None and not plausible:
            raise Failure("not_found", "does not answer as a model does", detail=source)
