"""Which of two labellers is better? Spend a person's looks where they disagree.

Where the two agree, they are right or wrong together, so those rows cancel from the difference exactly. Each total is
what the checked rows show, plus each stratum's mean for its unchecked rows (Cochran, 1977, chapter 5).

The intervals come from the Pólya posterior of the unchecked rows (Ghosh and Meeden, 1997). In half of the draws, each
end adds a pseudo-observation that is as bad, or as good, as a row can be. For one share that gives the mid-p interval
(Lancaster, 1961), which holds also when every checked row has the same outcome.
"""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice, listed
from demur._core.labels import MISSING, UNSURE, codes_of, encode_labels, index_notices, per_row
from demur._core.notebook import fragment
from demur._core.on_dask import is_dask
from demur._core.rows import as_seed, hashed_uniform
from demur._core.text import name_of, percent
from demur._core.validation import check_confidence, check_count
from demur.noise.check.plan_answers import answers_in_order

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


_LINE_WIDTH = 100


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LabellerComparison:
    """Two labellers' accuracies on the rows of one table. `ComparisonPlan.resolve` returns it.

    Attributes
    ----------
    a, b : named tuple of value, low and high
        The share of the rows that each labels rightly, and its interval. A row that it left empty counts against it.
    difference : named tuple of value, low and high
        The accuracy of `a` less that of `b`.
    names : tuple of str
        What the two are called: the names of their columns, or "A" and "B".
    rows : int
        The rows that at least one of them labelled. The shares are of these.
    disagreements : int
        The rows that they label differently.
    checked, checked_disagreements : int
        How many of each have an answer.
    confidence : float
        The level of the intervals.
    warnings : list of Notice
        What else to know before acting on the figures.

    Examples
    --------
    >>> import demur
    >>> plan = demur.plan_comparison(["x", "y", "y", "y"], ["x", "y", "x", "x"])
    >>> compared = plan.resolve({0: "x", 1: "x", 2: "y", 3: "y"})
    >>> compared.a.value, compared.b.value, compared.better
    (0.75, 0.25, 'A')
    """

    a: Figure
    b: Figure
    difference: Figure
    names: tuple[str, str]
    rows: int
    disagreements: int
    checked: int
    checked_disagreements: int
    confidence: float
    warnings: Sequence[Notice]

    @property
    def better(self) -> str | None:
        """The name of the more accurate one, or None if the interval of the difference holds 0."""
        if self.difference.low > 0:
            return self.names[0]
        return self.names[1] if self.difference.high < 0 else None

    def __repr__(self) -> str:
        table = accuracy_table(self).reset_index().to_string(index=False)
        warnings = [f"Warning ({notice.code}): {notice.message}" for notice in self.warnings]
        notes = [textwrap.fill(note, _LINE_WIDTH) for note in [footing(self), *warnings]]
        return "\n\n".join([textwrap.fill(verdict(self), _LINE_WIDTH), table, *notes])

    def _repr_html_(self) -> str:
        return fragment(verdict(self), [accuracy_table(self)], footing(self), self.warnings)


def verdict(compared: LabellerComparison) -> str:
    a, b = map(name_of, compared.names)
    value, low, high = compared.difference
    if compared.disagreements == 0:
        return f"{a} and {b} give every row the same label."
    if low == high == 0:
        return f"{a} and {b} are right on equally many rows."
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


def accuracy_table(compared: LabellerComparison) -> pd.DataFrame:
    figures = (compared.a, compared.b)
    columns: dict[str, Any] = {
        "accuracy": [percent(figure.value) for figure in figures],
        "interval": [f"{percent(figure.low)} to {percent(figure.high)}" for figure in figures],
    }
    return pd.DataFrame(columns, index=pd.Index(list(map(name_of, compared.names)), name="labeller"))


def footing(compared: LabellerComparison) -> str:
    agreements = compared.rows - compared.disagreements
    checked_agreements = compared.checked - compared.checked_disagreements
    return (
        f"The difference rests on {compared.checked_disagreements:,} of the {compared.disagreements:,} rows where they "
        f"disagree. Each accuracy also rests on {checked_agreements:,} of the {agreements:,} where they agree, and "
        "are right or wrong together. The figures are for these rows, and assume only that the answers are right."
    )


# One look in this many goes to a row where the two agree. Such looks say nothing of the difference, and widen its
# interval by 7%, but without them neither accuracy could be measured.
_LOOKS_PER_AGREEMENT = 8
_UNNAMED = ("A", "B")


