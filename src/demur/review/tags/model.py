"""P(tag is true | given tags, scores, features), learned from the answers for all tags at once, and cross-fitted.

It is one logistic model over pairs of a row and a tag. Its main coefficients are shared, and each tag departs from
them only as far as its own answers push it, so a rare tag behaves as the others do. Each tag also learns which others
pass for it, and has a kernel term, which carries each answer to the rows that are like it.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from demur._core.rows import hashed_uniform
from demur.noise.tags import TagEstimate
from demur.review.neighbours import CentredKernel
from demur.scoring.tags import smoothed_shares

# Every coefficient has a standard normal prior, so a covariate's scale is the prior deviation of its effect in logits.
# On real and simulated tables, halving or doubling any of these moves the mistakes that are left by a few percent.
_COMMON_SCALE = 2.5  # of the intercepts that all tags share
_OWN_SCALE = 0.7  # of a tag's own intercepts
_OWN_SLOPE_SCALE = 0.15  # of its own weight on its score
_KERNEL_SCALE = 2.0
_CORRECTION_SCALE = 10.0  # wide, since the rows that a checker picks may be wrong to the last one
_GUESSED_LOGIT = 1.5  # for a tag that was given, and against one that was not, before any answer

_FOLDS = 5
_MOST_CENTRES = 600
_FLOOR = 1e-4  # bounds how far a score can rule out a tag
_PAIRS_AT_ONCE = 400_000
_OPTIONS = {"ftol": 1e-4, "maxcor": 6, "maxiter": 80}


class _Covariates(NamedTuple):
    """Of some rows."""

    guess: np.ndarray  # (rows, tags) the logits before any answer
    sides: np.ndarray  # (rows, tags, 2) whether the tag was not given, and whether it was
    shared: np.ndarray  # (rows, tags, columns), with a coefficient for each side
    own: np.ndarray  # (rows, tags, columns), with a coefficient for each tag
    of_row: np.ndarray  # (rows, columns), with a coefficient for each tag

    def take(self, rows: np.ndarray) -> "_Covariates":
        return _Covariates(*(part[rows] for part in self))

    def logits(self, coefficients: np.ndarray) -> np.ndarray:
        tags = self.guess.shape[1]
        ends = np.cumsum([2 * self.shared.shape[2], tags * self.own.shape[2]])
        shared, own, of_row = np.split(coefficients.astype(np.float32), ends)
        logits = self.guess + np.einsum("ijk,ijk->ij", self.shared @ shared.reshape(-1, 2), self.sides)
        return (
            logits + np.einsum("ijk,jk->ij", self.own, own.reshape(tags, -1)) + self.of_row @ of_row.reshape(-1, tags)
        )

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """For each coefficient, of its covariate times these (rows, tags)."""
        weights = weights.astype(np.float32)
        shared = np.tensordot(self.shared, self.sides * weights[..., None], ((0, 1), (0, 1)))
        return np.concatenate([shared, np.einsum("ijk,ij->jk", self.own, weights), self.of_row.T @ weights], axis=None)

    def fitted(self, ratios: np.ndarray) -> np.ndarray:
        """The posterior mode, given the log likelihood ratio of each pair's answers.

        Diagonal preconditioning by the curvature at the start cuts the number of steps.
        """
        squares = _Covariates(*map(np.square, self))
        scale = 1 / np.sqrt(1 + squares.sums(expit(self.guess) * expit(-self.guess)).astype(float))

        def loss_and_gradient(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            coefficients = scaled * scale
            logits = self.logits(coefficients)
            loss = np.logaddexp(0, logits) - np.logaddexp(0, logits + ratios) + np.maximum(ratios, 0)
            gradient = coefficients + self.sums(expit(logits) - expit(logits + ratios))
            return coefficients @ coefficients / 2 + loss.sum(), gradient * scale

        return minimize(loss_and_gradient, 0 * scale, jac=True, method="L-BFGS-B", options=_OPTIONS).x * scale


class _Table:
    """Makes the covariates of any of an estimate's rows. The kernel is centred on the answered ones."""

    def __init__(self, found: TagEstimate, answered: np.ndarray) -> None:
        self._found = found
        self._answered = answered
        self._base = logit(smoothed_shares(found.given.values))

    def covariates(self, rows: np.ndarray, is_picked: np.ndarray | bool = False) -> _Covariates:
        given = self._found.given.values[rows]
        scores = self._found.scores[rows].clip(_FLOOR, 1 - _FLOOR)
        lift = logit(scores) - self._base
        count = given.sum(axis=1, keepdims=True)
        backed = given * scores
        shared = [
            _COMMON_SCALE,
            _CORRECTION_SCALE * np.reshape(is_picked, (-1, 1)),
            (self._base - self._base.mean()) / 2,  # how common the tag is
            lift / 2,  # its score, by itself and beside those of the other tags
            2 * scores,
            (lift - lift.max(axis=1, keepdims=True)) / 3,
            np.log(scores / scores.mean(axis=1, keepdims=True)) / 2,
            np.log1p(count - given),  # how many other tags the row was given, and how well their scores back them
            count == given,
            2 * (backed.sum(axis=1, keepdims=True) - backed).clip(max=1),
        ]
        parts = [
            np.where(given, _GUESSED_LOGIT, np.minimum(self._base, 0) - _GUESSED_LOGIT) + lift / 2,
            np.dstack([~given, given]),
            np.dstack(np.broadcast_arrays(*(np.asarray(column, np.float32) for column in shared))),
            np.dstack(
                [_OWN_SCALE * ~given, _OWN_SCALE * given, np.full(given.shape, _OWN_SCALE), _OWN_SLOPE_SCALE * lift]
            ),
            np.hstack([given / np.sqrt(np.maximum(count, 1)), scores, self._kernel_features(rows)]),
        ]
        return _Covariates(*(part.astype(np.float32, copy=False) for part in parts))

    @cached_property
    def _kernel_features(self) -> Callable[[np.ndarray], np.ndarray]:
        encoded = None if self._found._features is None or not len(self._answered) else self._found._features.encoded
        if encoded is None:
            return lambda rows: np.empty((len(rows), 0))
        rng = np.random.default_rng(self._found._seed)
        kernel = CentredKernel.at(encoded.design[self._answered], _MOST_CENTRES, rng)
        whitening = _KERNEL_SCALE * kernel.whitening()
        return lambda rows: kernel.times(encoded.design[rows], whitening)


def held_out_chances(
    found: TagEstimate, items: np.ndarray, answered: np.ndarray, ratios: np.ndarray, is_picked: np.ndarray
) -> np.ndarray:
    """For all rows, P(tag is true) by a model that did not see that item's answers.

    The last two are for the `answered` rows, of which each item has one at most: the log likelihood ratios of their
    answers, and whether a checker picked the row, for a reason that the model does not know.
    """
    table = _Table(found, answered)
    examples = table.covariates(answered, is_picked)
    coefficients = examples.fitted(ratios)
    chunks = np.array_split(np.arange(len(items)), found.scores.size // _PAIRS_AT_ONCE + 1)
    logits = np.vstack([table.covariates(rows).logits(coefficients) for rows in chunks])

    folds = np.argsort(np.argsort(hashed_uniform(answered, found._seed + 2))) % _FOLDS
    for fold in np.unique(folds):
        coefficients = examples.take(folds != fold).fitted(ratios[folds != fold])
        rows = np.flatnonzero(np.isin(items, items[answered[folds == fold]]))
        logits[rows] = table.covariates(rows).logits(coefficients)
    return expit(logits)
