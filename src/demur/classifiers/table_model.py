"""A fitted classifier together with the way that it reads a table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from demur._core.abstention import decisions
from demur._core.cells.column_names import find_columns
from demur._core.cells.kinds import Kind
from demur._core.cells.parsing import Reading, typed_column
from demur._core.errors import InputError, listed
from demur._core.on_dask import by_partition
from demur.scoring.encoder import Encoder


@dataclass(frozen=True, eq=False, repr=False)
class TableModel:
    """What `demur train` saves. It finds its columns in a data frame by name, and ignores all others.

    `estimator` is the classifier, whose rule can still be changed. `kinds` has the columns that it needs, and `units`
    the unit that any of them was written in. `encoder` turns them into numbers, for a classifier that needs that.
    """

    estimator: Any
    kinds: Mapping[str, Kind]
    encoder: Encoder | None = None
    units: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Any) -> Self:
        """From a built-in classifier that was fitted on a data frame."""
        if isinstance(model, cls):
            return model
        if not hasattr(model, "predict") or not hasattr(model, "classes_"):
            raise InputError(f"This is a {type(model).__name__}, not a fitted model. `demur train` makes one.")
        if not hasattr(model, "feature_names_in_"):
            raise InputError(
                "This model was fitted on columns without names, so they cannot be matched to a file's. Fit it on a "
                "data frame whose columns are named by strings, or load it and predict in Python."
            )
        if hasattr(model, "scorer_"):
            return cls(model, dict(model.scorer_.encoder.kinds))
        return cls(model, dict.fromkeys(model.feature_names_in_.tolist(), "number"))

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator.classes_

    @property
    def result_columns(self) -> list[str]:
        """The columns of `results`."""
        if hasattr(self.estimator, "predict_proba"):
            return ["prediction", "abstained", *(f"probability_{label}" for label in self.classes_.tolist())]
        return ["prediction", "abstained", f"score_{self.classes_[1]}"]

    @by_partition
    def predict(self, X: pd.DataFrame, *, return_abstained: bool = False) -> Any:
        """A class for every row, and with `return_abstained` also a mask of the rows where it is only a guess."""
        labels, abstained = decisions(self.estimator, self._features(X))
        return (labels, abstained) if return_abstained else labels

    @by_partition
    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        """The probability of each true class."""
        if not hasattr(self.estimator, "predict_proba"):
            raise InputError("An SVM has no probabilities. Its score is in results(X).")
        return self.estimator.predict_proba(self._features(X))

    def results(self, X: pd.DataFrame) -> pd.DataFrame:
        """The prediction, the abstention mask, and the probabilities or an SVM's score, with the index of `X`."""
        model, features = self.estimator, self._features(X)
        if not len(X):
            labels, abstained, figures = (
                self.classes_[:0],
                np.zeros(0, bool),
                np.zeros((0, len(self.result_columns) - 2)),
            )
        elif hasattr(model, "predict_proba"):
            figures = model.predict_proba(features)
            codes, abstained = model.decision_.apply(figures)
            labels = self.classes_[codes]
        else:
            (labels, abstained), figures = decisions(model, features), model.decision_function(features)[:, None]
        return pd.DataFrame(dict(zip(self.result_columns, [labels, abstained, *figures.T], strict=True)), X.index)

    def unseen(self, X: pd.DataFrame) -> dict[str, int]:
        """For each category column, how many cells the model cannot place. `X` has the model's column names."""
        encoder = self.encoder or getattr(getattr(self.estimator, "scorer_", None), "encoder", None)
        return {} if encoder is None else encoder.unseen(X)

    def __repr__(self) -> str:
        return f"{type(self.estimator).__name__} for {listed(self.classes_)}, on the columns {listed(self.kinds)}"

    def _features(self, X: pd.DataFrame) -> Any:
        if not isinstance(X, pd.DataFrame) or not len(X.columns):
            raise InputError(f"X must be a pandas data frame with the columns {listed(self.kinds)}.")
        rows = X.index if X.index.dtype.kind == "i" else pd.RangeIndex(len(X))  # a message names a row by its index
        X = X.set_axis(list(map(str, X.columns)), axis=1).set_axis(rows)
        columns = {
            name: typed_column(X[theirs], Reading(self.kinds[name], unit=self.units.get(name, "")), None)[0]
            for name, theirs in find_columns(self.kinds, X.columns.tolist()).items()
        }
        table = pd.DataFrame(columns, copy=False)
        if self.encoder is not None:
            return self.encoder.transform(table).design
        if not hasattr(self.estimator, "scorer_") and table.isna().any(axis=None):
            row, column = np.argwhere(table.isna())[0]
            raise InputError(
                f"Column {table.columns[column]!r}, row {rows[row] + 1} has no number, and this SVM takes no gaps. "
                "Fill it in, or use a model from `demur train`."
            )
        return table.reindex(columns=self.estimator.feature_names_in_)  # with gaps for those that training left out
