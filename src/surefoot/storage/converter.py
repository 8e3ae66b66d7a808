"""A data converter with the payload store and encryption."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from temporalio.converter import DataConverter

from surefoot import settings
from surefoot.storage.blobs import Blobs, Folder, open_blobs
from surefoot.storage.encryption import add_encryption, parse_keys
from surefoot.storage.store import PayloadStore, add_store


def with_storage(converter: DataConverter = DataConverter.default) -> DataConverter:
    """Add the payload store and encryption as the environment sets them, keeping what is there."""
    if location := settings.store():
        blobs = open_blobs(location)
    else:
        home = settings.home()
        blobs = Folder(home / "payloads", prepare=lambda: settings.make_home(home))
    return with_store_and_keys(converter, blobs, parse_keys(settings.encryption_keys()))


def with_store_and_keys(
    converter: DataConverter, blobs: Blobs, keys: Sequence[bytes]
) -> DataConverter:
    storage = add_store(converter.external_storage, PayloadStore(blobs))
    return dataclasses.replace(add_encryption(converter, keys), external_storage=storage)
