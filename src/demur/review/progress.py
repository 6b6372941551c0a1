"""Where a review stands after some looks. Every route by which answers come in ends here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from demur._core.errors import Notice
from demur._core.interval import Interval
from demur._core.labels import MISSING, UNSURE
from demur._core.row_keys import GONE
from demur._core.rows import Block
from demur._core.threads import one_blas_thread
from demur.noise.check import check_of
from demur.noise.estimate import NoiseEstimate
from demur.review.true_class import CrossFit, Examples
from demur.survey.beliefs import Beliefs, TrueClassModel, relabelled
from demur.survey.looks import Looks
from demur.survey.totals import CrossTable, Survey, Total
from demur.survey.weights import Design, Pool, design_of

NEXT_LOOKS = 50  # the forecast is for this many
_LEAST_WORTH = 0.05  # labels mended by a look, below which looks have stopped paying
_LEAST_ANSWERS = 50  # before which the model is too green to say so

_NOT_MEASURED = Notice(
    "review_not_measured",
    "No row that was drawn at random has an answer yet, so these figures rest on the labels alone and use none of "
    "the answers. Answer a round of the rows that the review asks about.",
)


def pool_of(
    found: NoiseEstimate,
    *,
    certain: Sequence[Block] = (),
    drawn: tuple[Block, np.ndarray] | None = None,
    since_version: np.ndarray | None = None,
) -> Pool:
    """All of an estimate's rows, if they are in memory.

    If not, it has the `certain` rows, those checked already, and those `drawn`, each with its chance of that. The model
    then reads only the scores and the given label, so that it can judge the rows outside the pool too.
    """
    if isinstance(found._rows, Block):
        rows = found._rows
        inclusion = np.ones(len(rows))
    else:
        blocks = [*certain, *([] if found._survey is None else [found._survey.checked])]
        parts = [*((block, np.ones(len(block))) for block in blocks), *([] if drawn is None else [drawn])]
        rows = Block.join([replace(block, extra={}) for block, _ in parts])
        _, firsts = np.unique(rows.position, return_index=True)
        rows = rows[firsts]
        inclusion = np.concatenate([chances for _, chances in parts])[firsts]
    encoded = None if found._features is None else found._features.encoded
    return Pool(
        rows=rows,
        classes=found.classes,
        trusted=found.trusted,
        inclusion=inclusion,
        items=np.arange(len(rows)) if encoded is None else encoded.items,
        since_version=np.zeros(len(rows), dtype=int) if since_version is None else since_version,
    )


class Learned(NamedTuple):
    """All that is fitted to the answers. A saved review keeps it."""

    model: TrueClassModel
    lead: float  # by which another class must beat the given label to replace it
    cross_fitted: np.ndarray  # for each row with a decided answer, P(true class) by a model that did not see its item's


class _WrongSums(NamedTuple):
    """Weights of rows."""

    total: float
    of_no_class: float  # these are known to be wrong
    undecided: float
    wrong_if_undecided: float  # as the model expects
    guessed: np.ndarray  # (2,) expected to be right and to be wrong
    unreached: np.ndarray  # (2,) the part of that which no draw could have reached


@dataclass(frozen=True, eq=False)
class Progress:
    """Arrays have a value for each row of the pool. Each figure is worked out when it is first read."""

    audit: NoiseEstimate  # any check that it has is replaced, since `looks` include its own
    pool: Pool
    looks: Looks
    saved: Learned | None = None  # from these very answers

    @cached_property
    def alone(self) -> NoiseEstimate:
        """What the labels show by themselves."""
        return replace(self.audit, check=None, _beliefs=None, _looks=Looks())

    @cached_property
    def own_answers(self) -> np.ndarray:
        return self.pool.own_answers(self.looks.outcomes)

    @cached_property
    def design(self) -> Design:
        return design_of(self.pool, self.looks.asks, self._answers)

    @cached_property
    def cross_fit(self) -> CrossFit:
        rows = np.flatnonzero(self._answers >= 0)
        examples = Examples(
            rows=rows,
            answers=self._answers[rows],
            is_own=self.own_answers[rows] >= 0,
            is_correction=self._is_correction[rows],
        )
        features = self.audit._features
        neighbours = features.neighbours if features is not None and len(rows) else None
        with one_blas_thread():
            return CrossFit.of(self.audit, self.pool, examples, neighbours)

    @cached_property
    def learned(self) -> Learned:
        if self.saved is not None:
            return self.saved
        with one_blas_thread():
            return Learned(model=self.cross_fit.model(), lead=self.cross_fit.lead, cross_fitted=self.cross_fit.held_out)

    @cached_property
    def beliefs(self) -> Beliefs:
        """The best label and its source, for any rows."""
        is_answered = self._answers != MISSING
        return Beliefs(
            positions=self.pool.rows.position[is_answered],
            answers=self._answers[is_answered],
            model=self.learned.model,
            lead=self.learned.lead,
            trusted=self.pool.trusted,
        )

    @cached_property
    def held_out(self) -> np.ndarray:
        """(rows, classes + 1) P(true class), by a model that did not see that item's answer."""
        held_out = self.pool.rows.column(self.learned.model.posterior_given_label)
        held_out[self._answers >= 0] = self.learned.cross_fitted
        return held_out

    @cached_property
    def estimate(self) -> NoiseEstimate:
        """Of the labels as they were given. Its figures rest on the labels alone until a random row has an answer."""
        if not self.answered:
            return self.alone
        found = replace(self.alone, _beliefs=self.beliefs, _looks=self.looks)
        design = self.design
        is_checked = (design.answers != MISSING) & (self.pool.rows.given >= 0)
        if design.draws == 0 or not is_checked.any():
            return replace(found, _notices=(*found._notices, _NOT_MEASURED))
        is_copy = (self._answers != MISSING) & (self.own_answers == MISSING)
        with one_blas_thread():
            check = check_of(
                found,
                self._survey(is_checked),
                is_seen=~is_copy[is_checked],
                draws=design.draws,
                skipped=design.skipped,
            )
        return replace(found, check=check)

    @cached_property
    def remaining(self) -> Interval:
        """The share of the best labels that is still wrong, among all rows.

        A checked row's outcome is whether the label that it would have had without its answer is wrong, which makes
        it like the unchecked rows.
        """
        survey = self._survey(self.design.answers != MISSING)
        sums = self.audit._rows.total(lambda block: _wrong_sums(block, survey))
        if self.design.draws == 0:
            guessed = Total(sums.guessed[1], np.array([[0.0], [sums.guessed.sum()]]))
        else:
            labels = relabelled(survey.checked, survey.held_out, self.learned.lead)
            right = survey.held_out[np.arange(len(labels)), labels]
            is_wrong = np.where(survey.answers == UNSURE, UNSURE, survey.answers != labels)
            table = CrossTable(
                sample=replace(survey.sample, answers=is_wrong, held_out=np.column_stack([right, 1 - right])),
                columns=np.zeros(len(labels), dtype=int),
                known=np.zeros((2, 1)),
                expected=sums.guessed[:, None],
                unreached=sums.unreached[:, None],
                largest_weight=survey.largest_weight.max(keepdims=True),
                seed=self.audit._seed,
            )
            with one_blas_thread():
                guessed = table.unchecked_total(np.array([[0], [1]]))
        seen = Total(sums.of_no_class + sums.wrong_if_undecided, sums.of_no_class + np.array([[0], [sums.undecided]]))
        return guessed.plus(seen).over(sums.total).interval(self.audit.confidence)

    @cached_property
    def labels(self) -> np.ndarray:
        """The code of the best label."""
        return self.pool.rows.column(self.beliefs.labels)

    @cached_property
    def wrong_chance(self) -> np.ndarray:
        """For a row with no answer, the chance that its best label is wrong."""
        return 1 - self.held_out[np.arange(len(self.labels)), self.labels]

    @property
    def answered(self) -> int:
        """The number of rows that have an answer of their own, of any kind."""
        return int((self.own_answers != MISSING).sum())

    @cached_property
    def next_looks_fix(self) -> float:
        """The labels that the model expects the next `NEXT_LOOKS` looks to mend, without what they would teach it."""
        by_item = np.bincount(self.pool.items, np.where(self._is_left, self.wrong_chance, 0))
        return float(np.sort(by_item)[-NEXT_LOOKS:].sum())

    @property
    def is_early(self) -> bool:
        """Whether there are too few answers to forecast from."""
        return int(np.count_nonzero((self.own_answers >= 0) & ~self._is_correction)) < _LEAST_ANSWERS

    @property
    def worth_continuing(self) -> bool:
        """Whether further looks are expected to pay, or it is too early to tell."""
        return self._next_looks > 0 and (self.is_early or self.next_looks_fix >= _LEAST_WORTH * self._next_looks)

    @property
    def outlook(self) -> str:
        """Whether to go on, in words."""
        if self._next_looks == 0:
            return "No row is left to look at."
        if self.is_early:
            return "It is too early to tell what further looks will fix. Go on."
        forecast = f"The next {self._next_looks} looks should fix about {self.next_looks_fix:,.0f} of the labels"
        if self.worth_continuing:
            return f"{forecast}, so it pays to go on."
        return f"{forecast}, so further looks have stopped paying. Any mistakes that are left look like right labels."

    @cached_property
    def _answers(self) -> np.ndarray:
        """Each row's own, or its copy's."""
        return self.pool.with_copies(self.own_answers)

    @cached_property
    def _is_correction(self) -> np.ndarray:
        """Whether nobody asked about the item, so that a checker who answers it has picked it."""
        asked = self.pool.index_of([ask.position for ask in self.looks.asks if ask.purpose != "known"])
        return ~np.isin(self.pool.items, self.pool.items[asked[asked != GONE]])

    @property
    def _is_left(self) -> np.ndarray:
        return self.pool.is_open & (self._answers == MISSING)

    @property
    def _next_looks(self) -> int:
        return min(NEXT_LOOKS, int(self._is_left.sum()))

    def _survey(self, is_checked: np.ndarray) -> Survey:
        rows = self.pool.rows
        design = self.design
        is_unreached = design.unreached > 0
        return Survey(
            checked=rows[is_checked],
            answers=design.answers[is_checked],
            design_weights=design.weights[is_checked],
            held_out=self.held_out[is_checked],
            largest_weight=design.largest_weight * rows.weight[is_checked].max(initial=0),
            beliefs=self.beliefs,
            unreached_positions=rows.position[is_unreached],
            unreached_shares=design.unreached[is_unreached],
        )


def _wrong_sums(block: Block, survey: Survey) -> _WrongSums:
    beliefs = survey.beliefs
    answers = beliefs.answers_of(block)
    right = beliefs.posterior(block)[np.arange(len(block)), beliefs.labels(block)]
    outcomes = np.column_stack([right, 1 - right])
    undecided = block.weight * (survey.lookup(block)[0] & (answers < 0))
    return _WrongSums(
        total=block.weight.sum(),
        of_no_class=block.weight @ (answers == len(beliefs.trusted)),
        undecided=undecided.sum(),
        wrong_if_undecided=undecided @ (1 - right),
        guessed=(block.weight * survey.is_guessed(block)) @ outcomes,
        unreached=(block.weight * survey.unreached(block)) @ outcomes,
    )
