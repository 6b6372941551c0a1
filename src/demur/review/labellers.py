"""Which of two labellers is better? Spend a person's looks where they disagree.

Where the two agree, they are right or wrong together, so those rows cancel from the difference exactly. The two parts
are sampled at different rates, and the survey estimator gives each accuracy and their difference.

A checker's slips lower both accuracies and shrink the difference. One look at each row cannot measure them, so who is
right is imputed (Rubin, 1987) under each of many slip rates from their prior.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice, listed
from demur._core.frames import is_dask
from demur._core.interval import Interval
from demur._core.labels import MISSING, UNSURE, codes_of, encode_labels, index_notices, per_row
from demur._core.rows import as_seed, hashed_uniform
from demur._core.summary import Summarised, Summary
from demur._core.text import name_of, percent
from demur._core.validation import check_confidence, check_count, check_flag
from demur.noise.wording import PLAUSIBLE_SLIPS, TAKEN_AS_RIGHT
from demur.survey.checkers import SHARED_PART, plausible_slips
from demur.survey.looks import answers_in_order, rows_reached, skipped_notices
from demur.survey.totals import TINY, CrossTable, Sample

# One look in this many goes to a row where the two agree. Such looks say nothing of the difference, and widen its
# interval by 7%, but without them neither accuracy could be measured.
_LOOKS_PER_AGREEMENT = 8
_DECIMALS = 10  # so that a tie is exactly 0, and a clean sweep exactly 1
_UNNAMED = ("A", "B")
_ROWS_OF_EVEN_PRIOR = 1e-9  # it counts only in a column with no other checked row
_PRIOR_ROWS = 4.0  # with which the outcomes of one kind of row lean toward those of its whole column
_JEFFREYS = 0.5  # rows of each outcome
_GIBBS_STEPS = 40

# A row's outcome is who is right. Its column is whether the two agree, differ, or only one of them has a label.
_OUTCOMES = _NEITHER, _ONLY_A, _ONLY_B, _BOTH = range(4)
_COLUMNS = _AGREE, _DIFFER, _A_ALONE, _B_ALONE = range(4)
_POSSIBLE = np.array([[1, 1, 1, 1], [0, 1, 1, 0], [0, 1, 0, 1], [1, 0, 0, 0]])
_A_IS_RIGHT = _POSSIBLE * np.isin(_OUTCOMES, [_ONLY_A, _BOTH])[:, None]
_B_IS_RIGHT = _POSSIBLE * np.isin(_OUTCOMES, [_ONLY_B, _BOTH])[:, None]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LabellerComparison(Summarised):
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

    a: Interval
    b: Interval
    difference: Interval
    names: tuple[str, str]
    rows: int
    disagreements: int
    checked: int
    checked_disagreements: int
    confidence: float
    checkers_right: bool
    warnings: Sequence[Notice]

    @property
    def better(self) -> str | None:
        """The name of the more accurate one, or None if the interval of the difference holds 0."""
        if self.difference.low > 0:
            return self.names[0]
        return self.names[1] if self.difference.high < 0 else None

    def _summary(self) -> Summary:
        return Summary(
            headline=verdict(self), tables=[accuracy_table(self)], notes=[footing(self)], warnings=self.warnings
        )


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
        "are right or wrong together. The figures are for these rows, and "
        f"{TAKEN_AS_RIGHT if compared.checkers_right else PLAUSIBLE_SLIPS}."
    )


def plan_comparison(
    a: Any,
    b: Any,
    *,
    size: int = 150,
    given: Any = None,
    checkers_right: bool = False,
    confidence: float = 0.95,
    random_state: Any = 0,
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
    checkers_right : bool, default False
        Whether every answer is right, as an expert's or a simulation's may be. By default the figures allow for slips.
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
        _checkers_right=check_flag("checkers_right", checkers_right),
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
    _checkers_right: bool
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
        reached = in_order[: rows_reached(in_order != MISSING)]
        answers = np.full(len(self._a), MISSING)
        answers[self.rows[: len(reached)]] = np.where(reached == MISSING, UNSURE, reached)

        counted = self._is_labelled
        table = _who_is_right(
            *(values[counted] for values in (self._a, self._b, self._kinds(), answers)),
            choices=None if self._checkers_right else len(self.classes) + int(len(self.classes) in answers),
            seed=self._seed,
        )

        def share(values: np.ndarray) -> Interval:
            interval = table.total(values).over(counted.sum()).interval(self._confidence, least=-1)
            return Interval(*(round(figure, _DECIMALS) + 0.0 for figure in interval))

        skipped = int(np.count_nonzero(reached == MISSING))
        notices = [*self._notices, *self._gap_notices(), *skipped_notices(skipped)]
        for notice in notices:
            notice.warn()
        differ = self._a != self._b
        return LabellerComparison(
            a=share(_A_IS_RIGHT),
            b=share(_B_IS_RIGHT),
            difference=share(_A_IS_RIGHT - _B_IS_RIGHT),
            names=self._names,
            rows=int(counted.sum()),
            disagreements=int(differ.sum()),
            checked=len(reached),
            checked_disagreements=int(np.count_nonzero(answers[differ] != MISSING)),
            confidence=self._confidence,
            checkers_right=self._checkers_right,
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


def _who_is_right(
    a: np.ndarray, b: np.ndarray, kinds: np.ndarray, answers: np.ndarray, *, choices: int | None, seed: int
) -> CrossTable:
    """Each array has a value for each row. The model of a row's outcome is the mean of the others of its kind.

    A checker may slip among so many `choices`, or never if that is None.
    """
    columns = np.select([a == b, b == MISSING, a == MISSING], [_AGREE, _A_ALONE, _B_ALONE], _DIFFER)
    is_checked = answers != MISSING
    outcomes = np.where(answers < 0, UNSURE, _ONLY_A * (a == answers) + _ONLY_B * (b == answers))
    seen = (outcomes[:, None] == np.array(_OUTCOMES)).astype(float)
    imputed = outcomes[None, is_checked]
    hidden_share = 0.0
    if choices is not None and (is_decided := outcomes >= 0).any():
        seen[is_decided], guesses = _despite_slips(outcomes[is_decided], columns[is_decided], choices, seed)
        imputed = imputed.repeat(len(guesses), axis=0)
        imputed[:, is_decided[is_checked]] = guesses
        hidden_share = SHARED_PART * float(np.mean(guesses != outcomes[is_decided]))
    predicted = (_POSSIBLE / _POSSIBLE.sum(axis=0)).T[columns]
    groups = kinds * len(_COLUMNS) + columns
    for level, prior_rows in [(columns, _ROWS_OF_EVEN_PRIOR), (groups, _PRIOR_ROWS)]:
        others = pd.DataFrame(seen).groupby(level).transform("sum").to_numpy() - seen
        predicted = (others + prior_rows * predicted) / (others.sum(axis=1, keepdims=True) + prior_rows)
    # An unchecked row gets the mean prediction of the checked ones of its kind, so that the priors bias nothing.
    of_checked = pd.DataFrame(np.where(is_checked[:, None], predicted, np.nan)).groupby(groups).transform("mean")
    predicted = np.where(is_checked[:, None] | of_checked.isna(), predicted, of_checked)

    part = (columns != _AGREE).astype(int)  # each is sampled at a rate of its own
    checked_in_part = np.bincount(part, is_checked, 2)
    part_weights = np.bincount(part, minlength=2) / np.maximum(checked_in_part, 1)
    part_of_column = (np.array(_COLUMNS) != _AGREE).astype(int)
    expected = predicted[~is_checked].T @ (columns[~is_checked, None] == np.array(_COLUMNS))
    return CrossTable(
        sample=Sample(
            observed=np.where(outcomes[:, None] == UNSURE, predicted, seen)[is_checked],
            imputed=imputed,
            hidden_share=hidden_share,
            held_out=predicted[is_checked],
            weight=np.ones(is_checked.sum()),
            design_weights=part_weights[part[is_checked]],
        ),
        columns=columns[is_checked],
        known=np.zeros_like(expected),
        expected=expected,
        unreached=expected * (checked_in_part == 0)[part_of_column],
        largest_weight=part_weights[part_of_column] * expected.any(axis=0),
        seed=seed,
    )


def _despite_slips(outcomes: np.ndarray, columns: np.ndarray, choices: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """From who is right by the answers: (rows, outcomes) who is in truth, and (imputations, rows) draws of that.

    A slip goes to any other choice, or is lured to one of the two labels. Under each slip rate, Gibbs sampling draws
    the shares of the true outcomes in each column. The arrays' axes are imputation, column, answered and true outcome.
    """
    rng = np.random.default_rng(seed)
    slips, lure = (values[:, None, None, None] for values in plausible_slips(rng))
    is_same = np.eye(len(_OUTCOMES))
    is_label = np.array(_OUTCOMES) != _NEITHER
    ways = np.where(is_label, _POSSIBLE.T, np.maximum(choices - _POSSIBLE[is_label].sum(axis=0), 0)[:, None])
    others = np.maximum(ways[..., None] - is_same, 0)
    destinations = others * (1 - lure) / (choices - 1)
    lured = others * is_label[:, None]
    destinations = destinations + lure * lured / np.maximum(lured.sum(axis=1, keepdims=True), 1)
    destinations /= destinations.sum(axis=2, keepdims=True)
    likelihood = ((1 - slips) * is_same + slips * destinations) * (ways[:, None] > 0)

    counts = np.zeros(ways.shape, dtype=int)
    np.add.at(counts, (columns, outcomes), 1)
    true_counts = np.broadcast_to(counts, (len(slips), *counts.shape))
    for _ in range(_GIBBS_STEPS):
        joint = likelihood * rng.gamma(true_counts + _JEFFREYS)[:, :, None] + TINY
        posterior = joint / joint.sum(axis=3, keepdims=True)
        true_counts = rng.multinomial(counts, posterior).sum(axis=2)
    by_row = posterior[:, columns, outcomes]
    return by_row.mean(axis=0), rng.multinomial(1, by_row).argmax(axis=2)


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
