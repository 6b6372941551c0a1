"""What a new sample is made of, as `estimate_shares` gives it."""

import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd

from demur._core.errors import Notice
from demur._core.notebook import fragment
from demur._core.text import percent, span

_MOST_ROWS_SHOWN = 12
_LINE_WIDTH = 100


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClassShares:
    """The share of each true class in an unlabelled sample. A model's `estimate_shares` returns it.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The classes, sorted.
    value : ndarray of shape (n_classes,)
        The shares. They sum to 1, and none is below half a row's, so that they can serve as a `class_prior`.
    interval : ndarray of shape (n_classes, 2)
        The low and high ends of each share of this very sample. They include the doubt about the noise.
    confidence : float
        The level of the intervals.
    footing : str
        What the figures assume, in words.
    warnings : list of Notice
        What to know before acting on the figures.

    Examples
    --------
    >>> import demur
    >>> X = np.random.default_rng(0).normal(size=(400, 2)) + np.repeat([[0], [3]], 200, axis=0)
    >>> model = demur.NoiseAwareClassifier(noise=None, cv=2, random_state=0).fit(X, np.repeat(["a", "b"], 200))
    >>> model.estimate_shares(X[:250]).value.round(1).tolist()
    [0.8, 0.2]
    """

    classes: np.ndarray
    value: np.ndarray
    interval: np.ndarray
    confidence: float
    footing: str
    warnings: list[Notice]

    def to_frame(self) -> pd.DataFrame:
        """The shares as a table.

        Returns
        -------
        DataFrame
            Indexed by class, with the columns `value`, `low` and `high`.
        """
        columns = {"value": self.value, "low": self.interval[:, 0], "high": self.interval[:, 1]}
        return pd.DataFrame(columns, index=pd.Index(self.classes, name="class"))

    def __repr__(self) -> str:
        return in_words(share_table(self), self.footing, self.warnings)

    def _repr_html_(self) -> str:
        return fragment("The sample's share of each class", [share_table(self)], self.footing, self.warnings)


def share_table(shares: ClassShares) -> pd.DataFrame:
    """As text."""
    columns = {
        "share": list(map(percent, shares.value)),
        f"{100 * shares.confidence:g}% interval": list(map(span, shares.interval)),
    }
    return pd.DataFrame(columns, index=pd.Index(shares.classes, name="class"))


def in_words(table: pd.DataFrame, footing: str, warnings: list[Notice]) -> str:
    notes = [footing, *(f"Warning ({notice.code}): {notice.message}" for notice in warnings)]
    cells = table.reset_index().to_string(index=False, max_rows=_MOST_ROWS_SHOWN)
    return "\n\n".join([cells, *(textwrap.fill(note, _LINE_WIDTH) for note in notes)])
