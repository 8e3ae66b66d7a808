"""LLM agents as durable Temporal workflows.

The public API is what this module, `surefoot.strategies`, `surefoot.testing`, `surefoot.temporal`
and `surefoot.mcp` export. Names are imported on first use, so that `import surefoot` and
`surefoot --help` stay quick.
"""

from __future__ import annotations

import importlib
from typing import Any

# __init__.pyi lists the same names for type checkers and editors.
_MODULES = {
    "client.client": "Client",
    "client.connect": "connect",
    "runner": "run run_sync serve serve_tools",
    "client.run": "Run",
    "definitions.agent": "Agent Strategy",
    "definitions.approval": "Approval Escalation",
    "definitions.context": "ChildRun Context Reply",
    "definitions.flow": "Flow ask_person flow",
    "definitions.guardrails": "Guardrails",
    "definitions.hooks": "Hooks NextTurn",
    "definitions.quota": "Quota",
    "definitions.resources": "Resource resource use",
    "definitions.setup": "Setup",
    "definitions.tool": "Tool tool",
    "definitions.tool_definition": "ToolContext",
    "errors": "AlreadyDone DecisionError GaveUp InDoubt ModelError QuotaExceeded Rejected "
    "RunConflict RunError RunNotFound SurefootError ToolError TryLater Unavailable UsageError",
    "history.audit": "audit_rows",
    "records.audit": "AuditDecision AuditRow",
    "records.children": "ChildStep",
    "records.controls": "KeyStatus Pause QuotaUsage",
    "records.events": "Event",
    "records.limits": "Limits",
    "records.messages": "File Image Message ToolCall",
    "records.models": "Model Price Usage",
    "records.plans": "Plan PlanStep",
    "records.provenance": "Place",
    "records.requests": "Request",
    "records.results": "Result RunSummary Write",
    "records.schedules": "ScheduleSummary",
    "records.trajectory": "ModelStep ToolStep Trajectory",
    "records.verdict": "Verdict",
    "records.waits": "Wait",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("agui", "mcp", "strategies", "temporal", "testing"):
        return importlib.import_module(f"surefoot.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'surefoot' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"surefoot.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
