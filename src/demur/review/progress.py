"""Where a review stands after some looks. Every route by which answers come in ends here."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from demur._core.errors import Notice
from demur._core.interval import Interval
from demur._core.labels import MISSING, UNSURE
from demur._core.row_keys import GONE
from demur._core.rows import Block
from demur._core.threads import one_blas_thread
from demur.noise.check import by_label, check_of
from demur.noise.estimate import NoiseEstimate
from demur.review.brief import Brief
from demur.review.context import Context
from demur.review.true_class import CrossFit, Examples
from demur.survey.beliefs import Beliefs, TrueClassModel, relabelled
from demur.survey.checkers import SHARED_PART, Evidence, Skill, Verdicts, Weighing, accuracy_table
from demur.survey.looks import Looks
from demur.survey.totals import LOW_AND_HIGH, CrossTable, Sample, Survey, Total
from demur.survey.weights import Design, Pool, design_of

NEXT_LOOKS = 50  # the forecast is for this many
_LEAST_WORTH = 0.05  # labels mended by a look, below which looks have stopped paying
_LEAST_ANSWERS = 50  # before which the model is too green to say so
_LEAST_DRAWS_FOR_JEFFREYS = 20  # with fewer, that interval often falls short
UNNAMED = "unnamed"
_TYPICAL_SCORES: WeakKeyDictionary[NoiseEstimate, float] = WeakKeyDictionary()

NOT_MEASURED = Notice(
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
    verdicts: Verdicts  # for the same rows


class _WrongSums(NamedTuple):
    """Weights of rows."""

    total: float
    guessed: np.ndarray  # (2,) expected to be right and to be wrong
    unreached: np.ndarray  # (2,) the part of that which no draw could have reached


@dataclass(frozen=True, eq=False)
class Progress:
    """Arrays have a value for each row of the pool. Each figure is worked out when it is first read."""

    audit: NoiseEstimate  # any check that it has is replaced, since `looks` include its own
    pool: Pool
    looks: Looks
    saved: Learned | None = None  # from these very answers
    brief: Brief = Brief()  # noqa: RUF009 (it is frozen)
    measures: list[Any] = field(default_factory=list, init=False)  # the latest that `Measures.of` has made of it
    _weighed: list[Weighing] = field(default_factory=list, init=False)  # the latest, since a refit may need it twice

    @cached_property
    def alone(self) -> NoiseEstimate:
        """What the labels show by themselves."""
        notices = tuple(notice for notice in self.audit._notices if notice.code != NOT_MEASURED.code)
        return replace(self.audit, check=None, _beliefs=None, _looks=Looks(), _notices=notices)

    @cached_property
    def own_answers(self) -> np.ndarray:
        return self.pool.own_answers(self.looks.outcomes)

    @cached_property
    def design(self) -> Design:
        return design_of(self.pool, self.looks.asks, self._answers)

    @cached_property
    def decided(self) -> np.ndarray:
        """The rows that have an answer other than "?", of their own or of a copy's."""
        return np.flatnonzero(self._answers >= 0)

    @cached_property
    def checker_names(self) -> list[str]:
        return sorted({answer.checker or UNNAMED for answers in self.looks.standing.values() for answer in answers})

    @cached_property
    def evidence(self) -> Evidence:
        """For the decided rows that have answers of their own."""
        rows = self.pool.rows[self.own_answers >= 0]
        codes = {name: code for code, name in enumerate(self.checker_names)}
        answers = [
            (row, codes[answer.checker or UNNAMED], answer.code)
            for row, position in enumerate(rows.position.tolist())
            for answer in self.looks.standing[position]
            if answer.code != UNSURE
        ]
        row, checker, code = np.array(answers, dtype=int).reshape(-1, 3).T
        return Evidence(
            given=rows.given,
            scores=rows.scores,
            difficulty=_typical_score(self.audit) - rows.scores.max(axis=1),
            sure=np.array([self.looks.sure.get(position, MISSING) for position in rows.position.tolist()], dtype=int),
            row=row,
            checker=checker,
            answer=code,
        )

    @cached_property
    def cross_fit(self) -> CrossFit:
        """The folds are fitted under a guess at the checkers' skill, which their predictions then put right."""
        rows = self.decided
        is_own = self.own_answers[rows] >= 0

        def likelihood(held_out: np.ndarray | None = None) -> np.ndarray:
            skill = (
                Skill.guess(self.evidence)
                if held_out is None or self.is_sure
                else self._weighing(held_out[is_own]).skill
            )
            return skill.likelihood(self.evidence)[self._answered_copy]

        units = None if self._units is None else self._units[rows]
        examples = Examples(
            units=units, rows=rows, likelihood=likelihood(), is_own=is_own, is_correction=self._is_correction[rows]
        )
        features = self.audit._features
        neighbours = features.neighbours if features is not None and len(rows) else None
        votes = self.audit._panel.table if self.audit._panel is not None and self.audit._has_votes else None
        context = Context.of(self.brief, self.pool.rows, self.pool.classes, votes) if self.has_all_rows else None
        with one_blas_thread():
            return CrossFit.of(self.audit, self.pool, examples, neighbours, likelihood, context)

    @cached_property
    def learned(self) -> Learned:
        if self.saved is not None:
            return self.saved
        fit = self.cross_fit
        with one_blas_thread():
            if self.is_sure:
                own = Verdicts.of_sure(self.evidence.sure, self.evidence.outcomes)
            else:
                own = self._weighing(fit.held_out[fit.examples.is_own]).verdicts(self.audit._seed)
            copy = self._answered_copy
            verdicts = own._replace(posterior=own.posterior[copy], imputed=own.imputed[:, copy])
            return Learned(model=fit.model(), lead=fit.lead, cross_fitted=fit.held_out, verdicts=verdicts)

    @cached_property
    def beliefs(self) -> Beliefs:
        """The best label and its source, for any rows. A checked row keeps its label, or takes one of its answers."""
        evidence = self.evidence
        is_named = (evidence.by_row @ evidence.is_answer)[self._answered_copy] > 0
        is_given = self.pool.rows.given[self.decided, None] == np.arange(evidence.outcomes)
        answered = self.pool.rows.position[self.own_answers >= 0][self._answered_copy]
        is_given[np.isin(answered, self.looks.reconsidered)] = False
        outcomes = np.where(is_named | is_given, self.learned.verdicts.posterior, -1).argmax(axis=1)

        is_answered = self._answers != MISSING
        answers = self._answers[is_answered]
        is_decided = answers >= 0
        answers[is_decided] = outcomes
        is_overruled = np.zeros(len(answers), dtype=bool)
        is_overruled[is_decided] = ~is_named[np.arange(len(outcomes)), outcomes]
        return Beliefs(
            positions=self.pool.rows.position[is_answered],
            answers=answers,
            posteriors=self.posterior[is_answered],
            is_overruled=is_overruled,
            model=self.learned.model,
            lead=self.learned.lead,
            trusted=self.pool.trusted,
        )

    @cached_property
    def posterior(self) -> np.ndarray:
        """(rows, classes + 1) P(true class), given any answers."""
        posterior = self.held_out.copy()
        posterior[self.decided] = self.learned.verdicts.posterior
        return posterior

    @cached_property
    def checkers(self) -> pd.DataFrame:
        is_own = self.own_answers[self.decided] >= 0
        verdicts = self.learned.verdicts
        own = verdicts._replace(posterior=verdicts.posterior[is_own], imputed=verdicts.imputed[:, is_own])
        return accuracy_table(self.evidence, own, self.checker_names, self.audit.confidence)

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
            return replace(found, _notices=(*found._notices, NOT_MEASURED))
        is_copy = (self._answers != MISSING) & (self.own_answers == MISSING)
        with one_blas_thread():
            check = check_of(
                found,
                self._survey(is_checked),
                is_seen=~is_copy[is_checked],
                draws=design.draws,
                skipped=design.skipped,
                is_measuring=self.brief.goal == "measure",
            )
        return replace(found, check=check)

    @cached_property
    def survey(self) -> Survey:
        """Of all rows, with a label or without."""
        return self._survey(self.design.answers != MISSING)

    @cached_property
    def priors(self) -> np.ndarray:
        """What must have been believed of each row before its answers, for these to lead to `posterior`.

        A row that a checker picked says nothing of the others, so it gets that posterior.
        """
        priors = self.held_out.copy()
        if not self.is_sure:
            evidence, slips = self.evidence, self.learned.verdicts.slip_rate
            odds = slips / (1 - slips) / (evidence.is_possible.sum() - 1)
            undone = self.posterior[self.decided] * odds ** (evidence.by_row @ evidence.is_answer)[self._answered_copy]
            is_fallible = evidence.sure[self._answered_copy] < 0
            priors[self.decided[is_fallible]] = (undone / undone.sum(axis=1, keepdims=True))[is_fallible]
        priors[self._is_correction] = self.posterior[self._is_correction]
        return priors

    @cached_property
    def remaining(self) -> Interval:
        """The share of the best labels that is still wrong, among all rows.

        A checked row's outcome is whether the label that it would have had without its answer is wrong, which makes
        it like the unchecked rows.
        """
        is_checked = self.design.answers != MISSING
        survey = self.survey
        sample = survey.sample
        sums = self.audit._rows.total(lambda block: _wrong_sums(block, survey))
        if self.design.draws == 0:
            guessed = Total(sums.guessed[1], LOW_AND_HIGH * sums.guessed.sum())
        else:
            jeffreys = self.design.draws >= _LEAST_DRAWS_FOR_JEFFREYS
            table = CrossTable(
                sample=_right_or_wrong(sample, relabelled(survey.checked, sample.held_out, self.learned.lead)),
                columns=np.zeros(len(sample.weight), dtype=int),
                known=np.zeros((2, 1)),
                expected=sums.guessed[:, None],
                unreached=sums.unreached[:, None],
                largest_weight=np.array([sample.typical_weight if jeffreys else survey.largest_weight.max()]),
                seed=self.audit._seed,
            )
            with one_blas_thread():
                guessed = table.unchecked_total(np.array([[0], [1]]), jeffreys=jeffreys)
        final = _right_or_wrong(sample, self.labels[is_checked])
        # The doubt about checked rows rests on the model, so the low end counts only those that are surely wrong.
        least = (final.imputed == 1).all(axis=0) @ sample.weight
        most = (final.imputed != 0) @ sample.weight + sample.hidden_share * sums.total
        checked = Total(final.observed[:, 1] @ sample.weight, least + LOW_AND_HIGH * (most[:, None] - least))
        left = guessed.plus(checked).over(sums.total).interval(self.audit.confidence)
        # The model expects to find this much, and changes labels only where that was shown to help.
        value = min(max(left.value, self.forecast / len(self.audit._rows)), left.high)
        if self.design.draws and (self.pool.rows.given >= 0).all():  # no more are left than were wrong as given
            as_given = by_label(self.alone, survey, self.audit._rows).totals
            value = min(value, float(1 - np.trace(as_given) / as_given.sum()))
        return Interval(value, min(left.low, value), left.high)

    @cached_property
    def labels(self) -> np.ndarray:
        """The code of the best label."""
        return self.pool.rows.column(self.beliefs.labels)

    @cached_property
    def wrong_chance(self) -> np.ndarray:
        """The chance that a row's best label is wrong."""
        return 1 - self.posterior[np.arange(len(self.labels)), self.labels]

    @cached_property
    def wrong_guess(self) -> float:
        """The share of the labels in doubt that the model takes for wrong or missing."""
        rows = self.pool.rows
        of_given = np.where(rows.given >= 0, self.posterior[np.arange(len(rows)), rows.given], 0)
        return float(np.average(1 - of_given, weights=self.pool.is_open / self.pool.inclusion))

    @property
    def has_all_rows(self) -> bool:
        """Whether the table is in memory, so that the pool is all of it."""
        return isinstance(self.audit._rows, Block)

    @property
    def answered(self) -> int:
        """The number of rows that have an answer of their own, of any kind."""
        return int((self.own_answers != MISSING).sum())

    @cached_property
    def forecast(self) -> float:
        """The labels that the model expects the next `NEXT_LOOKS` looks to mend, without what they would teach it."""
        by_item = np.bincount(self.pool.items, np.where(self._is_left, self.wrong_chance, 0))
        return float(np.sort(by_item)[-NEXT_LOOKS:].sum())

    @property
    def next_looks_fix(self) -> float:
        """The same, but no more than are thought to be left."""
        return min(self.forecast, self.remaining.value * len(self.audit._rows))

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
            return "It is too early to tell what further looks will fix."
        forecast = f"The next {self._next_looks} looks should fix about {self.next_looks_fix:,.0f} of the labels"
        if self.worth_continuing:
            return f"{forecast}, so it pays to go on."
        return f"{forecast}, so further looks have stopped paying. Any mistakes that are left look like right labels."

    @cached_property
    def _answers(self) -> np.ndarray:
        """Each row's own, or its copy's."""
        return self.pool.with_copies(self.own_answers)

    @cached_property
    def _answered_copy(self) -> np.ndarray:
        """For each decided row, where it or else its first answered copy is among the rows of `evidence`."""
        own = np.flatnonzero(self.own_answers >= 0)
        by_item = np.zeros(len(self.pool.items), dtype=int)
        by_item[self.pool.items[own[::-1]]] = np.arange(len(own))[::-1]
        is_own = self.own_answers[self.decided] >= 0
        return np.where(is_own, np.searchsorted(own, self.decided), by_item[self.pool.items[self.decided]])

    @property
    def is_sure(self) -> bool:
        """Whether no answer so far could be a slip."""
        return bool((self.evidence.sure >= 0).all())

    def _weighing(self, held_out: np.ndarray) -> Weighing:
        """A checker who picks a row has a reason that the model does not know, so its outcomes start out even."""
        has_own = self.own_answers >= 0
        predicted = np.where(self._is_correction[has_own, None], 1 / held_out.shape[1], held_out)
        if not (self._weighed and np.array_equal(self._weighed[0].predicted, predicted)):
            self._weighed[:] = [Weighing(self.evidence, predicted, self.design.expansion[has_own])]
        return self._weighed[0]

    @cached_property
    def _is_correction(self) -> np.ndarray:
        """Whether nobody asked about the item, so that a checker who answers it has picked it."""
        asked = self.pool.index_of([ask.position for ask in self.looks.asks if ask.purpose not in ("known", "again")])
        return ~np.isin(self.pool.items, self.pool.items[asked[asked != GONE]])

    @property
    def _is_left(self) -> np.ndarray:
        return self.pool.is_open & (self._answers == MISSING)

    @property
    def _next_looks(self) -> int:
        return min(NEXT_LOOKS, int(self._is_left.sum()))

    @cached_property
    def _units(self) -> np.ndarray | None:
        """The drawn rows' groups, if those were drawn whole, as when a person labels all the answers to a prompt."""
        if self.brief.groups is None:
            return None
        groups = self.brief.groups[self.pool.rows.position]
        is_drawn = self.design.expansion > 0
        sizes, drawn = np.bincount(groups), np.bincount(groups, is_drawn)
        # Of the other rows in a drawn row's group, this share was drawn too. By chance it is the share of all rows.
        together = drawn @ (drawn - 1) / max(float(drawn @ (sizes - 1)), 1)
        if together <= (1 + is_drawn.mean()) / 2 and not self.brief.draws_whole_groups:
            return None
        return np.where(is_drawn, groups, groups.max() + 1 + self.pool.items)

    def _survey(self, is_checked: np.ndarray) -> Survey:
        rows = self.pool.rows
        design = self.design
        is_unreached = design.unreached > 0
        verdicts = self.learned.verdicts
        imputed = np.full((len(verdicts.imputed), is_checked.sum()), UNSURE, dtype=np.int16)
        imputed[:, self._answers[is_checked] >= 0] = verdicts.imputed[:, is_checked[self.decided]]
        sample = Sample(
            observed=self.posterior[is_checked],
            imputed=imputed,
            held_out=self.held_out[is_checked],
            weight=rows.weight[is_checked],
            design_weights=design.weights[is_checked],
            hidden_share=SHARED_PART * min(verdicts.slip_rate, self.wrong_guess),
            units=None if self._units is None else self._units[is_checked],
        )
        if self.brief.goal == "measure":
            sample = sample.partly_as_answered(sample.observed, self.priors[is_checked])
        return Survey(
            checked=rows[is_checked],
            sample=sample,
            largest_weight=design.largest_weight * rows.weight[is_checked].max(initial=0),
            beliefs=self.beliefs,
            unreached_positions=rows.position[is_unreached],
            unreached_shares=design.unreached[is_unreached],
        )


