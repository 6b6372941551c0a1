"""Boosted trees by LightGBM (Ke and others, 2017), trained through the noise link and stopped on the out-of-fold loss.

`lightgbm.cv` does not serve: it grows the folds one after another, and gives them all one objective.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import sparse

from demur._core.errors import InputError
from demur.noise.calibration import LabelLikelihood
from demur.scoring.folds import Split
from demur.scoring.forest import Forest
from demur.scoring.protocols import Features, Training

if TYPE_CHECKING:
    from lightgbm import Dataset

_RANGES = re.compile(r"^feature_infos=.*$", re.MULTILINE)

_MOST_CLASSES = 30  # boosting grows a tree for each class in every round
_TREE_VISITS = 2e7  # rows to score x trees; bounds the time of scoring, which is most of the work on a large table
_LEAST_ROUNDS = 50
_MOST_ROUNDS = 600
_ROUNDS_PER_STAGE = 10  # the out-of-fold loss is measured after each stage
_LEAST_GAIN = 5e-4  # the share of the loss by which a stage must beat the best so far
_PATIENCE = 2  # stages without such a gain before boosting stops
_LEAST_CURVATURE = 1e-3  # bounds a leaf's Newton step where the model is already sure

# These bound the time and the size of the trees.
_LEAST_TOTAL_STEP = 30  # learning rate x rounds, so that a small budget of rounds takes longer steps
_FEW_ROUNDS = 100
_MANY_COLUMNS = 100
_MOST_ROWS_FOR_SHARP_TREES = 20_000
_MOST_COLUMNS = 1_000  # of more, each fold's trees get those that differ most between its classes
_ROWS_FOR_BINS = 20_000

# Two classes with too many rows for the least rounds get fewer still. Each tree then splits at the best threshold, and
# a stronger penalty keeps it from cutting out wrong labels. In simulation, that flags as well and scores faster.
_ROUNDS_IN_HASTE = 30
_SETTINGS_IN_HASTE = {
    "extra_trees": False,
    "learning_rate": 0.6,
    "lambda_l2": 20.0,
    "max_bin": 127,
    "bin_construct_sample_cnt": 8_000,
}


def load_lightgbm() -> ModuleType:
    """Imported only where trees are grown, since it needs a system library that nothing else here does."""
    try:
        import lightgbm
    except OSError as error:
        raise InputError(
            f"demur's own learners need LightGBM, which could not load the system's OpenMP library ({error}). "
            "On macOS, run `brew install libomp`. On Linux, install libgomp, as with `apt-get install libgomp1`. "
            "On Windows, install the Microsoft Visual C++ Redistributable."
        ) from error
    return lightgbm


@dataclass(frozen=True, eq=False, kw_only=True)
class Trees:
    """One boosted model for each fold, in LightGBM's text format, and the logits that each starts from."""

    models: tuple[str, ...]
    start: np.ndarray

    @property
    def folds(self) -> int:
        return len(self.models)

    @cached_property
    def forest(self) -> Forest:
        """The trees of all folds."""
        return Forest.read(self.models)

    @cached_property
    def _forest_of_fold(self) -> list[Forest]:
        return [Forest.read([model]) for model in self.models]

    def logits(self, features: Features, fold: int | None) -> np.ndarray:
        if fold is None:
            return self.forest.sums(features.values) / self.folds + self.start[:, None]
        return self._forest_of_fold[fold].sums(features.values) + self.start[:, None]


