"""The LightGBM learner, trained through the noise link and stopped on the out-of-fold loss."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import lightgbm
import numpy as np

from demur._core.threads import Map
from demur.noise.link import LabelLikelihood
from demur.scoring.folds import Split

_ROUNDS_PER_LOOK = 10


@dataclass(frozen=True, eq=False)
class Trees:
    """One boosted model per fold, in LightGBM's text format, and the logits that each starts from."""

    models: tuple[str, ...]
    start: np.ndarray

    @cached_property
    def _boosters(self) -> list[lightgbm.Booster]:
        return [lightgbm.Booster(model_str=model) for model in self.models]

    def logits(self, values: np.ndarray, fold: int | None) -> np.ndarray:
        """By one fold's model, or the mean of them all."""
        boosters = self._boosters if fold is None else [self._boosters[fold]]
        return sum(_raw(booster, values) for booster in boosters) / len(boosters) + self.start[:, None]


def fit_trees(
    values: np.ndarray,
    categories: list[int],
    evidence: LabelLikelihood,
    splits: list[Split],
    rounds: int,
    seed: int,
    run: Map,
) -> tuple[Trees, np.ndarray]:
    """The models, of at most `rounds` rounds, and their out-of-fold logits."""
    start = evidence.start()
    logits = np.repeat(start[:, None], len(values), axis=1)
    settings = _settings(len(splits[0][0]), values.shape[1], len(start), rounds, seed)
    folds = run(lambda split: _Fold(values, categories, evidence, split, settings), splits)
    best = (evidence.loss(logits)[0], 0, logits.copy())
    for look in range(1, 1 + rounds // _ROUNDS_PER_LOOK):
        for (_, test), change in zip(splits, run(_Fold.grow, folds), strict=True):
            logits[:, test] += change
        loss = evidence.loss(logits)[0]
        if loss < best[0] * (1 - 5e-4) or look == 1:
            best = (loss, look, logits.copy())
        elif look >= best[1] + 2:
            break
    models = tuple(fold.booster.model_to_string(num_iteration=fold.rounds[best[1]]) for fold in folds)
    return Trees(models, start), best[2]


class _Fold:
    def __init__(
        self,
        values: np.ndarray,
        categories: list[int],
        evidence: LabelLikelihood,
        split: Split,
        settings: dict[str, Any],
    ) -> None:
        train, test = split
        self._evidence, self._start, self._held_out = evidence.take(train), evidence.start(), values[test]
        data = lightgbm.Dataset(values[train], np.zeros(len(train)), categorical_feature=categories, params=settings)
        self.booster = lightgbm.Booster(settings, data)
        self.rounds = [0]

    def grow(self) -> np.ndarray | float:
        """Boost some more, and return the change in the held-out logits."""
        self.booster.reset_parameter({"verbosity": -1})  # LightGBM keeps its log level per thread
        for _ in range(_ROUNDS_PER_LOOK):
            self.booster.update(fobj=self._objective)
        self.rounds.append(self.booster.current_iteration())
        return _raw(self.booster, self._held_out, self.rounds[-2]) if self.rounds[-1] > self.rounds[-2] else 0.0

    def _objective(self, raw: np.ndarray, _: lightgbm.Dataset) -> tuple[np.ndarray, np.ndarray]:
        logits = (raw.reshape(len(raw), -1).T + self._start[:, None]).astype(np.float32)
        gradient, true = self._evidence.loss(logits)[1:]
        curvature = (true * (1 - true) + 1e-3) * self._evidence.weight
        return gradient.T.reshape(raw.shape), curvature.T.reshape(raw.shape)


def _settings(rows: int, columns: int, outputs: int, rounds: int, seed: int) -> dict[str, Any]:
    return {
        "objective": "none",
        "num_class": outputs,
        "learning_rate": max(0.2 if outputs == 1 else 0.3, 30 / rounds),
        "num_leaves": int(np.clip(np.sqrt(rows) / 4, 4, 63)),
        "min_data_in_leaf": int(np.clip(rows / 50, 2, 20)),
        "extra_trees": True,  # random thresholds cannot be placed to cut out a wrong label
        "lambda_l2": 3.0,
        "feature_fraction": min(0.6, 4 / np.sqrt(columns)) if columns > (3 if rounds > 100 else 50) else 1.0,
        "max_bin": 63 if columns > 100 else 255,
        "feature_pre_filter": False,
        "force_col_wise": True,
        "deterministic": True,
        "num_threads": 1,
        "seed": seed,
        "verbosity": -1,
    }


def _raw(booster: lightgbm.Booster, values: np.ndarray, start: int = 0) -> np.ndarray:
    raw = booster.predict(values, start_iteration=start, raw_score=True, num_threads=1)
    return np.asarray(raw).reshape(len(values), -1).T
