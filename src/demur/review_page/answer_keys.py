"""The answers that a checker may give, and the key for each."""

import string
from collections.abc import Sequence
from dataclasses import dataclass

from demur._core.text import name_of

MOST_KEYS = 26  # more buttons than this do not fit beside a row, so the page searches instead

_DIGITS = "1234567890"  # as on the keyboard


@dataclass(frozen=True, kw_only=True)
class Choice:
    answer: str  # as the desk records it
    text: str
    key: str | None
    is_class: bool


_NO_CLASS = (
    Choice(answer="?", text="Cannot tell", key="?", is_class=False),
    Choice(answer="other", text="None of these", key="!", is_class=False),
)


def choices_for(classes: Sequence[str]) -> list[Choice]:
    """The classes, and then the two other answers, less any that would be recorded as a class of the same name."""
    choices = [
        Choice(answer=name, text=name_of(name), key=key, is_class=True)
        for name, key in zip(classes, _keys(classes), strict=True)
    ]
    return choices + [choice for choice in _NO_CLASS if choice.answer not in classes]


def _keys(classes: Sequence[str]) -> Sequence[str | None]:
    """A key for every class or for none. No key looks like another class, as 1 would for the first of 0 and 1."""
    names = [name.lower() for name in classes]
    if len(names) > MOST_KEYS:
        return [None] * len(names)
    if len(set(names) & {*_DIGITS, *string.ascii_lowercase}) == len(names):
        return names
    keys: list[str] = []
    if not any(_is_number(name) for name in names):
        keys += _DIGITS
    if not set(names) & set(string.ascii_lowercase):
        keys += string.ascii_lowercase
    if len(keys) < len(names):
        return [None] * len(names)
    return keys[: len(names)]


def _is_number(name: str) -> bool:
    return name.strip().lstrip("+-").replace(".", "", 1).isdecimal()