def plan_comparison(
    a: Any, b: Any, *, size: int = 150, given: Any = None, confidence: float = 0.95, random_state: Any = 0
) -> "ComparisonPlan":
    """Choose the rows that show, with the fewest looks, which of two labellers or models is more accurate.

    Seven looks in eight go to rows where the two disagree, since only those bear on the difference. The rest measure
    how often both are wrong together. No features and no audit are needed.

    Parameters
    ----------
    a, b : array-like of shape (rows,)
        The classes by two prompts, vendors, rules or models. A row that one of them leaves empty counts against it,
        and one that both leave empty is left out.
    size : int, default 150
        The number of looks.
    given : array-like of shape (rows,), optional
        A third opinion, such as a test set's own labels. It may be wrong. The better it is, the narrower the intervals.
    confidence : float, default 0.95
        The level of the intervals.
    random_state : int, RandomState, Generator or None, default 0
        The same whole number gives the same rows again, so a plan need not be kept while the checker works.

    Returns
    -------
    ComparisonPlan
        Have a person answer its `rows` in order, without seeing `a` or `b`, and pass the answers to `resolve`.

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
        raise InputError("plan_comparison works in memory. Compute the two columns first.")
    columns = {"a": per_row("a", a)}
    rows = len(columns["a"])
    columns["b"] = per_row("b", b, rows)
    if given is not None:
        columns["given"] = per_row("given", given, rows)
    classes, _ = encode_labels(np.concatenate([values.astype(object) for values in columns.values()]))
    codes = {name: codes_of(name, values, classes) for name, values in columns.items()}
    names = _names(a, b)
    _check_shared_classes(codes["a"], codes["b"], classes, names)
    return ComparisonPlan(
        classes=classes,
        _a=codes["a"],
        _b=codes["b"],
        _given=codes.get("given"),
        _names=names,
        _size=check_count("size", size),
        _confidence=check_confidence(confidence),
        _seed=as_seed(random_state),
        _notices=tuple(index_notices({"a": a, "b": b, "given": given})),
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ComparisonPlan:
    """The rows for a person to check, to compare two labellers. `demur.plan_comparison` returns it.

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
    _a: np.ndarray
    _b: np.ndarray
    _given: np.ndarray | None
    _names: tuple[str, str]
    _size: int
    _confidence: float
    _seed: int
    _notices: tuple[Notice, ...]

    @property
    def rows(self) -> np.ndarray:
        """Positions of the rows to check, in order. Any first part of them is a fair sample, so a checker may stop."""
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
            "other" for one that neither labeller uses, "?" if the checker cannot decide, or None if not checked yet.

        Returns
        -------
        LabellerComparison
            Each one's accuracy and the difference, with intervals.
        """
        in_order = answers_in_order(true_labels, rows=self.rows, classes=self.classes)
        reached = in_order[: np.flatnonzero(in_order != MISSING)[-1] + 1]
        answers = np.full(len(self._a), MISSING)
        answers[self.rows[: len(reached)]] = np.where(reached == MISSING, UNSURE, reached)

        counted = self._is_labelled
        survey = LabellerSurvey(
            a=self._a[counted],
            b=self._b[counted],
            kinds=self._kinds()[counted],
            answers=answers[counted],
            confidence=self._confidence,
            seed=self._seed,
        )
        skipped = int(np.count_nonzero(reached == MISSING))
        notices = [*self._notices, *self._gap_notices(), *_skipped_notices(skipped)]
        for notice in notices:
            notice.warn()
        differ = self._a != self._b
        return LabellerComparison(
            a=survey.accuracy(survey.a),
            b=survey.accuracy(survey.b),
            difference=survey.difference(),
            names=self._names,
            rows=int(counted.sum()),
            disagreements=int(differ.sum()),
            checked=len(reached),
            checked_disagreements=int(np.count_nonzero(answers[differ] != MISSING)),
            confidence=self._confidence,
            warnings=notices,
        )

    def __repr__(self) -> str:
        return f"ComparisonPlan({len(self.rows):,} of {len(self._a):,} rows)"

    @property
    def _is_labelled(self) -> np.ndarray:
        return (self._a != MISSING) | (self._b != MISSING)

    @cached_property
    def _order(self) -> np.ndarray:
        """All rows. Disagreements and agreements are each shuffled, and take turns until one kind runs out.

        Agreements never get more than their share of the table.
        """
        shuffled = np.argsort(hashed_uniform(np.arange(len(self._a)), self._seed))
        shuffled = shuffled[self._is_labelled[shuffled]]
        agree = (self._a == self._b)[shuffled]
        agreement_share = min(1 / _LOOKS_PER_AGREEMENT, agree.mean())
        turn = np.where(agree, agree.cumsum(), (~agree).cumsum()) - 0.5
        times = turn / np.where(agree, agreement_share, 1 - agreement_share)
        return shuffled[np.argsort(times, kind="stable")]

    def _kinds(self) -> np.ndarray:
        """Whose side the third opinion takes, or without one the pair of labels."""
        if self._given is None:
            return (self._a + 1) * (len(self.classes) + 1) + self._b + 1
        return (self._given == self._a) + 2 * (self._given == self._b)

    def _gap_notices(self) -> Iterator[Notice]:
        for name, codes in zip(self._names, (self._a, self._b), strict=True):
            gaps = np.count_nonzero(codes[self._is_labelled] == MISSING)
            if gaps:
                yield Notice(
                    "labeller_gaps",
                    f"{listed([name])} has no label in {gaps:,} of the rows, and those count against it. To compare "
                    "the two only where both answer, leave those rows out first.",
                )


def _names(a: Any, b: Any) -> tuple[str, str]:
    is_named = all(isinstance(column, pd.Series) and isinstance(column.name, str) for column in (a, b))
    return (a.name, b.name) if is_named and a.name != b.name else _UNNAMED


def _check_shared_classes(a: np.ndarray, b: np.ndarray, classes: np.ndarray, names: tuple[str, str]) -> None:
    """Two ways to write the same classes, such as 1 and "yes", would make one labeller wrong on every row."""
    used = [classes[np.unique(codes[codes != MISSING])] for codes in (a, b)]
    for name, own in zip(names, used, strict=True):
        if not len(own):
            raise InputError(f"{listed([name])} has no label in any row. Give two columns of labels.")
    if len(classes) > 2 and not np.isin(used[0], used[1]).any():
        raise InputError(
            f"{listed(names[:1])} has the classes {listed(used[0])}, and {listed(names[1:])} has {listed(used[1])}. "
            "Give the classes the same names in both."
        )


def _skipped_notices(skipped: int) -> list[Notice]:
    if not skipped:
        return []
    message = (
        f"Of the rows before the last answer, {skipped:,} have none. They may have been passed over for being hard, so "
        "they count as ?, which widens the intervals. Answer them to narrow those."
    )
    return [Notice("check_out_of_order", message)]
