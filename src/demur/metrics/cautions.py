"""Signs that a correction cannot be trusted: values out of range, overlap, copied labels, and rates that do not fit.

If the rates are right, no set of rows holds fewer than none of a class, or more than all of its rows. Each set gets a
one-sided test of that, with a Bonferroni correction for the number of sets. Rates that are too low pass every test.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtrc, ndtri

from demur._core.errors import InputError, Notice, listed
from demur._core.rows import Block, Rows
from demur.metrics.confusion import divide, hits
from demur.metrics.curves import Ranked
from demur.metrics.results import COPIED, Comparison, Evaluation, Judged, Measure
from demur.metrics.study import is_counted
from demur.metrics.truth import ByCheck, ByRates, Noise, Truth
from demur.noise.estimate import NoiseEstimate
from demur.survey.beliefs import relabelled

Result = TypeVar("Result", bound=Judged)

_WELL_OUTSIDE = 0.05  # a value further outside 0..1 gets a warning, even if chance explains it
_VISIBLY_OUTSIDE = 0.001  # values are printed to three decimals

SCORES_REVERSED = Notice(
    "scores_reversed",
    "The scores rank worse than chance. Check that they belong to the positive class, or that their columns follow "
    "the sorted classes.",
)

_LEFT_UNCORRECTED = Notice(
    "uncorrected_class",
    "Since the classes overlap, the errors to expect are left uncorrected, and their intervals run from no wrong "
    "labels to as many as were estimated. A spot check would narrow them.",
)

_SIGNIFICANCE = 0.001  # of each family of tests; low, because the warning says not to rely on any figure
_TOLERATED_BIAS = 0.005  # as a share of a set's rows, because no stated rate is exact
_CUTS = 16  # of a ranking into a top and a bottom; nested sets are alike, so more would add little but tests

# On fewer rows, or with fewer outside the largest class, a merely good model is often right on all.
_LEAST_ROWS = 100
_LEAST_MINORITY_ROWS = 10
# The share of rows on which predictions may differ from the labels, and still count as all but the same.
_MOST_DIFFERING = 0.005
_MOST_DIFFERING_IF_TRUSTED = 0.001  # labels said to be right leave more room for an excellent model
_MOST_DIFFERING_IF_NOISY = 0.02  # where even a perfect model would differ on several times as many
_TIMES_AS_MANY = 4
# Cohen's kappa. Always answering with a very common class also differs on few rows, but has a kappa of 0.
_LEAST_KAPPA = 0.9

# Predictions hold the answers if they make less than this part of the unchecked changes that the checked ones promise.
_LEAST_PART_OF_PROMISED = 0.25


def range_notices(values: Mapping[str, ArrayLike], *, misfit: bool) -> list[Notice]:
    """The warning, if one is due. `values` are unclipped measures that belong between 0 and 1."""
    defined = [(name, value) for name, each in values.items() for value in np.ravel(each) if not np.isnan(value)]
    name, value = max(defined, key=lambda pair: abs(pair[1] - 0.5), default=("", 0.5))
    outside = abs(value - 0.5) - 0.5
    landed = f"The corrected {name} comes to {value:.3f}, outside its range. " if outside > _VISIBLY_OUTSIDE else ""
    if misfit:
        message = (
            f"{landed}The noise model does not fit: the model agrees with the labels more than these flip rates "
            "allow. The rates are too high, the model was trained on these rows, or it has learned the labels' "
            "mistakes. Do not rely on these figures; check a sample of these rows by hand."
        )
        return [Notice("noise_misfit", message)]
    if outside > _WELL_OUTSIDE:
        advice = "Either the noise model does not fit, or there are too few rows or checked rows to say much."
        return [Notice("noise_misfit", landed + advice)]
    return []


def undefined_notice(name: str, classes: np.ndarray) -> Notice:
    cause = {
        "precision": "the model never answers with that class",
        "ranking": "it needs rows of that class and of another",
    }.get(name, "no answered row is of that class")
    return Notice("undefined_measure", f"The {name} of {listed(classes)} is undefined: {cause}. Disregard its value.")


def allowing_for_overlap(evaluate_under: Callable[[Noise], Evaluation], noise: Noise) -> Evaluation:
    """`evaluate_under(noise)`. Where classes overlap, it stays uncorrected even if mistakes are declared random."""
    if not isinstance(noise, NoiseEstimate) or not noise.random_mistakes or not noise._classes_overlap:
        return evaluate_under(noise)
    judged = evaluate_under(replace(noise, random_mistakes=False))
    return replace(judged, random_mistakes=True, warnings=[*judged.warnings, _LEFT_UNCORRECTED])


def spanning(leading: Result, other: Result) -> Result:
    """The leading result, with intervals that also hold those of the other."""
    if isinstance(leading, Comparison) and isinstance(other, Comparison):
        leading = replace(leading, a=_spanning(leading.a, other.a), b=_spanning(leading.b, other.b))
    if isinstance(leading, Evaluation) and isinstance(other, Evaluation):
        bands = {label: band.copy() for label, band in leading.roc_bands.items()}
        for label, band in bands.items():
            band["low"] = np.fmin(band["low"], other.roc_bands[label]["low"])
            band["high"] = np.fmax(band["high"], other.roc_bands[label]["high"])
        leading = replace(leading, roc_bands=bands)
    by_class = {label: _spanning(each, other.by_class[label]) for label, each in leading.by_class.items()}
    return replace(leading, measures=_spanning(leading.measures, other.measures), by_class=by_class)


def _spanning(plain: Mapping[str, Measure], corrected: Mapping[str, Measure]) -> dict[str, Measure]:
    """The plain values, with intervals that hold both."""
    return {
        name: replace(
            measure,
            low=float(np.fmin(measure.low, corrected[name].low)),
            high=float(np.fmax(measure.high, corrected[name].high)),
        )
        for name, measure in plain.items()
    }


@dataclass(frozen=True, eq=False, kw_only=True)
class _RowError:
    """For each class, how far a row's estimated membership can stray if the rates are right.

    A set's count of a class is lowest when all its rows are of other classes, and highest when all are of that class.
    """

    variance_if_other: np.ndarray
    variance_if_own: np.ndarray
    bias_if_other: np.ndarray  # downward
    bias_if_own: np.ndarray  # upward
    largest: np.ndarray  # the most that one row can count, in either direction

    @classmethod
    def of(cls, truth: ByRates) -> Self:
        identity = np.eye(len(truth.inverse))
        off_diagonal = 1 - identity
        # Both are by the row's true class, and the class that is counted.
        variance = np.maximum(truth.flip_matrix @ truth.inverse**2 - identity, 0)
        bias = _at_lowest_rates(truth) @ truth.inverse - identity
        return cls(
            variance_if_other=(variance * off_diagonal).max(axis=0),
            variance_if_own=np.diag(variance),
            bias_if_other=_TOLERATED_BIAS + np.maximum(-(bias * off_diagonal).min(axis=0), 0),
            bias_if_own=_TOLERATED_BIAS + np.maximum(np.diag(bias), 0),
            largest=np.abs(truth.inverse).max(axis=0),
        )


@dataclass(frozen=True, eq=False)
class MisfitTest:
    """Each method says whether some corrected counts refute the rates. Where no rates are used, none does."""

    truth: Truth
    row_weight: float  # the weight of one independent row

    def rejects_table(self, table: np.ndarray) -> bool:
        """The sets are the rows that got each action, and all rows."""
        error = self._row_error
        if error is None:
            return False
        by_action = np.maximum(table.sum(axis=0), 0)
        counts = np.column_stack([table, table.sum(axis=1)])
        sizes = np.append(by_action, by_action.sum())
        if self._out_of_bounds(error, counts, sizes, k=np.arange(len(table))[:, None], tests=counts.size):
            return True
        # With many classes, each can stay within chance while the accuracy does not.
        answers = by_action[:-1]
        excess = (hits(table) - answers * (1 + error.bias_if_own)).sum()
        return self._significant(excess, variance=answers @ error.variance_if_own, largest=error.largest.max(), tests=1)

    def rejects_ranking(self, ranked: Ranked, k: int) -> bool:
        """The sets are the rows above, and those below, each of a few cuts through the ranking for class k."""
        error = self._row_error
        if error is None:
            return False
        bins = ranked.merged(_CUTS)
        counts = _sums_from_both_ends(bins.positives)
        sizes = _sums_from_both_ends(bins.rows)
        classes = len(error.largest)
        return self._out_of_bounds(error, counts, sizes, k=k, tests=classes * counts.size)

    def rejects_answers(self, ranked: Ranked) -> bool:
        """The sets are the surest answers, down to each of a few cuts. The positives are right answers of any class."""
        error = self._row_error
        if error is None:
            return False
        bins = ranked.merged(_CUTS)
        sizes = bins.rows.cumsum()
        excess = bins.positives.cumsum() - sizes * (1 + error.bias_if_own.max())
        variance = sizes * error.variance_if_own.max()
        return self._significant(excess, variance=variance, largest=error.largest.max(), tests=_CUTS)

    @cached_property
    def _row_error(self) -> _RowError | None:
        if isinstance(self.truth, ByRates) and self.truth.basis != "given-labels":
            return _RowError.of(self.truth)
        return None

    def _out_of_bounds(
        self, error: _RowError, counts: np.ndarray, sizes: np.ndarray, *, k: np.ndarray | int, tests: int
    ) -> bool:
        """Whether any count of class k is clearly below 0, or clearly above the size of its set."""
        shortfall = -counts - sizes * error.bias_if_other[k]
        if self._significant(
            shortfall, variance=sizes * error.variance_if_other[k], largest=error.largest[k], tests=tests
        ):
            return True
        surplus = counts - sizes - sizes * error.bias_if_own[k]
        return self._significant(
            surplus, variance=sizes * error.variance_if_own[k], largest=error.largest[k], tests=tests
        )

    def _significant(self, excess: np.ndarray, *, variance: np.ndarray, largest: np.ndarray, tests: int) -> bool:
        z = -ndtri(_SIGNIFICANCE / tests)
        normal_term = z * np.sqrt(variance * self.row_weight)
        # A sum that hangs on a few wrong labels is skewed. This bounds the next term of its Cornish-Fisher expansion.
        skew_term = z**2 / 6 * largest * self.row_weight
        return bool((excess > normal_term + skew_term).any())


def _sums_from_both_ends(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values.cumsum(), values[::-1].cumsum()])


def _at_lowest_rates(truth: ByRates) -> np.ndarray:
    """The flip matrix with each estimated rate at the low end of its interval."""
    if truth.estimate is None:
        return truth.flip_matrix
    identity = np.eye(len(truth.flip_matrix))
    shrinkage = divide(truth.estimate.flip_rates_interval[:, 0], truth.estimate.flip_rates, empty=0)
    return identity + (truth.flip_matrix - identity) * shrinkage[:, None]


def copy_notices(rows: Rows, predicted: Callable[[Block], np.ndarray], truth: Truth, *, whose: str) -> list[Notice]:
    """The warning, if one is due. A spot check of these rows can judge the labels too, but not its own answers."""
    if isinstance(truth, ByCheck):
        _refuse_answers(rows, predicted, truth, whose)
        return []
    classes = truth.classes

    def count(block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        counts = is_counted(block)
        given = block.given[counts]
        answers = predicted(block)[counts]
        by_label = np.bincount(given, minlength=classes)
        by_answer = np.bincount(answers[answers >= 0], minlength=classes)
        return by_label, by_answer, np.sum(answers != given)

    by_label, by_answer, differing = rows.total(count)
    total = int(by_label.sum())
    if total < _LEAST_ROWS or total - by_label.max() < _LEAST_MINORITY_ROWS:
        return []
    label_shares = by_label / total
    differing_by_chance = 1 - label_shares @ by_answer / total
    kappa = 1 - differing / total / differing_by_chance
    if differing / total > _most_differing(truth, label_shares) or kappa < _LEAST_KAPPA:
        return []
    extent = f"all but {differing:,} of the {total:,} rows" if differing else f"all {total:,} rows"
    message = (
        f"{whose} equal the given labels on {extent}. They may be a copy of the label column, come from whatever "
        "made the labels, or come from a model trained on these rows: the figures then say nothing of how good they "
        "are. Or the model is excellent and the labels are right. A spot check of these rows tells which."
    )
    return [Notice(COPIED, message)]


def _refuse_answers(rows: Rows, predicted: Callable[[Block], np.ndarray], truth: ByCheck, whose: str) -> None:
    """Refuse predictions that mend the drawn rows and hardly any others, as a review's own labels do.

    What they mend is taken to be the given labels, and then the review's guesses. Of the changes that a model makes
    without the answers, the draw meets only its share.
    """
    survey = truth.survey
    beliefs = survey.beliefs
    guesses = relabelled(survey.checked, survey.sample.held_out, beliefs.lead)

    def count(block: Block) -> np.ndarray:
        block = block.labelled
        answers, codes = beliefs.answers_of(block), predicted(block)
        is_checked, index = survey.lookup(block)
        stands_for = np.zeros(len(block))
        stands_for[is_checked] = survey.sample.design_weights[index]
        guessed = beliefs.outcomes(block)
        guessed[is_checked] = guesses[index]
        changes = np.array([codes != block.given, codes != guessed])
        mends = changes & (codes == answers) & (stands_for > 1)
        return np.array([mends.sum(axis=1), mends @ stands_for, (changes & (answers < 0)).sum(axis=1)])

    for drawn, promised, unchecked in rows.total(count).T:
        is_short = unchecked < _LEAST_PART_OF_PROMISED * (promised - drawn)
        if is_short and bdtrc(drawn - 1, int(drawn + unchecked), drawn / promised) < _SIGNIFICANCE:
            raise InputError(
                f"{whose} hold the checked answers, as a review's own labels do, so those answers cannot judge them. "
                "The review itself says how many of its labels are still wrong. Judge a model on rows that it has "
                "not learned from."
            )


def _most_differing(truth: Truth, label_shares: np.ndarray) -> float:
    if truth.basis == "given-labels" or isinstance(truth, ByCheck):
        return _MOST_DIFFERING_IF_TRUSTED
    true_shares = np.maximum(label_shares @ truth.inverse, 0)
    wrong_share = true_shares @ (1 - np.diag(truth.flip_matrix)) / true_shares.sum()
    return float(np.clip(wrong_share / _TIMES_AS_MANY, _MOST_DIFFERING, _MOST_DIFFERING_IF_NOISY))
