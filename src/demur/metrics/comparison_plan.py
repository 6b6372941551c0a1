"""Which of two labellers is better? Spend a person's looks where they disagree."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice, listed
from demur._core.labels import MISSING, UNSURE, codes_of, encode_labels, index_notices, per_row
from demur._core.on_dask import is_dask
from demur._core.sampling import as_seed, hashed_uniform
from demur._core.validation import check_confidence, check_count
from demur.metrics.labeller_comparison import LabellerComparison
from demur.metrics.labeller_survey import LabellerSurvey
from demur.noise.check.plan_answers import answers_in_order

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
