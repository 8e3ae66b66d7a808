"""Calls to models.

A call goes: `client` (retries, fallbacks) → `prompt` → one of `providers` (the wire format) →
`transport` → `stream` → `reply_builder`. How endpoints differ is in `profiles` and `negotiation`.
"""

from surefoot.activities.llm.client import BudgetNeeded, Endpoints
from surefoot.activities.llm.prices import with_known_facts

__all__ = ["BudgetNeeded", "Endpoints", "with_known_facts"]
