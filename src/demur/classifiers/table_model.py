"""A fitted classifier together with the way that it reads a table."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from demur._core.abstention import decisions
from demur._core.cells.kinds import Kind
from demur._core.cells.parsing import Reading, mark_typed, typed_column
from demur._core.cells.spellings import find_columns
from demur._core.errors import InputError, listed
from demur._core.frames import by_partition, dask_forms, in_pandas, is_dask
from demur._core.labels import codes_of
from demur._core.tags import Tags
from demur._core.validation import by_index
from demur.classifiers.input_checks import ESTIMATE, is_word
from demur.classifiers.noise_aware import NoiseAwareClassifier, cases_of, for_sample, sample_size
from demur.classifiers.records import are_records, table_of_records
from demur.classifiers.rules.decision import Decision
from demur.classifiers.shares.estimator import ClassShares
from demur.classifiers.svc.feature_names import design_names
from demur.classifiers.svc.noise_aware import NoiseAwareSVC
from demur.classifiers.svc.reject import RejectSVC
from demur.classifiers.tags import decide
from demur.metrics.cautions import Noise, allowing_for_overlap
from demur.metrics.evaluate import evaluate_study
from demur.metrics.results import Evaluation
from demur.metrics.study import OutputColumns, study_of
from demur.metrics.truth import refuse_features_in_labels
from demur.scoring.blend import Blend
from demur.scoring.encoder import Encoder
from demur.scoring.table_reading import new_table_notices

BuiltInClassifier = NoiseAwareClassifier | NoiseAwareSVC | RejectSVC

ROWS_AT_ONCE = 20_000  # bounds the memory for the encoded features
_DECIMALS = 6
_SET_AFTER_FIT = ("rule", "reject_cost", "class_prior", "embed", "n_jobs")


@dataclass(frozen=True, eq=False, repr=False)
class TableModel:
    """What `demur train` saves, and `demur.load` returns for it.

    It finds its columns in a data frame by name, reads them as they were read in training, and ignores all others.
    A dict is one row, and needs a field for each of those columns.

    Attributes
    ----------
    estimator : NoiseAwareClassifier, NoiseAwareSVC or RejectSVC
        The fitted classifier.
    kinds : dict of str to str
        The columns that it needs, each as "number", "category", "date" or "text".
    encoder : object or None
        What turns those columns into numbers for an SVM. Its type is internal, and may change.
    units : dict of str to str
        The unit, such as "%", that any of the columns was written in.

    Examples
    --------
    >>> X = pd.DataFrame(np.random.default_rng(0).random((100, 2)), columns=["width", "height"])
    >>> y = np.where(X["width"] + X["height"] > 1.1, "large", "small")
    >>> model = TableModel.of(NoiseAwareClassifier(noise=None, cv=2).fit(X, y))
    >>> new = pd.DataFrame({"id": ["a", "b"], "height": [0.2, 0.8], "width": [0.1, 0.9]})
    >>> model.results(new)[["prediction", "abstained"]]
      prediction  abstained
    0      small      False
    1      large      False
    """

    estimator: BuiltInClassifier
    kinds: Mapping[str, Kind]
    encoder: Encoder | None = None
    units: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        svm = self.estimator
        if isinstance(svm, RejectSVC) and self.encoder is not None:
            names = np.array(design_names(self.encoder), dtype=object)
            if len(names) == svm.coef_.shape[1]:  # unless a file is damaged
                svm._design_names = names
                svm.selected_features_ = names[svm.coef_[0] != 0].astype(str)

    @classmethod
    def of(cls, model: object) -> Self:
        """Make one from a built-in classifier that was fitted on a data frame.

        Parameters
        ----------
        model : NoiseAwareClassifier, NoiseAwareSVC, RejectSVC or TableModel
            The fitted model. A `TableModel` is returned as it is.

        Returns
        -------
        TableModel
            The same model, finding its columns by name.
        """
        if isinstance(model, cls):
            return model
        # scikit-learn marks what was learned in `fit` by the presence of its attributes.
        if not isinstance(model, BuiltInClassifier) or not hasattr(model, "classes_"):
            raise InputError(f"This is a {type(model).__name__}, not a fitted model. `demur train` makes one.")
        if not hasattr(model, "feature_names_in_"):
            raise InputError(
                "This model was fitted on columns without names, so they cannot be matched to a file's. Fit it on a "
                "data frame whose columns are named by strings, or load it and predict in Python."
            )
        if not isinstance(model, NoiseAwareClassifier):
            return cls(estimator=model, kinds=dict.fromkeys(model.feature_names_in_.tolist(), "number"))
        if not isinstance(model.scorer_, Blend):
            raise InputError(
                f"This model wraps a {type(model.estimator).__name__}, and demur does not know how that reads its "
                "columns. Call the model's own predict."
            )
        units = {name: reading.unit for name, reading in model.scorer_.readings.items() if reading.unit}
        return cls(estimator=model, kinds=dict(model.scorer_.encoder.kinds), units=units)

    @property
    def classes_(self) -> np.ndarray:
        """The sorted classes."""
        return self.estimator.classes_

    @property
    def result_columns(self) -> list[str]:
        """The names of the columns of `results`."""
        return ["prediction", "abstained", *self._figure_columns]

    @property
    def decision_(self) -> Decision:
        """The rule as it is now set, with a statement of what it promises. An SVM has none."""
        return self.estimator.decision_

    def set_params(self, **params: Any) -> Self:
        """Change the rule, as on a `NoiseAwareClassifier`.

        Parameters
        ----------
        **params
            Any of `rule`, `reject_cost`, `class_prior`, `embed` and `n_jobs`. An SVM takes only the last.

        Returns
        -------
        TableModel
            The same model.
        """
        allowed = _SET_AFTER_FIT if isinstance(self.estimator, NoiseAwareClassifier) else ("n_jobs",)
        if fixed := [name for name in params if name not in allowed]:
            raise InputError(
                f"A fitted {type(self.estimator).__name__} can be given {listed(allowed)}, but not {listed(fixed)}. "
                "For any other change, train it again."
            )
        self.estimator.set_params(**params)
        return self

    def predict(self, X: Any, *, return_abstained: bool = False) -> Any:
        """A class for every row.

        Parameters
        ----------
        X : data frame, dict or list of dicts
            It has the columns in `kinds`, in any order. A Dask data frame gives lazy results.
        return_abstained : bool, default=False
            Whether to say also where the model abstains.

        Returns
        -------
        labels : ndarray of shape (n_rows,)
            The predicted classes, with the best guess where the model abstains.
        abstained : ndarray of bool of shape (n_rows,)
            True where the label is only a guess. Returned only with `return_abstained`.
        """
        return self._for_sample(X)._labels(X, return_abstained=return_abstained)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each true class. An SVM has none, and raises `InputError`.

        Parameters
        ----------
        X : data frame, dict or list of dicts
            It has the columns in `kinds`, in any order. A Dask data frame gives a lazy result.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`.
        """
        return self._for_sample(X)._probabilities(X)

    @by_index("X", "sample_weight")
    def estimate_shares(self, X: Any, *, sample_weight: Any = None, confidence: float = 0.95) -> ClassShares:
        """Estimate the share of each true class in a new, unlabelled sample. An SVM cannot, and raises `InputError`.

        Parameters
        ----------
        X : data frame, dict or list of dicts
            It has the columns in `kinds`, in any order.
        sample_weight : array-like of shape (n_rows,), optional
            The relative weight of each row.
        confidence : float, default=0.95
            The level of the intervals.

        Returns
        -------
        ClassShares
            As from `NoiseAwareClassifier.estimate_shares`.
        """
        model = with_probabilities(self)
        if is_dask(X):
            X, sample_weight = dask_forms().sampled_rows(X, sample_weight, rows_for_shares(self))
        return model.estimate_shares(self._features(X, warn=True), sample_weight=sample_weight, confidence=confidence)

    def results(self, X: Any) -> pd.DataFrame:
        """The table that `demur predict` writes.

        Parameters
        ----------
        X : data frame, dict or list of dicts
            It has the columns in `kinds`, in any order.

        Returns
        -------
        data frame
            With the index of `X`: `prediction`, `abstained`, and each class's probability or an SVM's score.
            A row's tags are one text, such as "a|b", which is empty for none.
        """
        X = self._table(X)
        model = self.estimator
        features = self._features(X)
        if not len(X):
            labels = self.classes_[:0]
            abstained = np.zeros(0, dtype=bool)
            figures = np.zeros((0, len(self._figure_columns)))
        elif isinstance(model, NoiseAwareClassifier) and has_tags(self):
            figures = model.predict_proba(features)
            values, abstained = decide(figures, model.reject_cost)
            labels = Tags._of(values=values, names=self.classes_).texts()
        elif isinstance(model, NoiseAwareClassifier):
            model = for_sample(model, features)
            figures = model.predict_proba(features)
            codes, abstained = model.decision_.apply(figures)
            labels = self.classes_[codes]
        else:
            figures = model.decision_function(features)[:, None]
            labels, abstained = decisions(model, features)
        columns = dict(zip(self.result_columns, [labels, abstained, *figures.T], strict=True))
        return pd.DataFrame(columns, index=X.index)

    def unseen(self, X: pd.DataFrame) -> dict[str, int]:
        """Count the cells that hold a category which the model cannot place.

        Parameters
        ----------
        X : data frame
            It has the columns in `kinds`, under exactly those names.

        Returns
        -------
        dict of str to int
            By category column, the number of such cells.
        """
        return {} if self._any_encoder is None else self._any_encoder.unseen(in_pandas(X))

    def __repr__(self) -> str:
        return f"{type(self.estimator).__name__} for {listed(self.classes_)}, on the columns {listed(self.kinds)}"

    def _for_sample(self, X: Any) -> "TableModel":
        """All partitions of a Dask data frame must get the shares of the whole."""
        return under_class_prior(self, self.estimate_shares(X)) if estimates_its_prior(self) else self

    @by_partition
    def _labels(self, X: Any, *, return_abstained: bool) -> Any:
        labels, abstained = decisions(self.estimator, self._features(X, warn=True))
        return (labels, abstained) if return_abstained else labels

    @by_partition
    def _probabilities(self, X: Any) -> np.ndarray:
        if not isinstance(self.estimator, NoiseAwareClassifier):
            raise InputError("An SVM has no probabilities. Its score is in results(X).")
        return self.estimator.predict_proba(self._features(X, warn=True))

    @property
    def _figure_columns(self) -> list[str]:
        if isinstance(self.estimator, NoiseAwareClassifier):
            return [f"probability_{label}" for label in self.classes_.tolist()]
        return [f"score_{self.classes_[1]}"]

    @property
    def _blend(self) -> Blend | None:
        has_scorer = isinstance(self.estimator, NoiseAwareClassifier)
        return self.estimator.scorer_ if has_scorer and isinstance(self.estimator.scorer_, Blend) else None

    @property
    def _any_encoder(self) -> Encoder | None:
        return self.encoder if self._blend is None else self._blend.encoder

    def _features(self, X: Any, *, warn: bool = False) -> Any:
        """X as the estimator takes it."""
        table = self._typed(X)
        if warn and self._any_encoder is not None:
            for notice in new_table_notices(table, self._any_encoder):
                notice.warn()
        if self.encoder is not None:
            return self.encoder.transform(table).design
        if not isinstance(self.estimator, NoiseAwareClassifier) and table.isna().any(axis=None):
            row, column = np.argwhere(table.isna())[0]
            raise InputError(
                f"Column {table.columns[column]!r}, row {table.index[row] + 1} has no number, and this SVM takes no "
                "gaps. Fill it in, or use a model from `demur train`."
            )
        return table.reindex(columns=self.estimator.feature_names_in_)  # with gaps for those that training left out

    def _table(self, X: Any) -> pd.DataFrame:
        X = in_pandas(X)
        if are_records(X):
            return in_pandas(table_of_records(X, self.kinds))
        if not isinstance(X, pd.DataFrame) or not len(X.columns):
            raise InputError(
                f"X must be a data frame, a dict or a list of dicts, with the columns {listed(self.kinds)}."
            )
        return X

    def _typed(self, X: Any) -> pd.DataFrame:
        """The model's columns of X, under the model's names, each read as the kind that it had in training."""
        X = self._table(X)
        rows = X.index if X.index.dtype.kind == "i" else pd.RangeIndex(len(X))  # a message names a row by its index
        X = X.set_axis(list(map(str, X.columns)), axis=1).set_axis(rows)
        columns = {}
        pictures = picture_columns(self)
        remembered = {} if self._blend is None else self._blend.readings
        for name, name_in_X in find_columns(self.kinds, X.columns.tolist()).items():
            reading = remembered.get(name, Reading(self.kinds[name], unit=self.units.get(name, "")))
            cells = X[name_in_X]
            columns[name] = cells if name in pictures else typed_column(cells, reading, None)[0]
        return mark_typed(pd.DataFrame(columns, copy=False))


