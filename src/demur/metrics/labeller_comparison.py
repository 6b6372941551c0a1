"""The answer to which of two labellers is better, and how it is worded."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from demur._core.errors import Notice
from demur._core.notebook import fragment
from demur._core.text import name_of, percent
from demur.metrics.labeller_survey import Figure

_LINE_WIDTH = 100


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LabellerComparison:
    """Two labellers' accuracies on the rows of one table. `ComparisonPlan.resolve` returns it.

    Attributes
    ----------
    a, b : named tuple of value, low and high
        The share of the rows that each labels rightly, and its interval. A row that it left empty counts against it.
    difference : named tuple of value, low and high
        The accuracy of `a` less that of `b`.
    names : tuple of str
        What the two are called: the names of their columns, or "A" and "B".
    rows : int
        The rows that at least one of them labelled. The shares are of these.
    disagreements : int
        The rows that they label differently.
    checked, checked_disagreements : int
        How many of each have an answer.
    confidence : float
        The level of the intervals.
    warnings : list of Notice
        What else to know before acting on the figures.

    Examples
    --------
    >>> import demur
    >>> plan = demur.plan_comparison(["x", "y", "y", "y"], ["x", "y", "x", "x"])
    >>> compared = plan.resolve({0: "x", 1: "x", 2: "y", 3: "y"})
    >>> compared.a.value, compared.b.value, compared.better
    (0.75, 0.25, 'A')
    """

    a: Figure
    b: Figure
    difference: Figure
    names: tuple[str, str]
    rows: int
    disagreements: int
    checked: int
    checked_disagreements: int
    confidence: float
    warnings: Sequence[Notice]

    @property
    def better(self) -> str | None:
        """The name of the more accurate one, or None if the interval of the difference holds 0."""
        if self.difference.low > 0:
            return self.names[0]
        return self.names[1] if self.difference.high < 0 else None

    def __repr__(self) -> str:
        table = accuracy_table(self).reset_index().to_string(index=False)
        warnings = [f"Warning ({notice.code}): {notice.message}" for notice in self.warnings]
        notes = [textwrap.fill(note, _LINE_WIDTH) for note in [footing(self), *warnings]]
        return "\n\n".join([textwrap.fill(verdict(self), _LINE_WIDTH), table, *notes])

    def _repr_html_(self) -> str:
        return fragment(verdict(self), [accuracy_table(self)], footing(self), self.warnings)


def verdict(compared: LabellerComparison) -> str:
    a, b = map(name_of, compared.names)
    value, low, high = compared.difference
    if compared.disagreements == 0:
        return f"{a} and {b} give every row the same label."
    if low == high == 0:
        return f"{a} and {b} are right on equally many rows."
    level = f"{100 * compared.confidence:g}% interval"
    if compared.better is None:
        return (
            f"The answers do not show which is better. The accuracy of {a} less that of {b} is {100 * value:+.1f} "
            f"points ({level}: {100 * low:+.1f} to {100 * high:+.1f})."
        )
    winner, loser = (a, b) if value > 0 else (b, a)
    least, most = sorted([abs(low), abs(high)])
    return (
        f"{winner} is more accurate than {loser}, by {100 * abs(value):.1f} points "
        f"({level}: {100 * least:.1f} to {100 * most:.1f})."
    )


def accuracy_table(compared: LabellerComparison) -> pd.DataFrame:
    figures = (compared.a, compared.b)
    columns: dict[str, Any] = {
        "accuracy": [percent(figure.value) for figure in figures],
        "interval": [f"{percent(figure.low)} to {percent(figure.high)}" for figure in figures],
    }
    return pd.DataFrame(columns, index=pd.Index(list(map(name_of, compared.names)), name="labeller"))


def footing(compared: LabellerComparison) -> str:
    agreements = compared.rows - compared.disagreements
    checked_agreements = compared.checked - compared.checked_disagreements
    return (
        f"The difference rests on {compared.checked_disagreements:,} of the {compared.disagreements:,} rows where they "
        f"disagree. Each accuracy also rests on {checked_agreements:,} of the {agreements:,} where they agree, and "
        "are right or wrong together. The figures are for these rows, and assume only that the answers are right."
    )