def _typical_score(found: NoiseEstimate) -> float:
    """The mean of the rows' top scores. It takes a pass over the table, so it is kept for as long as the estimate."""
    if found not in _TYPICAL_SCORES:
        _TYPICAL_SCORES[found] = found._rows.total(lambda block: block.scores.max(axis=1).sum()) / len(found._rows)
    return _TYPICAL_SCORES[found]


def _wrong_sums(block: Block, survey: Survey) -> _WrongSums:
    right = survey.beliefs.posterior(block)[np.arange(len(block)), survey.beliefs.labels(block)]
    outcomes = np.column_stack([right, 1 - right])
    return _WrongSums(
        total=block.weight.sum(),
        guessed=(block.weight * survey.is_guessed(block)) @ outcomes,
        unreached=(block.weight * survey.unreached(block)) @ outcomes,
    )


def _right_or_wrong(sample: Sample, labels: np.ndarray) -> Sample:
    """With two outcomes: that each of these labels is right, and that it is wrong."""
    observed, held_out = (one[np.arange(len(labels)), labels] for one in (sample.observed, sample.held_out))
    return replace(
        sample,
        observed=np.column_stack([observed, 1 - observed]),
        held_out=np.column_stack([held_out, 1 - held_out]),
        imputed=np.where(sample.imputed == UNSURE, UNSURE, sample.imputed != labels),
    )
