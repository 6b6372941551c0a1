"""Each row's weight, shared out over the true classes so that any sum over rows is unbiased.

Every measure in this package is a function of such sums. A single row's shares can be negative or above 1.

References
----------
Natarajan, Dhillon, Ravikumar and Tewari (2013). Learning with noisy labels. The method of unbiased estimators.
Patrini, Rozza, Menon, Nock and Qu (2017). Making deep neural networks robust to label noise. The same for any number
of classes, as the "backward correction".
Särndal, Swensson and Wretman (1992). Model Assisted Survey Sampling, chapter 6. The difference estimator.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from demur._core.errors import InputError, Notice, listed
from demur._core.rows import Block
from demur.noise.check import CheckSummary
from demur.noise.estimate import NoiseEstimate
from demur.noise.model import NoiseModel, independence_notices
from demur.survey.totals import Survey

Noise = NoiseEstimate | NoiseModel | None


@dataclass(frozen=True, eq=False, kw_only=True)
class ByRates:
    """The unbiased estimator under class-conditional noise.

    With T the flip matrix, a row with given label j counts as `inv(T)[j, k]` rows of true class k. For a row of true
    class i the expectation of that is `(T @ inv(T))[i, k]`, which is 1 for k = i and otherwise 0.
    """

    flip_matrix: np.ndarray
    basis: str
    estimate: NoiseEstimate | None = None  # where the matrix came from, unless it was stated
    stated: NoiseModel | None = None
    same_rows: bool = False  # whether the rows being judged are those that the estimate came from

    @cached_property
    def inverse(self) -> np.ndarray:
        return np.linalg.inv(self.flip_matrix)

    @cached_property
    def unmeasured(self) -> np.ndarray:
        """The classes whose rate stands at 0 for want of evidence, and not because the other labels are trusted."""
        if self.estimate is None:
            return np.zeros(len(self.flip_matrix), dtype=bool)
        can_flip = self.estimate._evidence.allowed.sum(axis=1) > 1
        return can_flip & ~self.estimate.measured

    @property
    def random_mistakes(self) -> bool:
        """Whether the user knows that mistakes strike at random within each class. Stating the rates says so."""
        return self.basis == "known-rates" if self.estimate is None else self.estimate.random_mistakes

    @property
    def overlaps(self) -> bool:
        """Whether the rates come from labels alone, of classes that overlap too much to tell."""
        return self.estimate is not None and self.estimate._classes_overlap

    def weights(self, block: Block) -> np.ndarray:
        """(rows, classes), for labelled rows."""
        return self.inverse[block.given] * block.weight[:, None]

    def columns(self, block: Block, classes: Iterable[int]) -> Iterator[np.ndarray]:
        """Columns of `weights`, one at a time."""
        return (self.inverse[:, k][block.given] * block.weight for k in classes)


@dataclass(frozen=True, eq=False, kw_only=True)
class ByCheck:
    """The difference estimator, row by row: a model's prediction, plus its residuals on the checked rows scaled up.

    It is unbiased over the draw of the spot check, however mistakes arise. A last class holds the rows of none.
    """

    check: CheckSummary
    estimate: NoiseEstimate
    basis = "spot-check"
    same_rows = True
    overlaps = False

    @property
    def random_mistakes(self) -> bool:
        return self.estimate.random_mistakes

    @property
    def survey(self) -> Survey:
        return self.check._survey

    @cached_property
    def weighted_residuals(self) -> np.ndarray:
        """(checked, classes + 1): each answer minus its cross-fitted prediction, times the unchecked rows like it.

        A row that nobody could decide has no residual.
        """
        sample = self.survey.sample
        return (sample.observed - sample.held_out) * self.check._residual_weights[:, None]

    def weights(self, block: Block) -> np.ndarray:
        """(rows, classes + 1), for labelled rows."""
        shares = self.survey.beliefs.posterior(block)
        is_checked, index = self.survey.lookup(block)
        shares[is_checked] += self.weighted_residuals[index]
        return shares * block.weight[:, None]

    def columns(self, block: Block, classes: Iterable[int]) -> Iterator[np.ndarray]:
        """Columns of `weights`, one at a time."""
        wanted = list(classes)
        return iter(block.column(lambda chunk: self.weights(chunk)[:, wanted]).T)


Truth = ByRates | ByCheck


def right_weights(block: Block, predicted: np.ndarray, truth: Truth) -> np.ndarray:
    """Each row's weight as a right answer."""
    return truth.weights(block)[np.arange(len(block)), predicted]


