"""Where a review of tags stands after some looks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from demur._core.interval import Interval
from demur._core.labels import MISSING, UNSURE
from demur._core.rows import Block
from demur._core.tags import NO_TAGS, Tags, bits_of, codes_of_bits
from demur._core.threads import one_blas_thread
from demur.noise.check import rows_to_halve
from demur.noise.tags import TagCheck, TagEstimate
from demur.review.progress import NOT_MEASURED, UNNAMED, Progress
from demur.review.tags.model import held_out_chances
from demur.review.true_class import least_lead
from demur.survey.checkers import SHARED_PART, accuracy_frame
from demur.survey.looks import Looks, skipped_notices
from demur.survey.tag_checkers import TagEvidence, TagVerdicts
from demur.survey.tags import TagSurvey, any_of
from demur.survey.totals import LOW_AND_HIGH, Total
from demur.survey.weights import Pool

_LARGE_PRIME = 2**62 - 57
_LEAST_JUDGES = 30  # answered rows. With fewer, a lucky run would change tags all over the table.


class TagPool(Pool):
    """Its rows are all of one class, and its answers are only told apart."""

    @classmethod
    def of(cls, found: TagEstimate, since_version: np.ndarray | None = None) -> Self:
        rows = len(found.given)
        encoded = None if found._features is None else found._features.encoded
        return cls(
            rows=found._rows,
            classes=np.zeros(1),
            trusted=np.zeros(1, dtype=bool),
            inclusion=np.ones(rows),
            items=np.arange(rows) if encoded is None else encoded.items,
            since_version=np.zeros(rows, dtype=int) if since_version is None else since_version,
        )

    def own_answers(self, outcomes: Mapping[int, int]) -> np.ndarray:
        """A code of many tags fits in no array, but its remainder does."""
        return super().own_answers({row: min(code, code % _LARGE_PRIME) for row, code in outcomes.items()})


class LearnedTags(NamedTuple):
    """All that is fitted to the answers. A saved review keeps it."""

    held_out: np.ndarray  # (rows, tags) P(tag is true), by a model that did not see that item's answers
    lead: float  # by which the chance that a tag is wrong must beat the chance that it is right, to change it
    verdicts: TagVerdicts  # for the rows with a decided answer of their own


@dataclass(frozen=True, eq=False)
class TagProgress(Progress):
    """To the samplers, a row is of two classes: its best tags are all right, or they are not."""

    audit: TagEstimate  # type: ignore[assignment]
    saved: LearnedTags | None = None  # type: ignore[assignment]

    @cached_property
    def alone(self) -> TagEstimate:  # type: ignore[override]
        notices = tuple(notice for notice in self.audit._notices if notice.code != NOT_MEASURED.code)
        return replace(self.audit, check=None, _believed=None, _best=None, _looks=Looks(), _notices=notices)

    @cached_property
    def evidence(self) -> TagEvidence:  # type: ignore[override]
        """For the decided rows that have answers of their own."""
        rows = self._own.tolist()
        tags = len(self.audit.classes)
        names = {name: code for code, name in enumerate(self.checker_names)}
        answers = [(at, one) for at, row in enumerate(rows) for one in self.looks.standing[row] if one.code != UNSURE]
        is_sure = np.isin(rows, list(self.looks.sure))
        return TagEvidence(
            given=self._given[rows],
            scores=self.audit.scores[rows],
            sure=is_sure[:, None] * (2 * bits_of([self.looks.sure.get(row, 0) for row in rows], tags) - 1),
            row=np.array([at for at, _ in answers], dtype=int),
            checker=np.array([names[one.checker or UNNAMED] for _, one in answers], dtype=int),
            named=bits_of([one.code for _, one in answers], tags),
        )

    @cached_property
    def learned(self) -> LearnedTags:  # type: ignore[override]
        if self.saved is not None:
            return self.saved
        own, evidence = self._own, self.evidence
        ratios = evidence.log_ratios()
        is_picked = self._is_correction[own]
        first = np.unique(self.pool.items[own], return_index=True)[1]
        with one_blas_thread():
            held_out = held_out_chances(self.alone, self.pool.items, own[first], ratios[first], is_picked[first])
            # A checker who picks a row has a reason that the model does not know.
            verdicts = evidence.verdicts(np.where(is_picked[:, None], 0.5, held_out[own]), self.audit._seed)
        judges = first[~is_picked[first]]
        judges = judges if len(judges) >= _LEAST_JUDGES else judges[:0]
        return LearnedTags(held_out, _lead(evidence.given[judges], held_out[own[judges]], ratios[judges]), verdicts)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """(rows, tags) P(tag is true), given any answers."""
        probabilities = self.learned.held_out.copy()
        probabilities[self.decided] = self.learned.verdicts.posterior[self._answered_copy]
        return probabilities

    @cached_property
    def tags(self) -> np.ndarray:
        """(rows, tags) the best tags. A checked row keeps each as it was given, or takes it as some answer has it."""
        evidence = self.evidence
        is_contested = evidence.by_row @ (evidence.named != evidence.given[evidence.row]) > 0
        of_own = np.where(is_contested, self.learned.verdicts.posterior > 0.5, evidence.given)
        tags = self._by_model.copy()
        tags[self.decided] = of_own[self._answered_copy]
        return tags

    @cached_property
    def source(self) -> np.ndarray:
        """Where each row's best tags are from: "given", "checked" or "model"."""
        evidence = self.evidence
        is_changed = (self.tags != self._given).any(axis=1)
        is_confirmed = evidence.by_row @ (evidence.named == evidence.given[evidence.row]).all(axis=1) > 0
        source = np.where(is_changed, "model", "given").astype("U7")
        source[self.decided[is_changed[self.decided] | is_confirmed[self._answered_copy]]] = "checked"
        return source

    @cached_property
    def wrong_chance(self) -> np.ndarray:
        return any_of(np.abs(self.tags - self.probabilities))

    @cached_property
    def wrong_guess(self) -> float:
        return float(any_of(np.abs(self._given - self.probabilities)).mean())

    @cached_property
    def labels(self) -> np.ndarray:
        return self.pool.rows.given

    @cached_property
    def posterior(self) -> np.ndarray:
        wrong = self.wrong_chance
        return np.column_stack([1 - wrong, wrong])

    @property
    def is_sure(self) -> bool:
        return bool(self.evidence.sure.all())

    @cached_property
    def checkers(self) -> pd.DataFrame:
        """An answer is right if all of its tags are."""
        evidence = self.evidence
        is_right = np.array(
            [(one[evidence.row] == evidence.named).all(axis=1) for one in self.learned.verdicts.imputed]
        )
        return accuracy_frame(evidence.checker, is_right, self.checker_names, self.audit.confidence)

    @cached_property
    def survey(self) -> TagSurvey:  # type: ignore[override]
        design, evidence = self.design, self.evidence
        verdicts = self.learned.verdicts
        checked = np.flatnonzero(design.answers != MISSING)
        is_unsure = design.answers[checked] == UNSURE
        imputed = np.zeros((len(verdicts.imputed), len(checked), self._given.shape[1]), dtype=bool)
        imputed[:, ~is_unsure] = verdicts.imputed[:, self._answered_copy]
        slips = np.abs(evidence.named - verdicts.posterior[evidence.row]) * (not self.is_sure)
        answers = max(len(slips), 1)
        wrong = np.abs(self._given - self.probabilities).mean(axis=0)
        return TagSurvey(
            held_out=self.learned.held_out,
            unreached=design.unreached,
            checked=checked,
            is_unsure=is_unsure,
            observed=self.probabilities[checked],
            imputed=imputed,
            design_weights=design.weights[checked],
            largest_weight=float(design.largest_weight.max()),
            hidden=SHARED_PART * np.minimum(slips.sum(axis=0) / answers, wrong),
            hidden_share=SHARED_PART * min(float(any_of(slips).sum()) / answers, self.wrong_guess),
            seed=self.audit._seed,
        )

    @cached_property
    def estimate(self) -> TagEstimate:  # type: ignore[override]
        if not self.answered:
            return self.alone
        found = replace(self.alone, _believed=self.probabilities, _best=self.tags, _looks=self.looks)
        if self.design.draws == 0:
            return replace(found, _notices=(*found._notices, NOT_MEASURED))
        check = TagCheck(
            rows_checked=self.answered,
            rows_wrong=int((self.tags != self._given)[self._own].any(axis=1).sum()),
            rows_unsure=self.answered - len(self._own),
            rows_to_halve=rows_to_halve(self.design.draws, population=len(self._given)),
            _survey=self.survey,
            _notices=tuple(skipped_notices(self.design.skipped)),
        )
        return replace(found, check=check)

    @cached_property
    def remaining(self) -> Interval:
        """The share of the rows whose best tags are not all right."""
        survey, rows = self.survey, len(self._given)
        if self.design.draws == 0:
            guessed = np.delete(self.wrong_chance, survey.checked)
            unchecked = Total(guessed.sum(), LOW_AND_HIGH * len(guessed))
        else:
            with one_blas_thread():
                unchecked = survey.wrong_among_unchecked(self._by_model)
        is_wrong = (survey.imputed != self.tags[survey.checked]).any(axis=2)
        # The doubt about checked rows rests on the model, so the low end counts only those that are surely wrong.
        least = (is_wrong & ~survey.is_unsure).all(axis=0).sum()
        most = (is_wrong | survey.is_unsure).sum(axis=1) + survey.hidden_share * rows
        checked = Total(self.wrong_chance[survey.checked].sum(), least + LOW_AND_HIGH * (most[:, None] - least))
        left = unchecked.plus(checked).over(rows).interval(self.audit.confidence)
        return left._replace(value=min(max(left.value, self.forecast / rows), left.high))  # the model expects that much

    @cached_property
    def answers(self) -> pd.DataFrame:
        """See `Review.answers`."""
        answers = [answer for _, own in sorted(self.looks.standing.items()) for answer in own]
        rows = np.array([answer.position for answer in answers], dtype=int)
        codes = [answer.code for answer in answers]
        is_final = np.array([answer.authority == "final" for answer in answers], dtype=bool)
        is_decided = self._answers[rows] >= 0
        outcomes = [
            code if is_own else UNSURE for code, is_own in zip(codes_of_bits(self.tags[rows]), is_decided, strict=True)
        ]
        is_against = np.array([0 <= code != outcome for code, outcome in zip(codes, outcomes, strict=True)], dtype=bool)
        columns = {
            "row": rows,
            "checker": pd.Series([answer.checker for answer in answers], dtype=object),
            "look": np.array([answer.look for answer in answers], dtype=int),
            "answer": self._texts(codes),
            "final": is_final,
            "outcome": self._texts(outcomes),
            "probability": np.where(is_decided, 1 - self.wrong_chance[rows], np.nan),
            "disputed": np.isin(rows, np.setdiff1d(rows[is_against], rows[is_final])),
        }
        return pd.DataFrame(columns)

    def _texts(self, codes: list[int]) -> pd.Series:
        names = self.audit.classes
        texts = Tags._of(values=bits_of([max(code, 0) for code in codes], len(names)), names=names).texts()
        return pd.Series(
            ["?" if code < 0 else text or NO_TAGS for code, text in zip(codes, texts, strict=True)], dtype=object
        )

    @property
    def _given(self) -> np.ndarray:
        return self.audit.given.values

    @cached_property
    def _own(self) -> np.ndarray:
        """The rows of `evidence`."""
        return np.flatnonzero(self.own_answers >= 0)

    @cached_property
    def _by_model(self) -> np.ndarray:
        """The tags that each row would have if it had no answer."""
        return self._given ^ (2 * np.abs(self._given - self.learned.held_out) - 1 > self.learned.lead)


def _lead(given: np.ndarray, held_out: np.ndarray, ratios: np.ndarray) -> float:
    """`least_lead`, with each pair of a row and a tag as a row of two classes."""
    chances, answers = (np.column_stack([1 - one.ravel(), one.ravel()]) for one in (held_out, expit(ratios)))
    pairs = Block(np.arange(given.size), given.ravel().astype(int), chances, np.ones(given.size))
    return least_lead(pairs, chances, answers)
