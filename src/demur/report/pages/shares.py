"""What a page and a terminal say about the true shares, however many segments there are."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from demur._core.interval import Interval
from demur._core.summary import Summary
from demur._core.text import name_of, percent
from demur.survey.ranking import rank_text
from demur.workspace.shares import TrueShares
from demur.workspace.state import SHARES, SUMMARY

_MOST_IN_A_TERMINAL = 20  # lines of a table, so that the headline stays on the screen
_MOST_DIFFERENCES_IN_A_TERMINAL = 10
_MOST_CLASSES_SIDE_BY_SIDE = 5
_MOST_CHARTS_OF_CLASSES = 6
_AGREEMENT = {
    "accuracy": "exactly right",
    "off_by_more_than_one": "off by more than one grade",
    "weighted_kappa": "weighted kappa",
}

Spelling = Callable[[float], str]


class Mark(NamedTuple):
    """A line of a chart. It has no `true` figure before a check."""

    names: Sequence[object]  # one, or the two of a difference
    note: str
    true: Interval | None
    given: float = np.nan


class Chart(NamedTuple):
    """Intervals on one axis."""

    heading: str
    quantity: str
    marks: Sequence[Mark]
    axis: tuple[float, float]
    spelled: Spelling

    @classmethod
    def of_gaps(cls, heading: str, quantity: str, marks: Sequence[Mark], spelled: Spelling) -> "Chart":
        """With 0 in the middle."""
        reach = np.nanmax(np.abs([mark.true for mark in marks if mark.true]), initial=0) or 1
        return cls(heading, quantity, marks, (-reach, reach), spelled)

    def along(self, value: float) -> str:
        """A value's place on the axis, as an SVG length."""
        return f"{100 * np.interp(value, self.axis, [0, 1]):.2f}%"


class SharesSection(NamedTuple):
    """The charts of the segments are None without segments, and those of gaps before a check."""

    measures: TrueShares
    classes: Chart | None
    segments: Chart | None
    of_classes: Sequence[Chart]
    differences: Chart | None
    bias: Chart | None
    agreement: Sequence[tuple[str, str]]


def shares_section(measures: TrueShares) -> SharesSection:
    quantity = f"True {measures.subject}"
    if not measures.is_measured:
        given = measures.given.sort_values("given", ascending=False)
        marks = [Mark([line.Index], f"{line.rows:,} rows", None, line.given) for line in given.itertuples()]
        chart = Chart("Segment", f"Given {measures.subject}", marks, measures.scale, measures.text)
        return SharesSection(measures, None, None if measures.by is None else chart, [], None, None, [])
    classes = Chart("Class", "True share", list(_marks(measures.shares)), (0, 1), percent)
    agreement = list(_agreement(measures))
    if measures.by is None:
        return SharesSection(measures, classes, None, [], None, None, agreement)

    ranking = measures.ranking
    notes = [f"rank {rank} · {rows:,} rows" for rank, rows in zip(_ranks(ranking), ranking["rows"], strict=True)]
    others = [name for name in measures.classes if name != measures.of] if len(measures.classes) > 2 else []
    bias = measures.bias.sort_values("value", key=abs, ascending=False)
    gaps = list(_marks(measures.differences))
    return SharesSection(
        measures=measures,
        classes=classes,
        segments=Chart("Segment", quantity, list(_marks(ranking, notes)), measures.scale, measures.text),
        of_classes=[_chart_of_class(measures, name) for name in others if len(others) <= _MOST_CHARTS_OF_CLASSES],
        differences=Chart.of_gaps("Pair", f"Difference, in {measures.unit}", gaps, measures.gap_text) if gaps else None,
        bias=Chart.of_gaps("Segment", f"Given less true, in {measures.unit}", list(_marks(bias)), measures.gap_text),
        agreement=agreement,
    )


def share_summaries(measures: TrueShares) -> list[Summary]:
    """For a terminal: all rows together, and then any segments."""
    return [_class_summary(measures), *([] if measures.by is None else [_segment_summary(measures)])]


