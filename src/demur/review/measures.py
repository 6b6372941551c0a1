"""The figures that a review gives for all rows or for each segment, as tables of a value and its two ends."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from demur._core.errors import InputError
from demur._core.interval import Interval
from demur._core.rows import Block
from demur.noise.check import by_label, rates_of
from demur.noise.estimate import NoiseEstimate
from demur.noise.model import Rates
from demur.review.brief import NO_SEGMENT, Segments
from demur.review.progress import Progress
from demur.survey.ranking import level_of_each
from demur.survey.segments import Draws, Segmented
from demur.survey.totals import TINY, CrossTable, Survey

ALL = "all"
COLUMNS = list(Interval._fields)
_LEAST_TAIL = 0.02  # that the draws place well. A smaller one is reached by scaling, as for a normal distribution.
_MOST_KEPT = 6


@dataclass(frozen=True, eq=False)
class Measures:
    """`values` always say what a row of each outcome adds to a mean, the last for none of the classes."""

    progress: Progress
    segments: Segments | None = None  # None for all rows as one

    @classmethod
    def of(cls, progress: Progress, segments: Segments | None) -> Self:
        """The same object as before for equal segments, since most figures share most of their work."""
        kept = progress.measures
        for one in kept:
            if type(one) is cls and _are_same(one.segments, segments):
                return one
        kept[:] = [cls(progress, segments), *kept[: _MOST_KEPT - 1]]
        return kept[0]

    @property
    def names(self) -> pd.Index:
        return pd.Index([ALL] if self.segments is None else self.segments.names, name="segment")

    @property
    def has_other(self) -> bool:
        """Whether any row is thought to be of none of the classes."""
        return len(self.progress.pool.classes) in self.progress.beliefs.answers

    @cached_property
    def label_counts(self) -> np.ndarray:
        """(segments + 1, classes + 1) the weight of the rows. The last have no segment, and no label."""
        rows = self.progress.pool.rows
        counts = np.zeros((len(self.names) + 1, rows.scores.shape[1] + 1))
        codes = np.zeros_like(rows.given) if self.segments is None else self.segments.codes
        np.add.at(counts, (codes, rows.given), rows.weight)
        return counts

    @property
    def given(self) -> np.ndarray:
        """(segments, classes) the shares of the given labels, or NaN if a segment has none."""
        counts = self.progress.audit.given_prior[None] if self.segments is None else self.label_counts[:-1, :-1]
        totals = counts.sum(axis=1, keepdims=True)
        return counts / np.where(totals > 0, totals, np.nan)

    def means(self, values: np.ndarray) -> pd.DataFrame:
        confidence = self.progress.audit.confidence
        if self.segments is None:
            draws = self.draws(values)
            value, ends = draws.value, draws.quantiles((1 - confidence) / 2)
        else:
            value, ends = self._segmented.ends(values, confidence)
        return frame_of(value, ends, self.names, values.min(), values.max())

    def draws(self, values: np.ndarray) -> Draws:
        """Those of a segment rest on its own checked rows alone."""
        if self.segments is not None:
            return self._segmented.own(values)
        value, ends = self._whole.mean(values)
        return Draws(np.array([value]), ends.reshape(2, 1, -1))

    def differences(self, values: np.ndarray) -> pd.DataFrame:
        """Each end of a difference combines an end of each segment's own interval (Zou and Donner, 2008)."""
        draws = self.draws(values)
        tail = (1 - level_of_each(self.progress.audit.confidence, len(self.names))) / 2
        placed = max(tail, _LEAST_TAIL)
        centres = draws.ends.mean(axis=2)
        reach = np.abs(draws.quantiles(placed) - centres) * ndtri(tail) / ndtri(placed)
        deviations = draws.ends[0] - centres[0, :, None]
        deviations /= np.maximum(np.linalg.norm(deviations, axis=1, keepdims=True), TINY)
        first, second = np.triu_indices(len(self.names), 1)
        correlations = (deviations @ deviations.T)[first, second]
        own, other = reach[:, first], reach[::-1, second]  # a difference is lowest where the second is highest
        spread = np.sqrt(np.maximum(own**2 + other**2 - 2 * correlations * own * other, 0))
        ends = centres[:, first] - centres[::-1, second] + [[-1], [1]] * spread
        index = pd.MultiIndex.from_arrays([self.names[first], self.names[second]], names=["segment", "other"])
        return frame_of(draws.value[first] - draws.value[second], ends, index, -np.ptp(values), np.ptp(values))

    def looks_needed(self, values: np.ndarray, width: float) -> int:
        """With n of N rows drawn, the variance goes as 1/n - 1/N. The room for what no look can settle stays."""
        figures = self.means(values)
        is_wide = (figures["high"] - figures["low"]).to_numpy() > width
        if not is_wide.any():
            return 0
        draws = self.draws(values)
        room = np.ptp(draws.ends.mean(axis=2), axis=0)[is_wide]
        if room.max() >= width:
            raise InputError(
                f"No number of further looks gives a width of {width:g}, since {room.max():.2g} of it is room for "
                "undecided rows and for mistakes that checkers share. Settle the rows that were answered '?', have an "
                "expert check, or ask for more width."
            )
        now = np.ptp(draws.quantiles((1 - self.progress.audit.confidence) / 2), axis=0)[is_wide]
        now = np.maximum(now, (figures["high"] - figures["low"]).to_numpy()[is_wide])
        all_draws, all_rows = self.progress.design.draws, len(self.progress.audit._rows)
        drawn, rows = np.array([all_draws]), np.array([all_rows])
        if self.segments is not None:
            drawn = self._segmented.draws_made[is_wide]
            rows = np.bincount(self.segments.columns)[: len(is_wide)][is_wide]
        shares_of_draws = (drawn + 1) / (all_draws + all_rows / rows)  # as so far, leaning toward that of the rows
        variance_ratio = ((width - room) / (now - room)) ** 2
        needed = 1 / (variance_ratio * np.maximum(1 / np.maximum(drawn, 1) - 1 / rows, 0) + 1 / rows)
        more = min(max(((needed - drawn) / shares_of_draws).max(), 1), all_rows - self.progress.answered)
        looks = sum(map(len, self.progress.looks.standing.values()))
        return int(np.ceil(more * max(looks / all_draws, 1)))

    @cached_property
    def by_label(self) -> list[CrossTable]:
        """For each segment, true class against given label."""
        found = self.progress.estimate
        assert found._survey is not None
        if self.segments is None:
            return [by_label(found, found._survey, found._rows)]
        return by_label_and_segment(found, self._segmented.survey, self.segments)

    def of_cells(self, values: np.ndarray) -> pd.DataFrame:
        """The mean over each segment's labelled rows of `values`, which are from 0 to 1, by outcome and label."""
        confidence = self.progress.audit.confidence
        figures = [
            table.total(values).over(weight).interval(confidence) if (weight := table.totals.sum()) else [np.nan] * 3
            for table in self.by_label
        ]
        return pd.DataFrame(np.array(figures), self.names, COLUMNS)

    def recall_and_precision(self) -> np.ndarray:
        """(2, classes, segments, 3). A class that no row has, or that no row was given, has NaN for its value."""
        return np.stack([_recall_and_precision(table, self._rates(table)) for table in self.by_label], axis=2)

    def weighted_kappa(self, points: np.ndarray) -> Interval:
        """With quadratic weights (Cohen, 1968), of all rows. Its interval is that of its linear approximation."""
        (table,) = self.by_label
        squares = np.pad(np.nan_to_num(points[:, None] - points) ** 2, [(0, 1), (0, 0)])
        by_chance = squares @ table.totals.sum(axis=0) / table.totals.sum()
        expected = max(by_chance @ table.totals.sum(axis=1), TINY)
        ratio = np.vdot(squares, table.totals) / expected
        values = ratio * by_chance[:, None] - squares
        largest = table.sample.largest_residual(values.T[table.columns])
        errors = table.total(values, jeffreys=True, largest_residual=largest).over(expected)
        shifted = errors._replace(value=1 - ratio, ends=errors.ends + 1 - ratio)
        return shifted.interval(self.progress.audit.confidence, least=-1)

    def _rates(self, table: CrossTable) -> Rates:
        found = self.progress.estimate
        return found._rates if self.segments is None else rates_of(table, found)

    @cached_property
    def _whole(self) -> CrossTable:
        """Its last column is for the rows without a label."""
        found = self.progress.audit
        width = len(found.classes) + 1
        return self.progress.survey.cross(found._rows, _label_or_last, width, found._seed, unlabelled=True)

    @cached_property
    def _segmented(self) -> Segmented:
        assert self.segments is not None
        progress = self.progress
        return Segmented.of(
            progress.survey,
            progress.pool.rows,
            self.segments.columns,
            len(self.names),
            whole=self._whole,
            priors=progress.priors[progress.survey.checked.position],
            places=progress.brief.places(progress.pool.classes),
        )


