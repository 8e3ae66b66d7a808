"""Test agents and flows on a throwaway Temporal server, with a scripted model."""

from surefoot.insights.exports import load_trajectory
from surefoot.testing.checks import expect
from surefoot.testing.clock import Clock
from surefoot.testing.endpoint import ScriptedEndpoint
from surefoot.testing.evals import evaluate
from surefoot.testing.replaying import replay
from surefoot.testing.replies import HttpReply, Streamed, call
from surefoot.testing.results import Evaluation, Trial
from surefoot.testing.worker import serve

__all__ = [
    "Clock",
    "Evaluation",
    "HttpReply",
    "ScriptedEndpoint",
    "Streamed",
    "Trial",
    "call",
    "evaluate",
    "expect",
    "load_trajectory",
    "replay",
    "serve",
]
