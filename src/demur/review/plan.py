"""A check of one round: a stratified random sample without replacement (Cochran, 1977, chapter 5), or the user's own.

The strata are the given labels, each split into bands of doubt. Every row has a permanent random number (Ohlsson,
1995), and a stratum gives up its rows in the order of those. So a longer plan begins with the rows of a shorter one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import brentq

from demur._core.errors import InputError, Notice
from demur._core.labels import MISSING
from demur._core.rows import Block, hashed_uniform
from demur._core.validation import check_count
from demur.noise.added_classes import Widening
from demur.noise.calibration import Calibration
from demur.noise.estimate import NoiseEstimate
from demur.review.features import KeepsFeatures
from demur.review.progress import Progress, pool_of
from demur.survey.looks import Ask, Looks, answers_in_order, answers_of, asks_of_sample, rows_reached
from demur.survey.weights import Pool

NO_STRATUM = -1  # for rows with no label or a trusted one, which leave nothing to check

_BAND_EDGES = np.array([0.08, 0.25])  # of the doubt score, which is roughly a row's chance of being wrong
# The relative sampling rate of each band. Doubtful rows vary more, and so get more (Neyman, 1934). Not much more: real
# mistakes also hide among rows that look right, and the fewer of those are drawn, the more each widens the interval.
_BAND_EFFORT = np.array([1.0, 1.15, 1.3])
_LEAST_FOR_BANDS = 9  # a class with fewer rows to check is one stratum, which makes sure that it gets some

# Each class has rates of its own to measure, however rare it is. So it gets at least this part of an even share of the
# check, and at least this many rows if the check is large enough for all to have them.
_LEAST_OF_EVEN_SHARE = 0.4
_LEAST_ROWS_OF_CLASS = 2

_ROUNDING = 1e-9  # sums of rows that differ by less are equal
_END_OF_TIME = 1e15  # by when every stratum has run out; it only brackets a root
_MOST_ROOT_STEPS = 500  # SciPy's default is for narrower brackets

_RAKING_STEPS = 10  # of a user's own sample, to the sizes of the segments and of the labels in turn
_NOT_RANDOM_DEVIATIONS = 4  # a normal sum strays this many standard deviations once in 16,000 samples
_PICKED_EXCESS = 0.1  # in the mean doubt, which rows that were drawn in clusters do not reach either
_NOT_RANDOM_SLACK = 0.5  # half of the most that one row can add, for samples too small to be normal


def _mean_doubt(calibration: Calibration, block: Block) -> np.ndarray:
    """The mean of two chances that the label is wrong: by the labels-alone rates, and by the scores as they are."""
    own = (np.arange(len(block)), block.given)
    return 1 - (calibration.posterior_given_label(block)[own] + block.scores[own]) / 2


# A saved plan names its recipes, and needs them to be extended. Give a changed recipe a new name, and keep the old.
DOUBT_RECIPES: dict[str, Callable[[Calibration, Block], np.ndarray]] = {"mean-of-posterior-and-score": _mean_doubt}
DRAW_RECIPES: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {"splitmix64": hashed_uniform}
_DOUBT_RECIPE = "mean-of-posterior-and-score"
_DRAW_RECIPE = "splitmix64"


@dataclass(frozen=True, eq=False)
class Strata:
    """Rows grouped by given label and by how doubtful they look, and each group's share of the check."""

    calibration: Calibration
    doubt_recipe: str  # a name in DOUBT_RECIPES
    draw_recipe: str  # a name in DRAW_RECIPES
    band_edges: np.ndarray
    index: np.ndarray  # [given label, band] to stratum, or to NO_STRATUM
    sizes: np.ndarray  # the rows in each stratum
    shares: np.ndarray  # of the check, for each stratum

    @classmethod
    def design(cls, found: NoiseEstimate, size: int) -> Self:
        """The strata for a check of `size` rows."""
        shape = (len(found.classes), len(_BAND_EFFORT))
        cells = np.arange(shape[0] * shape[1]).reshape(shape)
        # First each cell of label and band is a stratum of its own, to count its rows.
        unmerged = cls(
            calibration=found._calibration,
            doubt_recipe=_DOUBT_RECIPE,
            draw_recipe=_DRAW_RECIPE,
            band_edges=_BAND_EDGES,
            index=np.where(found.trusted[:, None], NO_STRATUM, cells),
            sizes=np.zeros(cells.size, dtype=int),
            shares=np.zeros(cells.size),
        )
        cell_sizes = found._rows.total(unmerged._count).reshape(shape)

        effort = cell_sizes * _BAND_EFFORT
        class_effort = effort.sum(axis=1)
        class_rows = _allocation(class_effort, size=size, open_classes=int((~found.trusted).sum()))
        cell_shares = effort * (class_rows / np.maximum(class_effort, 1))[:, None] / size

        # A class with few rows to check has all of its bands in the first one's stratum.
        index = np.where(class_rows[:, None] < _LEAST_FOR_BANDS, unmerged.index[:, :1], unmerged.index)
        is_open = index != NO_STRATUM
        return replace(
            unmerged,
            index=index,
            sizes=np.bincount(index[is_open], cell_sizes[is_open], cells.size).astype(int),
            shares=np.bincount(index[is_open], cell_shares[is_open], cells.size),
        )

    def of(self, block: Block) -> np.ndarray:
        """Each row's stratum."""
        doubt = DOUBT_RECIPES[self.doubt_recipe](self.calibration, block)
        band = np.searchsorted(self.band_edges, doubt)
        return np.where(block.given >= 0, self.index[block.given, band], NO_STRATUM)

    def uniform(self, numbers: np.ndarray, seed: int) -> np.ndarray:
        """The permanent random number of each integer."""
        return DRAW_RECIPES[self.draw_recipe](numbers, seed)

    def order(self, size: int, seed: int) -> np.ndarray:
        """The stratum of each row to check. Strata take turns by share, so that any first part is a fair sample.

        Turn t of a stratum, counted from 0, comes at a uniformly random time between t / share and (t + 1) / share.
        """
        turns = np.minimum(self.sizes, size)
        stratum = np.repeat(np.arange(len(turns)), turns)
        turn = np.concatenate([np.arange(count) for count in turns])
        turn_id = stratum + len(turns) * turn  # the same whatever the size
        times = (turn + self.uniform(turn_id, seed + 1)) / self.shares[stratum]  # the rows' own numbers use `seed`
        return stratum[np.argsort(times)[:size]]

    def probabilities(self, drawn: np.ndarray) -> np.ndarray:
        """For each stratum, a row's chance of being in a sample whose rows have the strata `drawn`.

        This is its sampling fraction, if every stratum was reached. If not, the strata that were reached have to
        stand for the others too, so it is the expected fraction at the time when this many rows are expected.
        """
        has_rows = self.sizes > 0
        taken = np.bincount(drawn, minlength=len(self.sizes))
        if not taken[has_rows].all():

            def expected_by(time: float) -> np.ndarray:
                return np.minimum(time * self.shares, self.sizes)

            time = brentq(lambda time: expected_by(time).sum() - len(drawn), 0, _END_OF_TIME, maxiter=_MOST_ROOT_STEPS)
            taken = expected_by(time)
        return np.where(has_rows, taken / np.maximum(self.sizes, 1), 1.0)

    def _count(self, block: Block) -> np.ndarray:
        stratum = self.of(block)
        return np.bincount(stratum[stratum != NO_STRATUM], minlength=len(self.sizes))