@dataclass(frozen=True)
class TreeLearner:
    """Grows all folds in step, and keeps the number of rounds that gives the least out-of-fold loss."""

    training: Training
    in_pilot = False
    own_settings: ClassVar[dict[str, Any]] = {"extra_trees": True}  # random thresholds cannot cut out a wrong label

    @classmethod
    def prepare(cls, training: Training) -> Self | None:
        if training.classes > _MOST_CLASSES:
            return None
        load_lightgbm()  # if it is going to fail, then before the other learners have been fitted
        return cls(training)

    def fit(self, likelihood: LabelLikelihood) -> tuple[Trees, np.ndarray]:
        features = self.training.features
        splits = self.training.splits
        start = likelihood.start()
        affordable = _TREE_VISITS / (self.training.table_rows * len(start))
        rounds = int(np.clip(affordable, _LEAST_ROUNDS, _MOST_ROUNDS))
        settings = _settings(self.training, outputs=len(start), rounds=rounds) | self.own_settings
        if self.training.classes == 2 and affordable < _ROUNDS_IN_HASTE:
            rounds = _ROUNDS_IN_HASTE
            settings |= _SETTINGS_IN_HASTE
        folds = self.training.run(lambda k: _Fold(features, likelihood, k, splits[k], settings), range(len(splits)))

        logits = np.repeat(start[:, None], len(features.values), axis=1)
        best_stage = 0
        best_loss = np.inf
        best_logits = logits
        for stage in range(1, 1 + rounds // _ROUNDS_PER_STAGE):
            for (_, test), change in zip(splits, self.training.run(_Fold.grow, folds), strict=True):
                logits[:, test] += change
            loss = likelihood.loss(logits)[0]
            if loss < best_loss * (1 - _LEAST_GAIN):
                best_stage = stage
                best_loss = loss
                best_logits = logits.copy()
            elif stage >= best_stage + _PATIENCE:
                break
        return Trees(models=tuple(fold.text_after(best_stage) for fold in folds), start=start), best_logits


class SharpTreeLearner(TreeLearner):
    """Small trees that split at the best threshold. They find the sharp edges of a rule, which random ones blur."""

    own_settings: ClassVar[dict[str, Any]] = {"num_leaves": 8, "min_data_per_group": 20}

    @classmethod
    def prepare(cls, training: Training) -> Self | None:
        """With many rows, the larger trees find those edges themselves. Among many columns, luck is as sharp."""
        _, columns = training.features.values.shape
        if training.table_rows > _MOST_ROWS_FOR_SHARP_TREES or columns > _MOST_COLUMNS:
            return None
        return super().prepare(training)


class _Fold:
    def __init__(
        self, features: Features, likelihood: LabelLikelihood, fold: int, split: Split, settings: dict[str, Any]
    ) -> None:
        lightgbm = load_lightgbm()
        train, test = split
        self._likelihood = likelihood.of_fold(fold).take(train)
        self._start = likelihood.start()
        self._held_out = features.values[test]
        unused_labels = np.zeros(len(train))
        values, used = _screened(features.values[train], self._likelihood, kept=features.categories)
        data = lightgbm.Dataset(values, unused_labels, categorical_feature=list(features.categories), params=settings)
        self._booster = lightgbm.Booster(settings, data)
        # LightGBM drops a column that is all but constant, and fails if it is asked to boost with none.
        self._can_split = any(data.feature_num_bin(column) for column in used.tolist())
        self._rounds_after = [0]  # each stage; a round that finds no split does not count

    def grow(self) -> np.ndarray | float:
        """Boost for one more stage, and return the change in the held-out logits."""
        if not self._can_split:
            self._rounds_after.append(0)
            return 0.0
        self._booster.reset_parameter({"verbosity": -1})  # LightGBM keeps its log level per thread
        before = self._rounds_after[-1]
        for _ in range(_ROUNDS_PER_STAGE):
            self._booster.update(fobj=self._objective)
        after = self._booster.current_iteration()
        self._rounds_after.append(after)
        if after == before:
            return 0.0
        raw = self._booster.predict(self._held_out, start_iteration=before, raw_score=True, num_threads=1)
        return np.asarray(raw).reshape(len(self._held_out), -1).T

    def text_after(self, stage: int) -> str:
        """Without each column's least and greatest value, which are single rows' and play no part in predicting."""
        text = self._booster.model_to_string(num_iteration=self._rounds_after[stage])
        return _RANGES.sub("feature_infos=" + " ".join(["none"] * self._booster.num_feature()), text, count=1)

    def _objective(self, raw: np.ndarray, _data: "Dataset") -> tuple[np.ndarray, np.ndarray]:
        """The gradient, and the curvature that clean labels would give, which unlike the exact one is positive."""
        logits = (raw.reshape(len(raw), -1).T + self._start[:, None]).astype(np.float32)
        _, gradient, true = self._likelihood.loss(logits)
        curvature = (true * (1 - true) + _LEAST_CURVATURE) * self._likelihood.weight
        return gradient.T.reshape(raw.shape), curvature.T.reshape(raw.shape)


def _screened(values: np.ndarray, likelihood: LabelLikelihood, *, kept: tuple[int, ...]) -> tuple[Any, np.ndarray]:
    """The training rows, with all but the most telling columns of a wide table emptied, and the columns in use."""
    rows, columns = values.shape
    if columns <= _MOST_COLUMNS:
        return values, np.arange(columns)
    membership = likelihood.likelihood / likelihood.likelihood.sum(axis=0) * likelihood.weight
    centred = np.nan_to_num(values - np.nan_to_num(values).mean(axis=0))
    between = ((membership @ centred) ** 2 / membership.sum(axis=1, keepdims=True)).sum(axis=0)
    share_explained = between / np.maximum(likelihood.weight @ centred**2, np.finfo(float).tiny)
    used = np.union1d(np.argsort(-share_explained, kind="stable")[:_MOST_COLUMNS], kept).astype(int)
    row_starts = len(used) * np.arange(rows + 1)
    return sparse.csr_matrix((values[:, used].ravel(), np.tile(used, rows), row_starts), shape=values.shape), used


def _settings(training: Training, *, outputs: int, rounds: int) -> dict[str, Any]:
    rows = len(training.splits[0][0])
    columns = min(training.features.values.shape[1], _MOST_COLUMNS)
    usual_rate = 0.2 if outputs == 1 else 0.3
    # With few rounds, a column that a tree skips may not come up again, so only wide tables are subsampled.
    most_unsampled_columns = 3 if rounds > _FEW_ROUNDS else 50
    return {
        "objective": "none",
        "num_class": outputs,
        "learning_rate": max(usual_rate, _LEAST_TOTAL_STEP / rounds),
        "num_leaves": int(np.clip(np.sqrt(rows) / 4, 4, 63)),
        "min_data_in_leaf": int(np.clip(rows / 50, 2, 20)),
        "lambda_l2": 3.0,
        "feature_fraction": min(0.6, 4 / np.sqrt(columns)) if columns > most_unsampled_columns else 1.0,
        "max_bin": 63 if columns > _MANY_COLUMNS else 255,
        "bin_construct_sample_cnt": _ROWS_FOR_BINS,
        "feature_pre_filter": False,
        "force_col_wise": True,
        "deterministic": True,
        "num_threads": 1,
        "seed": training.seed,
        "verbosity": -1,
    }
