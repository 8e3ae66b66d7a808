"""Ed25519 signatures on decisions, so that the right to signal is not the right to approve."""

from __future__ import annotations

import base64
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from surefoot.definitions.public_keys import MAKE_ONE
from surefoot.errors import UsageError
from surefoot.records.base import canonical
from surefoot.records.requests import Decision, Request


def statement(namespace: str, request: Request, decision: Decision) -> bytes:
    """What is signed. docs/approvals.md describes it for signers in other languages."""
    signed = {
        "surefoot": "decision/1",
        "namespace": namespace,
        "run": request.run_id,
        "request": request.id,
        "revision": request.revision,
        "tool": request.tool,
        "args": request.args | (decision.args or {}),
        "by": decision.by,
        "approved": decision.approved,
        "happened": decision.happened,
        "result": decision.result,
        "reason": decision.reason,
    }
    return canonical(signed).encode()


def sign(statement: bytes, key: Ed25519PrivateKey) -> str:
    return base64.b64encode(key.sign(statement)).decode()


def verifies(statement: bytes, signature: str, key: Ed25519PublicKey) -> bool:
    try:
        key.verify(base64.b64decode(signature), statement)
    except (InvalidSignature, ValueError):
        return False
    return True


class PassphraseNeeded(UsageError):
    pass


def private_key(path: str | Path, passphrase: str | None = None) -> Ed25519PrivateKey:
    try:
        data = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read the key {path}: {error.strerror}.") from None
    secret = passphrase.encode() if passphrase else None
    key: object
    try:
        if b"OPENSSH PRIVATE KEY" in data:
            key = serialization.load_ssh_private_key(data, secret)
        else:
            key = serialization.load_pem_private_key(data, secret)
    except (TypeError, ValueError, UnsupportedAlgorithm) as error:
        if secret:
            raise UsageError(f"The passphrase does not open {path}.") from None
        if isinstance(error, TypeError):
            raise PassphraseNeeded(f"The key {path} needs its passphrase.") from None
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise UsageError(f"{path} is not a private Ed25519 key. {MAKE_ONE}")
    return key
