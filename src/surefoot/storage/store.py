"""The payload store: large payloads are kept outside Temporal, whose history holds a claim."""

from __future__ import annotations

import asyncio
import dataclasses
import hashlib
import re
from collections.abc import Sequence
from datetime import UTC, datetime

from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    ExternalStorage,
    StorageDriver,
    StorageDriverClaim,
    StorageDriverRetrieveContext,
    StorageDriverStoreContext,
    StorageDriverWorkflowInfo,
)

from surefoot.errors import Unavailable
from surefoot.records.base import Record
from surefoot.storage.blobs import Blobs, fix_for
from surefoot.temporal_private import ExternalStorageError

THRESHOLD_BYTES = 128 * 1024
OWNER_FILE = "owner.json"

_KEY = re.compile(r"[0-9a-f]{32}/[0-9]{10}-(?P<sha256>[0-9a-f]{64})")


class StoreError(Unavailable, ExternalStorageError):
    """A stored payload cannot be written, or cannot be read back as it was written."""


class PayloadUnreadable(StoreError):
    """If an activity fails with this, its input never reached it. The name is stored."""


class Owner(Record):
    """The run whose payloads a folder of the store holds, across continue-as-new and resets."""

    namespace: str | None
    # Tells one Temporal's "default" from another's. Unknown to a client that we did not connect.
    namespace_id: str | None
    run_id: str | None

    @property
    def folder(self) -> str:
        """A digest, so that no id can name a path."""
        return _sha256(ascii((self.namespace, self.namespace_id, self.run_id)).encode())[:32]


class PayloadStore(StorageDriver):
    def __init__(self, blobs: Blobs, *, namespace_id: str | None = None) -> None:
        self.blobs = blobs
        self.namespace_id = namespace_id

    def name(self) -> str:
        return "surefoot"

    async def store(
        self, context: StorageDriverStoreContext, payloads: Sequence[Payload]
    ) -> list[StorageDriverClaim]:
        target = context.target
        owner = Owner(
            namespace=target.namespace if target else context.namespace,
            namespace_id=self.namespace_id,
            run_id=_run_id(context),
        )
        try:
            await self.blobs.put(f"{owner.folder}/{OWNER_FILE}", owner.model_dump_json().encode())
            return await asyncio.gather(*(self._store(owner, payload) for payload in payloads))
        except OSError as error:
            raise self._unreachable("write to", error) from error

    async def retrieve(
        self, context: StorageDriverRetrieveContext, claims: Sequence[StorageDriverClaim]
    ) -> list[Payload]:
        try:
            return await asyncio.gather(*(self._retrieve(claim) for claim in claims))
        except StoreError as error:
            raise PayloadUnreadable(str(error)) from error.__cause__

    async def _store(self, owner: Owner, payload: Payload) -> StorageDriverClaim:
        data = payload.SerializeToString(deterministic=True)
        # With the hour in the key, a run that reuses an expired id and its content never writes
        # the very key that a prune is about to delete.
        key = f"{owner.folder}/{datetime.now(UTC):%Y%m%d%H}-{_sha256(data)}"
        await self.blobs.put(key, data)
        return StorageDriverClaim({"key": key})

    async def _retrieve(self, claim: StorageDriverClaim) -> Payload:
        key = claim.claim_data.get("key", "")
        if not (parts := _KEY.fullmatch(key)):
            raise StoreError(f"{key[:200]!r} is not the key of a payload that Surefoot stored.")
        try:
            data = await self.blobs.get(key)
        except FileNotFoundError as error:
            raise StoreError(
                f"The stored payload {key} is not in {self.blobs}. Every worker and client must "
                "use one store: set SUREFOOT_STORE to the same shared folder, or the same "
                "s3://, gs:// or az:// URL, on all of them."
            ) from error
        except OSError as error:
            raise self._unreachable("read from", error) from error
        if _sha256(data) != parts["sha256"]:
            raise StoreError(
                f"The stored payload {key} in {self.blobs} has been changed or damaged. "
                "Restore it from a backup."
            )
        return Payload.FromString(data)

    def _unreachable(self, verb: str, error: OSError) -> StoreError:
        return StoreError(
            f"Cannot {verb} the payload store {self.blobs}: {error}. {fix_for(error)}"
        )


def add_store(theirs: ExternalStorage | None, store: PayloadStore) -> ExternalStorage:
    """Storage that uses `store`. Beside a user's own, it only reads what it stored earlier."""
    if theirs is None:
        return ExternalStorage([store], payload_size_threshold=THRESHOLD_BYTES)
    if find_store(theirs):
        return theirs
    return dataclasses.replace(
        theirs,
        drivers=[*theirs.drivers, store],
        driver_selector=theirs.driver_selector or (lambda *_: theirs.drivers[0]),
    )


def find_store(storage: ExternalStorage | None) -> PayloadStore | None:
    drivers = storage.drivers if storage else ()
    return next((driver for driver in drivers if isinstance(driver, PayloadStore)), None)


def _run_id(context: StorageDriverStoreContext) -> str | None:
    if isinstance(context.target, StorageDriverWorkflowInfo):
        return context.target.id
    # For a heartbeat, the SDK names only the activity.
    return activity.info().workflow_id if activity.in_activity() else None


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
