"""An earlier batch's check, carried to a new batch that the same judge labelled.

It rests on one assumption: within each segment, the rows of each true class get each label as often as they did. The
classes' shares may change freely. The labels' shares are unmixed by the earlier flip rates (Rogan and Gladen, 1978),
and the error of that is a total over the earlier batch, which its survey estimates.

A check of the new batch tests the assumption. If it passes, the two estimates are averaged by their precision. A small
check passes a small change too, so the interval no longer rests on the assumption. It has the new check's one-sided
bounds, and is stretched to hold the carried estimate, so it nearly keeps its level after any change (Pratt, 1963).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from demur._core.labels import codes_among
from demur.noise.check import by_label
from demur.review.brief import NO_SEGMENT, Earlier
from demur.review.measures import Measures, by_label_and_segment, frame_of
from demur.survey.segments import Draws
from demur.survey.totals import TINY, CrossTable, Total

_DRAWS = 3_000
_PRIOR_ROWS = 1.0  # checked rows of each class, with which a segment's flip rates lean toward the whole batch's
_RIDGE = 1e-3  # keeps the flip matrix invertible
_LEAST_CHECKED = 10  # rows in every earlier segment, for the figure of all rows to be built from the segments'
# Of failing a judge who has not changed, in each of three kinds of comparison. Such a failure only costs width.
_TEST_RISK = 0.03


@dataclass(frozen=True, eq=False)
class CarriedMeasures(Measures):
    """Means that rest on the earlier check, and on any check of this batch. Other figures rest on the latter alone."""

    @property
    def has_other(self) -> bool:
        return super().has_other or self._earlier.estimate.other_share > 0

    def means(self, values: np.ndarray) -> pd.DataFrame:
        draws = self.draws(values)
        risk = 1 - self.progress.audit.confidence
        ends = draws.quantiles(risk / 2)
        # As in `Segmented.ends`, a segment's fallible answers need the two-sided bounds.
        if self.progress.estimate.check is not None and (self.segments is None or self.progress.is_sure):
            (low, high), carried = draws.quantiles(risk), self._carried(values).value
            ends = np.stack([np.minimum(low, carried), np.maximum(high, carried)])
        return frame_of(draws.value, ends, self.names, values.min(), values.max())

    def draws(self, values: np.ndarray) -> Draws:
        carried = self._carried(values)
        if self.progress.estimate.check is None:
            return carried
        own = super().draws(values)
        of_own, of_carried = _variances(own), _variances(carried)
        between = (own.ends.mean(axis=(0, 2)) - carried.value) ** 2
        kept = np.where(self._is_known, of_own / np.maximum(of_own + of_carried + between, TINY), 0)
        return own._replace(value=own.value + kept * (carried.value - own.value))

    @cached_property
    def passes(self) -> bool:
        """Whether this batch's check fits the earlier one: in each class's recall, and in each carried share."""
        levels = [CarriedMeasures.of(self.progress, None), *([] if self.segments is None else [self])]
        outcomes = np.eye(len(self.progress.pool.classes) + 1)[:-1]
        shares = [[(Measures.draws(one, values), one._carried(values)) for values in outcomes] for one in levels]
        (now,) = levels[0].by_label
        shared = [(old, new) for old, new in enumerate(self._codes.tolist()) if new < len(outcomes)]
        recalls = [(_recall(now, new), _recall(self._whole_before, old)) for old, new in shared]
        return not any(map(_any_apart, [recalls, *shares]))

    @property
    def _earlier(self) -> Earlier:
        assert self.progress.brief.earlier is not None
        return self.progress.brief.earlier

    @cached_property
    def _codes(self) -> np.ndarray:
        """For each outcome of the earlier batch, its code in this one."""
        classes = self.progress.pool.classes
        codes = codes_among("earlier", self._earlier.estimate.classes, classes)
        return np.append(np.where(codes < 0, len(classes), codes), len(classes))

    @cached_property
    def _whole_before(self) -> CrossTable:
        found = self._earlier.estimate
        assert found._survey is not None
        return by_label(found, found._survey, found._rows)

    @cached_property
    def _before(self) -> dict[str, CrossTable]:
        """By the name of each earlier segment that has a checked row."""
        found, segments = self._earlier
        if segments is None or found._survey is None or self._is_another_column:
            return {}
        tables = by_label_and_segment(found, found._survey, segments)
        return {str(name): one for name, one in zip(segments.names, tables, strict=True) if len(one.columns)}

    @property
    def _is_another_column(self) -> bool:
        """Whether the segments are not the review's own, although they may have the same names, such as 0 and 1."""
        asked, own = self.segments, self.progress.brief.segments
        if asked is None or own is None:
            return False
        as_own = pd.Index(map(str, own.names)).get_indexer(list(map(str, asked.names)))
        return bool((as_own[asked.codes] != own.codes)[asked.codes != NO_SEGMENT].any())

    @property
    def _is_known(self) -> np.ndarray:
        return np.array([self.segments is None or str(name) in self._before for name in self.names])

    def _carried(self, values: np.ndarray) -> Draws:
        """Rows without a label, and those of a segment that was not checked, may have any value."""
        segments = self.segments or self.progress.brief.segments
        parts = Measures(self.progress, segments if self._earlier.segments or self.segments else None)
        tables = [self._before.get(str(name)) if parts.segments else self._whole_before for name in parts.names]
        counts = parts.label_counts
        is_thin = any(table is not None and len(table.columns) < _LEAST_CHECKED for table in tables)
        if self.segments is None and (is_thin or counts[-1].any()):
            is_known = np.array([*(table is not None for table in tables), True])
            tables, counts = [self._whole_before, None], np.stack([counts[is_known].sum(0), counts[~is_known].sum(0)])
        rng = np.random.default_rng(self.progress.audit._seed + 2)
        extremes = np.array([[values.min()], [values.max()]])
        totals = []
        for table, of_part in zip(tables, counts, strict=False):
            labels = np.where(self._codes[:-1] < len(of_part) - 1, of_part[self._codes[:-1]], 0)
            mean = _unmixed(table or self._whole_before, self._whole_before, labels, values[self._codes], rng)
            known = 0 if table is None else labels.sum()
            totals.append(Total(mean.value * of_part.sum(), known * mean.ends + (of_part.sum() - known) * extremes))
        sizes = counts[: len(totals)].sum(axis=1)
        value, ends = np.array([total.value for total in totals]), np.stack([total.ends for total in totals], axis=1)
        if self.segments is None:
            value, ends, sizes = value.sum(keepdims=True), ends.sum(axis=1, keepdims=True), sizes.sum(keepdims=True)
        return Draws(value / np.maximum(sizes, TINY), ends / np.maximum(sizes, TINY)[:, None])


