"""The parts of an evaluation, each beside its uncorrected form."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True, repr=False)
class Measure:
    """A value on true labels with its interval, and the value on the given labels.

    Attributes
    ----------
    value : float
        The estimate on true labels.
    low, high : float
        The ends of its interval.
    uncorrected : float
        The value if the given labels are taken as true.

    Examples
    --------
    >>> import demur
    >>> judged = demur.evaluate([0, 0, 0, 1, 1], [0, 0, 1, 1, 1], scores=[0.1, 0.2, 0.7, 0.6, 0.9])
    >>> judged.accuracy.value, judged.accuracy.low < 0.5
    (0.8, True)
    """

    value: float
    low: float
    high: float
    uncorrected: float

    def __repr__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f}; uncorrected {self.uncorrected:.3f})"


@dataclass(frozen=True, eq=False)
class Curve:
    """A corrected curve beside the uncorrected one, at up to 256 thresholds.

    Attributes
    ----------
    thresholds : ndarray of shape (points,)
        Falling. Each point counts the rows whose score is at least its threshold.
    x, y : ndarray of shape (points,)
        The curve on true labels.
    uncorrected_x, uncorrected_y : ndarray of shape (points,)
        The curve on the given labels.

    Examples
    --------
    >>> import demur
    >>> judged = demur.evaluate([0, 0, 0, 1, 1], [0, 0, 1, 1, 1], scores=[0.1, 0.2, 0.7, 0.6, 0.9])
    >>> judged.roc_curves[1].y.tolist()
    [0.0, 0.5, 0.5, 1.0, 1.0, 1.0]
    """

    thresholds: np.ndarray
    x: np.ndarray
    y: np.ndarray
    uncorrected_x: np.ndarray
    uncorrected_y: np.ndarray

    def to_frame(self) -> pd.DataFrame:
        """The curve as a table.

        Returns
        -------
        DataFrame
            A row for each threshold, and a column for each attribute.
        """
        return pd.DataFrame(asdict(self))


@dataclass(frozen=True, eq=False)
class Confusion:
    """Weights of rows by class and action. The actions are to answer with each class, and last to abstain.

    Attributes
    ----------
    classes : ndarray of shape (classes,)
        The classes, sorted.
    counts : ndarray of shape (classes, classes + 1)
        By true class and action.
    uncorrected : ndarray of shape (classes, classes + 1)
        By given label and action.
    other : ndarray of shape (classes + 1,)
        By action, the rows that a spot check puts in none of the classes.

    Examples
    --------
    >>> import demur
    >>> judged = demur.evaluate([0, 0, 0, 1, 1], [0, 0, 1, 1, 1], scores=[0.1, 0.2, 0.7, 0.6, 0.9])
    >>> judged.confusion.counts.tolist()
    [[2.0, 1.0, 0.0], [0.0, 2.0, 0.0]]
    """

    classes: np.ndarray
    counts: np.ndarray
    uncorrected: np.ndarray
    other: np.ndarray

    def to_frame(self) -> pd.DataFrame:
        """The corrected counts as a table.

        Returns
        -------
        DataFrame
            True classes by predictions, with a row "(other)" and a column "(abstained)" where they hold anything.
        """
        names = self.classes.tolist()
        table = pd.DataFrame(
            np.vstack([self.counts, self.other]),
            index=pd.Index([*names, "(other)"], name="true"),
            columns=pd.Index([*names, "(abstained)"], name="predicted"),
        )
        if not self.other.any():
            table = table.iloc[:-1]
        if not self.uncorrected[:, -1].any():
            table = table.iloc[:, :-1]
        return table
