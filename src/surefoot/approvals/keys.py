"""Working out a call's keys with the user's functions: that of `once`, and those of its quotas."""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress
from decimal import Decimal
from typing import Any

from surefoot.definitions.quota import as_amount
from surefoot.definitions.signatures import Callback
from surefoot.definitions.tool_definition import ToolContext, ToolDefinition, ToolQuota
from surefoot.errors import ToolError, UsageError
from surefoot.records.base import JsonObject, canonical, checked_json, one_line, valid_text
from surefoot.records.controls import Key, QuotaNeed

logger = logging.getLogger("surefoot")

_PATIENCE = 30
_LONGEST_KEY = 1000


async def business_key(
    tool: ToolDefinition, context: ToolContext, values: JsonObject
) -> Key | None:
    if not tool.once:
        return None
    text = await key_from(tool.once, f"`once` of {tool.spec.name}", context, values)
    return Key(tool=tool.spec.name, text=text, keep=tool.once_for)


async def quota_key(each: ToolQuota, context: ToolContext, values: JsonObject) -> str | None:
    what = f"`key` of quota {each.quota.name}"
    return await key_from(each.key, what, context, values) if each.key else None


async def quota_need(each: ToolQuota, context: ToolContext, values: JsonObject) -> QuotaNeed:
    """For people to see. The call's activity works out the amount that counts."""
    quota, amount = each.quota, None
    key = await quota_key(each, context, values)
    with suppress(ToolError):
        amount = await quota_amount(each, context, values)
    limit = Decimal(str(quota.limit))
    return QuotaNeed(name=quota.name, key=key, amount=amount, limit=limit, per=quota.per)


async def quota_amount(each: ToolQuota, context: ToolContext, values: JsonObject) -> Decimal:
    what = f"`amount` of quota {each.quota.name}"
    given = await evaluate(each.amount, what, context, values) if each.amount else 1
    try:
        return as_amount(given, what)
    except UsageError as error:
        raise ToolError(f"{error} The call was not made.") from None


def key_text(value: object) -> str:
    """A string as it is, and all else as JSON, so that 17 and "17" are one key."""
    plain = checked_json(value, "A key")
    return plain if isinstance(plain, str) else canonical(plain)


async def evaluate(function: Callback, what: str, context: ToolContext, values: JsonObject) -> Any:
    """Raises `ToolError`: a call whose controls cannot be worked out is not made."""
    try:
        return await asyncio.wait_for(function(context, values), _PATIENCE)
    except Exception as error:
        logger.warning("%s raised", what, exc_info=True)
        said = one_line(valid_text(repr(error)), 500)
        raise ToolError(f"{what} raised {said}, so the call was not made.") from None


async def key_from(function: Callback, what: str, context: ToolContext, values: JsonObject) -> str:
    value = await evaluate(function, what, context, values)
    try:
        text = key_text(value)
    except ValueError:
        text = ""
    if value is None or isinstance(value, bool) or not 0 < len(text.strip()) <= _LONGEST_KEY:
        raise ToolError(
            f"{what} gave {one_line(valid_text(repr(value)), 80)}, so the call was not made. A key "
            f"is a text of 1 to {_LONGEST_KEY:,} characters, a number, or a tuple of those."
        )
    return text
