"""Which rows a person should check."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from demur._core.errors import InputError, Notice, listed
from demur._core.labels import MISSING, answer_codes
from demur._core.rows import Block
from demur._core.sampling import hashed_uniform
from demur.noise.calibration import Calibration
from demur.noise.check.spot_check import check_rows

if TYPE_CHECKING:
    from demur.noise.findings import Findings

_BAND_EDGES = np.array([0.08, 0.25])  # of a row's chance of being wrong
# Doubtful rows vary more and get more effort. Not much more: real mistakes also hide among the rows that look right,
# and the rarer those are in the sample, the more each one widens the interval.
_BAND_EFFORT = np.array([1.0, 1.15, 1.3])
_LEAST_FOR_BANDS = 9  # a class with fewer rows to check is one stratum, which makes sure that it gets some


@dataclass(frozen=True, eq=False)
class Strata:
    """Rows grouped by given label and by how doubtful they look, and each group's share of the check."""

    calibration: Calibration
    index: np.ndarray  # [given label, band] to stratum; -1 for a trusted label
    sizes: np.ndarray
    shares: np.ndarray

    @classmethod
    def design(cls, found: "Findings", size: int) -> Self:
        shape = (len(found.classes), len(_BAND_EFFORT))
        cells = np.arange(shape[0] * shape[1]).reshape(shape)
        every = cls(found.calibration, np.where(found.trusted[:, None], -1, cells), np.empty(0), np.empty(0))
        counts = found.rows.total(lambda block: np.bincount(every.of(block) + 1, minlength=cells.size + 1))[1:]
        effort = counts.reshape(shape) * _BAND_EFFORT
        by_class, open_classes = effort.sum(axis=1), (~found.trusted).sum()
        least = max(0.4 * size / open_classes, min(2, size / open_classes))
        wanted = _raised(by_class / by_class.sum() * size, np.where(by_class > 0, least, 0))
        index = np.where(wanted[:, None] < _LEAST_FOR_BANDS, every.index[:, :1], every.index)
        shares = effort * (wanted / np.maximum(by_class, 1))[:, None] / size
        sizes, shares = (np.bincount(index.ravel() + 1, one.ravel(), cells.size + 1)[1:] for one in (counts, shares))
        return cls(found.calibration, index, sizes.astype(int), shares)

    def of(self, block: Block) -> np.ndarray:
        """Each row's stratum, or -1 where there is nothing to check."""
        own = (np.arange(len(block)), block.given)
        doubt = 1 - (self.calibration.posterior_given_label(block)[own] + block.scores[own]) / 2
        return np.where(block.given >= 0, self.index[block.given, np.searchsorted(_BAND_EDGES, doubt)], -1)

    def order(self, size: int, seed: int) -> np.ndarray:
        """The stratum of each row to check. Strata take turns by share, so that any first part is a fair sample."""
        most = np.minimum(self.sizes, size)
        stratum = np.repeat(np.arange(len(most)), most)
        turn = np.arange(len(stratum)) - np.repeat(most.cumsum() - most, most)
        times = (turn + hashed_uniform(stratum + len(most) * turn, seed + 1)) / self.shares[stratum]
        return stratum[np.argsort(times)[:size]]

    def probabilities(self, drawn: np.ndarray) -> np.ndarray:
        """For each stratum, a row's chance of being in a sample whose rows have the strata `drawn`."""
        taken, sizes = np.bincount(drawn, minlength=len(self.sizes)), np.maximum(self.sizes, 1)
        if (taken > 0)[self.sizes > 0].all():
            return np.where(self.sizes > 0, taken / sizes, 1.0)
        time = brentq(lambda time: np.minimum(time * self.shares, self.sizes).sum() - len(drawn), 0, 1e15, maxiter=500)
        return np.where(self.sizes > 0, np.minimum(time * self.shares / sizes, 1), 1.0)


