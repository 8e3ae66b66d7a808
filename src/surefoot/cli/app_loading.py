"""Importing the app of a command that serves or replays it."""

from __future__ import annotations

from surefoot.cli.startup import prestart
from surefoot.workers import loader


def open_app(spec: str) -> loader.Loaded:
    """Import APP or APP:NAME for a command that will connect."""
    source = loader.locate(spec)
    prestart()
    return source.load()
