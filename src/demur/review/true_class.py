"""P(true class | given label, scores, features), learned from the answers and cross-fitted.

It is a conditional logit on the scores and the label, with two more terms that undo mistakes which follow a pattern.

- A kernel term, with a Gaussian process as its prior, carries each answer to the rows that are like it.
- Self-training (Yarowsky, 1995) lets the unanswered rows help. A kernel ridge regression is fitted to the model's
  probabilities, and its leave-one-out prediction of each row becomes a covariate. That covariate's coefficient starts
  at 0 and is learned from the answers, so it counts only as far as it predicts them.

The model with those terms is too sure of itself, and on some tables the features add nothing. So it is stacked
(Wolpert, 1992): its weight is fitted to cross-fitted predictions, beside those of the model before self-training, of
the model without features, and of all that `Lesson` makes of its final beliefs.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from demur._core.rows import Block, PerRow, hashed_uniform
from demur.noise.estimate import NoiseEstimate
from demur.review.context import Context
from demur.review.mistakes import MANY_CLASSES, MistakeDesign, Mistakes, case_basis, other_offset
from demur.review.names import NameLikeness
from demur.review.neighbours import CentredKernel, Lesson, Neighbours
from demur.survey.beliefs import NEVER, RowPosteriors, TrueClassModel, relabelled
from demur.survey.logit import ConditionalLogit
from demur.survey.weights import Pool

# Prior standard deviations, in logits. On eight real tables, results barely move with a kernel's from 2 to 8.
_KERNEL_SCALE = 4.0
_NEIGHBOURS_SCALE = 4.0  # of a covariate that lies about between 0 and 1
_LESSON_SCALES = {Lesson.by_regression: 2.0, Lesson.by_nearest: 2.0, Lesson.by_terms: 0.3}  # in the stack
_CORRECTION_SCALE = 10.0  # wide, since the rows that a checker picks may be wrong to the last one

# The kernel is centred on answered rows. Its time grows with rows x centres, so a larger table gets fewer.
_MOST_SIMILARITIES = 4e7
_MOST_CENTRES = 800
_LEAST_CENTRES = 200


_FOLDS = 5  # bounds the time of a refit
_FLOOR = 1e-6  # bounds how far one model can rule out a class
# The model's lead is the probability of its class minus that of the given label. These are tried, the boldest first.
_LEADS = (0.0, 0.2, 0.4, 0.6, 0.8)
_LEAST_JUDGES = 30  # answered rows. With fewer, a lucky run would change labels all over the table.
_LEAST_DEVIATIONS = 1.5  # by which mended labels must outnumber spoiled ones, in a sign test


class Examples(NamedTuple):
    """The answers to learn from."""

    rows: np.ndarray  # indices into the pool
    likelihood: np.ndarray  # (rows, classes + 1) of each row's answers, in proportion; the last is for none of them
    is_own: np.ndarray  # the others are copies of those, and are predicted but not learned from
    is_correction: np.ndarray  # whether the checker picked the row, perhaps for being wrong
    units: np.ndarray | None = None  # a code for rows that were drawn as one, and so must not predict each other


class Fitted(NamedTuple):
    """The logit has the covariates of `MistakeDesign` first, and then those of the features."""

    first: ConditionalLogit  # before any self-training
    logit: ConditionalLogit
    lesson: Lesson | None = None  # that `logit` was fitted with
    last_lesson: Lesson | None = None  # from `logit` itself


@dataclass(frozen=True, eq=False, kw_only=True)
class _KernelTerm:
    neighbours: Neighbours
    kernel: CentredKernel
    whitening: np.ndarray


class _Inputs(NamedTuple):
    """Of some rows, all that the fits share."""

    rows: np.ndarray
    covariates: np.ndarray
    case_covariates: np.ndarray

    def along(self, basis: np.ndarray) -> "_Inputs":
        """In single precision, which halves the time of a fit."""
        single = np.float32
        case_covariates = self.case_covariates.astype(single) @ basis.astype(single)
        return _Inputs(self.rows, self.covariates.astype(single), case_covariates)


@dataclass(frozen=True, eq=False, kw_only=True)
class TrueClassLearner:
    """Fits the model to any subset of the examples, at little more cost than the fit itself."""

    pool: Pool
    examples: Examples
    design: MistakeDesign
    features: _KernelTerm | None
    of_examples: _Inputs
    of_teachers: _Inputs | None
    basis: np.ndarray | None  # with many classes, the inputs' case covariates are along these directions

    @classmethod
    def prepare(
        cls,
        found: NoiseEstimate,
        pool: Pool,
        examples: Examples,
        neighbours: Neighbours | None,
        context: Context | None,
    ) -> Self:
        may_slip = bool((examples.likelihood.max(axis=1) < 1).any())
        design = MistakeDesign.for_new_fit(found._calibration, len(found.classes), context, may_slip=may_slip)
        features = None if neighbours is None else _kernel_term(neighbours, examples.rows)
        if neighbours is not None and neighbours.names is not None:
            design = replace(design, names=NameLikeness.of(neighbours.names, neighbours.design, found.classes))

        def inputs(rows: np.ndarray) -> _Inputs:
            block = pool.rows[rows]
            case_covariates = design.case_covariates(block)
            if features is not None:
                whitened = features.kernel.times(features.neighbours.relevant[rows], features.whitening)
                case_covariates = np.hstack([case_covariates, whitened])
            return _Inputs(rows=rows, covariates=design.covariates(block), case_covariates=case_covariates)

        of_examples = inputs(examples.rows)
        of_teachers = None if features is None else inputs(features.neighbours.teachers)
        basis = None
        if len(found.classes) >= MANY_CLASSES:
            basis = case_basis(of_examples.case_covariates, len(found.classes))
            of_examples = of_examples.along(basis)
            of_teachers = None if of_teachers is None else of_teachers.along(basis)
        return cls(
            pool=pool,
            examples=examples,
            design=design,
            features=features,
            of_examples=of_examples,
            of_teachers=of_teachers,
            basis=basis,
        )

    def fit(self, used: np.ndarray, *, teachers_among: np.ndarray | None = None) -> Fitted:
        """The model that has seen only the examples where the mask is true, and self-trained only on these rows."""
        inputs = _Inputs(*(values[used] for values in self.of_examples))
        likelihood = self.examples.likelihood[used]
        _, outcomes, shared = inputs.covariates.shape
        # As in a case-control study, an intercept of their own absorbs how the corrections were picked.
        is_given = self.pool.rows.given[inputs.rows, None] == np.arange(outcomes)
        picked = _CORRECTION_SCALE * (is_given & self.examples.is_correction[used, None])
        offset = other_offset(outcomes - 1, is_seen=_has_other(likelihood))
        guess = ConditionalLogit.guess(shared + 2, inputs.case_covariates.shape[1], offset)

        def refitted(start: ConditionalLogit, lesson: Lesson | None) -> ConditionalLogit:
            covariates = np.dstack([inputs.covariates, _taught(lesson, inputs.rows, outcomes), picked])
            covariates = covariates.astype(inputs.covariates.dtype, copy=False)
            return start.fitted(covariates, inputs.case_covariates, likelihood, rough=True, as_likelihood=True)

        first = refitted(guess, None)
        if self.features is None:
            return Fitted(first, first)
        lesson = self._lesson(first, None, inputs.rows, likelihood, teachers_among)
        logit = refitted(first, lesson)
        return Fitted(first, logit, lesson, self._lesson(logit, lesson, inputs.rows, likelihood, teachers_among))

    def of_some_examples(self, fitted: Fitted, which: np.ndarray) -> np.ndarray:
        """The opinions of the examples where the mask is true, as `_opinions` gives them."""
        inputs = _Inputs(*(values[which] for values in self.of_examples))
        return _opinions(fitted, inputs.rows, _logits(fitted.first, inputs), _logits(fitted.logit, inputs))

    def of_all_rows(self, fitted: Fitted) -> TrueClassModel:
        """Without features."""
        plain = Mistakes(design=self.design, model=self._unfolded(fitted.logit)[0])
        is_of_blocks = self.design.context is None
        return plain if is_of_blocks else RowPosteriors(self.pool.rows.column(plain.posterior_given_label))

    def opinions_of_rows(self, fitted: Fitted) -> PerRow:
        """With features, and so for a pool that has every row."""
        features = self.features
        assert features is not None
        on_scores, on_features = zip(*map(self._unfolded, (fitted.first, fitted.logit)), strict=True)
        on_centres = features.whitening @ np.hstack(on_features)

        def opinions(block: Block) -> np.ndarray:
            rows = slice(block.position[0], block.position[-1] + 1)
            covariates, case_covariates = self.design.covariates(block), self.design.case_covariates(block)
            of_kernel = np.hsplit(features.kernel.times(features.neighbours.relevant[rows], on_centres), 2)
            first, last = (
                logit.logits(covariates, case_covariates) + term
                for logit, term in zip(on_scores, of_kernel, strict=True)
            )
            return _opinions(fitted, block.position, first, last)

        return opinions

    def _unfolded(self, logit: ConditionalLogit) -> tuple[ConditionalLogit, np.ndarray]:
        """The part that reads the covariates of `design`, and the coefficients of the whitened kernel."""
        of_cases = logit.case_coefficients if self.basis is None else self.basis @ logit.case_coefficients
        columns = self.design.case_covariates(self.pool.rows[:0]).shape[1]
        return ConditionalLogit(logit.coefficients[:-2], of_cases[:columns], logit.offset), of_cases[columns:]

    def _lesson(
        self,
        logit: ConditionalLogit,
        earlier: Lesson | None,
        rows: np.ndarray,
        likelihood: np.ndarray,
        among: np.ndarray | None,
    ) -> Lesson:
        """What this model believes of the teachers, or what is known of them."""
        assert self.features is not None
        assert self.of_teachers is not None
        teachers = self.of_teachers.rows
        taught = logit.coefficients[-2] * _taught(earlier, teachers, len(logit.offset))
        beliefs = softmax(_logits(logit, self.of_teachers) + taught, axis=1)
        is_trusted = ~self.pool.is_open[teachers]
        beliefs[is_trusted] = self.pool.rows.given[teachers[is_trusted], None] == np.arange(beliefs.shape[1])
        _, answered, index = np.intersect1d(self.pool.items[rows], teachers, return_indices=True)
        joint = (beliefs[index] + _FLOOR) * likelihood[answered]
        beliefs[index] = joint / joint.sum(axis=1, keepdims=True)
        if among is not None:
            beliefs[~np.isin(teachers, among)] = 0
        return Lesson(self.features.neighbours, beliefs.astype(np.float32))


def _kernel_term(neighbours: Neighbours, answered: np.ndarray) -> _KernelTerm:
    count = int(np.clip(_MOST_SIMILARITIES / neighbours.design.shape[0], _LEAST_CENTRES, _MOST_CENTRES))
    kernel = neighbours.relevant_kernel(answered, count)
    return _KernelTerm(neighbours=neighbours, kernel=kernel, whitening=_KERNEL_SCALE * kernel.whitening())


def _logits(logit: ConditionalLogit, inputs: _Inputs) -> np.ndarray:
    """Without the term for self-training."""
    precision = inputs.covariates.dtype
    logits = inputs.covariates @ logit.coefficients[:-2].astype(precision)
    return logits + inputs.case_covariates @ logit.case_coefficients.astype(precision) + logit.offset


def _taught(lesson: Lesson | None, rows: np.ndarray, outcomes: int) -> np.ndarray:
    """The covariate for self-training."""
    return np.zeros((len(rows), outcomes)) if lesson is None else _NEIGHBOURS_SCALE * lesson.by_regression(rows)


def _opinions(fitted: Fitted, rows: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """(rows, outcomes, opinions) from the logits of the first and the last fit.

    The first opinion is the model's probabilities. With features, those before self-training follow, and the lessons.
    """
    probabilities = softmax(last + fitted.logit.coefficients[-2] * _taught(fitted.lesson, rows, last.shape[1]), axis=1)
    if (lesson := fitted.last_lesson) is None:
        return probabilities[..., None]
    lessons = [scale * way(lesson, rows) for way, scale in _LESSON_SCALES.items()]
    return np.dstack([probabilities, softmax(first, axis=1), *lessons])


@dataclass(frozen=True, eq=False, kw_only=True)
class CrossFit:
    """The learners with features and without, and their pooled predictions of answers that they have not seen."""

    examples: Examples
    learners: tuple[TrueClassLearner, ...]
    stack: ConditionalLogit | None  # None if there is only the learner without features
    held_out: np.ndarray  # (examples, classes + 1) P(true class), by models that did not see that item's answer
    lead: float  # by which another class must beat the given label to replace it

    @classmethod
    def of(
        cls,
        found: NoiseEstimate,
        pool: Pool,
        examples: Examples,
        neighbours: Neighbours | None,
        reweigh: Callable[[np.ndarray], np.ndarray],
        context: Context | None = None,
    ) -> Self:
        """`reweigh` gives the examples a better likelihood, from predictions that were made under the first one."""
        learners = [TrueClassLearner.prepare(found, pool, examples, neighbours, context)]
        if neighbours is not None:
            learners.append(TrueClassLearner.prepare(found, pool, examples, None, context))
        classes = len(found.classes)
        # Items are dealt to the folds in turn. Their random numbers alone will not do: a plan takes the lowest.
        units = pool.rows.position[pool.items[examples.rows]] if examples.units is None else examples.units
        keys = hashed_uniform(units, found._seed + 2)
        folds = np.unique(keys, return_inverse=True)[1] % _FOLDS
        parts = [
            [learner.of_some_examples(learner.fit(examples.is_own & ~test), test) for learner in learners]
            for test in (folds == fold for fold in np.unique(folds))
        ]
        in_order = np.argsort(np.argsort(folds, kind="stable"))
        opinions = [np.concatenate(of_folds)[in_order] for of_folds in zip(*parts, strict=True)]
        opinions = opinions or [np.empty((0, classes + 1, 1))]

        held_out = np.mean([of_learner[..., 0] for of_learner in opinions], axis=0)
        examples = examples._replace(likelihood=reweigh(held_out))
        learners = [replace(learner, examples=examples) for learner in learners]
        judges = examples.is_own & ~examples.is_correction
        stack = None
        if len(learners) > 1:
            is_seen = _has_other(examples.likelihood)
            offset = np.zeros(classes + 1) if is_seen else other_offset(classes, is_seen=False)
            covariates, no_cases = _stacked(pool.rows[examples.rows], opinions[0], opinions[1][..., 0])
            stack = ConditionalLogit.guess(covariates.shape[2], 0, offset).fitted(
                covariates[judges], no_cases[judges], examples.likelihood[judges], as_likelihood=True
            )
            held_out = stack.probabilities(covariates, no_cases)
        lead = least_lead(pool.rows[examples.rows[judges]], held_out[judges], examples.likelihood[judges])
        return cls(examples=examples, learners=tuple(learners), stack=stack, held_out=held_out, lead=lead)

    def model(self, among: np.ndarray | None = None) -> TrueClassModel:
        """From all the answers, or from only what is known of these rows of the pool."""
        used = self.examples.is_own if among is None else self.examples.is_own & np.isin(self.examples.rows, among)
        fits = [learner.fit(used, teachers_among=among) for learner in self.learners]
        plain = self.learners[-1].of_all_rows(fits[-1])
        stack = self.stack
        if stack is None:
            return plain
        opinions = self.learners[0].opinions_of_rows(fits[0])

        def pooled(block: Block) -> np.ndarray:
            return stack.probabilities(*_stacked(block, opinions(block), plain.posterior_given_label(block)))

        return RowPosteriors(self.learners[0].pool.rows.column(pooled))


def _has_other(likelihood: np.ndarray) -> bool:
    return bool((likelihood.argmax(axis=1) == likelihood.shape[1] - 1).any())


def _stacked(rows: Block, with_features: np.ndarray, without: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The stack's covariates, and no case covariates. The first is its starting guess."""
    last, first, plain = (np.log(one + _FLOOR) for one in (with_features[..., 0], with_features[..., 1], without))
    of_models = [(last + plain) / 2, (last - plain) / 2, first - last]
    is_given = rows.given[:, None] == np.arange(without.shape[1])
    return np.dstack([*of_models, with_features[..., 2:], is_given]), np.empty((len(rows), 0))


def least_lead(rows: Block, held_out: np.ndarray, likelihood: np.ndarray) -> float:
    """The least lead above which relabelling helped on these answered rows, by models that had not seen them.

    Each change is judged by the answers alone, so that the model does not vouch for itself.
    """
    for lead in _LEADS if len(rows) >= _LEAST_JUDGES else ():
        labels = relabelled(rows, held_out, lead)
        changed = np.flatnonzero((labels != rows.given) & (rows.given >= 0))
        gains = likelihood[changed, labels[changed]] - likelihood[changed, rows.given[changed]]
        if gains.sum() > _LEAST_DEVIATIONS * np.sqrt(gains @ gains):
            return lead
    return NEVER
