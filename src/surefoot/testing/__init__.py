"""Test agents and flows on a throwaway Temporal server, with a scripted model."""

from surefoot.testing.endpoint import ScriptedEndpoint
from surefoot.testing.replies import HttpReply, Streamed, call
from surefoot.testing.serving import serve

__all__ = ["HttpReply", "ScriptedEndpoint", "Streamed", "call", "serve"]