def _allocation(effort: np.ndarray, *, size: int, open_classes: int) -> np.ndarray:
    """Rows to check for each class: in proportion to its effort, with small classes raised at the others' expense."""
    proportional = effort / effort.sum() * size
    least = max(_LEAST_OF_EVEN_SHARE * size / open_classes, min(_LEAST_ROWS_OF_CLASS, size / open_classes))
    floors = np.where(effort > 0, least, 0)
    if floors.sum() >= proportional.sum() - _ROUNDING:
        return floors
    # The scale is at most 1. The bracket goes beyond that, so that rounding cannot put the root outside it.
    scale = brentq(lambda scale: np.maximum(scale * proportional, floors).sum() - proportional.sum(), 0, 2)
    return np.maximum(scale * proportional, floors)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CheckPlan(KeepsFeatures):
    """A random sample of rows for a person to check, from `NoiseEstimate.plan_check`.

    Check them in order. Any first part is a fair sample, so you can stop early, at the price of a wider interval.
    Unless it was planned with `checkers_right=True`, the figures allow for a checker's slips. One look at each row
    cannot measure those, so for narrower intervals go on with `Review(X, y, start=plan.resolve(answers))`.

    Attributes
    ----------
    estimate : NoiseEstimate
        The estimate that the rows were drawn from.
    rows : ndarray of shape (size,)
        The positions of the rows to check, in the order to check them.
    probabilities : ndarray of shape (size,)
        The chance that each of those rows had of being drawn.

    Examples
    --------
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> true = rng.random(2000) < 0.3
    >>> given = true ^ (rng.random(2000) < np.where(true, 0.3, 0.1))
    >>> found = demur.estimate_noise_from_scores(rng.normal(4 * true), given, random_state=0)
    >>> plan = found.plan_check(100, random_state=0)
    >>> plan
    CheckPlan(100 of 2,000 rows)
    >>> plan.resolve(true[plan.rows]).basis
    'spot-check'
    """

    estimate: NoiseEstimate
    _strata: Strata
    _drawn: Block
    _stratum: np.ndarray  # of each drawn row
    _seed: int
    _checkers_right: bool

    @classmethod
    def _draw(cls, found: NoiseEstimate, strata: Strata, *, size: int, seed: int, checkers_right: bool) -> Self:
        stratum = strata.order(size, seed)
        quota = np.bincount(stratum, minlength=len(strata.sizes))
        by_stratum = found._rows.smallest(lambda block: strata.uniform(block.position, seed), strata.of, quota)
        # A stable sort lists the turns by stratum, as those rows are. Its inverse gives each turn its row.
        turns_by_stratum = np.argsort(stratum, kind="stable")
        drawn = by_stratum[np.argsort(turns_by_stratum)]
        return cls(
            estimate=found, _strata=strata, _drawn=drawn, _stratum=stratum, _seed=seed, _checkers_right=checkers_right
        )

    @property
    def rows(self) -> np.ndarray:
        """The positions of the rows to check, in the order to check them. There are fewer if the table runs out."""
        return self._drawn.position

    @property
    def probabilities(self) -> np.ndarray:
        """The chance that each of those rows had of being drawn."""
        return self._strata.probabilities(self._stratum)[self._stratum]

    def extend(self, more: int) -> Self:
        """Draw further rows.

        Parameters
        ----------
        more : int
            The number of rows to add.

        Returns
        -------
        CheckPlan
            A new plan: these rows, then the others.
        """
        size = len(self.rows) + check_count("more", more)
        return self._draw(self.estimate, self._strata, size=size, seed=self._seed, checkers_right=self._checkers_right)

    def resolve(self, true_labels: Any) -> NoiseEstimate:
        """Take in the answers.

        Parameters
        ----------
        true_labels : array-like or mapping
            An answer for each of `rows`, in order, or a mapping from positions to answers, such as a Series whose index
            is those positions. An answer is a class, "other" for none of them, "?" for a row that the checker cannot
            decide, or missing if the row is not checked yet.
            One that is missing before the last answer counts as "?".

        Returns
        -------
        NoiseEstimate
            A new estimate, which assumes nothing about how the labels' mistakes arise.
        """
        codes = answers_in_order(true_labels, rows=self.rows, classes=self.estimate.classes)
        looks = self._with_sample(
            Looks(answers=answers_of(self.rows, codes, "right" if self._checkers_right else "fallible"))
        )
        found = Progress(self.estimate, pool_of(self.estimate, certain=[self._drawn]), looks).estimate
        for notice in found.warnings:
            if notice.code == "check_out_of_order":
                notice.warn()
        return found

    def __repr__(self) -> str:
        return f"CheckPlan({len(self.rows):,} of {len(self.estimate._rows):,} rows)"

    @property
    def _audit(self) -> NoiseEstimate:
        return self.estimate

    def _widened(self, widening: Widening) -> Self:
        strata = replace(
            self._strata,
            calibration=widening.calibration(self._strata.calibration),
            index=widening.padded(self._strata.index, NO_STRATUM),
        )
        estimate = widening.estimate(self.estimate)
        return replace(self, estimate=estimate, _strata=strata, _drawn=widening.block(self._drawn))

    def _with_sample(self, looks: Looks, version: int = 0) -> Looks:
        """The estimate's own looks, then this plan's rows as far as a checker has gone down them, and then these.

        A row far down the plan may have an answer because a review asked about it, or from an earlier version of the
        table. That does not mean that the rows above it were passed over.
        """
        out_of_turn = {
            ask.position for ask in looks.asks if ask.purpose not in ("known", "again") or ask.version < version
        }
        reached = rows_reached([row in looks.outcomes and row not in out_of_turn for row in self.rows.tolist()])
        stratum = self._stratum[:reached]
        inclusion = self._strata.probabilities(stratum)[stratum] if reached else np.empty(0)
        return self.estimate._looks + Looks(asks_of_sample(self.rows[:reached], inclusion, version=version)) + looks


