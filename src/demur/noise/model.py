"""Class-conditional label noise, and the conversions between its scales."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from demur._core.errors import InputError, Notice, listed
from demur._core.frames import as_column
from demur._core.labels import positions
from demur._core.validation import PerClass, by_index, shares_by_class, values_by_class

_TINY = 1e-300  # decides a row only if every class gives its label no chance
_ROUNDING = 1e-12  # a corner of the feasible region is feasible
_SUM_TOLERANCE = 1e-6  # lets probabilities be typed to a few digits, or held in single precision
_LARGEST_CONDITION = 1e9  # beyond it, a matrix is singular for practical purposes

# For two classes the gap is 1 minus both flip rates, which every correction divides by. Below this, a correction
# magnifies errors more than fourfold.
_LEAST_GAP = 0.25
# A label that is rarely given, but hardly ever wrongly, has a small gap and still says much. Its odds ratio is higher.
_LEAST_ODDS_RATIO = 10


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """Labels that go wrong at rates which depend on the true class alone.

    Build one with a `from_` method, which sorts the classes. Contamination and the other quantities that condition on
    the given label need a prior.

    Parameters
    ----------
    classes : ndarray of shape (n_classes,)
        The classes, sorted.
    flip_matrix : ndarray of shape (n_classes, n_classes)
        `[i, j]` = P(given j | true i).
    true_prior : ndarray of shape (n_classes,), optional
        The share of each true class.

    References
    ----------
    Blanchard, Flaska, Handy, Pozzi and Scott (2016). Classification with asymmetric label noise: consistency and
    maximal denoising. This is "the paper" in the methods' descriptions.

    Examples
    --------
    >>> noise = NoiseModel.from_flip_rates({"ok": 0.1, "fraud": 0.3}, true_prior={"ok": 2 / 3, "fraud": 1 / 3})
    >>> noise.classes.tolist(), noise.contamination.round(3).tolist()
    (['fraud', 'ok'], [0.222, 0.143])
    >>> float(noise.to_frame().loc["fraud", "ok"])
    0.3
    """

    classes: np.ndarray
    flip_matrix: np.ndarray
    true_prior: np.ndarray | None = None

    def __post_init__(self) -> None:
        _check_matrix("flip matrix", self.flip_matrix, len(self.classes))

    @classmethod
    def from_flip_rates(
        cls, rates: PerClass, *, true_prior: PerClass | None = None, given_prior: PerClass | None = None
    ) -> Self:
        """Build from each true class's chance of a wrong label, spread evenly over the other classes.

        Parameters
        ----------
        rates : mapping or array-like
            The flip rate of each class. Those of a sequence are the classes 0, 1 and so on.
        true_prior : mapping or array-like, optional
            The share of each true class.
        given_prior : mapping or array-like, optional
            The share of each given label. Pass at most one of the priors, since each determines the other.

        Returns
        -------
        NoiseModel
            The model, with its classes sorted.
        """
        classes, matrix = _from_rates("flip rates", rates)
        return cls.from_flip_matrix(matrix, classes=classes, true_prior=true_prior, given_prior=given_prior)

    @classmethod
    def from_flip_matrix(
        cls,
        matrix: ArrayLike,
        *,
        classes: ArrayLike | None = None,
        true_prior: PerClass | None = None,
        given_prior: PerClass | None = None,
    ) -> Self:
        """Build from a whole flip matrix.

        Parameters
        ----------
        matrix : array-like of shape (n_classes, n_classes)
            `[i, j]` = P(given j | true i).
        classes : array-like, optional
            The classes, in the order of the matrix and of any prior. By default 0, 1 and so on.
        true_prior : mapping or array-like, optional
            The share of each true class.
        given_prior : mapping or array-like, optional
            The share of each given label. Pass at most one of the priors, since each determines the other.

        Returns
        -------
        NoiseModel
            The model, with its classes sorted.
        """
        if true_prior is not None and given_prior is not None:
            raise InputError("Pass true_prior or given_prior, not both: each determines the other.")
        names, order, flips = _sorted("flip matrix", matrix, classes)
        model = cls(classes=names[order], flip_matrix=flips)
        if given_prior is not None:
            return model.with_given_prior(shares_by_class("given_prior", given_prior, names)[order])
        if true_prior is not None:
            return replace(model, true_prior=shares_by_class("true_prior", true_prior, names)[order])
        return model

    @classmethod
    def from_contamination(
        cls, contamination: PerClass, *, given_prior: PerClass, classes: ArrayLike | None = None
    ) -> Self:
        """Build from the share of each given label that is wrong.

        Parameters
        ----------
        contamination : mapping or array-like
            That share for each label, spread evenly over the other classes, or a matrix `[j, i]` = P(true i | given j).
        given_prior : mapping or array-like
            The share of each given label.
        classes : array-like, optional
            The classes, in the order of any sequence or matrix. By default 0, 1 and so on.

        Returns
        -------
        NoiseModel
            The model, with its classes sorted.
        """
        if isinstance(contamination, Mapping) or np.ndim(contamination) == 1:
            classes, contamination = _from_rates("contamination", contamination, classes)
        names, order, matrix = _sorted("contamination matrix", contamination, classes)
        joint = matrix.T * shares_by_class("given_prior", given_prior, names)[order]
        prior = joint.sum(axis=1)
        return cls(classes=names[order], flip_matrix=joint / prior[:, None], true_prior=prior)

    @classmethod
    def from_decoupled(cls, proportions: PerClass, *, given_prior: PerClass) -> Self:
        """Build from the paper's decoupled proportions, for two classes.

        Given the two mixture proportions of the given classes, this is the maximal denoising of Theorem 12.

        Parameters
        ----------
        proportions : mapping or array-like
            How much of each given class is a copy of the other. Both are below 1.
        given_prior : mapping or array-like
            The share of each given label.

        Returns
        -------
        NoiseModel
            The model, with its classes sorted.
        """
        classes, matrix = _from_rates("decoupled proportions", proportions)
        kappa = 1 - np.diag(matrix)
        if len(kappa) != 2 or kappa.max() >= 1:
            raise InputError(f"Decoupled proportions are two numbers below 1, not {kappa.tolist()}.")
        contamination = kappa * (1 - kappa[::-1]) / (1 - kappa.prod())
        return cls.from_contamination(contamination, given_prior=given_prior, classes=classes)

    def with_given_prior(self, given_prior: PerClass) -> Self:
        """Place the same flip matrix in data with other label shares.

        Parameters
        ----------
        given_prior : mapping or array-like
            The share of each given label.

        Returns
        -------
        NoiseModel
            A new model, with the true prior that gives these shares.
        """
        shares = shares_by_class("given_prior", given_prior, self.classes)
        prior = self.unmix(shares)
        if prior.min() <= 0:
            raise InputError(
                f"These flip rates cannot produce label shares of {shares.round(4).tolist()}: true class "
                f"{listed(self.classes[prior <= 0])} would have no rows. Check the rates and their classes."
            )
        return replace(self, true_prior=prior)

    def for_classes(self, classes: ArrayLike) -> Self:
        """Check that the model describes exactly these classes.

        Parameters
        ----------
        classes : array-like
            The classes, sorted.

        Returns
        -------
        NoiseModel
            The model itself.
        """
        wanted = np.asarray(classes).tolist()
        if wanted != self.classes.tolist():
            raise InputError(
                f"The noise is for the classes {listed(self.classes)}, but the labels are {listed(wanted)}. "
                "Name the classes as the labels spell them."
            )
        return self

    @property
    def flip_rates(self) -> np.ndarray:
        """P(wrong label | true class)."""
        return 1 - np.diag(self.flip_matrix)

    @property
    def given_prior(self) -> np.ndarray:
        """The share of each given label."""
        return self._joint().sum(axis=0)

    @property
    def contamination_matrix(self) -> np.ndarray:
        """`[j, i]` = P(true i | given j)."""
        return (self._joint() / self.given_prior).T

    @property
    def contamination(self) -> np.ndarray:
        """P(wrong label | given label): the paper's pi."""
        return 1 - np.diag(self.contamination_matrix)

    @property
    def wrong_share(self) -> float:
        """The share of all rows whose given label is wrong."""
        return float(1 - np.trace(self._joint()))

    @property
    def decoupled(self) -> np.ndarray:
        """The paper's pi-tilde (Lemma 2), for two classes."""
        pi = self._two_contaminations()
        return pi / (1 - pi[::-1])

    def given_threshold(self, true_threshold: ArrayLike) -> np.ndarray:
        """Convert a cut on the true classes' likelihood ratio to the equal cut on the given classes'.

        Parameters
        ----------
        true_threshold : float or array-like
            The cut on the second true class's density over the first's.

        Returns
        -------
        ndarray
            The cut on the same ratio for the given classes.
        """
        pi0, pi1 = self._two_contaminations()
        gamma = np.asarray(true_threshold, dtype=float)
        return (pi1 + gamma * (1 - pi1)) / (1 - pi0 + gamma * pi0)

    def true_threshold(self, given_threshold: ArrayLike) -> np.ndarray:
        """Convert a cut on the given classes' likelihood ratio to the equal cut on the true classes'.

        Parameters
        ----------
        given_threshold : float or array-like
            The cut on the second given class's density over the first's.

        Returns
        -------
        ndarray
            The cut on the true ratio: 0 or infinity for a cut that the given ratio never crosses.
        """
        pi0, pi1 = self._two_contaminations()
        cut = np.asarray(given_threshold, dtype=float)
        with np.errstate(divide="ignore"):
            return np.maximum(cut * (1 - pi0) - pi1, 0) / np.maximum(1 - pi1 - cut * pi0, 0)

    def feasible_region(self) -> np.ndarray:
        """Find all the contamination pairs that explain the same two given classes (Theorem 12).

        Returns
        -------
        ndarray of shape (4, 2)
            The corners of the region. This model is taken as the maximal denoising, and is the third.
        """
        kappa = self.decoupled
        return np.array([[0, 0], [kappa[0], 0], self.contamination, [0, kappa[1]]])

    def is_feasible(self, contamination: PerClass) -> bool:
        """Test whether a contamination pair explains the same two given classes.

        Parameters
        ----------
        contamination : mapping or array-like
            The share of each of the two labels that is wrong.

        Returns
        -------
        bool
            Whether it lies in `feasible_region`.
        """
        pi = values_by_class("contamination", contamination, self.classes)
        kappa = self.decoupled
        return bool((pi >= 0).all() and (pi + pi[::-1] * kappa <= kappa + _ROUNDING).all())

    def unmix(self, counts: ArrayLike, *, density: bool = False) -> np.ndarray:
        """Turn counts by given label into counts by true class.

        Parameters
        ----------
        counts : array-like of shape (n_classes, ...)
            Counts or histograms, with the given label on the first axis.
        density : bool, default=False
            Whether each class's row is a distribution of its own, in and out. That needs a prior.

        Returns
        -------
        ndarray
            The same shape, by true class. It is unbiased, so a sparse bin can come out negative.
        """
        table = np.asarray(counts, dtype=float)
        if table.shape[:1] != self.classes.shape:
            raise InputError(f"counts needs one row per class ({len(self.classes)}), not shape {table.shape}.")
        mixing = self.contamination_matrix if density else self.flip_matrix.T
        return np.linalg.solve(mixing, table.reshape(len(table), -1)).reshape(table.shape)

    def unmix_errors(self, variances: ArrayLike) -> np.ndarray:
        """Find the standard errors of what `unmix` gives, with the flip rates taken as exact.

        Parameters
        ----------
        variances : array-like of shape (n_classes, ...)
            The variances of the counts by given label. For plain counts they are the counts themselves, and for
            weighted ones the sums of the squared weights.

        Returns
        -------
        ndarray
            The same shape, by true class.
        """
        table = np.asarray(variances, dtype=float)
        if table.shape[:1] != self.classes.shape or (table < 0).any():
            raise InputError(f"variances needs one row per class ({len(self.classes)}), and no value below 0.")
        return np.sqrt(np.tensordot(np.linalg.inv(self.flip_matrix.T) ** 2, table, axes=1))

    def posterior(self, scores: ArrayLike) -> np.ndarray:
        """Turn probabilities of the given label into those of the true class.

        Parameters
        ----------
        scores : array-like of shape (n_rows, n_classes)
            Calibrated, out-of-sample P(given label | x). For two classes, the second column will do.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            P(true class | x), clipped at 0 and rescaled to sum to 1.
        """
        given = np.asarray(scores, dtype=float)
        if given.ndim == 1 and len(self.classes) == 2:
            given = np.column_stack([1 - given, given])
        if given.ndim != 2 or given.shape[1] != len(self.classes):
            raise InputError(f"scores needs one column per class ({len(self.classes)}), not {given.shape}.")
        true = np.maximum(given @ np.linalg.inv(self.flip_matrix), 0)
        return true / true.sum(axis=1, keepdims=True)

    @by_index("scores", "y")
    def wrong_probability(self, scores: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Find the chance that each given label is wrong.

        Parameters
        ----------
        scores : array-like of shape (n_rows, n_classes)
            Calibrated, out-of-sample P(given label | x). For two classes, the second column will do.
        y : array-like of shape (n_rows,)
            The given labels.

        Returns
        -------
        ndarray of shape (n_rows,)
            P(true class is not y | x, y).
        """
        given = positions(np.asarray(as_column(y)), self.classes)
        conditioned = condition_on_label(self.posterior(scores), self.flip_matrix, given)
        return 1 - conditioned[np.arange(len(given)), given]

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the flip matrix.

        Returns
        -------
        pandas.DataFrame
            A row for each true class, and a column for each given label.
        """
        return pd.DataFrame(self.flip_matrix, pd.Index(self.classes, name="true"), pd.Index(self.classes, name="given"))

    def _joint(self) -> np.ndarray:
        if self.true_prior is None:
            raise InputError("This needs the class shares: build the model with true_prior= or given_prior=.")
        return self.true_prior[:, None] * self.flip_matrix

    def _two_contaminations(self) -> np.ndarray:
        if len(self.classes) != 2:
            raise InputError(f"This is defined for two classes, and the model has {len(self.classes)}.")
        return self.contamination


def condition_on_label(posterior: np.ndarray, flip_matrix: np.ndarray, given: np.ndarray) -> np.ndarray:
    """P(true class | x, given label) from P(true class | x). A label that nothing explains is left standing."""
    joint = posterior * flip_matrix.T[given]
    joint[np.arange(len(given)), given] += _TINY
    return joint / joint.sum(axis=1, keepdims=True)


def _from_rates(name: str, rates: PerClass, classes: ArrayLike | None = None) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(rates, Mapping):
        names = np.array(sorted(rates))
    else:
        names = np.arange(np.size(rates)) if classes is None else np.asarray(classes)
    values = values_by_class(name, rates, names)
    if len(values) < 2 or not ((values >= 0) & (values <= 1)).all():
        raise InputError(f"The {name} must be two or more numbers from 0 to 1, not {values.tolist()}.")
    return names, np.where(np.eye(len(values)), 1 - values[:, None], values[:, None] / (len(values) - 1))


def _sorted(name: str, matrix: Any, classes: ArrayLike | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The classes as given, the order that sorts them, and the matrix in that order."""
    square = np.atleast_2d(np.asarray(matrix, dtype=float))
    names = np.arange(len(square)) if classes is None else np.asarray(classes)
    if len(np.unique(names)) != len(names):
        raise InputError(f"classes must be distinct, not {listed(names)}.")
    _check_matrix(name, square, len(names))
    order = np.argsort(names)
    return names, order, square[np.ix_(order, order)]


def _check_matrix(name: str, matrix: np.ndarray, size: int) -> None:
    if size < 2 or matrix.shape != (size, size):
        raise InputError(f"The {name} must be square, with a row for each of two or more classes.")
    if not (matrix >= 0).all() or not np.allclose(matrix.sum(axis=1), 1, atol=_SUM_TOLERANCE):
        raise InputError(f"Each row of the {name} must hold probabilities that sum to 1. Is it transposed?")
    if not matrix.any(axis=0).all():
        raise InputError(
            f"With this {name} some class is never given as a label, so the labels cannot be corrected by it. "
            "Such a class can be measured only on rows of which a sample was checked."
        )
    if (size == 2 and np.trace(matrix) <= 1) or np.linalg.cond(matrix) > _LARGEST_CONDITION:
        raise InputError(
            f"With this {name} the labels do not tell the classes apart. "
            "It must be invertible; for two classes, the two rates must sum to less than 1."
        )


def independence_notices(classes: np.ndarray, flip_matrix: np.ndarray, *, measured: np.ndarray) -> list[Notice]:
    """A notice if the rows of two measured classes get their two labels about equally often."""
    right = np.diag(flip_matrix)
    gap = (right[:, None] + right - flip_matrix - flip_matrix.T) / 2
    has_low_odds_ratio = np.outer(right, right) < _LEAST_ODDS_RATIO * flip_matrix * flip_matrix.T
    alike = (gap < _LEAST_GAP) & has_low_odds_ratio & np.outer(measured, measured)
    np.fill_diagonal(alike, False)
    if not alike.any():
        return []
    names = listed(classes[alike.any(axis=0)])
    message = (
        f"At these flip rates, the label is nearly independent of the true class for {names}. "
        "Such labels are little better than guesses, unless the rates are too high, as weak features or a small check "
        "can make them. Measures that are corrected by these rates can be far off. The labels that a review corrects "
        "do not rest on them."
    )
    return [Notice("nearly_independent", message)]


@dataclass(frozen=True, eq=False)
class Rates:
    """`joint[i, j]` is P(true i, given j). After a spot check, one more row holds the rows of no class."""

    joint: np.ndarray
    flip_rates_interval: np.ndarray
    flip_rates_upper: np.ndarray
    contamination_interval: np.ndarray
    true_prior_interval: np.ndarray
    wrong_share_interval: np.ndarray

    @property
    def given_prior(self) -> np.ndarray:
        return self.joint.sum(axis=0)

    @property
    def true_prior(self) -> np.ndarray:
        return self._in_classes.sum(axis=1)

    @property
    def flip_matrix(self) -> np.ndarray:
        return _normalised(self._in_classes, self.true_prior)

    @property
    def contamination_matrix(self) -> np.ndarray:
        return _normalised(self._in_classes.T, self.given_prior)

    @property
    def wrong_share(self) -> float:
        return float(np.sum(self.given_prior - np.diag(self.joint)))

    @property
    def other_share(self) -> float:
        classes = self.joint.shape[1]
        return float(self.joint[classes:].sum())

    @property
    def _in_classes(self) -> np.ndarray:
        classes = self.joint.shape[1]
        return self.joint[:classes]


def _normalised(shares: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Rows over their totals. An empty row is taken to be all right."""
    return np.divide(shares, totals[:, None], out=np.eye(len(totals)), where=totals[:, None] > 0)