def by_label_and_segment(found: NoiseEstimate, survey: Survey, segments: Segments) -> list[CrossTable]:
    """For each segment of a table in memory, true class against given label."""
    rows = found._rows
    assert isinstance(rows, Block)
    of_checked = np.where(survey.checked.given >= 0, segments.codes[survey.checked.position], NO_SEGMENT)
    order = np.argsort(segments.codes, kind="stable")
    starts = np.searchsorted(segments.codes[order], np.arange(len(segments.names) + 1))
    return [
        by_label(found, survey.among(of_checked == code), rows[order[start:end]])
        for code, (start, end) in enumerate(pairwise(starts))
    ]


def _are_same(first: Segments | None, second: Segments | None) -> bool:
    if first is None or second is None:
        return first is second
    return np.array_equal(first.codes, second.codes) and np.array_equal(first.names, second.names)


def _label_or_last(block: Block) -> np.ndarray:
    return np.where(block.given < 0, block.scores.shape[1], block.given)


def _recall_and_precision(table: CrossTable, rates: Rates) -> np.ndarray:
    right = np.diag(table.totals)
    wholes = np.stack([table.totals[:-1].sum(axis=1), table.totals.sum(axis=0)])
    ends = 1 - np.stack([rates.flip_rates_interval, rates.contamination_interval])[..., ::-1]
    figures = np.dstack([right / np.where(wholes > 0, wholes, np.nan), ends])
    figures[1, wholes[1] == 0] = np.nan
    return figures


def frame_of(value: np.ndarray, ends: np.ndarray, index: pd.Index, least: float, most: float) -> pd.DataFrame:
    """With each interval widened to hold its value, and all within what is possible."""
    figures = np.column_stack([value, np.minimum(ends[0], value), np.maximum(ends[1], value)])
    return pd.DataFrame(figures.clip(least, most) + 0.0, index, COLUMNS)  # adding 0 turns -0 into 0
