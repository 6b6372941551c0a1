"""The rule of Blanchard et al., Section 7: a kernel machine with a cost-sensitive loss."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from demur._core.errors import InputError, listed
from demur._core.frames import by_partition
from demur._core.labels import per_row
from demur._core.rows import as_seed
from demur._core.threads import thread_map
from demur._core.validation import by_index, checked_weights
from demur.audit.detectors import Screening
from demur.audit.detectors.near_copies import find_copies
from demur.classifiers.correction import noise_for_svm
from demur.classifiers.input_checks import LabelReadingMixin, check_two_classes, checked_numbers, complete_labels
from demur.scoring.features import as_table
from demur.scoring.folds import distinct_rows, make_splits, splits_within
from demur.scoring.kernel_machine import LOSSES, WeightedRows, choose_c_and_gamma, fit_machine
from demur.svm.scaling import column_scales, scaled

_NUMBERS: dict[str, Any] = {"accept_sparse": "csr", "dtype": np.float64}


class NoiseAwareSVC(LabelReadingMixin, BaseEstimator):
    """A Gaussian-kernel machine for two classes, whose loss is weighted to undo the flip rates.

    It weighs the loss by 1 - alpha on the second label and alpha on the first, as in equations (23) and (25) of [1]_.
    That moves the boundary to where P(given second | x) = alpha = (1 + first flip rate - second flip rate) / 2, which
    is where the true classes are equally likely. The alpha printed in the paper's Corollary 16 rests on its Lemma 15,
    which is flawed [2]_, and is right only for balanced classes.

    So if mistakes strike at random within each class and the rates are right, the function of least expected loss is
    the best classifier for the true labels. How near a fit comes to it is not guaranteed. The paper's proofs of
    convergence (Theorems 18 and 19) need the exact kernel, and a penalty on the mean loss that falls more slowly than
    one over the rows. A fixed grid of `C` and a fixed number of landmarks give neither.

    Parameters
    ----------
    noise : "estimate", NoiseModel, NoiseEstimate or None, default="estimate"
        Where the flip rates come from. None trusts the labels.
    loss : {"hinge", "logistic"}, default="hinge"
        With the hinge, scores are clipped to [-1, 1].
    C : float or "cv", default="cv"
        The weight of the summed loss against half the squared norm. "cv" tries three values.
    gamma : float or "cv", default="cv"
        The kernel is exp(-gamma * squared distance). "cv" tries three values.
    scale : "auto" or bool, default="auto"
        Whether distances are between standardised columns. "auto" makes them so if `gamma` is "cv" and the columns'
        scales are unlike, as in `RejectSVC`. A number for `gamma` is taken to be for `X` as given, so to reuse
        `gamma_`, pass `scale=model.scale_ is not None` with it. The scales use no label, and serve all the folds.
    max_exact : int, default=3000
        Up to this many distinct rows the kernel is exact.
    n_components : int, default=400
        Beyond that, the number of Nystroem landmarks that approximate it.
    cv : int, splitter or list of splits, default=5
        The folds on which the noise is estimated and `C` and `gamma` are chosen.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the folds, the landmarks and the estimate of the noise.
    n_jobs : int or None, default=None
        The number of threads. None uses every core.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels, sorted.
    alpha_ : float
        The weight of the loss on the first label.
    C_, gamma_ : float
        The values in use.
    scale_ : ndarray of shape (columns,) or None
        What each column is divided by, if it is, as in `RejectSVC`.
    noise_ : NoiseModel or None
        The noise that the fit allowed for.
    warnings_ : list of Notice
        Why the labels were trusted after all, or why `noise` does not fit them. `fit` also raises these.
    machine_ : object
        The kernel expansion, with its `centres` (after any scaling), `coef` and `intercept`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had names.

    References
    ----------
    .. [1] G. Blanchard, M. Flaska, G. Handy, S. Pozzi and C. Scott (2016). Classification with asymmetric label noise:
       consistency and maximal denoising. Section 7.
    .. [2] G. Blanchard and C. Scott (2018). Corrigendum to [1]_. Electronic Journal of Statistics 12(1), 1779-1781.

    Examples
    --------
    >>> from demur import NoiseModel
    >>> X = np.repeat([[0.0], [1.0]], 10, axis=0)
    >>> y = [0] * 16 + [1] * 4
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
        scale: bool | Literal["auto"] = "auto",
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
        self.scale = scale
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

    @by_index("X", "y", "sample_weight", "groups")
    def fit(
        self, X: Any, y: ArrayLike, *, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (rows, columns)
            Numbers without gaps.
        y : array-like of shape (rows,)
            The given labels, of two classes.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts.
        groups : array-like of shape (rows,), optional
            Rows of one group stay in one fold.

        Returns
        -------
        NoiseAwareSVC
            This model, fitted.

        Warns
        -----
        DemurWarning
            With the code `folds_leak`, if `cv` is used and puts groups or duplicate rows on both sides;
            `near_copies`, if some rows are all but equal and were kept in one fold; and `unlike_scales`, if "auto"
            left columns of very unlike scales as they are.
        """
        if self.loss not in LOSSES:
            raise InputError(f"loss must be one of {listed(LOSSES)}, not {self.loss!r}.")
        X = checked_numbers(self, X, reset=True, **_NUMBERS)
        labels = complete_labels(self, y, X.shape[0])
        if sparse.issparse(X):
            X = sparse.csr_array(X)
        given = self._encode(labels)
        seed = as_seed(self.random_state)
        weight = checked_weights(sample_weight, len(given))
        if np.bincount(given, weight).min() == 0:
            raise InputError("sample_weight leaves only one class. NoiseAwareSVC needs weight on two.")

        group_of_row = None if groups is None else per_row("groups", groups, len(given))
        with thread_map(self.n_jobs) as run:
            rows_seen = Screening(table=as_table(X), given=given, classes=self.classes_, groups=group_of_row, run=run)
            copies = find_copies(rows_seen)
        splits, notices = make_splits(self.cv, X, given, copies.links, seed)
        is_estimated = isinstance(self.noise, str)  # by an audit, which warns of the same copies itself
        if is_estimated or "cv" in (self.C, self.gamma):
            for notice in notices if is_estimated else [*copies.notices, *notices]:
                notice.warn()

        truth = noise_for_svm(
            self.noise,
            X,
            labels,
            sample_weight=sample_weight,
            groups=groups,
            cv=splits,
            random_state=seed,
            n_jobs=self.n_jobs,
        )
        self.warnings_ = list(truth.doubts)
        self.noise_ = truth.to_train_under(self.classes_)
        flip_rates = np.zeros(2) if self.noise_ is None else self.noise_.flip_rates
        self.alpha_ = float(1 + flip_rates[0] - flip_rates[1]) / 2

        kept, summed_weight = distinct_rows(np.flatnonzero(weight), weight[weight > 0], given, copies.links, splits)
        self.scale_ = column_scales(self.scale, X[kept], summed_weight, stated=None if self.gamma == "cv" else "gamma")
        label_weights = np.array([self.alpha_, 1 - self.alpha_])
        rows = WeightedRows(X=scaled(X[kept], self.scale_), given=given[kept], weight=summed_weight)
        rows = rows.reweighted(label_weights)
        landmarks = None if len(kept) <= self.max_exact else self.n_components
        with thread_map(self.n_jobs) as run:
            self.C_, self.gamma_ = choose_c_and_gamma(
                rows, splits_within(splits, kept), loss=self.loss, C=self.C, gamma=self.gamma, seed=seed, run=run
            )
            self.machine_ = fit_machine(
                rows, loss=self.loss, C=self.C_, gamma=self.gamma_, landmarks=landmarks, seed=seed
            )
        return self

    @by_partition
    def decision_function(self, X: Any) -> np.ndarray:
        """Score each row.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (rows, columns)
            The same columns as in `fit`.

        Returns
        -------
        ndarray of shape (rows,)
            The scores, positive for `classes_[1]`.
        """
        check_is_fitted(self, "machine_")
        return self.machine_.scores(scaled(checked_numbers(self, X, reset=False, **_NUMBERS), self.scale_))

    @by_partition
    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's true class.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (rows, columns)
            The same columns as in `fit`.

        Returns
        -------
        ndarray of shape (rows,)
            One of `classes_` for each row.
        """
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(np.intp)]

    def _encode(self, labels: np.ndarray) -> np.ndarray:
        """Set the classes, and return each label as 0 or 1."""
        self.classes_, given = np.unique(labels, return_inverse=True)
        check_two_classes(self.classes_, model="NoiseAwareSVC", way_out="NoiseAwareClassifier takes any number.")
        return given
