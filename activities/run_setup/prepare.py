"""Calling an agent's `prepare`, and making its result the definition that a run goes by."""

from __future__ import annotations

import asyncio
import copy
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from surefoot.definitions.agent import Agent, as_model
from surefoot.definitions.setup import Setup
from surefoot.definitions.threads import awaited
from surefoot.definitions.toolsets import Toolset
from surefoot.errors import UsageError
from surefoot.records.base import JsonObject, one_line, valid_text
from surefoot.records.specs import TargetSpec, ToolSpec

if TYPE_CHECKING:
    from surefoot.activities.llm.api_keys import ApiKeys
    from surefoot.definitions.app import App

logger = logging.getLogger("surefoot")

_PATIENCE_SECONDS = 60


async def prepared(
    app: App, spec: TargetSpec, caller: JsonObject | None, keys: ApiKeys
) -> TargetSpec:
    """The agent as it is for this caller. Raises `UsageError`."""
    setup = await setup_of(app.target(spec.name), caller)
    changes: dict[str, Any] = {"unprepared": False}
    if model := as_model(setup.model):
        changes["model"] = keys.keep(model, app, spec.name, caller)
    if setup.instructions is not None:
        changes["instructions"] = valid_text(setup.instructions)
    if setup.limits:
        changes["limits"] = spec.limits | setup.limits.overrides()
    if setup.tools is not None:
        kept = _chosen(spec, setup.tools)
        # The model is no longer offered the others. A strategy's check may still be one of them.
        others = (tool for tool in spec.tools if tool not in kept)
        changes |= {"tools": kept, "helpers": (*spec.helpers, *others)}
    return spec.model_copy(update=changes)


async def setup_of(agent: object, caller: JsonObject | None) -> Setup:
    if not (isinstance(agent, Agent) and agent.prepare):
        return Setup()
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            setup = await awaited(agent.prepare, copy.deepcopy(caller))
    except (Exception, SystemExit) as error:
        logger.warning("The prepare function of %s failed.", agent.name, exc_info=True)
        said = one_line(valid_text(f"{type(error).__name__}: {error}"), 600).rstrip(".: ")
        hint = " The run has no caller=." if caller is None else ""
        raise UsageError(f"The prepare function of {agent.name} raised {said}.{hint}") from None
    if not isinstance(setup, Setup | None):
        raise UsageError(
            f"The prepare function of {agent.name} returned a {type(setup).__name__}. Return a "
            "surefoot.Setup(...), or None to change nothing."
        )
    return setup or Setup()


def _chosen(spec: TargetSpec, given: Sequence[Any]) -> tuple[ToolSpec, ...]:
    names = set(spec.handoff_tools)
    for each in given:
        name = each if isinstance(each, str) else each.name
        by_toolset = isinstance(each, Toolset)
        found = {t.name for t in spec.tools if name == (t.toolset if by_toolset else t.name)}
        if not found:
            raise UsageError(
                f"The prepare function of {spec.name} chose {name}, which the agent does not "
                "declare. Add it to the agent's tools=[...]."
            )
        names |= found
    return tuple(tool for tool in spec.tools if tool.name in names)
