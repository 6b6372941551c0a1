"""P(true class | given label, scores, features), learned from the answers and cross-fitted.

It is a conditional logit on the scores and the label, with two more terms that undo mistakes which follow a pattern.

- A kernel term, with a Gaussian process as its prior, carries each answer to the rows that are like it.
- Self-training (Yarowsky, 1995) lets the unanswered rows help. A kernel ridge regression is fitted to the model's
  probabilities, and its leave-one-out prediction of each row becomes a covariate. That covariate's coefficient starts
  at 0 and is learned from the answers, so it counts only as far as it predicts them.

The model with those terms is too sure of itself, and on some tables the features add nothing. A logarithmic pool with
the model that lacks them, whose weights are fitted to the cross-fitted predictions (Wolpert, 1992), mends both.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from demur._core.rows import Block, hashed_uniform
from demur.noise.estimate import NoiseEstimate
from demur.review.context import Context
from demur.review.features import CentredKernel, Neighbours
from demur.review.mistakes import MANY_CLASSES, MistakeDesign, Mistakes, case_basis, other_offset
from demur.review.names import NameLikeness
from demur.survey.beliefs import NEVER, RowPosteriors, TrueClassModel, relabelled
from demur.survey.logit import ConditionalLogit
from demur.survey.weights import Pool

# Prior standard deviations, in logits. On eight real tables, results barely move with a kernel's from 2 to 8.
_KERNEL_SCALE = 4.0
_NEIGHBOURS_SCALE = 4.0  # of a covariate that lies about between 0 and 1
_CORRECTION_SCALE = 10.0  # wide, since the rows that a checker picks may be wrong to the last one
_SELF_TRAINING_STEPS = 2  # on those tables, four do no better
_STEPS_WITH_MANY_CLASSES = 1  # there a second does no better, and its time is better spent on more teachers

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

    logit: ConditionalLogit
    smoother: np.ndarray | None  # (landmarks, outcomes) the regression on the teachers
    taught: np.ndarray | None  # (teachers, outcomes) its targets, less their mean


@dataclass(frozen=True, eq=False, kw_only=True)
class _KernelTerm:
    neighbours: Neighbours
    kernel: CentredKernel
    whitening: np.ndarray
    teachers_basis: np.ndarray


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
        features = None if neighbours is None else _kernel_term(neighbours, examples.rows, found._seed)
        if neighbours is not None and neighbours.names is not None:
            design = replace(design, names=NameLikeness.of(neighbours.names, neighbours.design, found.classes))

        def inputs(rows: np.ndarray) -> _Inputs:
            block = pool.rows[rows]
            case_covariates = design.case_covariates(block)
            if features is not None:
                whitened = features.kernel.times(features.neighbours.design[rows], features.whitening)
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
        logit = ConditionalLogit.guess(shared + 2, inputs.case_covariates.shape[1], offset)
        fitted = Fitted(logit=logit, smoother=None, taught=None)
        steps = _SELF_TRAINING_STEPS if self.basis is None else _STEPS_WITH_MANY_CLASSES
        for step in range(1 if self.features is None else 1 + steps):
            if step > 0:
                fitted = self._self_trained(fitted, inputs.rows, likelihood, teachers_among)
            covariates = np.dstack([inputs.covariates, self._from_neighbours(fitted, inputs.rows), picked])
            covariates = covariates.astype(inputs.covariates.dtype, copy=False)
            logit = logit.fitted(covariates, inputs.case_covariates, likelihood, rough=True, as_likelihood=True)
            fitted = fitted._replace(logit=logit)
        return fitted

    def of_some_examples(self, fitted: Fitted, which: np.ndarray) -> np.ndarray:
        """(rows, classes + 1) the probabilities of the examples where the mask is true."""
        return self._probabilities(fitted, _Inputs(*(values[which] for values in self.of_examples)))

    def of_all_rows(self, fitted: Fitted) -> TrueClassModel:
        logit = fitted.logit
        if self.basis is not None:
            logit = replace(logit, case_coefficients=self.basis @ logit.case_coefficients)
        columns = self.design.case_covariates(self.pool.rows[:0]).shape[1]
        on_scores = ConditionalLogit(logit.coefficients[:-2], logit.case_coefficients[:columns], logit.offset)
        features = self.features
        if features is None:
            plain = Mistakes(design=self.design, model=on_scores)
            is_of_blocks = self.design.context is None
            return plain if is_of_blocks else RowPosteriors(self.pool.rows.column(plain.posterior_given_label))
        on_centres = features.whitening @ logit.case_coefficients[columns:]

        def probabilities(block: Block) -> np.ndarray:
            rows = slice(block.position[0], block.position[-1] + 1)  # with features, the pool has every row
            offset = logit.offset + features.kernel.times(features.neighbours.design[rows], on_centres)
            offset += logit.coefficients[-2] * self._from_neighbours(fitted, block.position)
            model = replace(on_scores, offset=offset)
            return model.probabilities(self.design.covariates(block), self.design.case_covariates(block))

        return RowPosteriors(self.pool.rows.column(probabilities))

    def _probabilities(self, fitted: Fitted, inputs: _Inputs) -> np.ndarray:
        logit = fitted.logit
        precision = inputs.covariates.dtype
        logits = inputs.covariates @ logit.coefficients[:-2].astype(precision)
        logits += inputs.case_covariates @ logit.case_coefficients.astype(precision)
        logits += logit.coefficients[-2] * self._from_neighbours(fitted, inputs.rows)
        return softmax(logits + logit.offset, axis=1)

    def _self_trained(
        self, fitted: Fitted, rows: np.ndarray, likelihood: np.ndarray, among: np.ndarray | None
    ) -> Fitted:
        """With the regression fitted to what this model believes of the teachers, or to what is known of them."""
        assert self.features is not None
        assert self.of_teachers is not None
        teachers = self.of_teachers.rows
        taught = self._probabilities(fitted, self.of_teachers)
        is_trusted = ~self.pool.is_open[teachers]
        taught[is_trusted] = self.pool.rows.given[teachers[is_trusted], None] == np.arange(taught.shape[1])
        _, answered, index = np.intersect1d(self.pool.items[rows], teachers, return_indices=True)
        joint = (taught[index] + _FLOOR) * likelihood[answered]
        taught[index] = joint / joint.sum(axis=1, keepdims=True)
        taught -= taught.mean(axis=0)
        if among is not None:
            taught[~np.isin(teachers, among)] = 0
        return fitted._replace(smoother=self.features.teachers_basis.T @ taught.astype(np.float32), taught=taught)

    def _from_neighbours(self, fitted: Fitted, rows: np.ndarray) -> np.ndarray:
        """(rows, outcomes) the regression's prediction of each row, had its item not been a teacher."""
        if self.features is None or fitted.smoother is None or fitted.taught is None:
            return np.zeros((len(rows), len(fitted.logit.offset)))
        neighbours = self.features.neighbours
        items = self.pool.items[rows]
        leverage = neighbours.leverage[items, None]
        # A row that is no teacher has no leverage, so it does not matter which target this finds for it.
        own = fitted.taught[np.minimum(np.searchsorted(neighbours.teachers, items), len(fitted.taught) - 1)]
        return _NEIGHBOURS_SCALE * (neighbours.basis[rows] @ fitted.smoother - leverage * own) / (1 - leverage)


