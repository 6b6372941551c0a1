"""The consistent rule of Blanchard et al., Section 7: a kernel machine with a cost-sensitive loss."""

from itertools import product
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from demur._core.errors import InputError, listed
from demur._core.labels import per_row
from demur._core.on_dask import by_partition
from demur._core.rows import smallest_by_group
from demur._core.sampling import as_seed, class_quota, hashed_uniform
from demur._core.threads import Map, thread_map
from demur._core.validation import check_number, checked_weights
from demur.classifiers.kernel_machine import LOSSES, KernelMachine, Sample
from demur.classifiers.noise_source import model_to_train_under, resolve_noise
from demur.scoring.features import as_table, row_hashes
from demur.scoring.folds import Links, Split, distinct_rows, make_splits, splits_within

_NUMBERS: dict[str, Any] = {"accept_sparse": "csr", "dtype": np.float64}
_STRENGTHS = (0.3, 3.0, 30.0)
_WIDTHS = (0.25, 1.0, 4.0)  # multiples of one over the features' total variance
_TUNING_ROWS = 1_500


class NoiseAwareSVC(ClassifierMixin, BaseEstimator):
    """A Gaussian-kernel machine for two classes that tends to the best classifier for the true labels.

    It weighs the loss by 1 - alpha on the second label and alpha on the first, which moves the boundary to where
    P(given second | x) = alpha = (1 + first flip rate - second flip rate) / 2. That is where the true classes are
    equally likely. The alpha printed in the paper is right only for balanced classes.

    Parameters
    ----------
    noise : "estimate", a `NoiseModel`, an estimate, or None to trust the labels.
    loss : "hinge", with scores clipped to [-1, 1], or "logistic".
    C : the weight of the summed loss against half the squared norm, or "cv".
    gamma : the kernel is exp(-gamma * squared distance), on `X` as given; or "cv".
    max_exact : up to this many rows the kernel is exact.
    n_components : beyond that, the number of Nystroem landmarks that approximate it.
    cv : a number of folds, a splitter or a list of splits.
    random_state, n_jobs : as in `NoiseAwareClassifier`.

    Attributes
    ----------
    alpha_, C_, gamma_ : the values in use.
    noise_ : the `NoiseModel` in use, or None.
    machine_ : the kernel expansion.

    Examples
    --------
    >>> from demur import NoiseModel
    >>> X, y = np.repeat([[0.0], [1.0]], 10, axis=0), [0] * 16 + [1] * 4
    >>> noise = NoiseModel.from_flip_rates({0: 0.0, 1: 0.6})
    >>> NoiseAwareSVC(noise=noise, C=10, gamma=2).fit(X, y).predict([[0], [1]]).tolist()
    [0, 1]
    """

    def __init__(
        self,
        *,
        noise: Any = "estimate",
        loss: str = "hinge",
        C: float | str = "cv",
        gamma: float | str = "cv",
        max_exact: int = 3_000,
        n_components: int = 400,
        cv: Any = 5,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.noise = noise
        self.loss = loss
        self.C = C
        self.gamma = gamma
        self.max_exact = max_exact
        self.n_components = n_components
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model. Rows of one group stay in one fold."""
        if self.loss not in LOSSES:
            raise InputError(f"loss must be one of {listed(LOSSES)}, not {self.loss!r}.")
        X, y = validate_data(self, X, y, **_NUMBERS)
        X, given, seed = sparse.csr_array(X) if sparse.issparse(X) else X, self._encode(y), as_seed(self.random_state)
        weight = checked_weights(sample_weight, len(y))
        if np.bincount(given, weight).min() == 0:
            raise InputError("sample_weight leaves only one class. NoiseAwareSVC needs weight on two.")
        links = Links.find(row_hashes(as_table(X)), None if groups is None else per_row("groups", groups, len(y)))
        splits = make_splits(self.cv, X, given, links, seed)[0]

        options = {"groups": groups, "cv": splits, "random_state": seed, "n_jobs": self.n_jobs}
        noise = resolve_noise(self.noise, X, y, sample_weight=sample_weight, **options)
        self.noise_ = model_to_train_under(noise, self.classes_)
        rates = np.zeros(2) if self.noise_ is None else self.noise_.flip_rates
        self.alpha_ = float(1 + rates[0] - rates[1]) / 2

        rows, weight = distinct_rows(np.flatnonzero(weight), weight[weight > 0], given, links, splits)
        sample = Sample(X[rows], given[rows], weight * np.where(given[rows], 1 - self.alpha_, self.alpha_))
        with thread_map(self.n_jobs) as run:
            self.C_, self.gamma_ = self._tuned(sample, splits_within(splits, rows), seed, run)
            self.machine_ = self._machine(sample, self.C_, self.gamma_, seed)
        return self

    @by_partition
    def decision_function(self, X: Any) -> np.ndarray:
        """The score, positive for `classes_[1]`."""
        check_is_fitted(self, "machine_")
        return self.machine_.scores(validate_data(self, X, reset=False, **_NUMBERS))

    @by_partition
    def predict(self, X: Any) -> np.ndarray:
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(np.intp)]

    def _encode(self, y: np.ndarray) -> np.ndarray:
        check_classification_targets(y)
        self.classes_, given = np.unique(y, return_inverse=True)
        if len(self.classes_) > 2:
            raise InputError(
                f"Only binary classification is supported by NoiseAwareSVC, and y has {len(self.classes_):,} classes. "
                "NoiseAwareClassifier takes any number."
            )
        if len(self.classes_) < 2:
            raise InputError(f"y has only one class, {listed(self.classes_)}. NoiseAwareSVC needs rows of two.")
        return given

    def _machine(self, sample: Sample, C: float, gamma: float, seed: int) -> KernelMachine:
        landmarks = None if len(sample.given) <= self.max_exact else self.n_components
        return KernelMachine.fit(sample, self.loss, C, gamma, landmarks, seed)

    def _tuned(self, sample: Sample, splits: list[Split], seed: int, run: Map) -> tuple[float, float]:
        """The pair with the least held-out loss, weighted and clipped as in training, on a bounded sample."""
        strengths = _STRENGTHS if self.C == "cv" else [check_number("C", self.C, above_zero=True)]
        if self.gamma == "cv":
            gammas = [width / sample.variance() for width in _WIDTHS]
        else:
            gammas = [check_number("gamma", self.gamma, above_zero=True)]
        pairs = list(product(strengths, gammas))
        if len(pairs) == 1:
            return pairs[0]
        quota = class_quota(np.bincount(sample.given), _TUNING_ROWS)
        rows = np.sort(smallest_by_group(hashed_uniform(np.arange(len(sample.given)), seed), sample.given, quota))
        tuning = sample.take(rows).reweighted(np.bincount(sample.given) / quota * len(rows) / len(sample.given))
        folds = [(tuning.take(train), tuning.take(test)) for train, test in splits_within(splits, rows) if len(test)]
        folds = [(train, test) for train, test in folds if len(np.unique(train.given)) == 2]

        def loss(pair: tuple[float, float]) -> float:
            machines = (
                (KernelMachine.fit(train, self.loss, *pair, None, seed, rough=True), test) for train, test in folds
            )
            return sum(machine.loss(test) for machine, test in machines)

        return pairs[int(np.argmin(run(loss, pairs)))]