def plan_check(found: NoiseEstimate, size: int, seed: int, *, checkers_right: bool) -> CheckPlan:
    return CheckPlan._draw(
        found, Strata.design(found, check_count("size", size)), size=size, seed=seed, checkers_right=checkers_right
    )


def with_random_answers(found: NoiseEstimate, rows: Block, answers: np.ndarray) -> NoiseEstimate:
    """The estimate, given answers for some of these rows, which the user chose at random within each given label."""
    pool = pool_of(found, certain=[rows[(answers != MISSING) & (rows.given >= 0)]])
    found = with_random_looks(found, pool, rows, answers)
    return Progress(found, pool, found._looks).estimate


def with_random_looks(
    found: NoiseEstimate,
    pool: Pool,
    rows: Block,
    answers: np.ndarray,
    *,
    segments: np.ndarray | None = None,
) -> NoiseEstimate:
    """The same answers as the estimate's looks, with nothing yet worked out from them.

    `segments` has a code for each row of a table in memory. Those may have been drawn at rates of their own too.
    """
    is_answered = (answers != MISSING) & (rows.given >= 0)
    pool.check_answers(rows.position[is_answered], answers[is_answered])
    is_usable = is_answered & ~found.trusted[rows.given]
    if not is_usable.any():
        raise InputError("true_labels has no value on any row whose label could be wrong. Leave it out, or fill some.")
    checked = rows[is_usable]
    weights = _post_stratified_weights(checked.given, sizes=np.where(found.trusted, 0, found.label_counts))
    weights = weights[checked.given]
    if segments is not None:
        is_drawable = pool.is_open & (rows.given >= 0)
        for codes in [segments, rows.given] * _RAKING_STEPS:
            sizes = np.bincount(codes[is_drawable])
            weights *= _post_stratified_weights(codes[is_usable], sizes=sizes, weights=weights)[codes[is_usable]]
    # A sample is of the labelled rows, so those without a label count as further draws, one by one among themselves.
    is_gap = (answers != MISSING) & (rows.given < 0) & isinstance(found._rows, Block)
    gaps = len(found._rows) - int(found.label_counts.sum())
    of_gaps = [Ask(row, "measure", 1 / (gaps - turn)) for turn, row in enumerate(rows.position[is_gap].tolist())]
    inclusion = len(checked) / (len(checked) + len(of_gaps)) / np.maximum(weights, 1)
    looks = Looks(
        (*asks_of_sample(checked.position, inclusion), *of_gaps),
        answers_of(rows.position[is_usable | is_gap], answers[is_usable | is_gap], "right"),
    )
    notices = (*_not_random_notices(found, checked), *found._notices)
    return replace(found, _notices=notices, _looks=found._looks + looks)


