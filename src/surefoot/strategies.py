"""The agent loops. `Agent(strategy=...)` switches between them."""

from surefoot.workflows.strategies import *  # noqa: F403
from surefoot.workflows.strategies import __all__ as __all__
