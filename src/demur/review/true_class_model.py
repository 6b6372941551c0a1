"""P(true class | given label, scores, features), learned from the answers.

It is the spot check's conditional logit with two more terms, which let it undo mistakes that follow a pattern.

- A kernel term, with a Gaussian process as its prior, carries each answer to the rows that are like it.
- Self-training (Yarowsky, 1995) lets the unanswered rows help. A kernel ridge regression is fitted to the model's
  probabilities, and its leave-one-out prediction of each row becomes a covariate. That covariate's coefficient starts
  at 0 and is learned from the answers, so it counts only as far as it predicts them.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from demur._core.rows import Block
from demur.noise.check.mistakes import MistakeDesign, Mistakes, other_offset
from demur.noise.check.reviewed import RowPosteriors
from demur.noise.logit import ConditionalLogit
from demur.review.candidates import Candidates, is_open
from demur.review.logit_fit import fit_logit
from demur.review.neighbours import CentredKernel, Neighbours

# Prior standard deviations, in logits. On eight real tables, results barely move with a kernel's from 2 to 8.
_KERNEL_SCALE = 4.0
_NEIGHBOURS_SCALE = 4.0  # of a covariate that lies about between 0 and 1
_CORRECTION_SCALE = 10.0  # wide, since the rows that a checker picks may be wrong to the last one
_SELF_TRAINING_STEPS = 2  # on those tables, four do no better

# The kernel is centred on answered rows. Its time grows with rows x centres, so a larger table gets fewer.
_MOST_SIMILARITIES = 4e7
_MOST_CENTRES = 800
_LEAST_CENTRES = 200


class Examples(NamedTuple):
    """The answers to learn from."""

    rows: np.ndarray  # indices into the candidates
    answers: np.ndarray  # class codes, or the class count for none of the classes
    is_correction: np.ndarray


class Fitted(NamedTuple):
    """The logit has the spot check's covariates first, and then those of the features."""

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


