"""Out-of-sample scores for every row, by the default blend or by any scikit-learn classifier.

The blend is trained on all rows or, past a size, on a sample.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from demur._core.errors import InputError, Notice
from demur._core.progress import Progress
from demur._core.rows import Block, class_quota, hashed_uniform, smallest_by_group
from demur._core.threads import Map
from demur._core.validation import NOT_NUMBERS, refusing
from demur.scoring.blend import Blend, fit_blend
from demur.scoring.features import has_no_columns, held_constant, take
from demur.scoring.folds import Links, Split, distinct_rows, make_splits, splits_within
from demur.scoring.smooth import MOST_CLASSES_FOR_LOGISTIC

_SEARCHES = (GridSearchCV, RandomizedSearchCV)

# These bound the time and the memory of training.
_MOST_FEATURE_CELLS = 2e7
_MOST_SCORE_CELLS = 3e6
_LEAST_SIZE = 10_000
_MOST_SIZE = 120_000

# Past either of these, two models are trained on disjoint halves: with rows to spare, more folds only cost time.
_MOST_ROWS_FOR_MANY_FOLDS = 40_000
_MOST_SCORES_FOR_MANY_FOLDS = 4e5  # rows x classes
_WEIGHT_DECIMALS = 9  # rounding makes whole-number weights and repeated rows give the very same model
# These bound the memory that a thread takes to score a chunk, and keep a chunk worth its overhead.
_CELLS_PER_CHUNK = 2_000_000
_LEAST_CHUNK = 500
_MOST_CHUNK = 8_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Wrapped:
    """A fitted copy of a user's classifier for each fold; None where there are no features, or one class to learn."""

    models: tuple[Any, ...]
    known: tuple[np.ndarray, ...] = ()  # for each model, the classes that its codes 0, 1 and so on stand for
    shares: np.ndarray  # of the given labels, which are the scores of a fold with no model
    constants: Mapping[int, Any] = field(default_factory=dict)  # as in training; see `held_constant`

    @property
    def folds(self) -> int:
        return len(self.models)

    def scores(self, X: Any, fold: int | None = None) -> np.ndarray:
        """(rows, classes) scores by the model that never saw `fold`, or for new rows by all of them."""
        folds = range(self.folds) if fold is None else [fold]
        X = held_constant(X, self.constants)
        return np.mean([self._scores(X, fold) for fold in folds], axis=0)

    def _scores(self, X: Any, fold: int) -> np.ndarray:
        model = self.models[fold]
        if model is None:
            return np.tile(self.shares, (np.shape(X)[0], 1))
        with _refusing_for(model):
            seen = model.predict_proba(X) if hasattr(model, "predict_proba") else _from_margins(model, X)
        name = type(model).__name__
        if np.shape(seen)[1:] != (len(model.classes_),):
            raise InputError(
                f"{name} gave scores of shape {np.shape(seen)} for {len(model.classes_)} classes. "
                "Use a classifier that gives a column for each class."
            )
        if not np.isfinite(seen).all():
            raise InputError(f"{name} gave scores that are NaN. Check its settings and the features.")
        scores = np.zeros((len(seen), len(self.shares)))
        scores[:, self.known[fold][np.asarray(model.classes_, dtype=int)]] = seen
        return scores


Scorer = Blend | Wrapped


@dataclass(frozen=True)
class Learner:
    """What to train: a user's classifier, or None for the default blend."""

    estimator: Any
    classes: np.ndarray
    allowed: np.ndarray  # [i, j]: whether true class i can be given label j
    seed: int
    relabel: Callable[[list[Split]], np.ndarray] | None = None  # gives (folds, rows) labels to train each fold on

    def fit(
        self,
        X: Any,
        given: np.ndarray,
        *,
        sample: np.ndarray,
        sample_weight: np.ndarray,
        links: Links,
        splits: list[Split],
        table_rows: int,
        run: Map,
    ) -> tuple[Scorer, Block]:
        """A model for each split, and the rows that they were trained on, with their weights and out-of-fold scores.

        `sample` has the positions in X to train on. `table_rows` is the size of the whole table to be scored.
        """
        expansion = float(sample_weight.mean())
        if self.estimator is None or takes_weights(self.estimator):
            sample, sample_weight = distinct_rows(sample, sample_weight, given, links, splits)
        weight = (sample_weight / sample_weight.mean()).round(_WEIGHT_DECIMALS)
        by_fold = [] if self.relabel is None else list(self.relabel(splits)[:, sample])
        splits = splits_within(splits, sample)
        if not all(len(train) for train, _ in splits):
            raise InputError("A fold has no labelled rows to train on. Use fewer folds, or smaller groups.")

        X = take(X, sample)
        given = given[sample]
        model: Scorer
        if has_no_columns(X):
            model = Wrapped(models=(None,) * len(splits), shares=_shares(given, weight, len(self.classes)))
            scores = model.scores(X, 0)
        elif self.estimator is None:
            model, scores = fit_blend(
                X,
                given,
                weight,
                splits=splits,
                allowed=self.allowed,
                table_rows=table_rows,
                expansion=expansion,
                seed=self.seed,
                run=run,
                by_fold=by_fold,
            )
        else:
            model, scores = fit_wrapped(
                self.estimator,
                X,
                given,
                weight,
                classes=self.classes,
                splits=splits,
                seed=self.seed,
                run=run,
                by_fold=by_fold,
            )
        return model, Block(position=sample, given=given, scores=scores, weight=weight)


