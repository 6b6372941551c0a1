"""The pieces of what a command shows. `report` makes them and `cli` prints them."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from demur._core.errors import Notice


@dataclass(frozen=True)
class Paragraph:
    """An `aside` is no part of the result, so it goes to standard error."""

    text: str
    _: KW_ONLY
    bold: bool = False
    aside: bool = False


@dataclass(frozen=True)
class Command:
    """A command to copy, so it stays on one line."""

    text: str
    _: KW_ONLY
    aside: bool = False


@dataclass(frozen=True)
class TextTable:
    """Ready-made text. The first cell of a row names it."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    @classmethod
    def of(cls, frame: Any) -> "TextTable":
        """From a data frame, with its index as the first column."""
        rows = [list(map(str, row)) for row in frame.itertuples(name=None)]
        return cls([str(frame.index.name or ""), *map(str, frame.columns)], rows)


@dataclass(frozen=True)
class Json:
    """Plain Python values, with None for a figure that is missing."""

    content: Mapping[str, Any]


Piece = Paragraph | Command | TextTable | Json | Notice
BLANK = Paragraph("")