@dataclass(frozen=True, eq=False, kw_only=True)
class TrueClassLearner:
    """Fits the model to any subset of the examples, at little more cost than the fit itself."""

    candidates: Candidates
    examples: Examples
    design: MistakeDesign
    features: _KernelTerm | None
    of_examples: _Inputs
    of_teachers: _Inputs | None

    @classmethod
    def prepare(cls, candidates: Candidates, examples: Examples) -> Self:
        found = candidates.findings
        design = MistakeDesign.for_new_fit(found._calibration, len(found.classes))
        features = _kernel_term(candidates, examples.rows)

        def inputs(rows: np.ndarray) -> _Inputs:
            block = candidates.rows[rows]
            case_covariates = design.case_covariates(block)
            if features is not None:
                whitened = features.kernel.times(features.neighbours.design[rows], features.whitening)
                case_covariates = np.hstack([case_covariates, whitened])
            return _Inputs(rows=rows, covariates=design.covariates(block), case_covariates=case_covariates)

        return cls(
            candidates=candidates,
            examples=examples,
            design=design,
            features=features,
            of_examples=inputs(examples.rows),
            of_teachers=None if features is None else inputs(features.neighbours.teachers),
        )

    def fit(self, used: np.ndarray, *, teachers_among: np.ndarray | None = None) -> Fitted:
        """The model that has seen only the examples where the mask is true, and self-trained only on these rows."""
        inputs = _Inputs(*(values[used] for values in self.of_examples))
        answers = self.examples.answers[used]
        _, outcomes, shared = inputs.covariates.shape
        # As in a case-control study, an intercept of their own absorbs how the corrections were picked.
        is_given = self.candidates.rows.given[inputs.rows, None] == np.arange(outcomes)
        picked = _CORRECTION_SCALE * (is_given & self.examples.is_correction[used, None])
        logit = ConditionalLogit(
            coefficients=np.eye(shared + 2)[0],
            case_coefficients=np.zeros((inputs.case_covariates.shape[1], outcomes)),
            offset=other_offset(outcomes - 1, is_seen=bool((answers == outcomes - 1).any())),
        )
        fitted = Fitted(logit=logit, smoother=None, taught=None)
        for step in range(1 if self.features is None else 1 + _SELF_TRAINING_STEPS):
            if step > 0:
                fitted = self._self_trained(fitted, inputs.rows, answers, teachers_among)
            covariates = np.dstack([inputs.covariates, self._from_neighbours(fitted, inputs.rows), picked])
            logit = fit_logit(covariates, inputs.case_covariates, answers, logit)
            fitted = fitted._replace(logit=logit)
        return fitted

    def of_some_examples(self, fitted: Fitted, which: np.ndarray) -> np.ndarray:
        """(rows, classes + 1) the probabilities of the examples where the mask is true."""
        return self._probabilities(fitted, _Inputs(*(values[which] for values in self.of_examples)))

    def of_all_rows(self, fitted: Fitted) -> Mistakes | RowPosteriors:
        """The model in the form that a survey takes."""
        logit = fitted.logit
        columns = self.design.case_covariates(self.candidates.rows[:0]).shape[1]
        on_scores = ConditionalLogit(logit.coefficients[:-2], logit.case_coefficients[:columns], logit.offset)
        features = self.features
        if features is None:
            return Mistakes(design=self.design, model=on_scores)
        on_centres = features.whitening @ logit.case_coefficients[columns:]

        def probabilities(block: Block) -> np.ndarray:
            rows = slice(block.position[0], block.position[-1] + 1)  # with features, every row is a candidate
            offset = logit.offset + features.kernel.times(features.neighbours.design[rows], on_centres)
            offset += logit.coefficients[-2] * self._from_neighbours(fitted, block.position)
            model = replace(on_scores, offset=offset)
            return model.probabilities(self.design.covariates(block), self.design.case_covariates(block))

        return RowPosteriors(self.candidates.rows.column(probabilities))

    def _probabilities(self, fitted: Fitted, inputs: _Inputs) -> np.ndarray:
        logit = fitted.logit
        logits = inputs.covariates @ logit.coefficients[:-2] + inputs.case_covariates @ logit.case_coefficients
        logits += logit.coefficients[-2] * self._from_neighbours(fitted, inputs.rows)
        return softmax(logits + logit.offset, axis=1)

    def _self_trained(self, fitted: Fitted, rows: np.ndarray, answers: np.ndarray, among: np.ndarray | None) -> Fitted:
        """With the regression fitted to what this model believes of the teachers, or to what is known of them."""
        assert self.features is not None
        assert self.of_teachers is not None
        candidates = self.candidates
        teachers = self.of_teachers.rows
        known = np.where(is_open(candidates.rows, candidates.findings.trusted), -1, candidates.rows.given)
        known[candidates.items[rows]] = answers
        known = known[teachers]
        taught = self._probabilities(fitted, self.of_teachers)
        taught[known >= 0] = known[known >= 0, None] == np.arange(taught.shape[1])
        taught -= taught.mean(axis=0)
        if among is not None:
            taught[~np.isin(teachers, among)] = 0
        return fitted._replace(smoother=self.features.teachers_basis.T @ taught.astype(np.float32), taught=taught)

    def _from_neighbours(self, fitted: Fitted, rows: np.ndarray) -> np.ndarray:
        """(rows, outcomes) the regression's prediction of each row, had its item not been a teacher."""
        if self.features is None or fitted.smoother is None or fitted.taught is None:
            return np.zeros((len(rows), len(fitted.logit.offset)))
        neighbours = self.features.neighbours
        items = self.candidates.items[rows]
        leverage = neighbours.leverage[items, None]
        # A row that is no teacher has no leverage, so it does not matter which target this finds for it.
        own = fitted.taught[np.minimum(np.searchsorted(neighbours.teachers, items), len(fitted.taught) - 1)]
        return _NEIGHBOURS_SCALE * (neighbours.basis[rows] @ fitted.smoother - leverage * own) / (1 - leverage)


def _kernel_term(candidates: Candidates, answered: np.ndarray) -> _KernelTerm | None:
    neighbours = candidates.neighbours if len(answered) > 0 else None
    if neighbours is None:
        return None
    count = int(np.clip(_MOST_SIMILARITIES / len(candidates.rows), _LEAST_CENTRES, _MOST_CENTRES))
    kernel = CentredKernel.at(neighbours.design[answered], count, np.random.default_rng(candidates.findings._seed))
    return _KernelTerm(
        neighbours=neighbours,
        kernel=kernel,
        whitening=_KERNEL_SCALE * kernel.whitening(),
        teachers_basis=neighbours.basis[neighbours.teachers],
    )
