"""Processes: the worker, loading an app, the connection and the embedded server."""
