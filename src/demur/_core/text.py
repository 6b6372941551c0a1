"""Users' names and cells, made fit to show without being interpreted."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate, pairwise, takewhile
from os.path import commonprefix
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # errors use this module, and `demur --help` must not wait for NumPy
    import numpy as np

# Control characters, what neither XML nor UTF-8 can hold, and the marks that reverse the text that follows them.
_UNSHOWABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    r"""The text, with escapes for the characters that cannot be shown.

    >>> print(visible("a\0b"))
    a\x00b
    """
    return _UNSHOWABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def name_of(value: object) -> str:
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
    tail_width = (width - 1) // 3  # the ellipsis takes one column
    head_width = width - 1 - tail_width
    head = _leading(text, head_width)
    tail = _leading(text[::-1], tail_width)[::-1]
    return f"{head}…{tail}"


def short_names(values: Iterable[object], width: int) -> list[str]:
    """Names for a plot, each keeping the part where it differs. Those that are still equal are numbered by place.

    >>> short_names(["billing: late refund of a deposit", "billing: lost refund of a deposit"], 20)
    ['billin…late ref…osit', 'billin…lost ref…osit']
    """
    whole = [name_of(value) for value in values]
    shared = dict.fromkeys(whole, 0)  # the length of the longest start that a name has in common with another
    for pair in pairwise(sorted(shared)):
        for name in pair:
            shared[name] = max(shared[name], len(commonprefix(pair)))  # noqa: RUF071
    names = [_shortened_around(name, shared[name], width) for name in whole]
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} #{place}" for place, name in enumerate(names, 1)]


def _shortened_around(name: str, place: int, width: int) -> str:
    """It resumes at the word that has this place, unless plain shortening keeps that."""
    head = _leading(name, width // 3)
    if len(_leading(name, width)) == len(name) or place <= len(head):
        return shortened(name, width)
    start = max(name.rfind(" ", 0, place) + 1, place - width // 4, len(head))
    room = width - width // 3 - 1
    start = min(start, len(name) - len(_leading(name[::-1], room)))
    return f"{head}…{shortened(name[start:], room)}"


def _leading(text: str, width: int) -> str:
    """The start of the text that fits in `width` columns, of which a wide East Asian letter takes two."""
    widths = accumulate(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)
    fitting = list(takewhile(lambda used: used <= width, widths))
    return text[: len(fitting)]


def percent(share: float) -> str:
    """With one decimal, or with two below 1% unless that too would show nothing but zeros.

    >>> percent(0.1234), percent(0.00042), percent(0)
    ('12.3%', '0.04%', '0.0%')
    """
    return f"{share:.2%}" if 0.00005 <= share < 0.01 else f"{share:.1%}"


def span(interval: "np.ndarray") -> str:
    """An interval of shares.

    >>> import numpy as np
    >>> span(np.array([0.1, 0.25]))
    '10.0% to 25.0%'
    """
    return f"{percent(interval[0])} to {percent(interval[1])}"
