"""Where a review stands after some answers."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from demur._core.errors import Notice
from demur._core.labels import MISSING
from demur._core.threads import one_blas_thread
from demur.noise.check.reviewed import Reviewed
from demur.noise.check.spot_check import with_survey
from demur.noise.check.survey import Survey
from demur.noise.estimate import NoiseEstimate
from demur.review.candidates import Candidates
from demur.review.design_weights import Design
from demur.review.learning import Beliefs, Learned
from demur.review.remaining import Remaining, remaining_of

NEXT_LOOKS = 50  # the forecast is for this many
_LEAST_WORTH = 0.05  # labels mended by a look, below which looks have stopped paying
_LEAST_ANSWERS = 50  # before which the model is too green to say so


@dataclass(frozen=True, eq=False, kw_only=True)
class Progress:
    """Arrays have a value for each candidate. The figures are worked out when they are first read."""

    candidates: Candidates
    own_answers: np.ndarray
    is_correction: np.ndarray
    design: Design
    learned: Learned

    @cached_property
    def beliefs(self) -> Beliefs:
        """The best label and its source, for any rows."""
        answers = self.candidates.with_copies(self.own_answers)
        return Beliefs.of(self.candidates, answers, self.learned.model, self.learned.lead)

    @cached_property
    def held_out(self) -> np.ndarray:
        """(candidates, classes + 1) P(true class), by a model that did not see that item's answer."""
        held_out = self.candidates.rows.column(self.learned.model.posterior_given_label)
        held_out[self.design.answers >= 0] = self.learned.cross_fitted
        return held_out

    @cached_property
    def findings(self) -> NoiseEstimate:
        """Of the labels as they were given. They rest on the labels alone until a random draw has an answer."""
        alone = self.candidates.findings
        is_checked = (self.design.answers != MISSING) & (self.candidates.rows.given >= 0)
        if self.design.draws == 0 or not is_checked.any():
            unused = [_NOT_MEASURED] if self.answered else []
            return replace(alone, _notices=(*alone._notices, *unused))
        notices = [_skipped_notice(self.design.skipped)] if self.design.skipped else []
        with one_blas_thread():
            return with_survey(alone, self._survey(is_checked), draws=self.design.draws, notices=notices)

    @cached_property
    def remaining(self) -> Remaining:
        """The share of the best labels that is still wrong, among all rows."""
        survey = self._survey(self.design.answers != MISSING)
        with one_blas_thread():
            return remaining_of(self.candidates.findings, self.beliefs, survey, draws=self.design.draws)

    @cached_property
    def labels(self) -> np.ndarray:
        """The code of the best label."""
        return self.candidates.rows.column(self.beliefs.labels)

    @cached_property
    def wrong_chance(self) -> np.ndarray:
        """For a row with no answer, the chance that its best label is wrong."""
        return 1 - self.held_out[np.arange(len(self.labels)), self.labels]

    @property
    def answered(self) -> int:
        """The number of answers, of any kind."""
        return int((self.own_answers != MISSING).sum())

    @cached_property
    def next_looks_fix(self) -> float:
        """The labels that the model expects the next `NEXT_LOOKS` looks to mend, without what they would teach it."""
        by_item = np.bincount(self.candidates.items, np.where(self._is_left, self.wrong_chance, 0))
        return float(np.sort(by_item)[-NEXT_LOOKS:].sum())

    @property
    def rows_left(self) -> int:
        """The candidates that could be wrong and have no answer."""
        return int(self._is_left.sum())

    @property
    def is_early(self) -> bool:
        """Whether there are too few answers to forecast from."""
        return int(np.count_nonzero((self.own_answers >= 0) & ~self.is_correction)) < _LEAST_ANSWERS

    @property
    def worth_continuing(self) -> bool:
        """Whether further looks are expected to pay, or it is too early to tell."""
        looks = min(NEXT_LOOKS, self.rows_left)
        return looks > 0 and (self.is_early or self.next_looks_fix >= _LEAST_WORTH * looks)

    @property
    def _is_left(self) -> np.ndarray:
        return self.candidates.is_open & (self.beliefs.answers_of(self.candidates.rows) == MISSING)

    def _survey(self, is_checked: np.ndarray) -> Survey:
        rows = self.candidates.rows
        design = self.design
        trusted = self.candidates.findings.trusted
        has_own = self.own_answers != MISSING
        is_unreached = design.unreached > 0
        return Survey(
            checked=rows[is_checked],
            answers=design.answers[is_checked],
            design_weights=design.weights[is_checked],
            largest_weight=np.full(len(trusted), design.largest_weight * rows.weight[is_checked].max(initial=0)),
            held_out=self.held_out[is_checked],
            mistakes=self.beliefs.model,
            trusted=trusted,
            reviewed=Reviewed(
                answered=rows.position[has_own],
                answers=self.own_answers[has_own],
                is_correction=self.is_correction[has_own],
                lead=self.learned.lead,
                unreached_positions=rows.position[is_unreached],
                unreached_shares=design.unreached[is_unreached],
            ),
        )


_NOT_MEASURED = Notice(
    "review_not_measured",
    "No row that was drawn at random has an answer yet, so this estimate rests on the labels alone and uses none of "
    "the answers. Answer a round of the rows that the review asks about.",
)


def _skipped_notice(skipped: int) -> Notice:
    message = (
        f"Of the rows that were drawn at random, {skipped:,} before the last answer have none. They may have been "
        "passed over for being hard, so they count as ?, which widens the intervals. Answer them to narrow those."
    )
    return Notice("check_out_of_order", message)
