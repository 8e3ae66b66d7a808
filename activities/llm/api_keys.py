"""The keys of models with an `api_key=` function. None is ever stored, logged or quoted."""

from __future__ import annotations

import asyncio
import copy
import traceback
from collections import OrderedDict

from temporalio import activity

from surefoot.activities.llm.address import is_header_value
from surefoot.activities.llm.failures import Failure
from surefoot.activities.run_setup.prepare import setup_of
from surefoot.definitions.app import App
from surefoot.definitions.key_functions import is_alike
from surefoot.definitions.threads import awaited
from surefoot.errors import UsageError
from surefoot.records.base import JsonObject, canonical
from surefoot.records.headers import chain
from surefoot.records.models import ApiKey, KeyFunction, Model
from surefoot.records.wire import KeyLookup

_MOST_KEPT = 10_000
_PATIENCE_SECONDS = 60
_FIX = "Check the Model's api_key= function."


class ApiKeys:
    def __init__(self, app: App) -> None:
        self._app = app
        self._made: OrderedDict[str, ApiKey] = OrderedDict()
        """The functions that `prepare` has made, each for one run."""

    def keep(self, model: Model, app: App, agent: str, caller: JsonObject | None) -> Model:
        """The model that `prepare` chose, with a way back to each function that it made."""
        if app is not self._app:
            return model  # No other worker has this agent, so its scope checks the functions.
        functions = app.members[agent].key_functions

        def marked(each: Model) -> Model:
            if not (each.api_key and each.key_function and functions.lacks(each)):
                return each
            made = KeyFunction(name=each.key_function.name, prepared_by=agent)
            stored = each.model_copy(update={"key_function": made})
            self._remember(stored, caller, each.api_key)
            return stored

        for each in chain(model):
            if each.api_key and not _only(model, each):
                raise UsageError(
                    f"{agent} has two models named {each.name!r} at one URL, and their api_key= "
                    "functions have one name. Define each with `def`, under a name of its own."
                )
        first, *rest = map(marked, chain(model))
        return first.model_copy(update={"fallback": tuple(rest)})

    async def key(self, lookup: KeyLookup | None, model: Model) -> str:
        """For one request. Raises `Failure`."""
        function = lookup and await self._function(lookup, model)
        if not (lookup and function):
            fix = "Deploy an app that has it for this model, or start a new run."
            raise Failure("auth", "has an api_key= function that this worker lacks", fix=fix)
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                key = await awaited(function, copy.deepcopy(lookup.caller))
        except (Exception, SystemExit) as error:
            # Its message could quote the key.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            what = f"raised {type(error).__name__} at {frame.filename}:{frame.lineno}"
            is_a_bug = isinstance(error, LookupError | TypeError | AttributeError | NameError)
            raise Failure(
                "auth" if is_a_bug else "unavailable",
                f"got no key: its api_key= function {what}",
                fix=_FIX if lookup.caller else f"The run has no caller=. {_FIX}",
            ) from None
        if not (isinstance(key, str) and key.strip() and is_header_value(key.strip())):
            what = "got no key: its api_key= function must return one line of ASCII text"
            raise Failure("auth", what, fix=_FIX)
        return key.strip()

    async def _function(self, lookup: KeyLookup, model: Model) -> ApiKey | None:
        assert model.key_function
        if (agent := model.key_function.prepared_by) is None:
            member = self._app.members.get(lookup.owner)
            return member.key_functions.find(model) if member else None
        if function := self._made.get(_name(model, lookup.caller)):
            return function
        # A closure cannot be stored, so a worker that did not prepare the run has it made again.
        try:
            again = (await setup_of(self._app.target(agent), lookup.caller)).model
        except UsageError as error:
            raise Failure("unavailable", "got no key", fix=str(error)) from None
        if function := _only(again, model) if isinstance(again, Model) else None:
            self._remember(model, lookup.caller, function)
        return function

    def _remember(self, model: Model, caller: JsonObject | None, function: ApiKey) -> None:
        self._made[_name(model, caller)] = function
        if len(self._made) > _MOST_KEPT:
            self._made.popitem(last=False)


def _only(models: Model, stored: Model) -> ApiKey | None:
    """The one function that a model and its fallbacks have for the stored model."""
    found = [each.api_key for each in chain(models) if is_alike(each, stored)]
    return found[0] if found and all(each == found[0] for each in found) else None


def _name(model: Model, caller: JsonObject | None) -> str:
    about = model.model_dump(include={"name", "base_url", "key_function"})
    return canonical([activity.info().workflow_id, caller, about])
