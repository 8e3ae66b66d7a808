"""The embedded server: the real Temporal dev server, shared by the processes of one home.

A process takes a `Lease`. The first lease starts a supervisor process, which runs a `DevServer`,
restarts it if it dies, and stops it when no lease is left. Nothing here imports Temporal's SDK, so
the server can be starting while that import runs.
"""

from surefoot.connection.embedded.binary import find_binary
from surefoot.connection.embedded.lease import Lease, prestart
from surefoot.connection.embedded.server import TUNING, DevServer, Endpoint

__all__ = ["TUNING", "DevServer", "Endpoint", "Lease", "find_binary", "prestart"]
