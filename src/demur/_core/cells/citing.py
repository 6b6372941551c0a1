"""Cells, names and other libraries' words, cut to fit in a message."""

from demur._core.text import shortened

_WIDTH = 80  # so that a message with several of them still fits on a screen


def briefly(value: object) -> str:
    """The value as text, with its middle left out if it is long.

    >>> briefly("short"), len(briefly("long" * 100))
    ('short', 80)
    """
    return shortened(str(value), _WIDTH)
