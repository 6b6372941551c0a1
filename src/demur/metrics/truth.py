"""What `noise=` says of a table's true labels. Measures, rules, shares and the SVMs all read it as a `Truth`.

A `Truth` shares each row's weight out over the true classes, so that any sum over rows is unbiased. Every measure in
this package is a function of such sums. A single row's shares can be negative or above 1.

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
from typing import Any

import numpy as np

from demur._core.errors import InputError, Notice, listed
from demur._core.rows import Block
from demur.noise.check import CheckSummary, bears_out
from demur.noise.estimate import NoiseEstimate
from demur.noise.following import on_table, unwrapped
from demur.noise.model import NoiseModel, independence_notices
from demur.noise.tags import TagEstimate
from demur.noise.wording import assumptions, check_assumption
from demur.survey.totals import Survey

Noise = NoiseEstimate | NoiseModel | None


# By basis, where that is not an estimate's own labels, votes or check. Each reads on from "assumes that".
ASSUMPTIONS = {
    "given-labels": "the given labels are all right",
    "known-rates": "the stated flip rates are right and constant within each class",
    "checked-rates": "mistakes strike at constant rates within each class, which are those of the spot check",
}
_RANDOM_PART = (
    "Corrected only for the random part of the label mistakes, so the truth may be well off in either direction."
)
_NOT_BACKED = Notice(
    "uncorrected_class",
    "This figure is on the given labels, since no check bears out the flip rates. Check a sample of these rows, or "
    "estimate with random_mistakes=True if you know that mistakes strike at random within each class.",
)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Mistakes:
    """What the labels' mistakes are taken to be, and how a statement about them is worded."""

    noise: Noise
    classes: int
    same_rows: bool = False  # whether the rows at hand are those that the estimate came from
    doubts: tuple[Notice, ...] = ()  # what speaks against training or measuring under it

    @property
    def estimate(self) -> NoiseEstimate | None:
        return self.noise if isinstance(self.noise, NoiseEstimate) else None

    @property
    def basis(self) -> str:
        """What the figures rest on."""
        if self.estimate is None:
            return "given-labels" if self.noise is None else "known-rates"
        return self.estimate.basis if self.estimate.check is None or self.same_rows else "checked-rates"

    @property
    def assumption(self) -> str:
        """The same as a clause, which reads on from "assumes that"."""
        estimate = self.estimate
        if estimate is None or self.basis == "checked-rates":
            return ASSUMPTIONS[self.basis]
        return assumptions(estimate) if estimate._survey is None else check_assumption(estimate._survey)

    @property
    def random_mistakes(self) -> bool:
        """Whether the user knows that mistakes strike at random within each class. Stating the rates says so."""
        return self.noise is not None if self.estimate is None else self.estimate.random_mistakes

    @property
    def is_backed(self) -> bool:
        """Whether a figure may be corrected. Labels alone cannot tell mistakes from an outcome that is left to chance.

        That takes a check of these rows, stated rates, the user's word, or a check that bore out constant rates.
        """
        estimate = self.estimate
        if estimate is None or estimate.random_mistakes:
            return True
        return estimate.check is not None and (self.same_rows or bears_out(estimate.check, estimate._labels_alone))

    @property
    def overlaps(self) -> bool:
        """Whether the rates come from labels alone, of classes that overlap too much to tell."""
        return self.estimate is not None and self.estimate._classes_overlap

    @property
    def true(self) -> str:
        """The word for an error or a cost that is corrected for the mistakes."""
        return "corrected" if self._random_part_only else "true"

    def with_caveat(self, statement: str) -> str:
        return f"{_RANDOM_PART} {statement}" if self._random_part_only else statement

    def aiming(self, aim: str) -> str:
        """The whole statement of a model that promises no bound. `aim` is its first sentence."""
        return self.with_caveat(f"{aim} This assumes that {self.assumption}.")

    def to_train_under(self, classes: np.ndarray) -> NoiseModel | None:
        """From labels alone, only the noise that overlap and chance cannot explain.

        Taking overlap for noise would make a model sure of itself just where it should abstain. Classes that blur
        together are left uncorrected, since unmixing them magnifies every error in their rates.
        """
        noise = self.noise
        if isinstance(noise, NoiseEstimate) and noise.check is None:
            rates = np.where(noise._blurred, 0.0, noise._evidence.cautious_rates)
            noise = NoiseModel(noise.classes, noise._evidence.matrix(rates))
        elif isinstance(noise, NoiseEstimate):
            noise = noise.noise_model
        return None if noise is None else noise.for_classes(classes)

    @property
    def flip_rates_range(self) -> np.ndarray:
        """(classes, 2). Overlap inflates rates that come from labels alone, so those may be anything down to zero."""
        if self.estimate is None:
            rates = np.zeros(self.classes) if self.noise is None else self.noise.flip_rates
            return np.column_stack([rates, rates])
        if self.estimate.check is None:
            return np.column_stack([np.zeros(self.classes), self.estimate.flip_rates_upper])
        return self.estimate.flip_rates_interval

    @property
    def _random_part_only(self) -> bool:
        return self.estimate is not None and self.estimate._random_part_only