def with_probabilities(model: TableModel) -> NoiseAwareClassifier:
    """Its classifier, for work with class shares."""
    if not isinstance(model.estimator, NoiseAwareClassifier):
        raise InputError("Class shares need probabilities, which an SVM lacks. Train with --model blend.")
    if has_tags(model):
        raise InputError("Class shares and priors are for one label a row, and this model gives tags.")
    return model.estimator


def has_tags(model: TableModel) -> bool:
    return hasattr(model.estimator, "tagger_")


def estimates_its_prior(model: TableModel) -> bool:
    return isinstance(model.estimator, NoiseAwareClassifier) and is_word(model.estimator.class_prior, ESTIMATE)


def under_class_prior(model: TableModel, class_prior: Any) -> TableModel:
    """A copy with another `class_prior`."""
    return replace(model, estimator=copy(with_probabilities(model)).set_params(class_prior=class_prior))


def rows_for_shares(model: TableModel) -> int:
    """The most rows of a sample that `estimate_shares` reads."""
    return sample_size(len(model.kinds), len(model.classes_))


def picture_columns(model: TableModel) -> list[str]:
    """Those of its columns that hold pictures."""
    pretrained = {} if model._any_encoder is None else model._any_encoder.pretrained
    return [name for name, one in pretrained.items() if one.medium == "picture"]


