"""The one activity that a worker registers. It is dynamic, so that types can be tools' names."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property, partial

from pydantic import BaseModel
from temporalio import activity
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from surefoot.activities.children import look_up
from surefoot.activities.in_process import shared
from surefoot.activities.llm.activity import Models
from surefoot.activities.llm.local import recorded
from surefoot.activities.llm.quota import within_quota
from surefoot.activities.resources import Resources
from surefoot.activities.tools import Tools
from surefoot.controls.registry import Controls, Isolation
from surefoot.definitions.app import App
from surefoot.definitions.resources import supplier
from surefoot.history.archive import Archives
from surefoot.history.reader import HistoryReader
from surefoot.records import wire
from surefoot.records.base import Record
from surefoot.records.models import Model
from surefoot.records.payloads import pack, unpack, unpack_json

LocalCall = Callable[["Activities"], Awaitable[BaseModel]]
"""Work that a run has done in a local activity, in order to record the result."""

_STEP = re.compile(r"step-\d+([-.]\w+)?")


class Activities:
    def __init__(
        self,
        app: App,
        models: Models,
        tools: Tools,
        resources: Resources,
        isolation: Isolation | None = None,
    ) -> None:
        self.app = app
        self.models = models
        self.tools = tools
        self.resources = resources
        self.searchable = False
        self._isolation = isolation

    @property
    def client(self) -> Client:
        return activity.client()

    @cached_property
    def controls(self) -> Controls:
        return Controls(self.client, self._isolation)

    @cached_property
    def archives(self) -> Archives:
        return Archives(self.client)

    @activity.defn(dynamic=True)
    async def perform(self, args: Sequence[RawValue]) -> RawValue:
        info = activity.info()
        supplier.set(self.resources.supply)
        if info.activity_type in wire.LOCAL_CALLS:
            work: LocalCall | None = shared(unpack_json(args[0]))
            if work is None:
                raise _quietly("The run has left this worker", wire.WRONG_WORKER)
            return pack(await work(self))
        if info.activity_type == wire.ENDING_ACTIVITY:
            return pack(await HistoryReader(self.client, unpack_json(args[0])).ending())
        if info.activity_type == wire.LOOK_UP_ACTIVITY:
            return pack(await look_up(self.client, unpack(wire.LookUp, args[0])))
        if info.activity_type == wire.FLUSH_ACTIVITY:
            return pack(Record())
        if not _STEP.fullmatch(info.activity_id):
            # As Temporal itself would answer, so that a worker that has it gets a later attempt.
            message = f"Activity {info.activity_type} is not registered on this worker"
            raise ApplicationError(message, type=wire.UNKNOWN_ACTIVITY)
        if info.activity_type == wire.MODEL_ACTIVITY:
            self._check_serves(info.workflow_type)
            asked = unpack(wire.ModelInput, args[0])
            ask = partial(self.models.call, self.client, asked, self._keyed_models(asked))
            call_model = (
                within_quota(self.controls, asked.quota, asked, ask) if asked.quota else ask()
            )
            return pack(await recorded(asked, call_model))
        call = unpack(wire.ToolInput, args[0])
        if not call.routed:
            self._check_serves(info.workflow_type)
        return pack(await self.tools.call(call, self.controls))

    def _keyed_models(self, asked: wire.ModelInput) -> Sequence[Model]:
        # A call that 0.1.0 scheduled has neither a fingerprint nor an owner.
        names = [asked.owner] if asked.fingerprint else [activity.info().workflow_type, *asked.path]
        owners = [self.app.members[name] for name in names if name in self.app.members]
        return owners[-1].keyed_models if owners else ()

    def _check_serves(self, name: str | None) -> None:
        if name not in self.app.members:
            # Only of a first attempt does this prove that the call never began.
            kind = wire.WRONG_WORKER if activity.info().attempt == 1 else wire.UNKNOWN_ACTIVITY
            raise _quietly("This worker serves another app", kind)


def _quietly(message: str, kind: str) -> ApplicationError:
    benign = ApplicationErrorCategory.BENIGN
    return ApplicationError(message, type=kind, non_retryable=True, category=benign)
