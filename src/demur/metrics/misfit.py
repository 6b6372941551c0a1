"""Whether a correction lands further outside its range than chance allows.

If the flip rates are right, no set of rows holds fewer than none of a class, or more than all of its rows.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from demur._core.errors import Notice
from demur.metrics.confusion import hits
from demur.metrics.ranking import Ranked
from demur.metrics.truth import ByRates, Truth

_FALSE_ALARMS = 0.001
_NEGLIGIBLE = 0.005  # of a set's rows: no stated rate is exact
_WELL_OUTSIDE = 0.05
_CUTS = 16


class Misfit:
    """Tests sets of rows against the rates. `unit` is the weight of one independent row."""

    def __init__(self, truth: Truth, unit: float) -> None:
        self.unit, self.seen = unit, False
        self.applies = isinstance(truth, ByRates) and truth.basis != "given-labels"
        if not isinstance(truth, ByRates):
            return
        eye = np.eye(len(truth.inverse))
        variance = np.maximum(truth.flip_matrix @ truth.inverse**2 - eye, 0)
        drift = _lowest_rates(truth) @ truth.inverse - eye
        # For each class: on a row of another class, and on one of its own.
        self.variance = np.array([(variance * (1 - eye)).max(axis=0), np.diag(variance)])
        self.drift = _NEGLIGIBLE + np.maximum([-(drift * (1 - eye)).min(axis=0), np.diag(drift)], 0)
        self.one_row = np.abs(truth.inverse).max(axis=0)

    def test_table(self, table: np.ndarray) -> None:
        if self.applies:
            rows, classes = np.maximum(table.sum(axis=0), 0), np.arange(len(table))
            self._test(np.c_[table, table.sum(axis=1)], np.r_[rows, rows.sum()], classes[:, None])
            # With many classes, each can stay within chance while the accuracy does not.
            beyond = (hits(table) - rows[:-1] * (1 + self.drift[1])).sum()
            self.seen |= self._unlikely(beyond, rows[:-1] @ self.variance[1], self.one_row.max(), 1)

    def test_ranking(self, ranked: Ranked, k: int) -> None:
        if self.applies:
            cuts = ranked.merged(_CUTS)
            sets = [np.r_[one.cumsum(), one[::-1].cumsum()] for one in (cuts.positives, cuts.rows)]
            self._test(sets[0], sets[1], np.array(k), tests=len(self.one_row))

    def test_answers(self, ranked: Ranked) -> None:
        """The positives are right answers, of whatever class."""
        if self.applies:
            cuts = ranked.merged(_CUTS)
            right, rows = cuts.positives.cumsum(), cuts.rows.cumsum()
            beyond = right - rows * (1 + self.drift[1].max())
            self.seen |= self._unlikely(beyond, rows * self.variance[1].max(), self.one_row.max(), _CUTS)

    def notices(self, values: Mapping[str, ArrayLike]) -> list[Notice]:
        """The warning, if one is due. `values` are unclipped measures that belong between 0 and 1."""
        flat = [(name, value) for name, each in values.items() for value in np.ravel(each) if not np.isnan(value)]
        name, value = max(flat, key=lambda pair: abs(pair[1] - 0.5), default=("", 0.5))
        outside = abs(value - 0.5) - 0.5
        landed = f"The corrected {name} comes to {value:.3f}, outside its range. " if outside > 0.001 else ""
        if self.seen:
            message = (
                f"{landed}The noise model does not fit: the model agrees with the labels more than these flip rates "
                "allow. The rates are too high, the model was trained on these rows, or it has learned the labels' "
                "mistakes. Do not rely on the corrected figures; check a sample of these rows by hand."
            )
            return [Notice("noise_misfit", message)]
        if outside > _WELL_OUTSIDE:
            advice = "Either the noise model does not fit, or there are too few rows or checked rows to say much."
            return [Notice("out_of_range", landed + advice)]
        return []

    def _test(self, positives: np.ndarray, rows: np.ndarray, k: np.ndarray, tests: int = 1) -> None:
        for side, beyond in enumerate([-positives, positives - rows]):
            excess, variance = beyond - rows * self.drift[side][k], rows * self.variance[side][k]
            self.seen |= self._unlikely(excess, variance, self.one_row[k], tests * positives.size)

    def _unlikely(self, excess: np.ndarray, variance: np.ndarray, one_row: np.ndarray, tests: int) -> bool:
        z = -ndtri(_FALSE_ALARMS / tests)
        # The second term allows for the skew of a sum that hangs on a few wrong labels (Cornish-Fisher).
        chance = z * np.sqrt(variance * self.unit) + z**2 / 6 * one_row * self.unit
        return bool((excess > chance).any())


def typical_weight(weight: np.ndarray) -> float:
    """The total weight over the effective number of rows."""
    return float(weight @ weight / weight.sum())


def _lowest_rates(truth: ByRates) -> np.ndarray:
    """The flip matrix with each estimated rate at the low end of its interval."""
    if truth.found is None:
        return truth.flip_matrix
    eye, rates = np.eye(len(truth.flip_matrix)), truth.found.flip_rates
    kept = truth.found.flip_rates_interval[:, 0] / np.maximum(rates, 1e-300)
    return eye + (truth.flip_matrix - eye) * kept[:, None]
