"""Users' names and cells, made fit to show without being interpreted."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate, takewhile
from typing import Any

import numpy as np

# Control characters, what neither XML nor UTF-8 can hold, and the marks that reverse the text that follows them.
_UNSHOWABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    r"""The text, with escapes for the characters that cannot be shown.

    >>> print(visible("a\0b"))
    a\x00b
    """
    return _UNSHOWABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def name_of(value: Any) -> str:
    """A name on one line, in quotes if only its white space might tell it from another.

    >>> name_of("cat"), name_of("cat "), name_of(3)
    ('cat', "'cat '", '3')
    """
    text = str(value)
    return visible(text if text and text == " ".join(text.split()) else repr(text))


def shortened(text: str, width: int) -> str:
    """At most `width` columns. Names often differ only at their ends, so the middle goes.

    >>> shortened("a very long name, part 2", 12)
    'a very l…t 2'
    """
    if len(_leading(text, width)) == len(text):
        return text
    tail = (width - 1) // 3
    return f"{_leading(text, width - 1 - tail)}…{_leading(text[::-1], tail)[::-1]}"


def short_names(values: Iterable[Any], width: int) -> list[str]:
    """Names for a plot. Those that shortening makes equal are numbered by their place."""
    names = [shortened(name_of(value), width) for value in values]
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} #{place}" for place, name in enumerate(names, 1)]


def _leading(text: str, width: int) -> str:
    widths = accumulate(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)
    return text[: len(list(takewhile(lambda used: used <= width, widths)))]


def percent(share: float) -> str:
    """
    >>> percent(0.1234), percent(0.00042), percent(0)
    ('12.3%', '0.04%', '0.0%')
    """
    return f"{share:.2%}" if 0.00005 <= share < 0.01 else f"{share:.1%}"


def span(interval: np.ndarray) -> str:
    return f"{percent(interval[0])} to {percent(interval[1])}"