def typical_weight(weight: np.ndarray) -> float:
    """The weight of one independent row: the total weight over the effective sample size of Kish (1965)."""
    return float(weight @ weight / weight.sum())


def check_noise(noise: object) -> None:
    if not isinstance(noise, Noise):
        raise InputError(
            f"noise must be a NoiseModel, the result of estimate_noise, or None to trust the labels, not {noise!r}."
        )


def truth_of(noise: Noise, classes: int, *, same_rows: bool) -> Truth:
    """`same_rows` says that the rows being judged are those that the estimate came from."""
    if noise is None:
        return ByRates(flip_matrix=np.eye(classes), basis="given-labels")
    if isinstance(noise, NoiseModel):
        return ByRates(flip_matrix=noise.flip_matrix, basis="known-rates", stated=noise)
    if noise.check is not None and same_rows:
        return ByCheck(check=noise.check, estimate=noise)
    rates = NoiseModel(noise.classes, noise.flip_matrix)  # refuses a matrix that cannot be inverted
    basis = noise.basis if noise.check is None else "checked-rates"
    return ByRates(flip_matrix=rates.flip_matrix, basis=basis, estimate=noise, same_rows=same_rows)


def truth_or_trust(noise: Noise, classes: int, *, same_rows: bool) -> Truth:
    """The same, but flip rates that cannot be inverted leave the labels as they are."""
    try:
        return truth_of(noise, classes, same_rows=same_rows)
    except InputError:
        return truth_of(None, classes, same_rows=False)


def stated_rate_notices(noise: object) -> list[Notice]:
    """A warning if these are stated rates that leave the label nearly independent of the class."""
    if not isinstance(noise, NoiseModel):
        return []
    return independence_notices(noise.classes, noise.flip_matrix, measured=np.ones(len(noise.classes), dtype=bool))


def cautions(truth: Truth) -> Iterator[Notice]:
    """What is known to be wrong with correcting by these rates."""
    if isinstance(truth, ByCheck):
        return
    if truth.stated is not None:
        yield from stated_rate_notices(truth.stated)
    estimate = truth.estimate
    if estimate is None:
        return
    panel = estimate._panel
    if truth.same_rows and estimate._rests_on_votes and panel is not None and panel.used_features:
        yield Notice(
            "labels_from_features",
            "A model of the features had a say in these combined labels, so they flatter any model of the same "
            "features. Combine the votes without features, or check a sample of these rows by hand.",
        )
    if truth.unmeasured.any():
        yield Notice(
            "uncorrected_class",
            f"The flip rate of {listed(estimate.classes[truth.unmeasured])} is unknown, so those mistakes are not "
            "corrected for. Check a sample of these rows by hand.",
        )
    if estimate.check is not None and not estimate.check.agrees:
        yield Notice(
            "rates_not_constant",
            "The spot check was of other rows, so only its flip rates are used, and it found that mistakes do not "
            "follow constant rates. The correction may be far off. Check a sample of these rows instead.",
        )
    if estimate.other_share > 0:
        yield Notice(
            "other_ignored",
            f"The spot check put {estimate.other_share:.1%} of its table in none of the classes, which flip rates "
            "cannot express. Such rows are not corrected for here. Check a sample of these rows instead.",
        )
