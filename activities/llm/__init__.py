"""Calls to OpenAI-compatible endpoints. Nothing here knows of Temporal.

A call goes: `calls` (retries, fallbacks) → `prompt` → `chat` or `responses` (the wire formats) →
`transport` → `builder` (the reply). How endpoints differ is in `profiles` and `negotiation`.
"""

from surefoot.activities.llm.client import BudgetNeeded, Endpoints
from surefoot.activities.llm.prices import with_known_facts

__all__ = ["BudgetNeeded", "Endpoints", "with_known_facts"]
