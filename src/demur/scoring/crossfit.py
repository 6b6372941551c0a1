"""Out-of-sample scores for every row, from models trained on all rows or, past a size, on a sample."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from demur._core.errors import InputError, Notice
from demur._core.rows import Block, smallest_by_group
from demur._core.sampling import class_quota, hashed_uniform
from demur._core.threads import Map
from demur.scoring.blend import Blend, fit_blend
from demur.scoring.features import take
from demur.scoring.folds import Links, Split, distinct_rows, make_splits, splits_within
from demur.scoring.wrapped import Wrapped, fit_wrapped, takes_weights

Scorer = Blend | Wrapped
_CELLS_PER_CHUNK = 2_000_000


@dataclass(frozen=True)
class Learner:
    """What to train: a user's classifier, or None for the default blend."""

    estimator: Any
    classes: np.ndarray
    allowed: np.ndarray  # [i, j]: whether true class i can be given label j
    seed: int

    def fit(
        self, X: Any, given: np.ndarray, weight: np.ndarray, splits: list[Split], run: Map, rows: int
    ) -> tuple[Scorer, np.ndarray]:
        """A model for each split, and the out-of-fold scores. `rows` is the size of the whole table."""
        if not all(len(train) for train, _ in splits):
            raise InputError("A fold has no labelled rows to train on. Use fewer folds, or smaller groups.")
        if self.estimator is None:
            return fit_blend(
                X, given, weight, splits=splits, allowed=self.allowed, table_rows=rows, seed=self.seed, run=run
            )
        return fit_wrapped(self.estimator, X, self.classes, given, weight, splits, self.seed, run)


@dataclass(frozen=True)
class CrossFit:
    model: Scorer
    scores: np.ndarray  # of every row, by a model that saw neither it nor its cluster
    sample: Block  # the training rows, with the weights that they had
    notices: list[Notice]


def training_size(X: Any, classes: int) -> int:
    """The most rows that the default learners train on."""
    return int(np.clip(min(2e7 / (1 if sparse.issparse(X) else X.shape[1]), 3e6 / classes), 10_000, 120_000))


def cross_fit(
    learner: Learner, X: Any, given: np.ndarray, weight: np.ndarray, links: Links, cv: Any, run: Map
) -> CrossFit:
    rows, usable = len(given), np.where(weight > 0, given, -1)
    counts = np.bincount(usable[usable >= 0], minlength=len(learner.classes))
    size = training_size(X, len(counts)) if learner.estimator is None else rows
    if (
        learner.estimator is None
        and counts.sum() > min(size, 40_000, 4e5 / len(counts))
        and isinstance(cv, Integral)
        and int(cv) > 2
    ):
        cv = 2  # two models on disjoint samples: with rows to spare, more folds only cost time
    splits, notices = make_splits(cv, X, given, links, learner.seed)

    quota = class_quota(counts, size)
    sample = np.sort(smallest_by_group(hashed_uniform(np.arange(rows), learner.seed + 1), usable, quota))
    sample_weight = weight[sample] * (counts / np.maximum(quota, 1))[given[sample]]
    if learner.estimator is None or takes_weights(learner.estimator):
        sample, sample_weight = distinct_rows(sample, sample_weight, given, links, splits)
    # Rounding makes whole-number weights and repeated rows give the very same model.
    sample_weight = (sample_weight / sample_weight.mean()).round(9)
    model, on_sample = learner.fit(
        take(X, sample), given[sample], sample_weight, splits_within(splits, sample), run, rows
    )

    scores, left = np.empty((rows, len(counts))), np.ones(rows, dtype=bool)
    scores[sample], left[sample] = on_sample, False
    for fold, (_, test) in enumerate(splits):
        score_rows(model, X, test[left[test]], fold, scores, run)
    return CrossFit(model, scores, Block(sample, given[sample], on_sample, sample_weight), notices)


def score_rows(model: Scorer, X: Any, rows: np.ndarray, fold: int | None, out: np.ndarray, run: Map) -> None:
    """Write the scores of these rows into `out`, a chunk at a time."""
    columns = 1 if sparse.issparse(X) or not hasattr(X, "shape") else np.prod(X.shape[1:])
    step = int(np.clip(_CELLS_PER_CHUNK / columns, 500, 8_000))

    def score(start: int) -> None:
        chunk = rows[start : start + step]
        out[chunk] = model.scores(take(X, chunk), fold)

    run(score, range(0, len(rows), step))
