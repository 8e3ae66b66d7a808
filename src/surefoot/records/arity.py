"""Refusing a user's function when it is declared, if it could never be called."""

from __future__ import annotations

import inspect
from collections.abc import Callable

from surefoot.errors import UsageError


def check_takes(function: Callable[..., object], what: str, *parameters: str) -> None:
    try:
        inspect.signature(function).bind(*parameters)
    except ValueError:
        return  # A built-in that does not say what it takes.
    except TypeError:
        wanted = ", ".join(parameters)
        raise UsageError(f"{what} must take ({wanted}), as in `lambda {wanted}: ...`.") from None
