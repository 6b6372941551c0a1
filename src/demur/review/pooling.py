"""The model with features and the model without, pooled by how well each predicts answers that it has not seen.

The one with features is too sure of itself, and on some tables the features add nothing. A logarithmic pool whose two
weights are fitted to the cross-fitted predictions (stacking; Wolpert, 1992) mends both.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from demur._core.rows import Block, hashed_uniform
from demur.noise.check.mistakes import Mistakes, other_offset
from demur.noise.check.reviewed import RowPosteriors
from demur.noise.logit import ConditionalLogit
from demur.review.candidates import Candidates
from demur.review.true_class_model import Examples, TrueClassLearner

_FOLDS = 5  # bounds the time of a refit
_FLOOR = 1e-6  # bounds how far one model can rule out a class


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledLearner:
    """Without features there is one learner, and nothing to pool."""

    learners: tuple[TrueClassLearner, ...]
    pool: ConditionalLogit | None
    cross_fitted: np.ndarray  # (examples, classes + 1) P(true class), by models that did not see that item's answer

    @classmethod
    def cross_fit(cls, candidates: Candidates, examples: Examples, *, is_own: np.ndarray) -> Self:
        """Only the examples where `is_own` are learned from. The others are their copies, which are just predicted."""
        learners = [TrueClassLearner.prepare(candidates, examples)]
        if learners[0].features is not None:
            learners.append(TrueClassLearner.prepare(replace(candidates, design=None), examples))
        classes = len(candidates.findings.classes)
        folds = (_FOLDS * hashed_uniform(candidates.items[examples.rows], candidates.findings._seed + 2)).astype(int)
        members = np.empty((len(learners), len(folds), classes + 1))
        for fold in np.unique(folds):
            test = folds == fold
            members[:, test] = [learner.of_some_examples(learner.fit(is_own & ~test), test) for learner in learners]
        if len(learners) == 1:
            return cls(learners=tuple(learners), pool=None, cross_fitted=members[0])

        judges = is_own & ~examples.is_correction
        targets = examples.answers[judges, None] == np.arange(classes + 1)
        is_seen = bool((examples.answers == classes).any())
        offset = np.zeros(classes + 1) if is_seen else other_offset(classes, is_seen=False)
        pool = ConditionalLogit.fit(*_covariates(*members[:, judges]), targets.astype(float), offset)
        return cls(learners=tuple(learners), pool=pool, cross_fitted=pool.probabilities(*_covariates(*members)))

    def model(self, used: np.ndarray, *, teachers_among: np.ndarray | None = None) -> Mistakes | RowPosteriors:
        """From the examples where the mask is true, and self-trained only on these rows."""
        models = [learner.of_all_rows(learner.fit(used, teachers_among=teachers_among)) for learner in self.learners]
        pool = self.pool
        if pool is None:
            return models[0]

        def pooled(block: Block) -> np.ndarray:
            return pool.probabilities(*_covariates(*(model.posterior_given_label(block) for model in models)))

        return RowPosteriors(self.learners[0].candidates.rows.column(pooled))


def _covariates(with_features: np.ndarray, without: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the logarithms, which is the starting guess, and half of their difference; and no case covariates."""
    first = np.log(with_features + _FLOOR)
    second = np.log(without + _FLOOR)
    return np.dstack([first + second, first - second]) / 2, np.empty((len(first), 0))