def _class_summary(measures: TrueShares) -> Summary:
    if not measures.is_measured:
        return Summary(headline=measures.headline, notes=[measures.footing])
    shares = measures.shares
    table = pd.DataFrame({"given": shares["given"].map(percent), "true": _texts(shares, percent)})
    for name in ("recall", "precision"):
        if name in measures.quality:
            table[name] = _texts(measures.quality[name], percent).reindex(table.index, fill_value="")
    notes = [measures.footing]
    if agreement := "; ".join(f"{name} {figure}" for name, figure in _agreement(measures)):
        meanings = (
            "Recall: the share of a true class that has its label. Precision: the share of a label that is right."
        )
        notes.insert(0, f"{meanings} The labels as a whole: {agreement}.")
    if len(table) > _MOST_IN_A_TERMINAL:
        table = table[shares["value"].rank(method="first", ascending=False) <= _MOST_IN_A_TERMINAL]
        notes.insert(0, f"These are the {len(table)} largest of {len(shares):,} classes; {SUMMARY} has them all.")
    if measures.by is None:
        notes.insert(0, f"{measures.leanings} Given less true, in {measures.unit}: {_bias(measures).iloc[0]}.")
    return Summary(headline=measures.headline, tables=[table], notes=notes)


def _segment_summary(measures: TrueShares) -> Summary:
    """Of many segments, it has both ends of the ranking."""
    lines = measures.ranking if measures.is_measured else measures.given.sort_values("given", ascending=False)
    table = pd.DataFrame({"rows": lines["rows"].map("{:,}".format), "given": lines["given"].map(measures.text)})
    notes = []
    if len(table) > _MOST_IN_A_TERMINAL:
        half = _MOST_IN_A_TERMINAL // 2
        notes.append(f"These are the {half} highest and the {half} lowest of {len(table):,} segments.")
        table = pd.concat([table.head(half), table.tail(half)])
    if not measures.is_measured:
        headline = f"The {measures.subject} in each segment, as the labels have it. Even the order may be wrong."
        return Summary(headline=headline, tables=[table], notes=notes)

    shown = table.index
    table = table.assign(true=_texts(lines.loc[shown], measures.text), rank=_ranks(lines.loc[shown]))
    tables = [table.assign(**{"given less true": _bias(measures)})]
    if 2 < len(measures.classes) <= _MOST_CLASSES_SIDE_BY_SIDE and measures.review.grades is None:
        tables.append(_texts(measures.segment_shares.loc[shown], percent).unstack().loc[shown].add_prefix("truly "))
    gaps = measures.differences.head(_MOST_DIFFERENCES_IN_A_TERMINAL)
    if len(gaps):
        names = pd.Index([" less ".join(map(name_of, pair)) for pair in gaps.index], name="difference")
        tables.append(_texts(gaps, measures.gap_text).set_axis(names).to_frame(measures.unit))
        more = f" {SUMMARY} has more of them." if len(gaps) < len(measures.differences) else ""
        notes.append(
            "A range of ranks shows what cannot be told apart yet. It follows from the differences, whose intervals "
            f"hold all together. {measures.pairing}".strip()
            + more
        )
    notes.append(f"{measures.leanings} {SHARES} has every class's true share in each segment, for these rows.")
    return Summary(headline=measures.leader, tables=tables, notes=notes)


def _marks(table: pd.DataFrame, notes: Sequence[str] | None = None) -> Iterator[Mark]:
    for at, line in enumerate(table.itertuples()):
        names = line.Index if isinstance(line.Index, tuple) else [line.Index]
        true = Interval(line.value, line.low, line.high)
        yield Mark(names, "" if notes is None else notes[at], true, getattr(line, "given", np.nan))


def _chart_of_class(measures: TrueShares, name: str) -> Chart:
    lines = measures.segment_shares.xs(name, level="class").loc[measures.ranking.index]
    return Chart("Segment", f"True share of {name_of(name)}", list(_marks(lines)), (0, 1), percent)


def _ranks(ranking: pd.DataFrame) -> list[str]:
    return list(map(rank_text, ranking["best_rank"], ranking["worst_rank"]))


def _bias(measures: TrueShares) -> pd.Series:
    return _texts(measures.bias, measures.gap_text)


def _agreement(measures: TrueShares) -> Iterator[tuple[str, str]]:
    for line in measures.quality["agreement"].itertuples() if measures.quality else ():
        yield _AGREEMENT[line.Index], _text(line, "{:.2f}".format if line.Index == "weighted_kappa" else percent)


def _texts(table: pd.DataFrame, spelled: Spelling) -> pd.Series:
    return pd.Series([_text(line, spelled) for line in table.itertuples()], table.index, dtype=object)


def _text(line: Any, spelled: Spelling) -> str:
    return "unknown" if np.isnan(line.value) else f"{spelled(line.value)} ({spelled(line.low)} to {spelled(line.high)})"
