"""Which labeller is best? Spend a person's looks where they disagree.

Where all agree, they are right or wrong together, so those rows cancel from each difference exactly. The two parts are
sampled at different rates, and `pairs` gives each accuracy and each difference.

A checker's slips look just like mistakes that all the labellers share, so some rows are asked about twice.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from string import ascii_uppercase
from typing import Any, Self

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice, listed
from demur._core.frames import in_pandas, is_dask
from demur._core.interval import Interval
from demur._core.labels import MISSING, UNSURE, encode_with_notices, per_row
from demur._core.rows import as_seed, hashed_uniform
from demur._core.summary import Summarised, Summary
from demur._core.text import name_of, percent, span
from demur._core.validation import aligned, check_confidence, check_count, check_flag
from demur.noise.wording import TAKEN_AS_RIGHT
from demur.review.pairs import Slips, who_is_right
from demur.survey.looks import answers_in_order, rows_reached, skipped_notices
from demur.survey.ranking import level_of_each, rank_text, ranked

# One new row in this many is one where all agree. Such looks say nothing of the differences, and widen their
# intervals by 7%, but without them no accuracy could be measured. Where checkers may slip, that row comes back.
_LOOKS_PER_AGREEMENT = 8
_LOOKS_BETWEEN = 24  # at least, before a row comes back
_DECIMALS = 10  # so that a tie is exactly 0, and a clean sweep exactly 1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LabellerComparison(Summarised):
    """Labellers' accuracies on the rows of one table. `ComparisonPlan.resolve` returns it.

    Attributes
    ----------
    ranking : pandas.DataFrame
        For each labeller, most accurate first: the `value`, `low` and `high` of the share of the rows that it labels
        rightly, and the `best_rank` and `worst_rank` that it may have. A row that it left empty counts against it.
    differences : pandas.DataFrame
        For each pair of a `labeller` and an `other`: the `value`, `low` and `high` of the one's accuracy less the
        other's. These intervals hold all together.
    a, b, difference : named tuple of value, low and high
        The accuracies of the first two labellers, and that of `a` less that of `b`.
    names : tuple of str
        What the labellers are called: the names of their columns, or "A", "B" and so on.
    rows : int
        The rows that at least one of them labelled. The shares are of these.
    disagreements : int
        The rows that they do not all label alike.
    checked, checked_disagreements : int
        The looks that have been taken, and the disagreements that they were at.
    confidence : float
        The level of the intervals.
    checkers_right : bool
        Whether the answers were taken as right. If not, the figures allow for slips.
    warnings : list of Notice
        What else to know before acting on the figures.

    Examples
    --------
    >>> import demur
    >>> plan = demur.plan_comparison(["x", "y", "y", "y"], ["x", "y", "x", "x"], checkers_right=True)
    >>> compared = plan.resolve({0: "x", 1: "x", 2: "y", 3: "y"})
    >>> compared.a.value, compared.b.value, compared.better
    (0.75, 0.25, 'A')
    """

    ranking: pd.DataFrame
    differences: pd.DataFrame
    names: tuple[str, ...]
    rows: int
    disagreements: int
    checked: int
    checked_disagreements: int
    confidence: float
    checkers_right: bool
    warnings: Sequence[Notice]
    _second_looks: int

    @property
    def a(self) -> Interval:
        """The accuracy of the first labeller."""
        return self._accuracy(self.names[0])

    @property
    def b(self) -> Interval:
        """The accuracy of the second."""
        return self._accuracy(self.names[1])

    @property
    def difference(self) -> Interval:
        """The accuracy of `a` less that of `b`."""
        return Interval(*self.differences.iloc[0].tolist())

    @property
    def better(self) -> str | None:
        """The name of the one that is shown to be more accurate than every other, or None."""
        return next(iter(self.ranking.index[self.ranking["worst_rank"] == 1]), None)

    def _accuracy(self, name: str) -> Interval:
        return Interval(*self.ranking.loc[name, list(Interval._fields)].tolist())

    def _summary(self) -> Summary:
        return Summary(headline=_verdict(self), tables=_tables(self), notes=[_footing(self)], warnings=self.warnings)


def _verdict(compared: LabellerComparison) -> str:
    *others, last = names = list(map(name_of, compared.names))
    if compared.disagreements == 0:
        return f"{', '.join(others)} and {last} give every row the same label."
    if not compared.differences.to_numpy().any():
        return f"{', '.join(others)} and {last} are right on equally many rows."
    if len(names) > 2 and compared.better is not None:
        return f"{name_of(compared.better)} is more accurate than each of the other {len(others)}."
    if len(names) > 2:
        leaders = compared.ranking.index[compared.ranking["best_rank"] == 1]
        return f"The answers do not show which is best. It may be any of {listed(leaders)}."
    a, b = names
    value, low, high = compared.difference
    level = f"{100 * compared.confidence:g}% interval"
    if compared.better is None:
        return (
            f"The answers do not show which is better. The accuracy of {a} less that of {b} is {100 * value:+.1f} "
            f"points ({level}: {100 * low:+.1f} to {100 * high:+.1f})."
        )
    winner, loser = (a, b) if value > 0 else (b, a)
    least, most = sorted([abs(low), abs(high)])
    return (
        f"{winner} is more accurate than {loser}, by {100 * abs(value):.1f} points "
        f"({level}: {100 * least:.1f} to {100 * most:.1f})."
    )


def _tables(compared: LabellerComparison) -> list[pd.DataFrame]:
    ranking = compared.ranking
    intervals = list(map(span, ranking[["low", "high"]].to_numpy()))
    accuracies = ranking["value"].map(percent).to_frame("accuracy").assign(interval=intervals)
    if len(ranking) == 2:
        return [accuracies]
    gaps = pd.DataFrame(
        [(f"{value:+.1f}", f"{low:+.1f} to {high:+.1f}") for value, low, high in 100 * compared.differences.to_numpy()],
        index=pd.Index([" less ".join(map(name_of, pair)) for pair in compared.differences.index], name="difference"),
        columns=["points", "interval"],
    )
    return [accuracies.assign(rank=list(map(rank_text, ranking["best_rank"], ranking["worst_rank"]))), gaps]


def _footing(compared: LabellerComparison) -> str:
    agreements = compared.rows - compared.disagreements
    checked_agreements = compared.checked - compared._second_looks - compared.checked_disagreements
    subject = "The difference rests" if len(compared.names) == 2 else "The differences hold all together. They rest"
    slips = f"allow for slips, by {compared._second_looks:,} second looks and by what is plausible"
    return (
        f"{subject} on {compared.checked_disagreements:,} of the {compared.disagreements:,} rows where the labellers "
        f"disagree. Each accuracy also rests on {checked_agreements:,} of the {agreements:,} where they agree, and "
        "are right or wrong together. The figures are for these rows, and "
        f"{TAKEN_AS_RIGHT if compared.checkers_right else slips}."
    )


def plan_comparison(
    a: Any,
    b: Any = None,
    *more: Any,
    size: int = 150,
    given: Any = None,
    classes: Any = None,
    checkers_right: bool = False,
    confidence: float = 0.95,
    random_state: Any = 0,
) -> "ComparisonPlan":
    """Choose the rows that show, with the fewest looks, which of two or more labellers or models is most accurate.

    Seven rows in eight are ones where they disagree, since only those bear on the differences. The rest measure how
    often all are wrong together, and come back for a second look. No features and no audit are needed.

    Parameters
    ----------
    a, b, *more : array-like of shape (rows,)
        The classes by each prompt, vendor, rule or model. Or `a` alone is a data frame with a column for each. A row
        that one of them leaves empty counts against it, and one that all leave empty is left out.
    size : int, default 150
        The number of looks.
    given : array-like of shape (rows,), optional
        A third opinion, such as a test set's own labels. It may be wrong. The better it is, the narrower the intervals.
    classes : array-like, optional
        The classes. Any other value is then no label.
    checkers_right : bool, default False
        Whether every answer is right, as an expert's or a simulation's may be. No row then comes back.
    confidence : float, default 0.95
        The level of the intervals.
    random_state : int, RandomState, Generator or None, default 0
        The same whole number gives the same rows again, so a plan need not be kept while the checker works.

    Returns
    -------
    ComparisonPlan
        Have a person answer its `rows` in order, without seeing the labels, and pass the answers to `resolve`.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> true = rng.random(2000) < 0.3
    >>> careful = true ^ (rng.random(2000) < 0.05)
    >>> hasty = true ^ (rng.random(2000) < 0.12)
    >>> plan = plan_comparison(careful, hasty)
    >>> plan.resolve(true[plan.rows]).better
    'A'
    """
    if is_dask(a, b):
        raise InputError("plan_comparison works in memory. Compute the columns first.")
    labellers = _named([a, b, *more])
    *own, given = aligned({f"the labels of {name}": one for name, one in labellers.items()} | {"given": given}).values()
    rows = len(per_row("a", own[0]))
    columns = [per_row(name, column, rows) for name, column in zip(labellers, own, strict=True)]
    columns += [] if given is None else [per_row("given", given, rows)]
    classes, codes, notices = encode_with_notices(np.concatenate([one.astype(object) for one in columns]), classes)
    codes = codes.astype(int).reshape(-1, rows)
    _check_shared_classes(dict(zip(labellers, codes, strict=False)), classes)
    return ComparisonPlan(
        classes=classes,
        _opinions=codes,
        _names=tuple(labellers),
        _size=check_count("size", size),
        _checkers_right=check_flag("checkers_right", checkers_right),
        _confidence=check_confidence(confidence),
        _seed=as_seed(random_state),
        _notices=tuple(notices),
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ComparisonPlan:
    """The rows for a person to check, to compare labellers. `demur.plan_comparison` returns it.

    Attributes
    ----------
    classes : ndarray of shape (classes,)
        The classes that the labellers use, sorted.

    Examples
    --------
    >>> plan = plan_comparison(["x", "y", "y", "y"], ["x", "y", "x", "x"], size=2)
    >>> sorted(plan.rows.tolist())
    [2, 3]
    """

    classes: np.ndarray
    _opinions: np.ndarray  # (labellers, rows) codes, and then those of any further opinion
    _names: tuple[str, ...]
    _size: int
    _checkers_right: bool
    _confidence: float
    _seed: int
    _notices: tuple[Notice, ...]

    @property
    def rows(self) -> np.ndarray:
        """Positions of the rows to check, in order. Any first part of them is a fair sample, so a checker may stop.

        A row that comes a second time should be answered afresh, and best by someone else.
        """
        return self._order[: self._size].copy()

    def extend(self, more: int) -> Self:
        """Plan more looks.

        Parameters
        ----------
        more : int
            The number of rows to add.

        Returns
        -------
        ComparisonPlan
            A new plan, which begins with these rows.
        """
        return replace(self, _size=self._size + check_count("more", more))

    def resolve(self, true_labels: Any) -> LabellerComparison:
        """Take in the answers.

        Parameters
        ----------
        true_labels : array-like or mapping
            An answer for each of `rows`, in order, or a mapping from positions to answers. An answer is a class,
            "other" for one that no labeller uses, "?" if the checker cannot decide, or None if not checked yet.
            A mapping has no room for second looks.

        Returns
        -------
        LabellerComparison
            Each one's accuracy and the differences, with intervals.
        """
        in_order = answers_in_order(true_labels, rows=self.rows, classes=self.classes)
        is_again = pd.Index(self.rows).duplicated()
        if isinstance(true_labels, Mapping) or len(true_labels) < len(in_order):
            in_order[is_again] = MISSING
        is_first = ~is_again & (np.arange(len(in_order)) < rows_reached(in_order != MISSING))
        answers = np.full((2, len(self._is_labelled)), MISSING)
        answers[0, self.rows[is_first]] = np.where(in_order == MISSING, UNSURE, in_order)[is_first]
        answers[1, self.rows[is_again]] = in_order[is_again]
        second_looks = int(np.count_nonzero(answers[1] != MISSING))
        skipped = int(np.count_nonzero(in_order[is_first] == MISSING))
        notices = [*self._notices, *self._gap_notices(), *skipped_notices(skipped)]
        for notice in notices:
            notice.warn()
        accuracies, differences = self._figures(answers[:, self._is_labelled])
        differ = self._is_labelled & ~self._is_unanimous
        return LabellerComparison(
            ranking=ranked(accuracies, differences),
            differences=differences,
            names=self._names,
            rows=int(self._is_labelled.sum()),
            disagreements=int(differ.sum()),
            checked=int(is_first.sum()) + second_looks,
            checked_disagreements=int(np.count_nonzero(answers[0, differ] != MISSING)),
            confidence=self._confidence,
            checkers_right=self._checkers_right,
            warnings=notices,
            _second_looks=second_looks,
        )

    def __repr__(self) -> str:
        return f"ComparisonPlan({len(self.rows):,} of {len(self._is_labelled):,} rows)"

    @property
    def _labels(self) -> np.ndarray:
        return self._opinions[: len(self._names)]

    @cached_property
    def _is_labelled(self) -> np.ndarray:
        return (self._labels != MISSING).any(axis=0)

    @cached_property
    def _is_unanimous(self) -> np.ndarray:
        return (self._labels == self._labels[0]).all(axis=0)

    @cached_property
    def _order(self) -> np.ndarray:
        """All looks. Disagreements and agreements are each shuffled, and take turns until one kind runs out.

        Agreements never get more than their share of the table. Of each eight rows, one comes back later: an agreement
        if there is any, since a slip weighs most there.
        """
        shuffled = np.argsort(hashed_uniform(np.arange(len(self._is_labelled)), self._seed))
        shuffled = shuffled[self._is_labelled[shuffled]]
        agree = self._is_unanimous[shuffled]
        agreement_share = min(1 / _LOOKS_PER_AGREEMENT, agree.mean())
        turn = np.where(agree, agree.cumsum(), (~agree).cumsum()) - 0.5
        times = turn / np.where(agree, agreement_share, 1 - agreement_share)
        order = shuffled[np.argsort(times, kind="stable")]
        if self._checkers_right:
            return order
        starts = np.arange(0, len(order) - _LOOKS_BETWEEN - _LOOKS_PER_AGREEMENT, _LOOKS_PER_AGREEMENT)
        again = starts + self._is_unanimous[order[starts[:, None] + np.arange(_LOOKS_PER_AGREEMENT)]].argmax(axis=1)
        return np.insert(order, again + _LOOKS_BETWEEN, order[again])

    def _figures(self, answers: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The accuracies and their differences. Each pair is measured by itself, and an accuracy is its pairs' mean."""
        count = len(self._names)
        opinions = self._opinions[:, self._is_labelled]
        is_unanimous = self._is_unanimous[self._is_labelled]
        choices = len(self.classes) + int(len(self.classes) in answers)
        slips = None if self._checkers_right else Slips.of(answers, choices, self._seed)
        pairs = list(combinations(range(count), 2))
        accuracies = np.zeros((count, len(Interval._fields)))
        ends = np.empty((len(pairs), 2))
        for at, pair in enumerate(pairs):
            *own, difference = who_is_right(opinions, pair, is_unanimous, answers, slips, self._seed)
            accuracies[list(pair)] += np.array([one.interval(self._confidence) for one in own]) / (count - 1)
            ends[at] = difference.interval(level_of_each(self._confidence, count), least=-1).ends
        values = np.array([accuracies[one, 0] - accuracies[other, 0] for one, other in pairs])
        differences = np.column_stack([values, np.minimum(ends[:, 0], values), np.maximum(ends[:, 1], values)])
        names = pd.Index(self._names, name="labeller")
        named_pairs = pd.MultiIndex.from_tuples(combinations(self._names, 2), names=["labeller", "other"])
        return (
            pd.DataFrame(accuracies.round(_DECIMALS) + 0.0, names, Interval._fields),
            pd.DataFrame(differences.round(_DECIMALS) + 0.0, named_pairs, Interval._fields),
        )

    def _gap_notices(self) -> Iterator[Notice]:
        for name, codes in zip(self._names, self._labels, strict=True):
            gaps = np.count_nonzero(codes[self._is_labelled] == MISSING)
            if gaps:
                yield Notice(
                    "labeller_gaps",
                    f"{listed([name])} has no label in {gaps:,} of the rows, and those count against it. To compare "
                    "the labellers only where all answer, leave those rows out first.",
                )