def _unmixed(
    table: CrossTable, whole: CrossTable, labels: np.ndarray, values: np.ndarray, rng: np.random.Generator
) -> Total:
    """The mean of `values` over new rows with these counts of labels, whose flip rates are those of the table."""
    classes, rows, checked = len(labels), table.totals.sum(), len(table.columns)
    pooled = _shares(whole.totals[:-1] + _RIDGE * (1 + np.eye(classes)))
    counts = table.totals[:-1] * checked / rows + _PRIOR_ROWS * pooled
    flips, before, given = _shares(counts), _shares(counts.sum(axis=1)), _shares(labels + TINY)
    inverse = np.linalg.pinv(flips)
    of_labels = inverse @ values[:-1]  # whose mean over the rows of any class is that class's value
    now = _shares((given @ inverse).clip(0) + 1 / (1 + checked))

    residuals = np.append(now / before, 1)[:, None] * (values[:, None] - of_labels)
    error = table.total(residuals, jeffreys=True).over(rows)
    # Each batch's own flip rates differ from the judge's by chance.
    by_class = flips @ of_labels**2 - values[:-1] ** 2
    variance = by_class.clip(0) @ (now / max(labels.sum(), 1) + now**2 / before / rows)
    ends = rng.choice(error.ends.reshape(2, -1), _DRAWS, axis=1) + rng.normal(0, np.sqrt(variance), _DRAWS)
    value = float(np.clip(given @ of_labels + error.value, values.min(), values.max()))
    return Total(value, given @ of_labels + ends)


def _recall(table: CrossTable, code: int) -> Draws:
    right, missed = table.split(code)
    value, ends = right.beside(missed)
    return Draws(np.array([value]), ends.reshape(2, 1, -1))


def _any_apart(pairs: list[tuple[Draws, Draws]]) -> bool:
    """Whether any two of these estimates differ, by Bonferroni's test. Two classes' shares are one comparison."""
    tail = _TEST_RISK / 2 / max((len(pairs) - 1) * len(pairs[0][0].value), 1)
    for first, second in pairs:
        differences = _resampled(first).ends - _resampled(second).ends[::-1, :, ::-1]
        low, high = Draws(first.value, differences).quantiles(tail)
        if ((low > 0) | (high < 0)).any():
            return True
    return False


def _resampled(draws: Draws) -> Draws:
    """With `_DRAWS` of them, repeated in turn if they are fewer."""
    return draws._replace(ends=draws.ends[..., np.arange(_DRAWS) % draws.ends.shape[-1]])


def _variances(draws: Draws) -> np.ndarray:
    return draws.ends.var(axis=(0, 2))


def _shares(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=-1, keepdims=True)
