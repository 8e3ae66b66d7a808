"""The keys that approvers sign with, as an `Approval` lists them."""

from __future__ import annotations

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from surefoot.errors import UsageError

MAKE_ONE = "Make one with `ssh-keygen -t ed25519`."


def public_key(line: str, owner: str) -> Ed25519PublicKey:
    try:
        key = serialization.load_ssh_public_key(line.strip().removeprefix("\ufeff").encode())
    except (ValueError, AttributeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise UsageError(f"The key of {owner} is not an `ssh-ed25519 ...` line. {MAKE_ONE}")
    return key


def key_line(key: Ed25519PublicKey) -> str:
    """`ssh-ed25519 AAAA...`, with no comment."""
    ssh = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    return key.public_bytes(*ssh).decode()
