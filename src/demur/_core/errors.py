"""How demur says that something is wrong."""

import inspect
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from demur._core.codes import Code
from demur._core.text import shortened

_LONGEST_VALUE = 100  # characters, so that a message with several values still fits on a screen
_BRIEF = 80  # likewise, for a value that is given without quotes
_LONGEST_PART = 1_200  # of an error's message; only one that quotes something huge gets there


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

    See Also
    --------
    Notice : Input that demur can use, but whose result needs care.

    Notes
    -----
    It is a `ValueError`, so code that catches those, as scikit-learn's does, catches it too.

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
        super().__init__("".join(shortened(str(part), _LONGEST_PART) for part in parts))
        self._parts = parts


class InputTypeError(InputError, TypeError):
    """For input on which scikit-learn's conventions ask for a TypeError."""


def reworded(error: InputError, reword: Callable[[MessagePart], MessagePart]) -> InputError:
    """The same kind of error, with each part of its message passed through `reword`."""
    return type(error)(*map(reword, error._parts))


class DemurWarning(UserWarning):
    """A `Notice`, raised through Python's `warnings`.

    Parameters
    ----------
    message : str
        What needs care, and what to do about it.
    code : str, default=""
        The kind of warning.

    Attributes
    ----------
    code : str
        The kind of warning. It is stable between releases, and the message is not.

    Examples
    --------
    >>> import warnings
    >>> import demur
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     warnings.simplefilter("always", demur.DemurWarning)
    ...     demur.Notice("few_rows", "Collect more rows.").warn()
    >>> caught[0].message.code
    'few_rows'
    """

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Notice:
    """A warning carried by a result, in its `warnings`.

    Parameters
    ----------
    code : str
        The kind of warning. It is stable between releases, so test this and not the message.
    message : str
        What needs care, and what to do about it. It is also what `str` gives.

    Examples
    --------
    >>> import demur
    >>> notice = demur.Notice("few_rows", "Collect more rows.")
    >>> notice.code
    'few_rows'
    >>> print(notice)
    Collect more rows.
    """

    code: Code
    message: str

    def __str__(self) -> str:
        return self.message

    def warn(self) -> None:
        """Raise it as a `DemurWarning`, for callers that get no result object to read it from."""
        warnings.warn(DemurWarning(self.message, self.code), stacklevel=_level_of_caller())


def _level_of_caller() -> int:
    """The stack level of the first line outside demur, as the caller of this function counts."""
    frame = inspect.currentframe()
    level = 0
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "demur":
        frame = frame.f_back
        level += 1
    return level


def listed(values: Iterable[Any], most: int = 6) -> str:
    """Values as they appear in a message.

    >>> listed(["a", 2, "c"], most=2)
    "'a', 2 and 1 more"
    """
    values = list(values)
    names = [
        quoted(value) if isinstance(value, str) else shortened(str(value), _LONGEST_VALUE) for value in values[:most]
    ]
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(names) + rest


def quoted(value: object) -> str:
    """A value as Python writes it, with its middle left out if it is long.

    >>> quoted("a"), len(quoted("a" * 1000))
    ("'a'", 100)
    """
    return shortened(repr(str(value) if isinstance(value, str) else value), _LONGEST_VALUE)


def briefly(value: object) -> str:
    """The value as text, with its middle left out if it is long.

    >>> briefly("short"), len(briefly("long" * 100))
    ('short', 80)
    """
    return shortened(str(value), _BRIEF)