class ByRates(_Mistakes):
    """The unbiased estimator under class-conditional noise.

    With T the flip matrix, a row with given label j counts as `inv(T)[j, k]` rows of true class k. For a row of true
    class i the expectation of that is `(T @ inv(T))[i, k]`, which is 1 for k = i and otherwise 0.
    """

    @cached_property
    def flip_matrix(self) -> np.ndarray:
        """An estimated one that cannot be inverted is refused here."""
        noise = self.noise
        return np.eye(self.classes) if noise is None else NoiseModel(noise.classes, noise.flip_matrix).flip_matrix

    @cached_property
    def inverse(self) -> np.ndarray:
        return np.linalg.inv(self.flip_matrix)

    @cached_property
    def unmeasured(self) -> np.ndarray:
        """The classes whose rate stands at 0 for want of evidence, and not because the other labels are trusted."""
        if self.estimate is None:
            return np.zeros(self.classes, dtype=bool)
        can_flip = self.estimate._evidence.allowed.sum(axis=1) > 1
        return can_flip & ~self.estimate.measured

    def weights(self, block: Block) -> np.ndarray:
        """(rows, classes), for labelled rows."""
        return self.inverse[block.given] * block.weight[:, None]

    def columns(self, block: Block, classes: Iterable[int]) -> Iterator[np.ndarray]:
        """Columns of `weights`, one at a time."""
        return (self.inverse[:, k][block.given] * block.weight for k in classes)


@dataclass(frozen=True, eq=False, kw_only=True)
class ByCheck(_Mistakes):
    """The difference estimator, row by row: a model's prediction, plus its residuals on the checked rows scaled up.

    It is unbiased over the draw of the spot check, however mistakes arise. A last class holds the rows of none.
    """

    check: CheckSummary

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


def checked_noise(noise: object, *, also: str = "") -> Noise:
    """The argument, with a review or combined votes as their present estimate. `also` names what else is allowed."""
    noise = unwrapped(noise)
    if isinstance(noise, TagEstimate):
        raise InputError("noise is about several tags a row, so the labels must be too. Pass them as demur.Tags(y).")
    if not isinstance(noise, Noise):
        raise InputError(
            f"noise must be a NoiseModel, the result of estimate_noise, {also}or None to trust the labels, "
            f"not {noise!r}."
        )
    return noise


def resolve_noise(noise: Noise, X: Any, y: Any, *, classes: np.ndarray, given: np.ndarray) -> Truth:
    """As it bears on this table, into which an estimate's answers are followed. `given` has the codes of `y`."""
    if not isinstance(noise, NoiseEstimate):
        return truth_of(noise, len(classes), same_rows=False)
    found = on_table(noise, X, y)
    return truth_of(found, len(classes), same_rows=found._came_from(classes, given))


def truth_of(noise: Noise, classes: int, *, same_rows: bool) -> Truth:
    """For a caller who knows whether the rows at hand are those that the estimate came from."""
    if isinstance(noise, NoiseEstimate) and noise.check is not None and same_rows:
        return ByCheck(noise=noise, classes=classes, same_rows=True, check=noise.check)
    return ByRates(noise=noise, classes=classes, same_rows=same_rows)


def trusting(classes: int, *doubts: Notice) -> ByRates:
    """The given labels, taken as true."""
    return ByRates(noise=None, classes=classes, doubts=doubts)


def invertible(truth: Truth) -> Truth:
    """Flip rates that cannot be inverted leave the labels as they are."""
    try:
        if isinstance(truth, ByRates):
            _ = truth.flip_matrix
    except InputError:
        return trusting(truth.classes)
    return truth


def for_single_figures(truth: Truth) -> Truth:
    """A figure that comes without an interval stays on the given labels, unless a correction is backed."""
    return truth if truth.is_backed else trusting(truth.classes, _NOT_BACKED)


def has_features_in_labels(noise: object) -> bool:
    """Whether these are combined votes in which a model had a say, and so flatter any model of the same features."""
    return (
        isinstance(noise, NoiseEstimate) and noise._rests_on_votes and bool(noise._panel and noise._panel.used_features)
    )


def refuse_features_in_labels(truth: Truth) -> None:
    if has_features_in_labels(truth.noise):
        raise InputError(
            "A model of the features had a say in these combined labels, so they cannot judge a model. Combine the "
            "votes without features, or check a sample of these rows."
        )


def unsettled(notices: Iterable[Notice], noise: Noise) -> list[Notice]:
    """Without the doubts that a spot check has answered, and what it says of rates that it takes the place of."""
    if not isinstance(noise, NoiseEstimate) or noise.check is None:
        return list(notices)
    return [notice for notice in notices if notice.code not in (*noise._settled_by_check, "check_disagrees")]


def stated_rate_notices(noise: Noise) -> list[Notice]:
    """A warning if these are stated rates that leave the label nearly independent of the class."""
    if not isinstance(noise, NoiseModel):
        return []
    return independence_notices(noise.classes, noise.flip_matrix, measured=np.ones(len(noise.classes), dtype=bool))


def cautions(truth: Truth) -> Iterator[Notice]:
    """What is known to be wrong with correcting by these rates."""
    if isinstance(truth, ByCheck):
        return
    yield from stated_rate_notices(truth.noise)
    estimate = truth.estimate
    if estimate is None:
        return
    if truth.unmeasured.any():
        yield Notice(
            "uncorrected_class",
            f"The flip rate of {listed(estimate.classes[truth.unmeasured])} is unknown, so those mistakes are not "
            "corrected for. Check a sample of these rows by hand.",
        )
    if estimate.other_share > 0:
        yield Notice(
            "uncorrected_class",
            f"The spot check put {estimate.other_share:.1%} of its table in none of the classes, which flip rates "
            "cannot express. Such rows are not corrected for here. Check a sample of these rows instead.",
        )