def _named(columns: list[Any]) -> dict[str, Any]:
    """By their own names if they all have one, and otherwise by letters."""
    if isinstance(table := in_pandas(columns[0]), pd.DataFrame) and columns[1] is None:
        columns = [column.rename(str(name)) for name, column in table.items()]
    if not 2 <= len(columns) <= len(ascii_uppercase) or columns[1] is None:
        raise InputError(
            f"Pass from 2 to {len(ascii_uppercase)} labellers, each as an argument or as a data frame's column."
        )
    names = [column.name for column in columns if isinstance(column, pd.Series) and isinstance(column.name, str)]
    return dict(zip(names if len(set(names)) == len(columns) else ascii_uppercase, columns, strict=False))


def _check_shared_classes(labellers: Mapping[str, np.ndarray], classes: np.ndarray) -> None:
    """Two ways to write the same classes, such as 1 and "yes", would make one labeller wrong on every row."""
    used = {name: np.unique(codes[codes != MISSING]) for name, codes in labellers.items()}
    for name, own in used.items():
        if not len(own):
            raise InputError(f"{listed([name])} has no label in any row. Give columns of labels.")
    for name, own in used.items():
        rest = np.unique(np.concatenate([codes for other, codes in used.items() if other != name]))
        if len(classes) > 2 and not np.isin(own, rest).any():
            raise InputError(
                f"{listed([name])} has the classes {listed(classes[own])}, and the other labels are "
                f"{listed(classes[rest])}. Give the classes the same names in all."
            )
