"""Gaussian kernel logistic regression, the scorer of the paper's Section 9."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from demur.scoring.encoder import Encoder
from demur.scoring.features import as_table

_LANDMARKS = 400
_GAMMAS = (0.15, 0.5, 1.5)  # the mean squared distance between encoded rows is 2
_STRENGTHS = (0.1, 1.0, 10.0, 100.0)


class KernelLogistic(ClassifierMixin, BaseEstimator):
    """Chooses its width and penalty on every fourth row, and then fits to all."""

    def __init__(self, random_state: int | None = None) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        table = as_table(X)
        self.encoder_, self.classes_ = Encoder.fit(table), np.unique(y)
        design = self.encoder_.transform(table).design
        tuning = np.arange(len(y)) % 4 > 0
        tuning[np.unique(y, return_index=True)[1]] = True
        trials = []
        for gamma in _GAMMAS:
            kernel = Nystroem(gamma=gamma, n_components=min(_LANDMARKS, len(y)), random_state=self.random_state)
            features = kernel.fit_transform(design)
            for strength in _STRENGTHS:
                model = LogisticRegression(C=strength, max_iter=500).fit(features[tuning], y[tuning])
                loss = log_loss(y[~tuning], model.predict_proba(features[~tuning]), labels=self.classes_)
                trials.append((loss, kernel, model))
        _, self.kernel_, model = min(trials, key=lambda trial: trial[0])
        self.model_ = model.fit(self.kernel_.transform(design), y, sample_weight)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.model_.predict_proba(self.kernel_.transform(self.encoder_.transform(as_table(X)).design))
