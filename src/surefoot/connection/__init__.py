"""Reaching Temporal: your own, or the embedded dev server."""
