"""Out-of-sample scores for every row, from models trained on all rows or, past a size, on a sample."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse

from demur._core.errors import InputError, Notice
from demur._core.progress import Progress
from demur._core.rows import Block, class_quota, hashed_uniform, smallest_by_group
from demur._core.threads import Map
from demur.scoring.blend import Blend, fit_blend
from demur.scoring.features import take
from demur.scoring.folds import Links, Split, distinct_rows, make_splits, splits_within
from demur.scoring.smooth import MOST_CLASSES_FOR_LOGISTIC
from demur.scoring.wrapped import Wrapped, fit_wrapped, takes_weights

# These bound the time and the memory of training.
_MOST_FEATURE_CELLS = 2e7
_MOST_SCORE_CELLS = 3e6
_LEAST_SIZE = 10_000
_MOST_SIZE = 120_000


def training_size(X: Any, classes: int) -> int:
    """The most rows that the default learners train on."""
    columns = 1 if sparse.issparse(X) else X.shape[1]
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


Scorer = Blend | Wrapped

# Past either of these, two models are trained on disjoint halves: with rows to spare, more folds only cost time.
_MOST_ROWS_FOR_MANY_FOLDS = 40_000
_MOST_SCORES_FOR_MANY_FOLDS = 4e5  # rows x classes
_WEIGHT_DECIMALS = 9  # rounding makes whole-number weights and repeated rows give the very same model
# These bound the memory that a thread takes to score a chunk, and keep a chunk worth its overhead.
_CELLS_PER_CHUNK = 2_000_000
_LEAST_CHUNK = 500
_MOST_CHUNK = 8_000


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
        if self.estimator is None:
            model, scores = fit_blend(
                X,
                given,
                weight,
                splits=splits,
                allowed=self.allowed,
                table_rows=table_rows,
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
    columns = 1 if sparse.issparse(X) or not hasattr(X, "shape") else np.prod(X.shape[1:])
    step = int(np.clip(_CELLS_PER_CHUNK / columns, _LEAST_CHUNK, _MOST_CHUNK))

    def score(start: int) -> None:
        chunk = rows[start : start + step]
        out[chunk] = model.scores(take(X, chunk), fold)
        if progress is not None:
            progress.advance(len(chunk))

    run(score, range(0, len(rows), step))
