"""Two labellers' accuracies on a table, from a stratified sample of its rows.

Where the two agree, they are right or wrong together, so those rows cancel from the difference exactly. Each total is
what the checked rows show, plus each stratum's mean for its unchecked rows (Cochran, 1977, chapter 5).

The intervals come from the Pólya posterior of the unchecked rows (Ghosh and Meeden, 1997). In half of the draws, each
end adds a pseudo-observation that is as bad, or as good, as a row can be. For one share that gives the mid-p interval
(Lancaster, 1961), which holds also when every checked row has the same outcome.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from demur._core.labels import MISSING, UNSURE

_DRAWS = 8_000  # 200 lie beyond each end of a 95% interval
_PSEUDO_CHANCE = 0.5  # always adding the pseudo-observation would give the Clopper-Pearson interval
_LEAST_CHECKED = 20  # in a post-stratum, the usual bound (Cochran, 1977, section 5A.9); smaller ones are merged
_MERGED = -1
_VALUES = np.array([-1, 0, 1])  # that a row can add to a total


class Figure(NamedTuple):
    """A share of the rows, with its interval."""

    value: float
    low: float
    high: float


class Outcome(NamedTuple):
    """What each row can add to a total. The two are equal where the answer settles it."""

    least: np.ndarray
    most: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class LabellerSurvey:
    """Each array has a value for each row that at least one of the two has labelled."""

    a: np.ndarray  # class codes, or MISSING, which is never right
    b: np.ndarray
    kinds: np.ndarray  # rows of one kind are expected to be alike, and make a post-stratum
    answers: np.ndarray  # class codes, the class count for none of them, UNSURE, or MISSING if not checked
    confidence: float
    seed: int

    def accuracy(self, labels: np.ndarray) -> Figure:
        """Of `a` or of `b`."""
        has_label = labels != MISSING
        is_right = has_label & (labels == self.answers)
        return self._mean(Outcome(least=is_right.astype(int), most=(is_right | (has_label & ~self._is_decided)) * 1))

    def difference(self) -> Figure:
        """The accuracy of `a` less that of `b`."""
        differ = self.a != self.b
        known = (self.a == self.answers).astype(int) - (self.b == self.answers)
        least = -(differ & (self.b != MISSING)).astype(int)
        most = (differ & (self.a != MISSING)).astype(int)
        is_decided = self._is_decided
        return self._mean(Outcome(least=np.where(is_decided, known, least), most=np.where(is_decided, known, most)))

    @property
    def _is_decided(self) -> np.ndarray:
        return (self.answers != MISSING) & (self.answers != UNSURE)

    def _mean(self, outcome: Outcome) -> Figure:
        """A "?" counts against the low end and for the high end, and lies halfway in the estimate."""
        rng = np.random.default_rng(self.seed)
        is_checked = self.answers != MISSING
        value = 0.0
        low = np.zeros(_DRAWS)
        high = np.zeros(_DRAWS)
        for part in (self.a != self.b, self.a == self.b):
            strata = list(_post_strata(self.kinds, part, is_checked))
            value += sum(_total((outcome.least + outcome.most) / 2, rows, is_checked) for rows in strata)
            low += _lowest_totals(outcome.least, strata, is_checked, rng)
            high -= _lowest_totals(-outcome.most, strata, is_checked, rng)

        tail = (1 - self.confidence) / 2
        rows = len(self.answers)
        return Figure(
            value=value / rows,
            low=min(float(np.quantile(low, tail)), value) / rows,
            high=max(float(np.quantile(high, 1 - tail)), value) / rows + 0.0,  # adding 0 turns -0 into 0
        )


def _post_strata(kinds: np.ndarray, part: np.ndarray, is_checked: np.ndarray) -> Iterator[np.ndarray]:
    """The rows of each. They depend on which rows were drawn, but on no answer, so each has a simple random sample."""
    names, checked = np.unique(kinds[part & is_checked], return_counts=True)
    by_size = np.argsort(-checked, kind="stable")
    alone = names[by_size][checked[by_size] >= _LEAST_CHECKED]
    if np.count_nonzero(part & is_checked & ~np.isin(kinds, alone)) < _LEAST_CHECKED:
        has_rest = (part & ~np.isin(kinds, alone)).any()
        alone = alone[:-1] if has_rest else alone
    stratum = np.where(np.isin(kinds, alone), kinds, _MERGED)
    for name in np.unique(stratum[part]):
        yield np.flatnonzero(part & (stratum == name))


def _total(values: np.ndarray, rows: np.ndarray, is_checked: np.ndarray) -> float:
    """A stratum with no checked row counts as the middle of what it may be."""
    checked = rows[is_checked[rows]]
    return len(rows) * float(values[checked if len(checked) else rows].mean())


def _lowest_totals(
    values: np.ndarray, strata: Sequence[np.ndarray], is_checked: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draws of the total over some strata, for an interval's low end. `values` has the least that each row can add."""
    totals = np.zeros(_DRAWS)
    if not strata:
        return totals
    sizes = np.array([len(rows) for rows in strata])
    # The one pseudo-observation falls in a stratum as a row would.
    pseudo_stratum = rng.choice(len(strata), size=_DRAWS, p=sizes / sizes.sum())
    is_added = rng.random(_DRAWS) < _PSEUDO_CHANCE
    for number, rows in enumerate(strata):
        checked = values[rows[is_checked[rows]]]
        unchecked = values[rows[~is_checked[rows]]]
        if len(checked) == 0 or len(unchecked) == 0:
            totals += values[rows].sum()
            continue
        counts = np.tile((checked[:, None] == _VALUES).sum(axis=0), (_DRAWS, 1))
        counts[:, unchecked.min() == _VALUES] += (is_added & (pseudo_stratum == number))[:, None]
        shares = rng.gamma(counts)
        shares /= shares.sum(axis=1, keepdims=True)
        drawn = rng.multinomial(len(unchecked), shares) @ _VALUES
        totals += checked.sum() + np.maximum(drawn, unchecked.sum())
    return totals
