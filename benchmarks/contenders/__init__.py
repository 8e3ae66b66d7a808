"""One agent with one tool, written for each library. Each module has a `serve()`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

Solve = Callable[[str, str], Awaitable[str]]
"""Takes a run's id and its task, and returns its answer. `serve()` is a context that gives one."""

# By name: the module, and the arguments of its `serve`.
CONTENDERS: dict[str, tuple[str, dict[str, bool]]] = {
    "surefoot": ("on_surefoot", {}),
    "surefoot-local": ("on_surefoot", {"local": True}),
    "surefoot-local-model": ("on_surefoot", {"local": True, "local_model": True}),
    "floor": ("floor", {}),
    "openai-agents": ("on_openai_agents", {}),
    "pydantic-ai": ("on_pydantic_ai", {}),
    "openai-agents-tuned": ("on_openai_agents", {"tuned": True}),
    "pydantic-ai-tuned": ("on_pydantic_ai", {"tuned": True}),
    "langgraph": ("on_langgraph", {}),
}
# Only the streaming workload has text to watch.
WATCHED = {"surefoot-watched": ("on_surefoot", {"watched": True})}
TEMPORAL_PEERS = ("openai-agents", "pydantic-ai")

heard: dict[str, int] = {}
"""By run: of how many replies its watcher got live text. A saturated worker sends it too late."""
