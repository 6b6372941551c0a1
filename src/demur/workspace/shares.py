"""What a folder says of its true shares: the review's figures for the segments and the class that the user chose."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from demur._core.cells.spellings import find_columns, trimmed_texts
from demur._core.errors import InputError, listed
from demur._core.interval import Interval
from demur._core.summary import Summary
from demur._core.text import percent
from demur.noise.estimate import SETTLED_BY_A_CHECK
from demur.review.brief import Segments
from demur.review.measures import ALL, COLUMNS, Measures
from demur.review.review import Review
from demur.survey.ranking import ranked
from demur.workspace.cells import Cells

MOST_SEGMENTS = 1_000  # which have half a million differences

_IDLE_WARNINGS = (*SETTLED_BY_A_CHECK, "check_disagrees", "label_copy", "missing_labels")
_USUAL_WIDTH = 0.1  # of the whole scale
_MOST_FULLY_PAIRED = 50  # segments. Of more, only the differences from the first in the ranking are listed.
_MOST_NAMED = 4
_MANY_SEGMENTS = 20  # of which one is expected to lie outside its 95% interval


@dataclass(frozen=True, eq=False, kw_only=True)
class TrueShares:
    """Each table is worked out when it is first read. Until it `is_measured`, only the given figures can be."""

    review: Review
    by: Segments | None
    positive: str | None = None  # the class that the user chose
    wanted_width: float | None = None

    @property
    def is_measured(self) -> bool:
        return self.review.estimate.check is not None or self.review.earlier_check is not None

    @property
    def classes(self) -> list[str]:
        """In their order, if they are grades."""
        review = self.review
        return (review.classes if review.grades is None else review.grades).tolist()

    @cached_property
    def of(self) -> str | None:
        """The class whose share leads and ranks the segments, or None for the mean grade."""
        if self.positive is not None or self.review.grades is not None:
            return self.positive
        return self.classes[-1 if len(self.classes) == 2 else self.review.estimate.label_counts.argmax()]

    @property
    def subject(self) -> str:
        return "mean grade" if self.of is None else f"share of {listed([self.of])}"

    @property
    def scale(self) -> tuple[float, float]:
        """The least and the most that the subject can be."""
        return (0, 1) if self.of is not None else (self._points.min(), self._points.max())

    @cached_property
    def given(self) -> pd.DataFrame:
        """For each segment: its `rows`, and the `given` figure of the subject."""
        rows = len(self.review.estimate._rows) if self.by is None else np.bincount(self.by.codes + 1)[1:]
        return pd.DataFrame({"rows": rows, "given": self._subject_of(self._given_shares(self.by))})

    @property
    def given_overall(self) -> float:
        return float(self._subject_of(self._given_shares(None)).iloc[0])

    @cached_property
    def shares(self) -> pd.DataFrame:
        """By class: the `given` share and the true one."""
        return _with_given(self.review.shares(), self._given_shares(None).iloc[0])

    @cached_property
    def segment_shares(self) -> pd.DataFrame:
        """The same by segment and class."""
        if self.by is None:
            return pd.concat({ALL: self.shares}, names=["segment"])
        return _with_given(self.review.shares(self.by), self._given_shares(self.by).stack())

    @cached_property
    def overall(self) -> Interval:
        """The subject in all rows."""
        figures = self.review.mean().iloc[0] if self.of is None else self.shares.loc[self.of]
        return Interval(*figures[COLUMNS])

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """By segment, highest first: the columns of `given`, the true figure, and its best and worst rank."""
        true = self.review.mean(self.by) if self.of is None else self.segment_shares.xs(self.of, level="class")
        return ranked(self.given.join(true[COLUMNS]), self._differences)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """By pair, in the order of the ranking, each as the higher segment less the lower."""
        once = self._differences
        turned = -once.rename(columns={"low": "high", "high": "low"}).swaplevel() + 0.0
        names = self.ranking.index
        higher, lower = np.triu_indices(len(names) if len(names) <= _MOST_FULLY_PAIRED else 1, 1, len(names))
        pairs = pd.MultiIndex.from_arrays([names[higher], names[lower]], names=["segment", "other"])
        return pd.concat([once, turned]).reindex(pairs)

    @cached_property
    def bias(self) -> pd.DataFrame:
        """By segment, the given figure less the true one."""
        return self.review.bias(self.by, of=self.of)[COLUMNS]

    @cached_property
    def quality(self) -> dict[str, pd.DataFrame]:
        """The judge's recall, precision and agreement with the truth. They take a check of this very batch."""
        review = self.review
        if review.estimate.check is None:
            return {}
        return {"recall": review.recall(), "precision": review.precision(), "agreement": review.agreement()}

    @property
    def width(self) -> float:
        return self.wanted_width or _USUAL_WIDTH * float(np.ptp(self.scale))

    @property
    def looks_needed(self) -> int | None:
        """None before a check, or if no number will do."""
        return self._forecast if isinstance(self._forecast, int) else None

    @property
    def pairing(self) -> str:
        """Which rows the differences are about. Empty unless the segments share their prompts."""
        is_shared = None if self.by is None else self.by.in_shared_groups(self.review._brief.groups)
        if is_shared is None:
            return ""
        return f"They are paired by group, on the {is_shared.sum():,} rows whose group is in every segment."

    @property
    def summary(self) -> Summary:
        """It has no figure from the labels alone, and so no warning about those."""
        idle = {*_IDLE_WARNINGS, *([] if self.review.grades is None else ["tiny_class"])}
        of_labels = [notice for notice in self.review.estimate.warnings if notice.code in idle]
        warnings = [notice for notice in self.review._warnings if notice not in of_labels]
        return Summary(headline=self.headline, notes=[self.footing], warnings=warnings)

    def text(self, figure: float) -> str:
        """A value of the subject."""
        return "unknown" if np.isnan(figure) else f"{figure:.2f}" if self.of is None else percent(figure)

    def gap_text(self, gap: float) -> str:
        """A difference between two, in the `unit`."""
        return f"{gap:+.2f}" if self.of is None else f"{100 * gap:+.1f}"

    @property
    def unit(self) -> str:
        return "grades" if self.of is None else "points"

    @property
    def headline(self) -> str:
        found = self.review.estimate
        true = f"The true {self.subject} in these {len(found._rows):,} rows is"
        given = self.text(self.given_overall)
        if not self.is_measured:
            return f"{true} unknown until a person has checked some. The labels say {given}."
        value, low, high = map(self.text, self.overall)
        return f"{true} about {value} ({100 * found.confidence:g}% interval: {low} to {high}). The labels say {given}."

    @property
    def footing(self) -> str:
        found = self.review.estimate
        gaps = len(found._rows) - found.label_counts.sum()
        unlabelled = (
            f" Rows without a label count in the true shares, and not in the given ones: {gaps:,}." if gaps else ""
        )
        before = "This rests on the labels alone. A judge may lean either way, and in each segment by another amount."
        return (self.review._footing() if self.is_measured else before) + unlabelled

    @property
    def leader(self) -> str:
        """What the ranking shows, in a sentence."""
        ranking = self.ranking
        leaders = ranking.index[ranking["best_rank"] == 1]
        if len(ranking) == 1:
            return f"The only segment is {listed(leaders)}."
        if len(leaders) == 1:
            return f"{listed(leaders)} has a higher true {self.subject} than every other segment."
        which = "any of them" if len(leaders) == len(ranking) else f"any of {listed(leaders, _MOST_NAMED)}"
        return f"The answers do not show which segment has the highest true {self.subject}. It may be {which}."

    @property
    def leanings(self) -> str:
        """Where the labels are shown to be off, the furthest first."""
        bias = self.bias.sort_values("value", key=abs, ascending=False)
        sentences = []
        for verb, lines in [("overstate", bias[bias["low"] > 0]), ("understate", bias[bias["high"] < 0])]:
            if len(lines):
                where = "" if self.by is None else f" for {listed(lines.index, _MOST_NAMED)}"
                sentences.append(f"The labels {verb} the {self.subject}{where}.")
        if sentences and len(bias) >= _MANY_SEGMENTS:
            sentences.append("Among so many segments, a few stand out by chance.")
        where = "" if self.by is None else " for any segment"
        return " ".join(sentences) or f"The answers do not show that the labels misstate the {self.subject}{where}."

    @property
    def outlook(self) -> str:
        """What more looks would do."""
        which = "the interval" if self.by is None else "every segment's interval"
        width = f"{self.width:g}" if self.of is None else f"{100 * self.width:g} points"
        if isinstance(self._forecast, str):
            return self._forecast
        if not self.looks_needed:
            return f"No more looks are needed to make {which} at most {width} wide."
        return f"About {self.looks_needed:,} more looks would make {which} at most {width} wide."

    def content(self) -> dict[str, Any]:
        """As summary.json holds it."""
        review = self.review
        means = {} if review.grades is None else {"mean": review.mean().iloc[0].to_dict()}
        tables = {"classes": self.shares, "segments": self.segment_shares, "ranking": self.ranking}
        tables |= {"differences": self.differences, "bias": self.bias, **self.quality}
        return {
            "about": "these rows",
            "rests_on": self.footing,
            "by": None if self.by is None else self.by.column,
            "of": self.of,
            **means,
            **{name: list(_records(table)) for name, table in tables.items()},
            "width": self.width,
            "looks_needed": self.looks_needed,
            "earlier_check": review.earlier_check,
        }

    @property
    def _points(self) -> np.ndarray:
        return self.review._brief.points(self.review.classes)

    @cached_property
    def _differences(self) -> pd.DataFrame:
        """Each pair once, in no order."""
        if len(self.given) < 2:
            return pd.DataFrame(columns=COLUMNS, index=pd.MultiIndex.from_arrays([[], []]), dtype=float)
        return self.review.differences(self.by, of=self.of)

    @cached_property
    def _forecast(self) -> int | str:
        """The looks that are needed, or why that cannot be told."""
        if self.review.estimate.check is None and self.is_measured:
            return "A small check of this batch will test that the judge has not changed."
        if not self.is_measured:
            return "A person's answers for some random rows will measure it."
        try:
            return self.review.looks_needed(self.width, self.by, of=self.of)
        except InputError as error:
            return str(error)

    def _given_shares(self, by: Segments | None) -> pd.DataFrame:
        """A line for each segment, and a column for each class."""
        measures = Measures(self.review._progress, by)
        return pd.DataFrame(measures.given, measures.names, self.review.classes)

    def _subject_of(self, shares: pd.DataFrame) -> pd.Series:
        return shares @ self._points if self.of is None else shares[self.of]


def segments_in(cells: Cells, name: str) -> Segments:
    column = find_columns([name], cells.names)[name]
    texts = trimmed_texts(cells.column(column).to_pandas())
    if not 0 < (count := pd.Series(texts).nunique()) <= MOST_SEGMENTS:
        raise InputError(
            f"The column {column!r} names {count:,} segments, and demur ranks from 1 to {MOST_SEGMENTS:,}. Name "
            "another column, or merge the small segments."
        )
    return Segments.read(texts, len(texts))._replace(column=column)


def _with_given(true: pd.DataFrame, given: pd.Series) -> pd.DataFrame:
    return pd.DataFrame({"given": given.reindex(true.index, fill_value=0)}).join(true)


def _records(table: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for line in table.reset_index().to_dict("records"):
        yield {str(name): None if pd.isna(value) else value for name, value in line.items()}
