"""Each row's weight, shared out over the true classes so that any sum over rows is unbiased.

Every measure here is a function of such sums. A single row's shares can be negative or above 1.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from demur._core.errors import InputError, Notice, listed
from demur._core.rows import Block
from demur.noise.check.survey import Survey
from demur.noise.estimate import NoiseEstimate, findings_of
from demur.noise.noise_model import NoiseModel


@dataclass(frozen=True, eq=False)
class ByRates:
    """The inverse of the flip matrix, applied to each row's label. `found` is the estimate behind it, if any."""

    flip_matrix: np.ndarray
    basis: str
    found: NoiseEstimate | None = None
    same_rows: bool = False

    @cached_property
    def inverse(self) -> np.ndarray:
        return np.linalg.inv(self.flip_matrix)

    @cached_property
    def unmeasured(self) -> np.ndarray:
        """The classes whose rate stands at 0 for want of evidence, and not because the other labels are trusted."""
        if self.found is None:
            return np.zeros(len(self.flip_matrix), dtype=bool)
        return ~self.found.measured & (findings_of(self.found).evidence.allowed.sum(axis=1) > 1)

    @property
    def overlaps(self) -> bool:
        """Whether the rates come from labels alone, of classes that overlap too much to tell."""
        return self.found is not None and any(notice.code == "overlap" for notice in self.found.warnings)

    def weights(self, block: Block) -> np.ndarray:
        """(rows, classes), for labelled rows."""
        return self.inverse[block.given] * block.weight[:, None]

    def columns(self, block: Block, classes: Iterable[int]) -> Iterator[np.ndarray]:
        """Columns of `weights`, one at a time."""
        return (self.inverse[:, k][block.given] * block.weight for k in classes)


@dataclass(frozen=True, eq=False)
class ByCheck:
    """The difference estimator of `demur.noise.check.survey`, row by row. A last class holds the rows of none."""

    survey: Survey
    found: NoiseEstimate
    basis = "spot-check"
    same_rows = True
    overlaps = False

    @cached_property
    def surprises(self) -> np.ndarray:
        """For each checked row, its answer less what was expected, times the number of unchecked rows it stands for."""
        survey = self.survey
        answers = survey.answers[:, None]
        errors = (answers == np.arange(survey.held_out.shape[1])) - survey.held_out
        return np.where(answers >= 0, errors, 0) * (survey.design_weights - 1)[:, None]

    def weights(self, block: Block) -> np.ndarray:
        """(rows, classes + 1), for labelled rows."""
        shares, (checked, index) = self.survey.posterior_given_label(block), self.survey.lookup(block)
        shares[checked] += self.surprises[index]
        return shares * block.weight[:, None]

    def columns(self, block: Block, classes: Iterable[int]) -> Iterator[np.ndarray]:
        wanted = list(classes)
        return iter(block.column(lambda chunk: self.weights(chunk)[:, wanted]).T)


Truth = ByRates | ByCheck


def check_noise(noise: Any) -> None:
    if noise is not None and not isinstance(noise, NoiseModel | NoiseEstimate):
        raise InputError(
            f"noise must be a NoiseModel, the result of estimate_noise, or None to trust the labels, not {noise!r}."
        )


def truth_of(noise: NoiseModel | NoiseEstimate | None, classes: int, *, same_rows: bool) -> Truth:
    """`same_rows` says that the rows being judged are those that the estimate came from."""
    if noise is None:
        return ByRates(np.eye(classes), "given-labels")
    if isinstance(noise, NoiseModel):
        return ByRates(noise.flip_matrix, "known-rates")
    survey = findings_of(noise).survey
    if survey is not None and same_rows:
        return ByCheck(survey, noise)
    rates = NoiseModel(noise.classes, noise.flip_matrix)  # refuses a matrix that cannot be inverted
    return ByRates(rates.flip_matrix, "labels" if noise.check is None else "checked-rates", noise, same_rows)


def cautions(truth: Truth) -> Iterator[Notice]:
    """What is known to be wrong with correcting by an estimate's rates."""
    if isinstance(truth, ByCheck) or (found := truth.found) is None:
        return
    if truth.unmeasured.any():
        yield Notice(
            "uncorrected_class",
            f"The flip rate of {listed(found.classes[truth.unmeasured])} is unknown, so those mistakes are not "
            "corrected for. Check a sample of these rows by hand.",
        )
    if found.check is not None and not found.check.agrees:
        yield Notice(
            "rates_not_constant",
            "The spot check was of other rows, so only its flip rates are used, and it found that mistakes do not "
            "follow constant rates. The correction may be far off. Check a sample of these rows instead.",
        )
    if found.other_share > 0:
        yield Notice(
            "other_ignored",
            f"The spot check put {found.other_share:.1%} of its table in none of the classes, which flip rates "
            "cannot express. Such rows are not corrected for here. Check a sample of these rows instead.",
        )