@dataclass(frozen=True, kw_only=True)
class CrossFit:
    model: Scorer
    scores: np.ndarray  # of every row, by a model that saw neither it nor its cluster
    sample: Block  # the training rows, with the weights that they had
    notices: list[Notice]


def cross_fit(
    learner: Learner, X: Any, given: np.ndarray, *, weight: np.ndarray, links: Links, cv: Any, run: Map
) -> CrossFit:
    rows = len(given)
    classes = len(learner.classes)
    usable = usable_labels(given, weight)
    counts = np.bincount(usable[usable >= 0], minlength=classes)
    size = rows
    if learner.estimator is None:
        size = training_size(X, classes)
        affordable = _MOST_SCORES_FOR_MANY_FOLDS / classes if classes <= MOST_CLASSES_FOR_LOGISTIC else np.inf
        rows_to_spare = counts.sum() > min(size, _MOST_ROWS_FOR_MANY_FOLDS, affordable)
        if rows_to_spare and isinstance(cv, Integral):
            cv = min(int(cv), 2)
    splits, notices = make_splits(cv, X, given, links, learner.seed)

    design = SampleDesign.of(counts, size=size, seed=learner.seed)
    sample = design.choose(np.arange(rows), given, weight)
    sample_weight = weight[sample] * design.design_weights(given[sample])
    model, trained_on = learner.fit(
        X, given, sample=sample, sample_weight=sample_weight, links=links, splits=splits, table_rows=rows, run=run
    )

    scores = np.empty((rows, classes))
    scores[trained_on.position] = trained_on.scores
    unscored = np.ones(rows, dtype=bool)
    unscored[trained_on.position] = False
    progress = Progress("Scoring the other rows", unscored.sum())
    for fold, (_, test) in enumerate(splits):
        score_rows(model, X, test[unscored[test]], fold, scores, run, progress=progress)
    return CrossFit(model=model, scores=scores, sample=trained_on, notices=notices)


def score_rows(
    model: Scorer,
    X: Any,
    rows: np.ndarray,
    fold: int | None,
    out: np.ndarray,
    run: Map,
    *,
    progress: Progress | None = None,
) -> None:
    """Write the scores of these rows into `out`, a chunk at a time."""
    columns = 1 if sparse.issparse(X) or not hasattr(X, "shape") else np.prod(X.shape[1:]) or 1
    step = int(np.clip(_CELLS_PER_CHUNK / columns, _LEAST_CHUNK, _MOST_CHUNK))

    def score(start: int) -> None:
        chunk = rows[start : start + step]
        out[chunk] = model.scores(take(X, chunk), fold)
        if progress is not None:
            progress.advance(len(chunk))

    run(score, range(0, len(rows), step))


def training_size(X: Any, classes: int) -> int:
    """The most rows that the default learners train on."""
    columns = 1 if sparse.issparse(X) else X.shape[1] or 1
    affordable = min(_MOST_FEATURE_CELLS / columns, _MOST_SCORE_CELLS / classes)
    return int(np.clip(affordable, _LEAST_SIZE, _MOST_SIZE))


