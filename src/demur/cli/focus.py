"""The options of `audit` and `verify` that choose which true shares to show."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from demur._core.errors import InputError

if TYPE_CHECKING:
    from demur.workspace.state import Focus


@dataclass(frozen=True, kw_only=True)
class FocusOptions:
    by: Annotated[
        str | None,
        Option(
            "--by", metavar="COL", help="Measure and rank the segments in this column: systems, sources or batches."
        ),
    ] = None
    positive: Annotated[
        str | None,
        Option(
            "--positive",
            metavar="LABEL",
            help="The class whose true share leads.  [default: the mean grade, the second of two, or the commonest]",
        ),
    ] = None
    width: Annotated[
        float | None,
        Option(
            "--width",
            metavar="WIDTH",
            help="Say how many more looks would make the intervals this narrow.  [default: 0.1]",
        ),
    ] = None

    def over(self, stored: Focus, columns: list[str], classes: list[str]) -> Focus:
        """What is stored, with those that were given in its place."""
        from demur._core.cells.spellings import find_columns, match_label
        from demur.workspace.state import Focus

        if self.width is not None and not 0 < self.width < math.inf:
            raise InputError(f"--width must be above 0, such as 0.1 for ten points, not {self.width:g}.")
        return Focus(
            by=stored.by if self.by is None else find_columns([self.by], columns)[self.by],
            positive=stored.positive
            if self.positive is None
            else match_label(self.positive, classes, source="--positive"),
            width=self.width or stored.width,
        )
