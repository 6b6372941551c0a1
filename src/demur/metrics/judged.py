"""What an evaluation and a comparison hold in common. `results` adds their own parts, and how they are shown."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice, listed
from demur.metrics.result_parts import Measure
from demur.metrics.standing import Standing, standing_of
from demur.noise.estimate_wording import BOTH_ASSUMPTIONS

_OTHERWISE = "If mistakes fall on hard items, or the model has learned them, only a spot check of these rows can tell."
_AT_RANDOM = f"assumes that mistakes strike at random within each class. {_OTHERWISE}"
_FOOTINGS = {
    "given-labels": "This takes the labels as true: nothing is corrected.",
    "known-rates": f"This takes the stated flip rates as exact, and {_AT_RANDOM}",
    "labels": (
        f"This rests on flip rates estimated from the labels alone, and assumes that {BOTH_ASSUMPTIONS}. {_OTHERWISE}"
    ),
    "votes": f"This rests on the flip rates that the votes suggest for their combined labels, and {_AT_RANDOM}",
    "checked-rates": (
        "This rests on flip rates from a spot check of other rows. It takes the same constant rates to hold here, and "
        f"{_AT_RANDOM}"
    ),
    "spot-check": "This rests on a spot check of these rows, and assumes nothing about how mistakes arise.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Judged:
    """Measures, and what they rest on."""

    classes: np.ndarray
    rows: int
    pos_label: Any
    average: str
    confidence: float
    basis: str
    random_mistakes: bool
    warnings: list[Notice]
    measures: Mapping[str, Measure]
    by_class: Mapping[Any, Mapping[str, Measure]]

    @property
    def accuracy(self) -> Measure:
        """The share of answered rows that are right."""
        return self.measures["accuracy"]

    @property
    def balanced_accuracy(self) -> Measure:
        """The mean recall of the true classes."""
        return self.measures["balanced_accuracy"]

    @property
    def precision(self) -> Measure:
        """The share of the rows predicted as a class that belong to it. Needs a positive class or an average."""
        return self._of_the_positive("precision")

    @property
    def recall(self) -> Measure:
        """The share of a class's answered rows that are predicted as it. Needs a positive class or an average."""
        return self._of_the_positive("recall")

    @property
    def f1(self) -> Measure:
        """The harmonic mean of precision and recall. Needs a positive class or an average."""
        return self._of_the_positive("f1")

    @property
    def roc_auc(self) -> Measure | None:
        """The area under the ROC curve. None without scores."""
        return self.measures.get("roc_auc")

    @property
    def average_precision(self) -> Measure | None:
        """The mean precision at the scores of the true positives. None without scores."""
        return self.measures.get("average_precision")

    @property
    def answered(self) -> Measure | None:
        """The share of rows that got an answer. None if all did."""
        return self.measures.get("answered")

    @property
    def expected_cost(self) -> Measure | None:
        """The mean cost per row. None without `reject_cost` or `error_costs`."""
        return self.measures.get("expected_cost")

    @property
    def footing(self) -> str:
        """What the figures rest on, in words."""
        words = standing(self)
        if words.caveat and self.basis in ("labels", "votes"):
            return f"The figures are {words.phrase}. {words.caveat} {_FOOTINGS[self.basis]}"
        return _FOOTINGS[self.basis]

    def to_frame(self, *, by_class: bool = False) -> pd.DataFrame:
        """The measures as a table.

        Parameters
        ----------
        by_class : bool, default False
            Give a row for each class and measure, in place of one for each overall measure.

        Returns
        -------
        DataFrame
            With the columns `value`, `low`, `high` and `uncorrected`.
        """
        if not by_class:
            return _frame(self.measures)
        return pd.concat({label: _frame(measures) for label, measures in self.by_class.items()}, names=["class"])

    def _of_the_positive(self, name: str) -> Measure:
        if name not in self.measures:
            raise InputError(
                f"The {name} needs to know which of {listed(self.classes)} is the positive class. Pass pos_label or "
                "an average, or read by_class."
            )
        return self.measures[name]


@dataclass(frozen=True, eq=False, repr=False)
class JudgedPair(Judged):
    """Its measures are differences: those of `a` minus those of `b`."""

    a: Mapping[str, Measure]
    b: Mapping[str, Measure]


def standing(judged: Judged) -> Standing:
    """What its figures may be called."""
    return standing_of(judged.basis, judged.warnings, random_mistakes=judged.random_mistakes)


def assumptions(judged: Judged) -> str:
    """The footing without its caveat, to follow a headline that has given it."""
    return _FOOTINGS[judged.basis]


def _frame(measures: Mapping[str, Measure]) -> pd.DataFrame:
    return pd.DataFrame(map(asdict, measures.values()), index=pd.Index(list(measures), name="measure"))
