"""The methods of a review that give true rates, means and comparisons."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from demur._core.errors import Argument, InputError, Notice, listed, quoted
from demur._core.frames import column_names
from demur._core.labels import MISSING, codes_of
from demur._core.row_keys import index_hashes
from demur._core.summary import Summary
from demur._core.text import percent
from demur._core.validation import check_number
from demur.noise.estimate import SETTLED_BY_A_CHECK, NoiseEstimate
from demur.noise.wording import answers_footing
from demur.pretrained.column_vectors import plain_table
from demur.review.brief import NO_SEGMENT, Brief, Earlier, Segments
from demur.review.earlier import CarriedMeasures
from demur.review.measures import COLUMNS, Measures
from demur.review.progress import Progress
from demur.survey.ranking import ranked

_OF_THESE_ROWS = "They describe these rows, and not the further ones that their source may give."
_ASSUMPTION = "within each segment, the rows of each true class get each label as often as they did then"
_OF_EARLIER = {
    "assumed": f"This rests on an earlier batch's check, and assumes that {_ASSUMPTION}. Check some rows to test that.",
    "passed": (
        "The answers for this batch fit an earlier batch's check, so the values rest on both. Few answers can show "
        "only a large change in the judge, so the intervals allow for one."
    ),
    "failed": "The judge does not err as it did on the earlier batch, so this rests on this batch's answers alone.",
}
_CHANGED = Notice("check_disagrees", f"{_OF_EARLIER['failed']} Do not use any figures from before those answers.")


class Figures:
    """What the answers show of the true labels, for all rows and for each segment."""

    _brief: Brief

    if TYPE_CHECKING:

        @property
        def _progress(self) -> Progress: ...

        @property
        def classes(self) -> np.ndarray: ...

    def shares(self, by: Any = None) -> pd.DataFrame:
        """Estimate the true share of each class, however the given labels are biased.

        The segments borrow from each other, so a value is nearer the truth than one from a segment's own answers. Its
        interval still holds for a segment that is unlike the rest, and so is wide where few of its rows were checked.

        Parameters
        ----------
        by : array-like of shape (rows,) or column name, optional
            Each row's segment, such as the system that wrote it. It need not be the one that the review was made with.
            Rows without one are left out. By default the figures are for all rows together.

        Returns
        -------
        pandas.DataFrame
            The `value` with its `low` and `high` ends, indexed by class, or by segment and class. The class "other" is
            there only if some rows are thought to be of none of the classes.

        Examples
        --------
        >>> import demur
        >>> rng = np.random.default_rng(0)
        >>> system = np.repeat(["new", "old"], 1000)
        >>> true = rng.random(2000) < 0.5
        >>> judged = true | ((system == "new") & (rng.random(2000) < 0.6))  # the judge flatters one system
        >>> review = demur.Review(None, judged, goal="measure", by=system, checkers_right=True, random_state=0)
        >>> rows = review.ask(400)
        >>> review.answer(rows, true[rows])
        >>> review.shares(by=system).xs(True, level="class")["value"].round(1).to_dict()
        {'new': 0.5, 'old': 0.5}
        """
        measures = self._measures(by)
        codes = self._brief.in_order(self.classes)
        names = pd.Index(self.classes[codes])
        if measures.has_other:
            codes, names = np.append(codes, len(codes)), pd.Index([*names, "other"])
        outcomes = np.eye(len(self.classes) + 1)
        return _stacked([measures.means(outcomes[code]) for code in codes], names, "class", measures)

    def mean(self, by: Any = None) -> pd.DataFrame:
        """Estimate the true mean grade, in a review with `ordered=True`. Grades that are not numbers count 1, 2, 3.

        Parameters
        ----------
        by : array-like of shape (rows,) or column name, optional
            Each row's segment, as for `shares`.

        Returns
        -------
        pandas.DataFrame
            The `value` with its `low` and `high` ends, indexed by segment. Without `by`, its one line is "all".
        """
        return self._measures(by).means(self._grade_values())

    def bias(self, by: Any = None, *, of: Any = None) -> pd.DataFrame:
        """Estimate how far the given labels overstate a share or the mean grade.

        Parameters
        ----------
        by : array-like of shape (rows,) or column name, optional
            Each row's segment, as for `shares`.
        of : label, optional
            The class whose share is meant. By default it is 1 or True, or for ordered classes the mean grade.

        Returns
        -------
        pandas.DataFrame
            Indexed by segment: the `given` figure, and its excess over the true one as `value`, `low` and `high`. The
            judge flatters a segment whose `low` is above 0, and slights one whose `high` is below.
        """
        measures, values = self._measures(by), self._values(of)
        true = measures.means(values)
        given = pd.Series(measures.given @ values[:-1], true.index)
        ends = {"low": given - true["high"], "high": given - true["low"]}
        return pd.DataFrame({"given": given, "value": given - true["value"], **ends})

    def differences(self, by: Any, *, of: Any = None) -> pd.DataFrame:
        """Compare each segment with each other one, with intervals that all hold together.

        If the review's `groups` are prompts that the segments share, they are compared on those that all of them have,
        unless those are less than a fifth of a typical segment's.

        Parameters
        ----------
        by : array-like of shape (rows,) or column name
            Each row's segment, as for `shares`.
        of : label, optional
            The class whose share is compared, as for `bias`.

        Returns
        -------
        pandas.DataFrame
            The true figure of `segment` less that of `other`, as `value`, `low` and `high`, once for each pair.
        """
        return self._paired(by).differences(self._values(of))

    def ranking(self, by: Any, *, of: Any = None) -> pd.DataFrame:
        """Rank the segments, and show which cannot yet be told apart.

        Parameters
        ----------
        by : array-like of shape (rows,) or column name
            Each row's segment, as for `differences`.
        of : label, optional
            The class whose share is ranked, as for `bias`.

        Returns
        -------
        pandas.DataFrame
            Indexed by segment, highest first: `value`, `low` and `high`, and the `best_rank` and `worst_rank` that the
            differences leave possible. Those hold for all the segments together.
        """
        measures, values = self._paired(by), self._values(of)
        return ranked(measures.means(values), measures.differences(values))

    def recall(self, by: Any = None) -> pd.DataFrame:
        """Estimate, for each true class, the share of its labelled rows that were given it.

        Parameters
        ----------
        by : array-like of shape (rows,) or column name, optional
            Each row's segment. Each rests on its own checked rows.

        Returns
        -------
        pandas.DataFrame
            Shaped as `shares`. The value is NaN where no row is thought to be of the class.
        """
        return self._by_class(by, 0)

    def precision(self, by: Any = None) -> pd.DataFrame:
        """Estimate, for each given label, the share of its rows that are truly of that class.

        Parameters
        ----------
        by : array-like of shape (rows,) or column name, optional
            Each row's segment. Each rests on its own checked rows.

        Returns
        -------
        pandas.DataFrame
            Shaped as `shares`, with NaN where no row has the label.
        """
        return self._by_class(by, 1)

    def agreement(self, by: Any = None) -> pd.DataFrame:
        """Estimate how well the given labels agree with the true ones.

        Parameters
        ----------
        by : array-like of shape (rows,) or column name, optional
            Each row's segment. Each rests on its own checked rows.

        Returns
        -------
        pandas.DataFrame
            The `value` with its `low` and `high` ends, indexed by measure, or by segment and measure. It has the
            "accuracy". Ordered classes add the share that is "off_by_more_than_one" grade and, without `by`, Cohen's
            "weighted_kappa" with quadratic weights.
        """
        measures = self._measures(by, needs_check=True)
        count = len(self.classes)
        figures = {"accuracy": measures.of_cells(np.eye(count + 1, count))}
        if self.grades is not None:
            points = self._grade_values()[:-1]
            is_far = np.abs(points[:, None] - points) > 1.5 * np.diff(np.sort(points)).min()
            figures["off_by_more_than_one"] = measures.of_cells(np.vstack([is_far, np.ones(count)]))
            if by is None:
                figures["weighted_kappa"] = pd.DataFrame([measures.weighted_kappa(points)], measures.names)
        return _stacked(list(figures.values()), pd.Index(list(figures)), "measure", measures)

    def looks_needed(self, width: float, by: Any = None, *, of: Any = None) -> int:
        """Forecast how many more looks would make the intervals as narrow as wanted.

        Parameters
        ----------
        width : float
            The most that `high` may exceed `low`, so 0.1 for five points either way.
        by : array-like of shape (rows,) or column name, optional
            Each row's segment, if every segment's interval is to be so narrow.
        of : label, optional
            The class whose share is meant. By default it is the mean of ordered classes, or else every class's share.

        Returns
        -------
        int
            The looks, if they are spent as those so far were. It is 0 if the intervals are narrow enough.
        """
        width = check_number("width", width, above_zero=True)
        measures = self._measures(by, needs_check=True)
        is_one = of is not None or self.grades is not None
        quantities = [self._values(of)] if is_one else np.eye(len(self.classes) + 1)[:-1]
        return max(measures.looks_needed(values, width) for values in quantities)

    @property
    def grades(self) -> np.ndarray | None:
        """The classes from lowest to highest, or None unless the review was made with `ordered=True`."""
        return None if self._brief.grades is None else self.classes[self._brief.in_order(self.classes)]

    @property
    def earlier_check(self) -> str | None:
        """With `earlier`, whether it is "assumed" that the judge has not changed, or a test "passed" or "failed"."""
        progress = self._progress
        if self._brief.earlier is None:
            return None
        if progress.estimate.check is None:
            return "assumed"
        return "passed" if CarriedMeasures.of(progress, self._brief.segments).passes else "failed"

    @property
    def _warnings(self) -> list[Notice]:
        """Those of the estimate that bear on these figures."""
        notices = self._progress.estimate.warnings
        if self.earlier_check == "assumed":
            return [notice for notice in notices if notice.code not in SETTLED_BY_A_CHECK]
        return [_CHANGED, *notices] if self.earlier_check == "failed" else notices

    def _for_later_batch(self) -> Earlier:
        """This check, or the earlier one if that still stands and is larger."""
        own, earlier = self._progress.estimate, self._brief.earlier
        if earlier is not None and self.earlier_check != "failed" and _checked(earlier.estimate) > _checked(own):
            return earlier
        return Earlier(replace(own, _features=None), self._brief.segments)

    def _footing(self) -> str:
        """What the figures rest on, in words."""
        status, earlier = self.earlier_check, self._brief.earlier
        checked = earlier.estimate if earlier is not None and status == "assumed" else self._progress.estimate
        return " ".join(filter(None, [_OF_EARLIER.get(status or ""), answers_footing(checked), _OF_THESE_ROWS]))

    def _measured_summary(self) -> Summary:
        """The mean grade, or else every share, for all rows and for the review's segments."""
        figure: Any = self.shares if self.grades is None else self.mean
        show: Any = percent if self.grades is None else "{:.2f}".format
        tables = []
        for by in (None,) if self._brief.segments is None else (None, self._brief.segments):
            frame = figure(by).map(show)
            if frame.index.nlevels > 1:
                frame.index = pd.Index([f"{name}: {label}" for name, label in frame.index], name="segment: class")
            tables.append(frame["value"].to_frame("true").assign(interval=frame["low"] + " to " + frame["high"]))
        return Summary(
            headline=f"The true {'shares' if self.grades is None else 'mean grade'}, with "
            f"{100 * self._progress.audit.confidence:g}% intervals:",
            tables=tables,
            notes=[self._footing()],
            warnings=self._warnings,
        )

    def _measures(self, by: Any, *, needs_check: bool = False) -> Measures:
        progress = self._progress
        status = None if needs_check else self.earlier_check
        if status in ("assumed", "passed"):
            return CarriedMeasures.of(progress, None if by is None else self._segments(by))
        if status == "failed":
            _CHANGED.warn()
        if progress.estimate.check is None and self._brief.earlier is not None:
            raise InputError("This needs a check of this batch. Answer a round of the rows that the review asks about.")
        if progress.estimate.check is None:
            raise InputError(
                "No row that was drawn at random has an answer yet, so the true labels are not measured. Answer a "
                "round of the rows that the review asks about. If this judge was checked on another batch, pass that "
                "review as ",
                Argument("earlier"),
                ".",
            )
        return Measures.of(progress, None if by is None else self._segments(by))

    def _segments(self, by: Any) -> Segments:
        progress, brief = self._progress, self._brief
        if not progress.has_all_rows:
            raise InputError("Figures by segment need a table in memory. Audit a sample, or each segment by itself.")
        if isinstance(by, Segments):
            return by
        if isinstance(by, str):
            if brief.segments is not None and by == brief.segments.column:
                return brief.segments
            features = progress.audit._features
            table = None if features is None else plain_table(features.table)
            if table is None or by not in column_names(table):
                raise InputError(f"by={quoted(by)} is not a column that this review has. Pass one value for each row.")
            return Segments.read(table[by], len(progress.pool.rows))
        if isinstance(by, pd.Series) and brief.index is not None and by.index.is_unique:
            places = pd.Index(index_hashes(by.index)).get_indexer(brief.index)
            by = by.iloc[places] if len(places) == len(by) == len(set(places) - {-1}) else by
        return Segments.read(by, len(progress.pool.rows))

    def _paired(self, by: Any) -> Measures:
        """Of the rows that the segments can fairly be compared on."""
        segments = None if by is None else self._segments(by)
        if segments is None or len(segments.names) < 2:
            raise InputError(Argument("by"), " must have two segments or more to compare.")
        is_shared = segments.in_shared_groups(self._brief.groups)
        if is_shared is not None:
            segments = segments._replace(codes=np.where(is_shared, segments.codes, NO_SEGMENT))
        return self._measures(segments)

    def _by_class(self, by: Any, which: int) -> pd.DataFrame:
        measures = self._measures(by, needs_check=True)
        codes = self._brief.in_order(self.classes)
        frames = [pd.DataFrame(one, measures.names, COLUMNS) for one in measures.recall_and_precision()[which, codes]]
        return _stacked(frames, pd.Index(self.classes[codes]), "class", measures)

    def _values(self, of: Any) -> np.ndarray:
        """What a row of each outcome adds to the figure that is meant."""
        if of is None and self.grades is not None:
            return self._grade_values()
        if not pd.api.types.is_scalar(of) and of is not None:
            raise InputError(Argument("of"), f" must be one class, not {quoted(of)}.")
        code = MISSING if of is None else int(codes_of("of", [of], self.classes)[0])
        if code == MISSING and self.classes.tolist() not in ([0, 1], [-1, 1]):
            raise InputError(f"Say which of {listed(self.classes)} is meant, with ", Argument("of"), ".")
        return np.eye(len(self.classes) + 1)[1 if code == MISSING else code]

    def _grade_values(self) -> np.ndarray:
        """A row of none of the classes has no grade, so it counts as the mean of the others."""
        if self._brief.grades is None:
            raise InputError("Only grades have a mean. Make the review with ", Argument("ordered"), " set to True.")
        points = self._brief.points(self.classes)
        if np.isnan(points).any():
            raise InputError(f"{listed(self.classes[np.isnan(points)])} has no place among the grades, so no mean.")
        return np.append(points, np.average(points, weights=self._progress.estimate.true_prior))


def _checked(found: NoiseEstimate) -> int:
    return 0 if found.check is None else found.check.rows_checked


def _stacked(frames: list[pd.DataFrame], names: pd.Index, level: str, measures: Measures) -> pd.DataFrame:
    """Frames that are indexed by segment, as one with a line for each segment and name."""
    figures = np.stack(frames, axis=1).reshape(-1, len(COLUMNS))
    names = names.rename(level)
    index = names if measures.segments is None else pd.MultiIndex.from_product([measures.names, names])
    return pd.DataFrame(figures, index, COLUMNS)
