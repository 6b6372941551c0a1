"""How many of a review's labels are still wrong.

It is the survey estimator, on a table with one column and two outcomes: right and wrong. A checked row's outcome is
whether the label that it would have had without its answer is wrong, which makes it like the unchecked rows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from demur._core.labels import MISSING, UNSURE
from demur._core.rows import Block
from demur.noise.check.survey import CrossTable, Survey
from demur.noise.check.survey_rates import share_interval
from demur.noise.estimate import NoiseEstimate
from demur.review.candidates import is_open
from demur.review.learning import Beliefs
from demur.review.relabelling import relabelled

_WRONG_CELL = np.array([[False], [True]])


class Remaining(NamedTuple):
    share: float
    interval: np.ndarray


class _Sums(NamedTuple):
    """Weights of rows."""

    total: float
    of_no_class: float  # these are known to be wrong
    undecided: float
    unchecked: np.ndarray  # (2,) expected to be right and to be wrong
    unreached: np.ndarray  # (2,) the part of that which no draw could have reached
    wrong_if_undecided: float  # as the model expects


def remaining_of(found: NoiseEstimate, beliefs: Beliefs, survey: Survey, *, draws: int) -> Remaining:
    """`survey` has every answered row, with a label or without."""
    sums = found._rows.total(lambda block: _sums(block, beliefs, survey))
    if draws == 0:
        unchecked = sums.unchecked[1]
        ends = np.array([[0.0], [sums.unchecked.sum()]])
    else:
        table = CrossTable(
            survey=_right_or_wrong(survey, beliefs.lead),
            codes=np.zeros(len(survey.answers), dtype=int),
            trusted=np.zeros((2, 1)),
            expected=sums.unchecked[:, None],
            unreached=sums.unreached[:, None],
            largest_weight=survey.largest_weight.max(keepdims=True),
            seed=found._seed,
        )
        unchecked = table.unchecked_totals[1, 0]
        ends = table.unchecked_ends(_WRONG_CELL)
    share = float((sums.of_no_class + sums.wrong_if_undecided + unchecked) / sums.total)
    ends = ends + sums.of_no_class + np.array([[0.0], [sums.undecided]])
    return Remaining(share=share, interval=share_interval(ends / sums.total, found.confidence, estimate=share))


def _sums(block: Block, beliefs: Beliefs, survey: Survey) -> _Sums:
    answers = beliefs.answers_of(block)
    right = beliefs.posterior(block)[np.arange(len(block)), beliefs.labels(block)]
    outcomes = np.column_stack([right, 1 - right])
    is_checked, _ = survey.lookup(block)
    undecided = block.weight * (is_checked & (answers < 0))
    unchecked = block.weight * (~is_checked & (answers == MISSING) & is_open(block, beliefs.trusted))
    return _Sums(
        total=block.weight.sum(),
        of_no_class=block.weight @ (answers == len(beliefs.trusted)),
        undecided=undecided.sum(),
        unchecked=unchecked @ outcomes,
        unreached=survey.unreached_weight(block) @ outcomes,
        wrong_if_undecided=undecided @ (1 - right),
    )


def _right_or_wrong(survey: Survey, lead: float) -> Survey:
    labels = relabelled(survey.checked, survey.held_out, lead)
    right = survey.held_out[np.arange(len(labels)), labels]
    answers = np.where(survey.answers == UNSURE, UNSURE, survey.answers != labels)
    return replace(survey, answers=answers, held_out=np.column_stack([right, 1 - right]))
