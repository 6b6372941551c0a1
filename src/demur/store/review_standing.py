"""Where the review of an audit folder stood when its results were last written."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.review.asks import Ask


@dataclass(frozen=True, eq=False, kw_only=True)
class ReviewStanding:
    """The counts are of rows. Those that share one item's answer each count."""

    asks: tuple[Ask, ...]  # a copy of the log's, from which a lost log is restored
    on_sheet: np.ndarray  # the asked rows that were put on the check sheets, in order
    corrected: int  # by an answer
    relabelled: int  # by the model
    changes: Mapping[tuple[str | None, str], int]  # by given and new label, commonest first
    remaining: tuple[float, float, float] | None  # the share still wrong with its interval, once it is measured
    worth_continuing: bool
    outlook: str  # a sentence on whether further looks pay

    def summary(self) -> dict[str, Any]:
        """As summary.json holds it."""
        remaining = None if self.remaining is None else dict(zip(("value", "low", "high"), self.remaining, strict=True))
        return {
            "corrected": self.corrected,
            "relabelled": self.relabelled,
            "remaining": remaining,
            "worth_continuing": self.worth_continuing,
            "changes": [
                {"given": given, "label": label, "rows": rows} for (given, label), rows in self.changes.items()
            ],
        }
