"""From checked rows to an estimate that assumes nothing about the noise."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from demur._core.errors import InputError, Notice, Position, listed
from demur._core.labels import MISSING, UNSURE
from demur._core.rows import Block
from demur.noise.check.check_power import flip_rates_measured
from demur.noise.check.check_result import CheckSummary
from demur.noise.check.mistakes import Mistakes
from demur.noise.check.survey import Survey
from demur.noise.check.survey_rates import survey_rates
from demur.noise.estimate import NoiseEstimate
from demur.noise.figures import Rates
from demur.noise.model import independence_notices

# A row that is more likely wrong than right is always flagged. Real mistakes sit on hard items, where few rows pass one
# half, so the threshold may fall, but not so far that a flagged row is right more than three times in four.
_HIGHEST_FLAG_THRESHOLD = 0.5
_LOWEST_FLAG_THRESHOLD = 0.25
_THRESHOLD_STEPS = 200  # it is read from a histogram, which can be summed over blocks

_NOT_RANDOM_DEVIATIONS = 4  # a normal sum strays this many standard deviations once in 16,000 samples
_NOT_RANDOM_SLACK = 0.5  # half of the most that one row can add, for samples too small to be normal

# Among many classes some pair of intervals would part by chance. So each doubling of the classes beyond two asks for
# a wider gap between them, by this share of the checked interval's width.
_GAP_PER_DOUBLING = 0.05

_ROUNDING = 1e-9  # keeps a whole number of rows from being rounded up to the next


def check_rows(
    found: NoiseEstimate,
    *,
    checked: Block,
    answers: np.ndarray,
    design_weights: np.ndarray,
    largest_design_weights: np.ndarray,
    notices: list[Notice],
) -> NoiseEstimate:
    """The estimate, given answers for a probability sample of its rows.

    `largest_design_weights` has, for each given label, the largest that any of its rows would have had if drawn.
    """
    order = np.argsort(checked.position)
    checked = checked[order]
    answers = answers[order]
    mistakes, held_out = Mistakes.fit(found._calibration, checked, answers)
    survey = Survey(
        checked=checked,
        answers=answers,
        design_weights=design_weights[order],
        largest_weight=largest_design_weights * checked.weight.max(),
        held_out=held_out,
        mistakes=mistakes,
        trusted=found.trusted,
    )
    return with_survey(found, survey, draws=len(answers), notices=notices)


def with_survey(found: "NoiseEstimate", survey: Survey, *, draws: int, notices: list[Notice]) -> "NoiseEstimate":
    """The estimate, given a survey of its rows, of which `draws` were drawn at random."""
    table = survey.cross(found._rows, lambda block: block.given, width=len(found.classes), seed=found._seed)
    rates = survey_rates(table, found.confidence)

    conflict = _conflict(found, rates)
    if conflict:
        cause = "are not those that votes show" if found._has_votes else "do not follow constant rates per class"
        advice = f"The mistakes here {cause}, so rely on the checked figures alone."
        notices = [*notices, Notice("check_disagrees", f"{conflict} {advice}")]
    check = CheckSummary(
        _survey=survey,
        _rates=rates,
        agrees=not conflict,
        rows_to_halve=_rows_to_halve(draws, population=int(found.label_counts[~found.trusted].sum())),
        _flag_above=_flag_threshold(found, survey),
        _notices=tuple(notices),
    )
    alike = independence_notices(found.classes, rates.flip_matrix, measured=flip_rates_measured(check))
    return replace(found, check=replace(check, _notices=(*check._notices, *alike)))


def check_random_subset(found: NoiseEstimate, subset: Block, answers: np.ndarray) -> NoiseEstimate:
    """The same, for rows that the user chose at random, or at random within each given label."""
    answered = (answers != MISSING) & (subset.given >= 0)
    is_trusted = found.trusted[subset.given]
    contradicted = answered & is_trusted & (answers != subset.given) & (answers != UNSURE)
    if contradicted.any():
        raise InputError(
            f"The label {listed(found.classes[subset.given[contradicted][:1]])} is trusted, but the true label at ",
            Position(int(subset.position[contradicted][0])),
            " differs from it. Correct that row, or do not trust the label.",
        )
    usable = answered & ~is_trusted
    if not usable.any():
        raise InputError("true_labels has no value on any row whose label could be wrong. Leave it out, or fill some.")

    checked = subset[usable]
    weights = _post_stratified_weights(checked.given, sizes=np.where(found.trusted, 0, found.label_counts))
    return check_rows(
        found,
        checked=checked,
        answers=answers[usable],
        design_weights=weights[checked.given],
        largest_design_weights=weights,
        notices=_not_random_notices(found, checked),
    )


def _post_stratified_weights(given: np.ndarray, *, sizes: np.ndarray) -> np.ndarray:
    """For each label, its rows over its checked rows. If a label has none checked, all share the overall ratio."""
    taken = np.bincount(given, minlength=len(sizes))
    if taken[sizes > 0].all():
        return sizes / np.maximum(taken, 1)
    return np.full(len(sizes), sizes.sum() / taken.sum())


def _rows_to_halve(checked: int, *, population: int) -> int:
    """With n of N rows checked, the variance goes as 1/n - 1/N. It has to fall to a quarter."""
    needed = 1 / (0.25 / checked + 0.75 / population)
    return int(np.ceil(needed - _ROUNDING)) - checked


def _flag_threshold(found: NoiseEstimate, survey: Survey) -> float:
    """The chance of being wrong above which as many rows lie as are thought wrong, kept within its bounds."""

    def count(block: Block) -> tuple[float, np.ndarray]:
        block = block.labelled
        chance = 1 - survey.posterior_given_label(block)[np.arange(len(block)), block.given]
        steps = (_THRESHOLD_STEPS * chance).astype(int)
        return chance.sum(), np.bincount(steps, minlength=_THRESHOLD_STEPS + 1)

    expected_wrong, histogram = found._rows.total(count)
    steps_from_top = np.searchsorted(histogram[::-1].cumsum(), expected_wrong)
    return float(np.clip(1 - steps_from_top / _THRESHOLD_STEPS, _LOWEST_FLAG_THRESHOLD, _HIGHEST_FLAG_THRESHOLD))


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
    message = (
        "The checked rows do not look randomly chosen: the model doubts them much more, or much less, than the rest. "
        "The figures are then biased. Let demur draw the rows to check."
    )
    return [Notice("check_not_random", message)]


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
