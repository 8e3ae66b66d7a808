"""What the protocol has a server report in the stream, rather than by an HTTP status."""

from __future__ import annotations

from typing import Literal

from ag_ui import core as ag

from surefoot.records.base import valid_text


class Refused(Exception):
    def __init__(
        self, code: Literal["busy", "invalid_message", "invalid_resume"], why: str
    ) -> None:
        super().__init__(why)
        self.event = ag.RunErrorEvent(code=code, message=valid_text(why))