def prediction_rows(model: TableModel, frame: pd.DataFrame) -> pd.DataFrame:
    """The rows to write. The index of `frame` counts the file's rows from 0."""
    results = model.results(frame).round(_DECIMALS)
    results.insert(0, "row", frame.index + 1)
    return results


def held_out_evaluation(
    model: NoiseAwareClassifier, labels: Any = None, *, confidence: float | None = None, seed: int | None = None
) -> Evaluation:
    """The model's rule as it is now set. The confidence and the seed default to those of its estimate.

    `labels` has one for each training row, to judge by. By default they are those that the model learned from.
    """
    held_out = model.held_out_
    classes = len(held_out.classes)
    cases = cases_of(model)
    refuse_features_in_labels(cases.truth)
    posterior = cases.posterior
    predicted, abstained = model.decision_.apply(posterior)
    action = np.where(abstained, classes, predicted)  # the code after the last class stands for abstaining
    rows = held_out.rows.attach(score=posterior, predicted=predicted, action=action)
    if labels is not None:
        rows = replace(rows, given=codes_of("y", labels, held_out.classes)[rows.position])
    answers = OutputColumns("", tuple(range(classes)))

    def evaluate_under(noise: Noise) -> Evaluation:
        study = study_of(held_out.classes, rows, answers, noise, same_rows=cases.truth.same_rows, like=model.noise_)
        return evaluate_study(study.drawn_with(confidence=confidence, seed=seed))

    return allowing_for_overlap(evaluate_under, model.noise_)
