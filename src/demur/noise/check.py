"""An estimate after a check: its figures, what the check was large enough to tell, and the rows that it flags."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from demur._core.errors import Notice, listed
from demur._core.rows import Block, Rows
from demur.noise.model import Rates, independence_notices
from demur.survey.looks import skipped_notices
from demur.survey.totals import TINY, CrossTable, Survey, Total

if TYPE_CHECKING:
    from demur.noise.estimate import NoiseEstimate

# A row that is more likely wrong than right is always flagged. Real mistakes sit on hard items, where few rows pass one
# half, so the threshold may fall, but not so far that a flagged row is right more than three times in four.
_HIGHEST_FLAG_THRESHOLD = 0.5
_LOWEST_FLAG_THRESHOLD = 0.25
_THRESHOLD_STEPS = 200  # it is read from a histogram, which can be summed over blocks


# Among many classes some pair of intervals would part by chance. So each doubling of the classes beyond two asks for
# a wider gap between them, by this share of the checked interval's width.
_GAP_PER_DOUBLING = 0.05

_ROUNDING = 1e-9  # keeps a whole number of rows from being rounded up to the next


_WIDE = 0.25  # an interval for a rate that says little
_NEXT_TO_NOTHING = 0.1  # of the interval's high end

# A check bears out a labels-alone figure if it rules out twice that figure. These bound the margin, so that a rate
# near 0 can be borne out at all, and a high one is not borne out by a check that allows almost anything.
_LEAST_MARGIN = 0.02
_LARGEST_MARGIN = 0.15


@dataclass(frozen=True, eq=False, kw_only=True)
class CheckSummary:
    """What a spot check found, as `NoiseEstimate.check` gives it.

    The counts describe the sample, which favours doubtful rows and rare labels. For the share of the table that is
    wrong, read the estimate's `wrong_share`, and not `rows_wrong / rows_checked`.

    Attributes
    ----------
    rows_checked : int
        The rows that have an answer, "?" included.
    rows_wrong : int
        Those whose answers come to another class than the given label, or to "other". A label that stands against a
        likely slip does not count.
    rows_unsure : int
        Those whose answer is "?".
    agrees : bool
        Whether the check is consistent with the labels-alone estimate, and so with flip rates that are constant
        within a class. A small check agrees with almost anything.
    rows_to_halve : int
        About how many more checked rows would halve the width of the wrong share's interval.

    Examples
    --------
    >>> import numpy as np
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> true = (rng.random(1000) < 0.3).astype(int)
    >>> given = np.where(rng.random(1000) < 0.1, 1 - true, true)
    >>> scores = 0.1 + 0.8 * true + rng.uniform(-0.05, 0.05, 1000)
    >>> plan = demur.estimate_noise_from_scores(scores, given, random_state=0).plan_check(100, random_state=0)
    >>> check = plan.resolve(true[plan.rows]).check
    >>> check.rows_checked, check.rows_unsure, check.agrees, check.rows_to_halve
    (100, 0, True, 208)
    """

    rows_checked: int
    rows_wrong: int
    rows_unsure: int
    agrees: bool
    rows_to_halve: int
    _survey: Survey = field(repr=False)
    _rates: Rates = field(repr=False)
    # For each checked row, how many unchecked rows its residual stands for in any total, after post-stratification.
    _residual_weights: np.ndarray = field(repr=False)
    _flag_above: float = field(repr=False)  # a row is flagged if its chance of being wrong is higher
    _notices: tuple[Notice, ...] = field(repr=False)


def check_of(
    found: NoiseEstimate, survey: Survey, *, is_seen: np.ndarray, draws: int, skipped: int, is_measuring: bool
) -> CheckSummary:
    """What a survey of the estimate's rows shows.

    `is_seen` marks the checked rows that are not just copies of others. Of those, `draws` were drawn at random, and
    `skipped` of these were passed over. One that `is_measuring` gives the true shares their narrowest intervals.
    """
    table = by_label(found, survey, found._rows)
    rates = rates_of(table, found)
    if is_measuring:
        shares = [table.mean(values) for values in np.eye(len(table.totals))[:-1]]
        rates = replace(rates, true_prior_interval=np.array([one.interval(found.confidence).ends for one in shares]))
    notices = skipped_notices(skipped)
    answers = survey.beliefs.answers_of(survey.checked)[is_seen]  # a row that was passed over has none
    rows_wrong = int(np.count_nonzero((answers >= 0) & (answers != survey.checked.given[is_seen])))
    labels = dict(zip(survey.checked.position.tolist(), survey.checked.given.tolist(), strict=True))
    is_doubted = any(
        0 <= one.code != given for row, given in labels.items() for one in found._looks.standing.get(row, ())
    )
    # What votes leave in doubt is a guess at shared mistakes, which a check that confirms them all does not contradict.
    conflict = _conflict(found, rates) if is_doubted or not found._has_votes else ""
    if conflict:
        cause = "are not those that votes show" if found._has_votes else "do not follow constant rates per class"
        advice = f"The mistakes here {cause}, so rely on the checked figures alone."
        notices.append(Notice("check_disagrees", f"{conflict} {advice}"))
    check = CheckSummary(
        rows_checked=len(answers),
        rows_wrong=rows_wrong,
        rows_unsure=int(np.count_nonzero(answers < 0)),
        agrees=not conflict,
        rows_to_halve=rows_to_halve(draws, population=int(found.label_counts[~found.trusted].sum())),
        _survey=survey,
        _rates=rates,
        _residual_weights=table.residual_weights / np.maximum(survey.checked.weight, TINY),
        _flag_above=_flag_threshold(found, survey),
        _notices=(),
    )
    notices += independence_notices(found.classes, rates.flip_matrix, measured=flip_rates_measured(check))
    return replace(check, _notices=tuple(notices))


def by_label(found: NoiseEstimate, survey: Survey, rows: Rows) -> CrossTable:
    """True class against given label."""
    return survey.cross(rows, lambda block: block.given, width=len(found.classes), seed=found._seed)


def rates_of(table: CrossTable, found: NoiseEstimate) -> Rates:
    """The joint distribution of true class and given label, and an interval for each figure."""
    weight = table.totals.sum()
    classes = len(found.classes)
    flip_rates = np.empty((classes, 2))
    contamination = np.empty((classes, 2))
    true_prior = np.empty((classes, 2))
    for k in range(classes):
        right, flipped = table.split(k)
        if np.delete(found.trusted, k).all():  # no other label can hide a row of this class
            flipped = Total(0.0, np.zeros_like(flipped.ends))
        flip_rates[k] = flipped.beside(right).interval(found.confidence).ends
        # The label's own total is known, so its contamination is lowest where its right rows are most.
        contamination[k] = 1 - right.over(table.totals[:, k].sum()).interval(found.confidence).ends[::-1]
        true_prior[k] = right.plus(flipped).over(weight).interval(found.confidence).ends
    wrong = table.total(~np.eye(classes + 1, classes, dtype=bool))
    return Rates(
        joint=table.totals / weight,
        flip_rates_interval=flip_rates,
        flip_rates_upper=flip_rates[:, 1],
        contamination_interval=contamination,
        true_prior_interval=true_prior,
        wrong_share_interval=wrong.over(weight).interval(found.confidence).ends,
    )


def flip_rates_measured(check: CheckSummary) -> np.ndarray:
    """For each true class, whether the check measured its flip rate."""
    rates = check._rates
    true_classes, _ = _mistakes(check)
    return _measured(1 - np.diag(rates.flip_matrix), rates.flip_rates_interval, mistakes=true_classes)


def contamination_measured(check: CheckSummary) -> np.ndarray:
    """For each given label, whether the check measured its contamination."""
    rates = check._rates
    _, given_labels = _mistakes(check)
    return _measured(1 - np.diag(rates.contamination_matrix), rates.contamination_interval, mistakes=given_labels)


def bears_out(check: CheckSummary, alone: Rates) -> bool:
    """Whether the check puts the wrong share and every flip rate near the labels-alone figure.

    This is a test of equivalence. That two intervals meet shows nothing if either of them is wide.
    """
    values = np.append(1 - np.diag(alone.flip_matrix), alone.wrong_share)
    intervals = np.vstack([check._rates.flip_rates_interval, check._rates.wrong_share_interval])
    margins = np.clip(values, _LEAST_MARGIN, _LARGEST_MARGIN)
    return bool(np.all(np.abs(intervals - values[:, None]) <= margins[:, None]))


def _mistakes(check: CheckSummary) -> tuple[np.ndarray, np.ndarray]:
    """The answers and the given labels of the rows that were found wrong."""
    answers = check._survey.beliefs.answers_of(check._survey.checked)
    given = check._survey.checked.given
    is_wrong = (answers >= 0) & (answers != given)
    return answers[is_wrong], given[is_wrong]


def _measured(values: np.ndarray, intervals: np.ndarray, *, mistakes: np.ndarray) -> np.ndarray:
    """A wide interval leaves a rate unknown if the check met no such mistake, or if its estimate would pass for 0.

    `mistakes` has the class code of each mistake that it met.
    """
    low, high = intervals.T
    met_none = ~np.isin(np.arange(len(values)), mistakes)
    passes_for_zero = values < _NEXT_TO_NOTHING * high
    return ~((high - low > _WIDE) & (met_none | passes_for_zero))


def rows_to_halve(checked: int, *, population: int) -> int:
    """With n of N rows checked, the variance goes as 1/n - 1/N. It has to fall to a quarter."""
    needed = 1 / (0.25 / checked + 0.75 / population)
    return int(np.ceil(needed - _ROUNDING)) - checked


def _flag_threshold(found: NoiseEstimate, survey: Survey) -> float:
    """The chance of being wrong above which most nearly as many rows lie as are thought wrong, within its bounds."""

    def count(block: Block) -> tuple[float, np.ndarray]:
        block = block.labelled
        chance = 1 - survey.beliefs.posterior(block)[np.arange(len(block)), block.given]
        steps = (_THRESHOLD_STEPS * chance).astype(int)
        return chance.sum(), np.bincount(steps, minlength=_THRESHOLD_STEPS + 1)

    expected_wrong, histogram = found._rows.total(count)
    rows_above = histogram[::-1].cumsum()[::-1]
    threshold = np.argmin(np.abs(rows_above - expected_wrong)[::-1])  # counted from the top, so that a tie flags fewest
    return float(np.clip(1 - threshold / _THRESHOLD_STEPS, _LOWEST_FLAG_THRESHOLD, _HIGHEST_FLAG_THRESHOLD))


def _conflict(found: NoiseEstimate, checked: Rates) -> str:
    """A sentence on where the two estimates' intervals fail to meet, if they do."""
    alone = found._labels_alone
    source = "the votes alone" if found._has_votes else "the labels alone"
    if _gap(alone.wrong_share_interval, checked.wrong_share_interval) > 0:
        return f"The check finds {checked.wrong_share:.1%} of labels wrong; {source} said {alone.wrong_share:.1%}."
    doublings = np.log2(len(found.classes) / 2)
    widths = np.diff(checked.flip_rates_interval).ravel()
    apart = _gap(alone.flip_rates_interval, checked.flip_rates_interval) > _GAP_PER_DOUBLING * doublings * widths
    if apart.any():
        return f"The check and {source} give different flip rates for {listed(found.classes[apart])}."
    return ""


def _gap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distance between intervals, which is negative where they overlap."""
    return np.maximum(first[..., 0] - second[..., 1], second[..., 0] - first[..., 1])