def _post_stratified_weights(codes: np.ndarray, *, sizes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """For each code, its rows over its checked rows' weight. If one has none checked, all share the overall ratio."""
    taken = np.bincount(codes, weights, len(sizes))
    if taken[sizes > 0].all():
        return sizes / np.where(taken > 0, taken, 1)
    return np.full(len(sizes), sizes.sum() / taken.sum())


class _DoubtSums(NamedTuple):
    """By given label, where a row's doubt is 1 minus the score of its label."""

    rows: np.ndarray
    doubt: np.ndarray
    squared_doubt: np.ndarray


def _doubt_sums(block: Block) -> _DoubtSums:
    block = block.labelled
    classes = block.scores.shape[1]
    doubt = 1 - block.scores[np.arange(len(block)), block.given]
    return _DoubtSums(
        rows=np.bincount(block.given, minlength=classes),
        doubt=np.bincount(block.given, doubt, classes),
        squared_doubt=np.bincount(block.given, doubt**2, classes),
    )


def _not_random_notices(found: NoiseEstimate, checked: Block) -> list[Notice]:
    """A z-test of the checked rows' total doubt, against sampling without replacement within each given label."""
    population = found._rows.total(_doubt_sums)
    sample = _doubt_sums(checked)
    sizes = np.maximum(population.rows, 1)  # a class of votes may be no row's label
    means = population.doubt / sizes
    variances = population.squared_doubt / sizes - means**2
    finite_population_correction = 1 - sample.rows / sizes

    excess = sample.doubt.sum() - sample.rows @ means
    variance = sample.rows @ (variances * finite_population_correction)
    if abs(excess) <= _NOT_RANDOM_DEVIATIONS * np.sqrt(max(variance, 0)) + _NOT_RANDOM_SLACK:
        return []
    message = "The checked rows do not look randomly chosen: the model doubts them more, or less, than the rest."
    if abs(excess) > _PICKED_EXCESS * len(checked):
        raise InputError(
            f"{message} They cannot stand for the table. Let demur draw the rows to check, or give these as answers "
            "to a review, where they mend labels and count in no sample."
        )
    return [Notice("check_not_random", f"{message} If they were picked, the figures are biased: let demur draw them.")]
