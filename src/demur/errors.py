"""How demur says that something is wrong."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any


class InputError(ValueError):
    """Input that demur cannot use. The message names the cause and the way out."""


class DemurWarning(UserWarning):
    """A result that needs care. `code` is stable between releases."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Notice:
    """A warning carried by a result: a stable code, and a sentence that says what to do."""

    code: str
    message: str

    def __str__(self) -> str:
        return self.message

    def warn(self) -> None:
        """Raise it through Python's warnings, for callers that get no result object to read it from."""
        warnings.warn(DemurWarning(self.message, self.code), stacklevel=3)


def listed(values: Iterable[Any], most: int = 6) -> str:
    """Values as they appear in a message.

    >>> listed(["a", 2, "c"], most=2)
    "'a', 2 and 1 more"
    """
    names = [repr(str(value)) if isinstance(value, str) else str(value) for value in values]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def check_share(name: str, value: Any) -> float:
    """An argument that must lie strictly between 0 and 1."""
    if isinstance(value, str) or value is None or not 0 < value < 1:
        raise InputError(f"{name} must be a number between 0 and 1, not {value!r}.")
    return float(value)
