"""How demur says that something is wrong."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Position:
    """A row in an error's message, counted from 0. A command names it as a row of a file instead."""

    index: int

    def __str__(self) -> str:
        return f"position {self.index:,}"


@dataclass(frozen=True)
class Argument:
    """An argument's name in an error's message. A command names its option instead."""

    name: str

    def __str__(self) -> str:
        return self.name


MessagePart = str | Position | Argument


class InputError(ValueError):
    """Input that demur cannot use. The message names the cause and the way out.

    Parameters
    ----------
    *parts : str
        The pieces of the message, which are joined as they are.

    Examples
    --------
    >>> import demur
    >>> try:
    ...     demur.NoiseModel.from_flip_rates([0.1, 1.5])
    ... except demur.InputError as error:
    ...     print(error)
    The flip rates must be two or more numbers from 0 to 1, not [0.1, 1.5].
    """

    def __init__(self, *parts: MessagePart) -> None:
        super().__init__("".join(map(str, parts)))
        self._parts = parts


def reworded(error: InputError, reword: Callable[[MessagePart], MessagePart]) -> InputError:
    """The same kind of error, with each part of its message passed through `reword`."""
    return type(error)(*map(reword, error._parts))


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
