"""The class shares of a new sample, by matching moments.

Any statistic's mean over the new sample is the shares' mixture of its means over the true classes, which the held-out
rows give without bias (Lipton, Wang and Smola, 2018). The statistic of least variance is the posterior under the new
shares themselves, which EM finds (Saerens, Latinne and Decaestecker, 2002). Unlike EM alone, matching its mean stays
unbiased where the posterior is badly calibrated, so it gives the interval. EM varies less, so the estimate is
EM's, as far as that lies well inside the interval.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from demur._core.codes import Code
from demur._core.errors import Notice, listed
from demur._core.summary import Summarised, Summary
from demur._core.text import percent, span
from demur.classifiers.held_out import HeldOut, Margins, TrueWeights
from demur.classifiers.rules.decision import Cases, under_prior
from demur.metrics.truth import ByRates
from demur.noise.rates.derived_figures import joint_shares

_EM_STEPS = 100
_LEEWAY_OF_EM = 0.8  # standard errors by which the estimate may differ from the matched one
_PULL_TO_TRAINING = 0.05  # of the statistic's prior toward the training shares, where the posterior is known best
_LEAST_SINGULAR_VALUE = 1e-9
_UNKNOWN_STANDARD_ERROR = 1 / 3  # a class is told from the others by fewer than three of these
_MOST_CORRELATION = 0.8  # in size, since the anchor rows only approximate how a rate was read
_LEAST_WITHIN = 0.1  # of the whole variance, since that within the classes is a difference of two estimates
_HALF_A_ROW = 0.5
_TINY = 1e-300

# The test of the mixture counts rows in cells, by their likeliest class and by how sure the model is of it.
_SURENESS_LEVELS = np.array([0.05, 0.15, 0.35, 0.7, 0.95])
_MOST_CLASSES_IN_CELLS = 30
_MISFIT_STANDARD_ERRORS = 4
_LEAST_MISFIT = 0.005  # of the sample

ABOUT_THESE_ROWS = "The intervals are about these very rows, and not the population that they came from."
_UNCHANGED_CLASSES = (
    "This assumes that each class looks as it did in training. If its new cases are subtler or of a new kind, its "
    "share can be far off, and even seem to fall while it rises."
)
_HOW_TO_CHECK = (
    "A check of these rows assumes none of that: have a person answer the questions of "
    'demur.Review(X, model.predict(X), goal="measure"), and read its shares().'
)

NOT_A_MIXTURE: Code = "not_a_mixture"
NOT_A_MIXTURE_ADVICE = (
    "The sample is then not a mixture of the training classes, and the shares may be far off. It may hold another "
    "class, or its classes may look different here."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClassShares(Summarised):
    """The share of each true class in an unlabelled sample. A model's `estimate_shares` returns it.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The classes, sorted.
    value : ndarray of shape (n_classes,)
        The shares. They sum to 1, and none is below half a row's, so that they can serve as a `class_prior`.
    interval : ndarray of shape (n_classes, 2)
        The low and high ends of each share of this very sample. They include the doubt about the noise.
    confidence : float
        The level of the intervals.
    footing : str
        What the figures assume, in words.
    warnings : list of Notice
        What to know before acting on the figures.

    Examples
    --------
    >>> import demur
    >>> X = np.random.default_rng(0).normal(size=(400, 2)) + np.repeat([[0], [3]], 200, axis=0)
    >>> model = demur.NoiseAwareClassifier(noise=None, cv=2, random_state=0).fit(X, np.repeat(["a", "b"], 200))
    >>> model.estimate_shares(X[:250]).value.round(1).tolist()
    [0.8, 0.2]
    """

    classes: np.ndarray
    value: np.ndarray
    interval: np.ndarray
    confidence: float
    footing: str
    warnings: list[Notice]

    def to_frame(self) -> pd.DataFrame:
        """The shares as a table.

        Returns
        -------
        DataFrame
            Indexed by class, with the columns `value`, `low` and `high`.
        """
        columns = {"value": self.value, "low": self.interval[:, 0], "high": self.interval[:, 1]}
        return pd.DataFrame(columns, index=pd.Index(self.classes, name="class"))

    def _summary(self) -> Summary:
        columns = {
            "share": list(map(percent, self.value)),
            f"{100 * self.confidence:g}% interval": list(map(span, self.interval)),
        }
        return Summary(
            headline="The sample's share of each class.",
            tables=[pd.DataFrame(columns, index=pd.Index(self.classes, name="class"))],
            notes=[self.footing, _HOW_TO_CHECK],
            warnings=self.warnings,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class ShareEstimator:
    """`posterior` has P(true class | x) for the new rows, under the training shares, each by one fold's model."""

    cases: Cases
    posterior: np.ndarray
    weight: np.ndarray
    is_whole: bool = True  # or else the rows are a random part of the sample whose shares are wanted

    @property
    def held_out(self) -> HeldOut:
        return self.cases.held_out

    @property
    def true(self) -> TrueWeights:
        return self.cases.true_weights

    def result(self, confidence: float) -> ClassShares:
        truth = self.cases.truth
        margins = self._margins(confidence)
        matched = self._shares.clip(0, 1)
        leeway = _LEEWAY_OF_EM / ndtri((1 + confidence) / 2)
        value = self._shares_by_em.clip(matched - leeway * margins.below, matched + leeway * margins.above)
        value = np.maximum(value, _HALF_A_ROW / self._new_rows)
        value /= value.sum()
        low, high = margins.around(matched).T
        interval = np.column_stack([np.minimum(low, value), np.maximum(high, value)])
        unknown = self._unknown
        interval[unknown] = [0, 1]
        assumptions = f"{self._if_labels_are_right(value)}{_UNCHANGED_CLASSES} It also assumes that {truth.assumption}."
        return ClassShares(
            classes=self.held_out.classes,
            value=value,
            interval=interval,
            confidence=confidence,
            footing=f"{truth.with_caveat(assumptions)} {ABOUT_THESE_ROWS}",
            warnings=self._unknown_notices(unknown) or self._misfit_notices(margins),
        )

    def _if_labels_are_right(self, shares: np.ndarray) -> str:
        """Labels alone cannot tell mistakes from an outcome that is left to chance, so both figures are given."""
        if self.cases.truth.is_backed or not isinstance(self.true.truth, ByRates):
            return ""
        uncorrected = shares @ self.true.truth.flip_matrix
        k = int((uncorrected - shares).argmax())
        return (
            "If the labels are right, as with an outcome that is partly left to chance, the share of "
            f"{listed(self.held_out.classes[[k]])} is about {percent(uncorrected[k])}: fit with noise=None "
            "(--trust-labels). "
        )

    @cached_property
    def _row_shares(self) -> np.ndarray:
        return self.weight / self.weight.sum()

    @property
    def _new_rows(self) -> float:
        """The effective number (Kish, 1965)."""
        return float(1 / (self._row_shares @ self._row_shares))

    @cached_property
    def _training_shares(self) -> np.ndarray:
        return np.maximum(self.held_out.true_prior, _TINY)

    @cached_property
    def _shares_by_em(self) -> np.ndarray:
        shares = self._training_shares
        for _ in range(_EM_STEPS):
            ratio = shares / self._training_shares
            shares = ratio * ((self._row_shares / (self.posterior @ ratio)) @ self.posterior)
        return shares

    @cached_property
    def _prior_ratio(self) -> np.ndarray:
        return (1 - _PULL_TO_TRAINING) * self._shares_by_em / self._training_shares + _PULL_TO_TRAINING

    @cached_property
    def _indicators(self) -> tuple[np.ndarray, np.ndarray]:
        """For the held-out rows and the new, (rows, classes) statistics with a mean of 1 in one class, 0 in others."""
        known = under_prior(self.held_out.posterior, self._prior_ratio)
        class_means = self.true.by_class.T @ known / self.true.class_sizes[:, None]
        unmixing = np.linalg.pinv(class_means, rcond=_LEAST_SINGULAR_VALUE)
        return known @ unmixing, under_prior(self.posterior, self._prior_ratio) @ unmixing

    @cached_property
    def _shares(self) -> np.ndarray:
        """Unbiased, and so possibly below 0."""
        return self._row_shares @ self._indicators[1]

    @cached_property
    def _stand_in_weights(self) -> np.ndarray:
        """The held-out rows' weights at which they stand for the new sample."""
        return self.true.by_class @ (self._shares / self.true.class_sizes)

    def _margins(self, confidence: float) -> Margins:
        """Wrong labels that happen to be many raise the rates too, so their two effects on the shares partly cancel."""
        own_weights = self.true.by_class / self.true.class_sizes
        influence = own_weights * self._shares - self._stand_in_weights[:, None] * self._indicators[0]
        through_rates = self.true.influence_through_rates(self._shares_under)
        variance = (influence**2).sum(axis=0)
        scale = np.sqrt(variance * (through_rates**2).sum(axis=0))
        correlation = ((influence * through_rates).sum(axis=0) / np.maximum(scale, _TINY)).clip(-_MOST_CORRELATION, 1)
        of_rates = self.true.rate_margins(self._shares_under, confidence)
        of_training = self.true.sampling_margins(variance, confidence).beside(of_rates, correlation)
        return of_training.beside(self.true.sampling_margins(self._variance_of_new_rows, confidence))

    @property
    def _variance_of_new_rows(self) -> np.ndarray:
        """A whole sample's own class counts are what is wanted, so only the variance within the classes is left."""
        spread = self._row_shares @ (self._indicators[1] - self._shares) ** 2
        shares = self._shares.clip(0, 1)
        within = np.maximum(spread - shares * (1 - shares), _LEAST_WITHIN * spread) if self.is_whole else spread
        return within / self._new_rows + 1 / self._new_rows**2  # any sample can hide a row or two

    def _shares_under(self, flip_matrix: np.ndarray) -> np.ndarray:
        """The sample is a fixed combination of the given labels' rows. Only what those hold depends on the rates."""
        label_shares = self.true.label_sizes / self.true.label_sizes.sum()
        combination = np.bincount(self.true.rows.given, self._stand_in_weights, len(label_shares))
        return joint_shares(flip_matrix, label_shares, least=0) @ (combination / np.maximum(label_shares, _TINY))

    @cached_property
    def _unknown(self) -> np.ndarray:
        """For each class, whether the model cannot tell it from the others, or its flip rate was not measured."""
        known = self._indicators[0]
        own_weights = self.true.by_class / self.true.class_sizes
        own_mean = (own_weights * known).sum(axis=0)
        own_error = np.sqrt(((own_weights * (known - 1)) ** 2).sum(axis=0))
        unknown = (own_error > _UNKNOWN_STANDARD_ERROR) | (abs(own_mean - 1) > _UNKNOWN_STANDARD_ERROR)
        if isinstance(self.true.truth, ByRates):
            unknown |= self.true.truth.unmeasured
        return unknown | unknown[::-1] if len(unknown) == 2 else unknown

    def _unknown_notices(self, unknown: np.ndarray) -> list[Notice]:
        message = (
            f"The model can hardly tell {listed(self.held_out.classes[unknown])} from the rest, so that share is "
            "unknown, and its value means nothing. Add training rows, or features that tell the classes apart."
        )
        return [Notice("shares_unknown", message)] if unknown.any() else []

    def _misfit_notices(self, margins: Margins) -> list[Notice]:
        """The new rows should fall into any cells as the held-out rows that stand for them do."""
        known_cells, new_cells = self._cells()
        cells = max(known_cells.max(), new_cells.max()) + 1
        expected = np.bincount(known_cells, self._stand_in_weights, cells)
        seen = np.bincount(new_cells, self._row_shares, cells)
        of_known = np.bincount(known_cells, self._stand_in_weights**2, cells) * self.true.design_effect
        of_new = (np.maximum(seen, expected) + 1 / self._new_rows) / self._new_rows
        excess = seen - expected
        misfits = abs(excess) > np.maximum(_MISFIT_STANDARD_ERRORS * np.sqrt(of_known + of_new), _LEAST_MISFIT)
        if misfits.any():
            finding = f"At least {percent(abs(excess[misfits]).max())} of the rows do not score as any mixture would."
        elif (self._shares < -2 * margins.above).any():
            finding = (
                f"Its scores fit only a share of {listed(self.held_out.classes[[self._shares.argmin()]])} below 0."
            )
        else:
            return []
        return [Notice(NOT_A_MIXTURE, f"{finding} {NOT_A_MIXTURE_ADVICE}")]

    def _cells(self) -> tuple[np.ndarray, np.ndarray]:
        """A code for each held-out row, and for each new one."""
        both = np.vstack([self.held_out.posterior, self.posterior])
        is_known = np.arange(len(both)) < len(self.held_out.posterior)
        sureness = both.max(axis=1)
        likeliest = both.argmax(axis=1) if both.shape[1] <= _MOST_CLASSES_IN_CELLS else np.zeros(len(both), dtype=int)
        cells = likeliest * (len(_SURENESS_LEVELS) + 1)
        for k in np.unique(likeliest[is_known]):
            edges = np.quantile(sureness[is_known & (likeliest == k)], _SURENESS_LEVELS)
            cells[likeliest == k] += np.searchsorted(edges, sureness[likeliest == k])
        return cells[is_known], cells[~is_known]
