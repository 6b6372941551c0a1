"""From checked rows to an estimate that assumes nothing about the noise."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from demur._core.errors import InputError, Notice, Position, listed
from demur._core.labels import MISSING, UNSURE
from demur._core.rows import Block
from demur.noise.check.mistakes import Mistakes
from demur.noise.check.survey import Survey, survey_rates
from demur.noise.figures import Rates

if TYPE_CHECKING:
    from demur.noise.findings import Findings


@dataclass(frozen=True, eq=False)
class SpotCheck:
    """What a spot check found.

    `agrees` says whether it is consistent with the labels-alone estimate, and so with rates that are constant within
    a class. `rows_to_halve` is about how many more checked rows would halve the wrong share's interval.
    """

    survey: Survey
    rates: Rates
    agrees: bool
    rows_to_halve: int
    flag_above: float
    notices: tuple[Notice, ...]

    @property
    def rows_checked(self) -> int:
        return len(self.survey.answers)

    @property
    def rows_unsure(self) -> int:
        return int((self.survey.answers == UNSURE).sum())

    @property
    def rows_wrong(self) -> int:
        return int((self.survey.answers != self.survey.checked.given).sum()) - self.rows_unsure


def check_rows(
    found: "Findings",
    checked: Block,
    answers: np.ndarray,
    design_weights: np.ndarray,
    heaviest: np.ndarray,
    notices: list[Notice],
) -> "Findings":
    """`found`, after a check of rows that were drawn with probabilities of one over `design_weights`."""
    order = np.argsort(checked.position)
    checked, answers = checked[order], answers[order]
    mistakes, held_out = Mistakes.fit(found.calibration, checked, answers)
    heaviest = heaviest * checked.weight.max()
    survey = Survey(checked, answers, design_weights[order], heaviest, held_out, mistakes, found.trusted)
    table = survey.cross(found.rows, lambda block: block.given, len(found.classes), found.seed)
    rates = survey_rates(table, found.confidence)

    conflict = _conflict(found, rates)
    if conflict:
        advice = "The mistakes here do not follow constant rates per class, so rely on the checked figures alone."
        notices = [*notices, Notice("check_disagrees", f"{conflict} {advice}")]
    done, open_rows = len(answers), int(found.label_counts[~found.trusted].sum())
    # The variance goes as 1/n - 1/N, and has to fall to a quarter.
    to_halve = int(np.ceil(1 / (0.25 / done + 0.75 / open_rows) - 1e-9)) - done
    return replace(
        found, check=SpotCheck(survey, rates, not conflict, to_halve, _flag_above(found, survey), tuple(notices))
    )


def _flag_above(found: "Findings", survey: Survey) -> float:
    """The chance of being wrong above which as many rows lie as are thought wrong, kept from 0.25 to 0.5.

    Real mistakes sit on hard items, where few rows pass one half.
    """

    def count(block: Block) -> np.ndarray:
        block = block.labelled
        chance = 1 - survey.posterior_given_label(block)[np.arange(len(block)), block.given]
        return np.r_[chance.sum(), np.bincount((200 * chance).astype(int), minlength=201)[::-1].cumsum()]

    totals = found.rows.total(count)
    return float(np.clip(1 - np.searchsorted(totals[1:], totals[0]) / 200, 0.25, 0.5))


def check_random_subset(found: "Findings", subset: Block, answers: np.ndarray) -> "Findings":
    """The same, for rows that the user chose at random, or at random within each given label."""
    usable = (answers != MISSING) & (subset.given >= 0)
    broken = usable & found.trusted[subset.given] & (answers != subset.given) & (answers != UNSURE)
    if broken.any():
        raise InputError(
            f"The label {listed(found.classes[subset.given[broken][:1]])} is trusted, but the true label at ",
            Position(int(subset.position[broken][0])),
            " differs from it. Correct that row, or do not trust the label.",
        )
    usable &= ~found.trusted[subset.given]
    if not usable.any():
        raise InputError("true_labels has no value on any row whose label could be wrong. Leave it out, or fill some.")
    checked, sizes = subset[usable], np.where(found.trusted, 0, found.label_counts)
    taken = np.bincount(checked.given, minlength=len(sizes))
    weights = sizes / np.maximum(taken, 1) if taken[sizes > 0].all() else np.full(len(sizes), sizes.sum() / taken.sum())
    notices = _not_random(found, checked)
    return check_rows(found, checked, answers[usable], weights[checked.given], weights, notices)


def _not_random(found: "Findings", checked: Block) -> list[Notice]:
    """Warn if the checked rows are more or less doubtful than a random draw from their classes could be."""
    classes = len(found.classes)

    def moments(block: Block) -> np.ndarray:
        block = block.labelled
        doubt = 1 - block.scores[np.arange(len(block)), block.given]
        return np.array([np.bincount(block.given, doubt**power, classes) for power in range(3)])

    (count, first, second), (taken, seen, _) = found.rows.total(moments), moments(checked)
    variance = taken @ ((second / count - (first / count) ** 2) * (1 - taken / count))
    if abs(seen.sum() - taken @ (first / count)) <= 4 * np.sqrt(max(variance, 0)) + 0.5:
        return []
    message = (
        "The checked rows do not look randomly chosen: the model doubts them much more, or much less, than the rest. "
        "The figures are then biased. Let demur draw the rows to check."
    )
    return [Notice("check_not_random", message)]


def _conflict(found: "Findings", checked: Rates) -> str:
    """A sentence on where the two estimates' intervals fail to meet, if they do."""
    alone = found.labels_alone
    if _gap(alone.wrong_share_interval, checked.wrong_share_interval) > 0:
        return (
            f"The check finds {checked.wrong_share:.1%} of labels wrong; the labels alone said {alone.wrong_share:.1%}."
        )
    # Among many classes some pair of intervals would part by chance, so a wider gap is asked of them.
    margins = 0.05 * np.log2(len(found.classes) / 2) * np.diff(checked.flip_rates_interval).ravel()
    apart = _gap(alone.flip_rates_interval, checked.flip_rates_interval) > margins
    if apart.any():
        return f"The check and the labels alone give different flip rates for {listed(found.classes[apart])}."
    return ""


def _gap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.maximum(first[..., 0] - second[..., 1], second[..., 0] - first[..., 1])
