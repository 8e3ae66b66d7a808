"""The built-in tool with which a model reads a result that was too long to show whole."""

from __future__ import annotations

from temporalio import activity

from surefoot.definitions.tool import tool
from surefoot.definitions.tool_definition import ToolContext
from surefoot.errors import ToolError
from surefoot.history.reader import HistoryReader
from surefoot.records.base import digest, to_text
from surefoot.records.events import Note, ToolFinished

PAGE = 20_000
REPLACED_RESULT = "replaced_result"
"""Kind of the note that holds a long result as a hook rewrote it."""


@tool(effect="read", name="surefoot_read_result", untrusted=True)
async def read_result(ctx: ToolContext, result_id: str, offset: int) -> str:
    """Read a part of a tool result that was cut short.

    Args:
        result_id: As given in the notice where the result was cut.
        offset: The character to start from. 20,000 characters are returned.
    """
    # The id is the text's digest, and only this conversation is searched, so a model can read
    # nothing but what it was shown a part of.
    run_id: str | None = ctx.run_id
    while run_id:
        projection = await HistoryReader(activity.client(), run_id).read()
        for event in reversed(projection.events):
            match event:
                case ToolFinished(result=value) | Note(data=value):
                    if digest(text := to_text(value)) == result_id:
                        return _page(text, offset)
        run_id = projection.start.follows
    raise ToolError(f"There is no result {result_id!r}. Copy the id from the notice.")


def _page(text: str, offset: int) -> str:
    if not 0 <= offset < len(text):
        raise ToolError(f"The offset must be from 0 to {len(text) - 1}.")
    end = min(offset + PAGE, len(text))
    return f"[characters {offset} to {end} of {len(text)}]\n{text[offset:end]}"
