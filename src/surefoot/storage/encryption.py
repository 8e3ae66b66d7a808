"""AES-256-GCM for payloads, with keys that can be rotated."""

from __future__ import annotations

import base64
import dataclasses
import hmac
import os
import re
from collections.abc import Sequence
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.converter import (
    DataConverter,
    FailureConverter,
    PayloadCodec,
    PayloadConverter,
    SerializationContext,
    WithSerializationContext,
)

from surefoot.errors import UsageError

_ENCODING = b"binary/surefoot-aes-gcm"
_KEY_ID = "encryption-key-id"
_KEY_BYTES = 32
_NONCE_BYTES = 12
# Temporal's UI and SDKs know this text, and show the decoded message in its place.
_HIDDEN = "Encoded failure"


def parse_keys(text: str) -> list[bytes]:
    """Base64 keys, separated by commas or spaces. An error never quotes one."""
    keys = []
    for position, word in enumerate(re.findall(r"[^,\s]+", text), 1):
        try:
            key = base64.b64decode(word.rstrip("=") + "=", altchars=b"-_", validate=True)
        except ValueError:
            key = b""
        if len(key) != _KEY_BYTES:
            raise UsageError(
                f"Key {position} of SUREFOOT_ENCRYPTION_KEY is not {_KEY_BYTES} bytes in base64. "
                "Make one with `openssl rand -base64 32`."
            )
        keys.append(key)
    return keys


def key_id(key: bytes) -> str:
    """Derived from the key, so that two keys can never be given one name."""
    return hmac.digest(key, b"surefoot key id", "sha256")[:6].hex()


class Encryption(PayloadCodec):
    """Encrypts with the first key, decrypts with any, and lets plain payloads through.

    With no keys it only explains why an encrypted payload cannot be read.
    """

    def __init__(self, keys: Sequence[bytes]) -> None:
        self._ciphers = {key_id(key).encode(): AESGCM(key) for key in keys}

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._encrypt(payload) for payload in payloads] if self._ciphers else [*payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [
            self._decrypt(payload) if payload.metadata.get("encoding") == _ENCODING else payload
            for payload in payloads
        ]

    def _encrypt(self, payload: Payload) -> Payload:
        name, cipher = next(iter(self._ciphers.items()))
        nonce = os.urandom(_NONCE_BYTES)
        return Payload(
            metadata={"encoding": _ENCODING, _KEY_ID: name},
            data=nonce + cipher.encrypt(nonce, payload.SerializeToString(), _ENCODING),
        )

    def _decrypt(self, payload: Payload) -> Payload:
        name = payload.metadata.get(_KEY_ID, b"")
        if name not in self._ciphers:
            held = b", ".join(self._ciphers).decode() or "none"
            raise UsageError(
                f"A payload is encrypted with key {name[:32].decode(errors='replace')!r}, which "
                f"this process lacks (it has {held}). Add that key to SUREFOOT_ENCRYPTION_KEY; "
                "several keys are separated by commas."
            )
        data = payload.data
        try:
            plain = self._ciphers[name].decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], _ENCODING)
        except (InvalidTag, ValueError) as error:
            raise UsageError(
                f"A payload encrypted with key {name.decode()!r} has been changed or damaged."
            ) from error
        return Payload.FromString(plain)


class _Chain(PayloadCodec, WithSerializationContext):
    """A user's codec and then ours: theirs may compress, which ciphertext defeats."""

    def __init__(self, theirs: PayloadCodec, ours: Encryption) -> None:
        self._theirs = theirs
        self._ours = ours

    def with_context(self, context: SerializationContext) -> Self:
        if isinstance(self._theirs, WithSerializationContext):
            return type(self)(self._theirs.with_context(context), self._ours)
        return self

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return await self._ours.encode(await self._theirs.encode(payloads))

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return await self._theirs.decode(await self._ours.decode(payloads))


def add_encryption(converter: DataConverter, keys: Sequence[bytes]) -> DataConverter:
    """Add our codec, once. Where any codec has work to do, it gets failures' text as well."""
    theirs, ours = converter.payload_codec, Encryption(keys)
    if isinstance(theirs, Encryption | _Chain):
        return converter
    failures = converter.failure_converter_class
    return dataclasses.replace(
        converter,
        payload_codec=_Chain(theirs, ours) if theirs else ours,
        failure_converter_class=_hiding_text(failures) if keys or theirs else failures,
    )


def _hiding_text(base: type[FailureConverter]) -> type[FailureConverter]:
    """`base`, with messages and stack traces moved into a payload: codecs see nothing else."""

    class HidingText(base):  # type: ignore[valid-type, misc]
        def to_failure(
            self, exception: BaseException, payload_converter: PayloadConverter, failure: Failure
        ) -> None:
            super().to_failure(exception, payload_converter, failure)
            _hide_text(failure, payload_converter)

    return HidingText


def _hide_text(failure: Failure, converter: PayloadConverter) -> None:
    if failure.message != _HIDDEN or failure.stack_trace:
        text = {"message": failure.message, "stack_trace": failure.stack_trace}
        failure.encoded_attributes.CopyFrom(converter.to_payload(text))
        failure.message, failure.stack_trace = _HIDDEN, ""
    if failure.HasField("cause"):
        _hide_text(failure.cause, converter)