@dataclass(frozen=True, kw_only=True)
class SampleDesign:
    """A sample stratified by given label: the rows of each class that have the smallest random keys.

    A key depends only on the row's position and the seed, so the sample is the same however the table is partitioned.
    """

    counts: np.ndarray  # the rows of each class that have some weight
    quota: np.ndarray  # how many of them to take
    seed: int

    @classmethod
    def of(cls, counts: np.ndarray, *, size: int, seed: int) -> Self:
        return cls(counts=counts, quota=class_quota(counts, size), seed=seed)

    def keys(self, position: np.ndarray) -> np.ndarray:
        return hashed_uniform(position, self.seed + 1)  # the folds use the seed itself

    def choose(self, position: np.ndarray, given: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The indices of the chosen ones among these rows, in order."""
        return np.sort(smallest_by_group(self.keys(position), usable_labels(given, weight), self.quota))

    def design_weights(self, given: np.ndarray) -> np.ndarray:
        """How many rows each chosen row stands for."""
        return (self.counts / np.maximum(self.quota, 1))[given]


def usable_labels(given: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The given labels, with those of weightless rows marked as missing."""
    return np.where(weight > 0, given, -1)


def fit_wrapped(
    scorer: Any,
    X: Any,
    given: np.ndarray,
    weight: np.ndarray,
    *,
    classes: np.ndarray,
    splits: list[Split],
    seed: int,
    run: Map,
    by_fold: Sequence[np.ndarray] = (),
) -> tuple[Wrapped, np.ndarray]:
    """The fitted copies and their out-of-fold scores. `by_fold` may have labels for each in place of `given`.

    Each copy gets the classes of its own rows as codes from 0 without a gap, since XGBoost and others take no other.
    """
    _check_scorer(scorer)
    weight_name = _weight_parameter(scorer) if np.ptp(weight) > 0 else None
    taught = [(by_fold[fold] if by_fold else given)[train] for fold, (train, _) in enumerate(splits)]
    known = tuple(map(np.unique, taught))

    def fit_fold(fold: int) -> Any:
        train, _ = splits[fold]
        if len(known[fold]) == 1:
            return None
        weights = {weight_name: weight[train]} if weight_name else {}
        codes = dict.fromkeys(classes.tolist()) | {
            name: code for code, name in enumerate(classes[known[fold]].tolist())
        }
        model = _adapted(scorer, seed, codes)
        with _refusing_for(scorer):
            return model.fit(take(X, train), known[fold].searchsorted(taught[fold]), **weights)

    progress = Progress("Training", len(splits))
    models = tuple(run(progress.counting(fit_fold), range(len(splits))))
    wrapped = Wrapped(models=models, known=known, shares=_shares(given, weight, len(classes)))
    scores = np.empty((len(given), len(classes)))
    for fold, (_, test) in enumerate(splits):
        if len(test):
            scores[test] = wrapped.scores(take(X, test), fold)
    return wrapped, scores


def _shares(given: np.ndarray, weight: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(given, weight, classes) / weight.sum()


def _from_margins(model: Any, X: Any) -> np.ndarray:
    """Only the ranks matter for the rates, and the rest is calibrated afterwards."""
    margins = np.asarray(model.decision_function(X), dtype=float)
    return softmax(np.column_stack([-margins, margins]) if margins.ndim == 1 else margins, axis=1)


def _refusing_for(model: Any) -> AbstractContextManager[None]:
    return refusing(f"Your {type(model).__name__} could not use this input", NOT_NUMBERS)


def _check_scorer(scorer: Any) -> None:
    name = type(scorer).__name__
    way_out = "For scores that you already have, use estimate_noise_from_scores."
    if isinstance(scorer, type):
        raise InputError(f"Pass a classifier, not its class: write {scorer.__name__}().")
    gives_scores = hasattr(scorer, "predict_proba") or hasattr(scorer, "decision_function")
    if not hasattr(scorer, "fit") or not gives_scores:
        raise InputError(f"The classifier needs predict_proba or decision_function, and {name} has neither. {way_out}")
    if isinstance(scorer, FrozenEstimator):
        raise InputError(
            f"A {name} cannot be fitted afresh for each fold, which keeps a row's label out of its own score. "
            f"Pass the classifier inside it. {way_out}"
        )
    if isinstance(scorer, BaseEstimator) and get_tags(scorer).input_tags.pairwise:
        raise InputError(
            f"This {name} takes a precomputed kernel or distances, which demur cannot split into folds. "
            f"Give it the features and the name of a kernel or metric. {way_out}"
        )


def _adapted(scorer: Any, seed: int, codes: dict[Any, int | None]) -> Any:
    """A copy to fit on one fold, with its parameters set at any depth. `codes` is None for a class that it lacks."""

    def setting(name: str, value: Any) -> Any:
        if name.endswith("random_state") and value is None:
            return seed
        if name.endswith("decision_function_shape"):
            return "ovr"  # the same model, with a column for each class and not for each pair
        if name.endswith("class_weight") and isinstance(value, dict) and value.keys() <= codes.keys():
            return {codes[label]: weight for label, weight in value.items() if codes[label] is not None}
        return candidates(value) if name.endswith(("param_grid", "param_distributions")) else value

    def candidates(grid: Any) -> Any:
        """Those of a search, which may be estimators themselves."""
        if not isinstance(grid, dict):
            return list(map(candidates, grid))
        return {
            name: [tried(name, one) for one in values] if isinstance(values, list | tuple) else values
            for name, values in grid.items()
        }

    def tried(name: str, value: Any) -> Any:
        return _adapted(value, seed, codes) if isinstance(value, BaseEstimator) else setting(name, value)

    model = clone(scorer)
    changed = {name: new for name, old in model.get_params().items() if (new := setting(name, old)) is not old}
    return model.set_params(**changed)


def takes_weights(estimator: Any) -> bool:
    """Whether it can be given weights unasked, so that one weighted row may stand for its copies.

    With metadata routing on, a pipeline has to request them. A search may not weigh the rows that it scores.
    """
    if not hasattr(estimator, "fit") or get_config()["enable_metadata_routing"]:
        return False
    if isinstance(estimator, Pipeline):
        return takes_weights(estimator.steps[-1][1])
    return has_fit_parameter(estimator, "sample_weight")


def _weight_parameter(estimator: Any) -> str | None:
    """The name under which `fit` takes sample weights. Without one, they still count in the estimate itself."""
    if isinstance(estimator, _SEARCHES):
        return _weight_parameter(estimator.estimator)
    if not isinstance(estimator, Pipeline):
        return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
    step, last = estimator.steps[-1]
    inner = _weight_parameter(last)
    return inner if inner is None or get_config()["enable_metadata_routing"] else f"{step}__{inner}"