def _kernel_term(neighbours: Neighbours, answered: np.ndarray, seed: int) -> _KernelTerm:
    count = int(np.clip(_MOST_SIMILARITIES / neighbours.design.shape[0], _LEAST_CENTRES, _MOST_CENTRES))
    kernel = CentredKernel.at(neighbours.design[answered], count, np.random.default_rng(seed))
    return _KernelTerm(
        neighbours=neighbours,
        kernel=kernel,
        whitening=_KERNEL_SCALE * kernel.whitening(),
        teachers_basis=neighbours.basis[neighbours.teachers],
    )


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
        members = np.empty((len(learners), len(folds), classes + 1))
        for fold in np.unique(folds):
            test = folds == fold
            used = examples.is_own & ~test
            members[:, test] = [learner.of_some_examples(learner.fit(used), test) for learner in learners]

        examples = examples._replace(likelihood=reweigh(members.mean(axis=0)))
        learners = [replace(learner, examples=examples) for learner in learners]
        judges = examples.is_own & ~examples.is_correction
        stack = None
        held_out = members[0]
        if len(learners) > 1:
            is_seen = _has_other(examples.likelihood)
            offset = np.zeros(classes + 1) if is_seen else other_offset(classes, is_seen=False)
            stack = ConditionalLogit.guess(2, 0, offset).fitted(
                *_stacked(*members[:, judges]), examples.likelihood[judges], as_likelihood=True
            )
            held_out = stack.probabilities(*_stacked(*members))
        lead = least_lead(pool.rows[examples.rows[judges]], held_out[judges], examples.likelihood[judges])
        return cls(examples=examples, learners=tuple(learners), stack=stack, held_out=held_out, lead=lead)

    def model(self, among: np.ndarray | None = None) -> TrueClassModel:
        """From all the answers, or from only what is known of these rows of the pool."""
        used = self.examples.is_own if among is None else self.examples.is_own & np.isin(self.examples.rows, among)
        models = [learner.of_all_rows(learner.fit(used, teachers_among=among)) for learner in self.learners]
        stack = self.stack
        if stack is None:
            return models[0]

        def pooled(block: Block) -> np.ndarray:
            return stack.probabilities(*_stacked(*(model.posterior_given_label(block) for model in models)))

        return RowPosteriors(self.learners[0].pool.rows.column(pooled))


def _has_other(likelihood: np.ndarray) -> bool:
    return bool((likelihood.argmax(axis=1) == likelihood.shape[1] - 1).any())


def _stacked(with_features: np.ndarray, without: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the logarithms, which is the starting guess, and half of their difference; and no case covariates."""
    first = np.log(with_features + _FLOOR)
    second = np.log(without + _FLOOR)
    return np.dstack([first + second, first - second]) / 2, np.empty((len(first), 0))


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