@dataclass(frozen=True, eq=False, repr=False)
class SampledRows:
    """A random sample of rows for a person to check, from `NoiseEstimate.plan_check`. Check them in order."""

    findings: "Findings"
    strata: Strata
    drawn: Block
    stratum: np.ndarray
    seed: int

    @classmethod
    def draw(cls, found: "Findings", size: int, seed: int, strata: Strata | None = None) -> Self:
        strata = strata or Strata.design(found, _checked_count("size", size))
        order = strata.order(size, seed)
        quota = np.bincount(order, minlength=len(strata.sizes))
        by_stratum = found.rows.smallest(lambda block: hashed_uniform(block.position, seed), strata.of, quota)
        return cls(found, strata, by_stratum[np.argsort(np.argsort(order, kind="stable"))], order, seed)

    @property
    def rows(self) -> np.ndarray:
        """Positions of the rows to check. There are fewer than asked for if the table runs out."""
        return self.drawn.position

    @property
    def probabilities(self) -> np.ndarray:
        """Each of those rows' chance of being drawn."""
        return self.strata.probabilities(self.stratum)[self.stratum]

    def extend(self, more: int) -> Self:
        """A new plan: these rows, then `more` others."""
        return self.draw(self.findings, len(self.rows) + _checked_count("more", more), self.seed, self.strata)

    def resolve(self, true_labels: Any) -> "Findings":
        """The estimate after the check.

        `true_labels` has an answer for each of `rows`, in order, or maps positions to answers, as a Series whose
        index is those positions does. An answer is a class,
        "other" for none of them, "?" for a row that the checker cannot decide, or missing if not checked yet.
        """
        if isinstance(true_labels, pd.Series) and self._is_indexed_by_position(true_labels):
            true_labels = true_labels.to_dict()
        if isinstance(true_labels, Mapping):
            if strays := set(true_labels) - set(self.rows.tolist()):
                raise InputError(f"Position {listed(sorted(strays))} is not in the plan. Only `plan.rows` can count.")
            true_labels = [true_labels.get(row) for row in self.rows.tolist()]
        answers = answer_codes(true_labels, self.findings.classes)
        if len(answers) != len(self.rows):
            raise InputError(
                f"true_labels has {len(answers):,} answers for the plan's {len(self.rows):,} rows. "
                "Give one for each of plan.rows, in that order, with None where there is none yet."
            )
        done = answers != MISSING
        if not done.any():
            raise InputError("No row has an answer yet. Fill in the true label of at least the first few rows.")
        weights = 1 / self.strata.probabilities(self.stratum[done])
        heaviest = np.r_[weights, 1.0][self.strata.index].max(axis=1)
        notices = _progress_notices(done)
        for notice in notices:
            notice.warn()
        return check_rows(
            self.findings, self.drawn[done], answers[done], weights[self.stratum[done]], heaviest, notices
        )

    def _is_indexed_by_position(self, answers: pd.Series) -> bool:
        counts_from_zero = answers.index.equals(pd.RangeIndex(len(answers)))
        return not counts_from_zero and answers.index.is_unique and set(answers.index) == set(self.rows.tolist())

    def __repr__(self) -> str:
        return f"CheckPlan({len(self.rows):,} of {len(self.findings.rows):,} rows)"


def _progress_notices(done: np.ndarray) -> list[Notice]:
    skipped = int((~done[: np.flatnonzero(done)[-1]]).sum())
    if not skipped:
        return []
    message = (
        f"The answered rows are not the first ones issued: {skipped:,} before the last answer are empty. If they were "
        "passed over for being hard or dull, the result is biased. Answer them, with ? where you cannot tell."
    )
    return [Notice("check_out_of_order", message)]


def _raised(amounts: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """The same total, with each amount at least its floor and the others scaled down alike."""
    if floors.sum() >= amounts.sum() - 1e-9:
        return floors
    scale = brentq(lambda scale: np.maximum(scale * amounts, floors).sum() - amounts.sum(), 0, 2)
    return np.maximum(scale * amounts, floors)


def _checked_count(name: str, value: Any) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a whole number of rows, 1 or more, not {value!r}.")
    return int(value)
