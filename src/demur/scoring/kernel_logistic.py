"""Gaussian kernel logistic regression, the scorer of the paper's Section 9."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from demur.scoring.encoder import Encoder
from demur.scoring.features import as_table

_LANDMARKS = 400  # bounds the time of a fit
_HELD_OUT_ONE_IN = 4  # rows, on which the width and the penalty are chosen
_MOST_ITERATIONS = 500
_GAMMAS = (0.15, 0.5, 1.5)  # the mean squared distance between encoded rows is 2
_INVERSE_PENALTIES = (0.1, 1.0, 10.0, 100.0)  # scikit-learn's C


class KernelLogistic(ClassifierMixin, BaseEstimator):
    """Chooses its width and penalty on every fourth row, and then fits to all."""

    def __init__(self, random_state: int | None = None) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        table = as_table(X)
        self.encoder_ = Encoder.fit(table)
        self.classes_, first_of_class = np.unique(y, return_index=True)
        design = self.encoder_.transform(table).design
        train = np.arange(len(y)) % _HELD_OUT_ONE_IN > 0
        train[first_of_class] = True
        trials = []
        for gamma in _GAMMAS:
            kernel = Nystroem(gamma=gamma, n_components=min(_LANDMARKS, len(y)), random_state=self.random_state)
            features = kernel.fit_transform(design)
            for inverse_penalty in _INVERSE_PENALTIES:
                model = LogisticRegression(C=inverse_penalty, max_iter=_MOST_ITERATIONS).fit(features[train], y[train])
                loss = log_loss(y[~train], model.predict_proba(features[~train]), labels=self.classes_)
                trials.append((loss, kernel, model))
        _, self.kernel_, model = min(trials, key=lambda trial: trial[0])
        self.model_ = model.fit(self.kernel_.transform(design), y, sample_weight)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.model_.predict_proba(self.kernel_.transform(self.encoder_.transform(as_table(X)).design))
