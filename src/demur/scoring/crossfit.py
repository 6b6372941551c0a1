"""Out-of-sample scores for every row, from models trained on all rows or, past a size, on a sample."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from demur.errors import InputError
from demur.noise.rows import class_quota, least_in_groups, lottery
from demur.scoring.blend import Blend, fit_blend
from demur.scoring.features import take
from demur.scoring.folds import Split, make_splits
from demur.scoring.wrapped import Wrapped, fit_wrapped
from demur.threads import Map

Scorer = Blend | Wrapped
_CELLS_PER_CHUNK = 2_000_000


@dataclass(frozen=True)
class Training:
    """Rows to learn from. `allowed[i, j]` says whether true class i can be given label j."""

    X: Any
    given: np.ndarray
    weight: np.ndarray
    allowed: np.ndarray
    seed: int

    def fit(self, scorer: Any, splits: list[Split], run: Map) -> tuple[Scorer, np.ndarray]:
        if not all(len(train) for train, _ in splits):
            raise InputError("A fold has no labelled rows to train on. Use fewer folds, or smaller groups.")
        if scorer is None:
            return fit_blend(self.X, self.given, self.weight, splits, self.allowed, self.seed, run)
        return fit_wrapped(scorer, self.X, self.given, self.weight, splits, len(self.allowed), self.seed, run)


def training_size(columns: int) -> int:
    """The most rows that the default learners train on."""
    return int(np.clip(2e7 / columns, 10_000, 60_000))


def cross_fit(
    data: Training, scorer: Any, cv: Any, groups: Any, clusters: np.ndarray, run: Map
) -> tuple[Scorer, np.ndarray]:
    """The fitted scorer, and each row's scores by a model that saw neither it nor its cluster."""
    rows, usable = len(data.given), np.where(data.weight > 0, data.given, -1)
    counts = np.bincount(usable[usable >= 0], minlength=len(data.allowed))
    size = rows if scorer is not None else training_size(1 if sparse.issparse(data.X) else data.X.shape[1])
    if counts.sum() > size and isinstance(cv, Integral) and int(cv) > 2:
        cv = 2  # two models on disjoint samples: with rows to spare, more folds only cost time
    splits = make_splits(cv, data.X, data.given, groups, clusters, data.seed)

    quota = class_quota(counts, size)
    sample = np.sort(least_in_groups(lottery(np.arange(rows), data.seed + 1), usable, quota))
    weight = data.weight[sample] * (counts / np.maximum(quota, 1))[data.given[sample]]
    place = np.full(rows, -1)
    place[sample] = np.arange(len(sample))
    inner = [(place[train][place[train] >= 0], place[test][place[test] >= 0]) for train, test in splits]
    X = data.X if len(sample) == rows else take(data.X, sample)
    model, on_sample = Training(X, data.given[sample], weight / weight.mean(), data.allowed, data.seed).fit(
        scorer, inner, run
    )

    scores = np.empty((rows, len(counts)))
    scores[sample] = on_sample
    for fold, (_, test) in enumerate(splits):
        score_rows(model, data.X, test[place[test] < 0], fold, scores, run)
    return model, scores


def score_rows(model: Scorer, X: Any, rows: np.ndarray, fold: int | None, out: np.ndarray, run: Map) -> None:
    """Write the scores of these rows into `out`, a chunk at a time."""
    step = int(np.clip(_CELLS_PER_CHUNK / (1 if sparse.issparse(X) else np.prod(np.shape(X)[1:])), 500, 8_000))

    def score(start: int) -> None:
        chunk = rows[start : start + step]
        out[chunk] = model.scores(take(X, chunk), fold)

    run(score, range(0, len(rows), step))
