"""What a column encoder and a base learner must offer to be part of the default scorer.

A new one is a class, and an entry in `encoder.COLUMN_ENCODERS` or `blend.BASE_LEARNERS`. To be saved, it also needs a
form in `persist.forms.scorers`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from demur._core.cells.kinds import Kind
from demur._core.threads import Map
from demur.noise.calibration import LabelLikelihood
from demur.scoring.folds import Split

Matrix: TypeAlias = np.ndarray | sparse.csr_array
_LARGE_TABLE = 3  # times the rows that are trained on
_TINY_TABLE = 200  # rows, which are quickly scored however few of them differ


@dataclass(frozen=True)
class Features:
    """Two views of the same rows."""

    values: np.ndarray  # for trees: raw numbers and category codes
    design: Matrix  # for the smooth learners: scaled, with an indicator for each category
    categories: tuple[int, ...] = ()  # which columns of `values` hold category codes


class Widths(NamedTuple):
    """The number of columns in each view."""

    values: int
    design: int


class ColumnEncoder(Protocol):
    """Turns some of a table's columns into features. It never sees the labels."""

    @property
    def widths(self) -> Widths: ...

    def transform(self, table: Any) -> Features: ...


class ColumnEncoderType(Protocol):
    def fit(self, table: pd.DataFrame, kinds: Mapping[str, Kind]) -> Sequence[ColumnEncoder]:
        """Encoders for the columns that this type reads, if there are any. Several types may read one column."""


@dataclass(frozen=True, kw_only=True)
class Training:
    """What every base learner is given, apart from the labels."""

    features: Features
    splits: list[Split]
    classes: int
    table_rows: int  # the rows to be scored, of which these may be a sample
    seed: int
    run: Map

    @property
    def is_sampled(self) -> bool:
        """Whether the table is so large that scoring it, and not training, is most of the work."""
        return self.table_rows > max(_LARGE_TABLE * len(self.features.values), _TINY_TABLE)


class Member(Protocol):
    """A fitted base learner: one model of the true class for each fold."""

    @property
    def folds(self) -> int: ...

    def logits(self, features: Features, fold: int | None) -> np.ndarray:
        """(outputs, rows) logits by the model that never saw `fold`, or with None the mean over all folds."""


class BaseLearner(Protocol):
    @property
    def in_pilot(self) -> bool:
        """Whether it is also fitted beforehand, to find a rough flip matrix. That suits learners that refit cheaply."""

    @classmethod
    def prepare(cls, training: Training) -> Self | None:
        """Do the work that needs no labels. None leaves this learner out for this table."""

    def fit(self, likelihood: LabelLikelihood) -> tuple[Member, np.ndarray]:
        """The models, and their (outputs, rows) out-of-fold logits."""
