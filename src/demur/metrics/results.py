"""The results of `evaluate` and `compare`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice, listed
from demur._core.notebook import fragment
from demur.metrics.evaluation_wording import FOOTINGS, class_table, describe, headline, measure_table


@dataclass(frozen=True, repr=False)
class Measure:
    """A value on true labels with its interval, and the value on the given labels."""

    value: float
    low: float
    high: float
    uncorrected: float

    def __repr__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f}; uncorrected {self.uncorrected:.3f})"


@dataclass(frozen=True, eq=False)
class Curve:
    """A corrected curve beside the uncorrected one, at up to 256 falling thresholds."""

    thresholds: np.ndarray
    x: np.ndarray
    y: np.ndarray
    uncorrected_x: np.ndarray
    uncorrected_y: np.ndarray

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(asdict(self))


@dataclass(frozen=True, eq=False)
class Confusion:
    """Weights of rows by true class (`uncorrected`: by given label) and by prediction, with a last column to abstain.

    `other` holds, by action, the rows that a spot check puts in none of the classes.
    """

    classes: np.ndarray
    counts: np.ndarray
    uncorrected: np.ndarray
    other: np.ndarray

    def to_frame(self) -> pd.DataFrame:
        names = self.classes.tolist()
        index, columns = pd.Index([*names, "(other)"], name="true"), pd.Index([*names, "(abstained)"], name="predicted")
        table = pd.DataFrame(np.vstack([self.counts, self.other]), index, columns)
        return table.iloc[: len(names) + self.other.any(), : len(names) + self.uncorrected[:, -1].any()]


@dataclass(frozen=True, eq=False, repr=False)
class Judged:
    """What an evaluation and a comparison have in common."""

    is_difference: ClassVar[bool] = False

    classes: np.ndarray
    rows: int
    pos_label: Any
    average: str
    confidence: float
    basis: str
    warnings: list[Notice]
    measures: Mapping[str, Measure]
    by_class: Mapping[Any, Mapping[str, Measure]]

    @property
    def accuracy(self) -> Measure:
        return self.measures["accuracy"]

    @property
    def balanced_accuracy(self) -> Measure:
        return self.measures["balanced_accuracy"]

    @property
    def precision(self) -> Measure:
        return self._of_the_positive("precision")

    @property
    def recall(self) -> Measure:
        return self._of_the_positive("recall")

    @property
    def f1(self) -> Measure:
        return self._of_the_positive("f1")

    @property
    def roc_auc(self) -> Measure | None:
        """None without scores."""
        return self.measures.get("roc_auc")

    @property
    def average_precision(self) -> Measure | None:
        """None without scores."""
        return self.measures.get("average_precision")

    @property
    def answered(self) -> Measure | None:
        """The share of rows that got an answer. None if all did."""
        return self.measures.get("answered")

    @property
    def expected_cost(self) -> Measure | None:
        """None without `reject_cost` or `error_costs`."""
        return self.measures.get("expected_cost")

    @property
    def footing(self) -> str:
        """What the figures rest on, in words."""
        return FOOTINGS[self.basis]

    def to_frame(self, *, by_class: bool = False) -> pd.DataFrame:
        """One row for each measure, or for each class and measure."""
        if not by_class:
            return _frame(self.measures)
        return pd.concat({label: _frame(each) for label, each in self.by_class.items()}, names=["class"])

    def _of_the_positive(self, name: str) -> Measure:
        if name not in self.measures:
            raise InputError(
                f"The {name} needs to know which of {listed(self.classes)} is the positive class. Pass pos_label or "
                "an average, or read by_class."
            )
        return self.measures[name]

    def __repr__(self) -> str:
        return describe(self)

    def _repr_html_(self) -> str:
        return fragment(headline(self), [measure_table(self), class_table(self)], self.footing, self.warnings)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Judged):
    """How good a model is on true labels.

    `measures` and `by_class[label]` map names to measures, and the former are also attributes. `roc_curves` (false
    against true positive rate) and `precision_recall_curves` (recall against precision) have a curve for each scored
    class. `abstention_curve` is the share answered against the error among the answers. `basis` says what the figures
    rest on, and `warnings` what else to know before acting on them.
    """

    confusion: Confusion
    roc_curves: Mapping[Any, Curve]
    precision_recall_curves: Mapping[Any, Curve]
    abstention_curve: Curve | None


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Judged):
    """Model A less model B, measure by measure. `a` and `b` hold each model's own measures."""

    is_difference: ClassVar[bool] = True

    a: Mapping[str, Measure]
    b: Mapping[str, Measure]


def _frame(measures: Mapping[str, Measure]) -> pd.DataFrame:
    return pd.DataFrame(map(asdict, measures.values()), pd.Index(list(measures), name="measure"))
