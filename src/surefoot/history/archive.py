"""What a long run has moved to the payload store, so that no checkpoint stores it again.

The archive is a chain of segments, each of which names the one before it. They never change, so
an execution that a reset left behind takes nothing away from any other.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Final

from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.converter import (
    PayloadCodec,
    StorageDriverClaim,
    StorageDriverRetrieveContext,
    StorageDriverStoreContext,
    StorageDriverWorkflowInfo,
    WorkflowSerializationContext,
)

from surefoot.provenance.sources import within
from surefoot.records.base import Record
from surefoot.records.identity import CallKeys
from surefoot.records.payloads import pack_json, unpack
from surefoot.records.provenance import Source
from surefoot.records.wire import LedgerEntry, Snapshot
from surefoot.storage.store import THRESHOLD_BYTES, PayloadUnreadable, find_store

_MOST_CACHED: Final = 16


class Segment(Record):
    """What one checkpoint adds. This is a stored format."""

    after: str | None
    ledger: tuple[LedgerEntry, ...]
    """An entry replaces that of the same step in an earlier segment, as when it was undone."""
    sources: tuple[Source, ...]
    room: int
    """For the texts of these sources and all earlier ones."""


@dataclass(frozen=True)
class Contents:
    """All segments up to one, as a whole."""

    entries: dict[int, LedgerEntry] = field(default_factory=dict)
    sources: tuple[Source, ...] = ()
    _steps: dict[str, tuple[int, ...]] = field(default_factory=dict)

    def plus(self, segments: Iterable[Segment]) -> Contents:
        entries, steps, sources = dict(self.entries), dict(self._steps), list(self.sources)
        room = None
        for segment in segments:
            for entry in segment.ledger:
                write = entry.write
                entries[write.step] = entry
                for key in CallKeys.of(write.tool, write.args, write.given):
                    steps[key] = (*steps.get(key, ()), write.step)
            sources += segment.sources
            room = segment.room
        return self if room is None else Contents(entries, within(sources, room), steps)

    def alike(self, keys: Iterable[str]) -> list[LedgerEntry]:
        """The writes that have any of these `CallKeys`, oldest first."""
        steps = {step for key in keys for step in self._steps.get(key, ())}
        return [self.entries[step] for step in sorted(steps)]

    def put_back(self, carry: Snapshot) -> Snapshot:
        """The snapshot as it would be if nothing had been archived."""
        entries = self.entries | {entry.write.step: entry for entry in carry.ledger}
        sources = (*self.sources, *(carry.opening.sources or ()))
        opening = carry.opening.model_copy(update={"sources": sources})
        return carry.model_copy(update={"ledger": tuple(entries.values()), "opening": opening})


class Archives:
    """Reads and writes archives, through the client's codec."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._store = find_store(client.data_converter.external_storage)
        self._cached: dict[str, Contents] = {}
        """By key: what the next execution of a run is about to read."""

    async def add(self, run_id: str, segment: Segment, before: Contents | None) -> str | None:
        """Returns the segment's key, or `None` if the checkpoint had better carry it.

        A small one is not worth a trip to the store, which a run with only small payloads does
        not need to have. Beside a user's own storage, ours may not be one that workers share.
        """
        storage = self._client.data_converter.external_storage
        if not (self._store and storage and len(storage.drivers) == 1):
            return None
        raw = pack_json(await asyncio.to_thread(segment.model_dump_json, exclude_defaults=True))
        if raw.payload.ByteSize() < THRESHOLD_BYTES:
            return None
        codec = self._codec(run_id)
        payloads = await codec.encode([raw.payload]) if codec else [raw.payload]
        owner = StorageDriverWorkflowInfo(namespace=self._client.namespace, id=run_id)
        context = StorageDriverStoreContext(target=owner)
        (claim,) = await self._store.store(context, payloads)
        key = claim.claim_data["key"]
        if before:
            self._cached[key] = await asyncio.to_thread(before.plus, [segment])
            if len(self._cached) > _MOST_CACHED:
                del self._cached[next(iter(self._cached))]
        return key

    async def read(self, run_id: str, key: str | None) -> Contents:
        """The segment of this key, with all before it."""
        segments: list[Segment] = []
        while key and key not in self._cached:
            segments.append(await self._segment(run_id, key))
            key = segments[-1].after
        before = self._cached.pop(key) if key else Contents()
        return await asyncio.to_thread(before.plus, reversed(segments))

    async def _segment(self, run_id: str, key: str) -> Segment:
        if not self._store:
            raise PayloadUnreadable(
                f"Part of run {run_id} is in the payload store, and this client has none. "
                "Connect with `surefoot.connect()`."
            )
        claim = StorageDriverClaim({"key": key})
        payloads = await self._store.retrieve(StorageDriverRetrieveContext(), [claim])
        codec = self._codec(run_id)
        (payload,) = await codec.decode(payloads) if codec else payloads
        return await asyncio.to_thread(unpack, Segment, RawValue(payload))

    def _codec(self, run_id: str) -> PayloadCodec | None:
        context = WorkflowSerializationContext(namespace=self._client.namespace, workflow_id=run_id)
        return self._client.data_converter.with_context(context).payload_codec
