"""Out-of-fold scores for several tags a row. The features are encoded once, and all tags are fitted together."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, logit

from demur._core.threads import Map
from demur.noise.calibration import LabelLikelihood, StackedEnsemble
from demur.scoring.blend import Blend
from demur.scoring.crossfit import Wrapped, fit_wrapped
from demur.scoring.encoder import Encoder
from demur.scoring.features import evenly_spaced, has_no_columns
from demur.scoring.folds import Split
from demur.scoring.protocols import Features, Matrix, Training
from demur.scoring.smooth import KernelLearner, RidgePath

_JEFFREYS = 0.5  # rows with each tag, and without it
_MOST_PAIRS_FOR_WEIGHTS = 500_000

_MOST_STEPS = 30
_LONGEST_MOVE = 3.0  # of a logit in one step
_LEAST_GAIN = 0.01  # in a tag's log likelihood, for another step to be taken
_TINY = 1e-20


def smoothed_shares(targets: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """Of each tag among these (rows, tags), and never 0 or 1."""
    return (np.average(targets, axis=0, weights=weight) * len(targets) + _JEFFREYS) / (len(targets) + 2 * _JEFFREYS)


@dataclass(frozen=True)
class TagLikelihood(LabelLikelihood):
    """`likelihood[k, i]` is the chance that row i has tag k. Each tag has a logit of its own."""

    @classmethod
    def of(cls, targets: np.ndarray, weight: np.ndarray) -> Self:
        return cls(np.ascontiguousarray(targets.T, dtype=np.float32), weight.astype(np.float32))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(**vars(super().take(rows)))

    def start(self) -> np.ndarray:
        return logit(smoothed_shares(self.likelihood.T))

    def loss(self, logits: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        chances = expit(logits)
        by_pair = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits))) - self.likelihood * logits
        loss = float(by_pair.sum(axis=0, dtype=float) @ self.weight)
        return loss, (chances - self.likelihood) * self.weight, chances


class TagPath(RidgePath):
    """The same path, by conjugate gradients (Polak and Ribière, 1969) in which each tag takes steps of its own.

    A general solver would move all tags by one step, and spend most of its time on their millions of coefficients.
    """

    def _fit_fold(self, design: Matrix, likelihood: LabelLikelihood, **settings: Any) -> np.ndarray:
        penalty = np.float32(settings["penalty"])
        model = settings["start"]
        if model is None:
            model = np.column_stack([np.zeros((len(likelihood.likelihood), design.shape[1])), likelihood.start()])
        coef, intercept = (np.ascontiguousarray(part, np.float32) for part in (model[:, :-1].T, model[:, -1]))
        targets, weight = np.ascontiguousarray(likelihood.likelihood.T), likelihood.weight[:, None]
        logits = design @ coef + intercept
        # The curvature along a typical coefficient over that along the intercept, which puts both on one scale.
        scale = self._mean_squares.mean() + penalty / (1 + (weight * expit(logits) * expit(-logits)).sum(axis=0))
        direction, shift, last, last_shift, last_length = np.zeros_like(coef), 0.0, np.zeros_like(coef), 0.0, np.inf
        for _ in range(_MOST_STEPS):
            chances = expit(logits)
            residuals = weight * (chances - targets)
            gradient, of_intercept = design.T @ residuals + penalty * coef, residuals.sum(axis=0)
            length = _dots(gradient, gradient) + scale * of_intercept**2
            carried = ((length - _dots(gradient, last) - scale * of_intercept * last_shift) / last_length).clip(0)
            direction, shift = carried * direction - gradient, carried * shift - scale * of_intercept
            last, last_shift, last_length = gradient, of_intercept, length + _TINY

            # One Newton step along the direction, which may move no logit far.
            moves = design @ direction + shift
            slope = _dots(gradient, direction) + of_intercept * shift
            curvature = _dots(weight * chances * (1 - chances) * moves, moves) + penalty * _dots(direction, direction)
            longest = _LONGEST_MOVE / (np.abs(moves).max(axis=0) + _TINY)
            step = (-slope / (curvature + _TINY)).clip(-longest, longest)
            coef, intercept, logits = coef + step * direction, intercept + step * shift, logits + step * moves
            if np.mean(-slope * step) < _LEAST_GAIN:
                break
        return np.column_stack([coef.T, intercept])


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each column with its like."""
    return np.einsum("ij,ij->j", first, second)


@dataclass(frozen=True, eq=False)
class TagStack(StackedEnsemble):
    """The learners' weights are shared by all tags, and each tag has a bias. The flip matrix is not used."""

    def scores(self, members: np.ndarray) -> np.ndarray:
        return expit(self.logits(members).clip(-self.largest_logit, self.largest_logit)).T

    @classmethod
    def fit(cls, members: np.ndarray, likelihood: TagLikelihood) -> Self:
        """`members` has (learners, tags, rows) out-of-fold logits. They are weighed about each tag's own share."""
        learners, tags, rows = members.shape
        some = np.arange(rows)[evenly_spaced(rows, _MOST_PAIRS_FOR_WEIGHTS // tags)]
        base = likelihood.start()
        lifts = members[..., some] - base[:, None]
        likelihood = likelihood.take(some)

        def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
            weights, shifts = point[:learners], point[learners:]
            loss, by_logit, _ = likelihood.loss(np.tensordot(weights, lifts, 1) + (base + shifts)[:, None])
            return loss + point @ point / 2, np.append(np.tensordot(lifts, by_logit, 2), by_logit.sum(axis=1)) + point

        start = np.append(np.full(learners, 1 / learners), np.zeros(tags))
        bounds = [(0, None)] * learners + [(None, None)] * tags
        best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6}).x
        return cls(best[:learners], base * (1 - best[:learners].sum()) + best[learners:], np.eye(2))


@dataclass(frozen=True, eq=False)
class EachTag:
    """A user's own classifier, fitted for each tag and fold."""

    models: tuple[Wrapped, ...]

    @property
    def folds(self) -> int:
        return self.models[0].folds

    def scores(self, X: Any, fold: int | None = None) -> np.ndarray:
        return np.column_stack([model.scores(X, fold)[:, 1] for model in self.models])


def fit_tags(
    estimator: Any, X: Any, taught: list[np.ndarray], weight: np.ndarray, *, splits: list[Split], seed: int, run: Map
) -> tuple[Blend | EachTag, np.ndarray]:
    """A model for each split, and the (rows, tags) out-of-fold scores.

    `taught` has the tags, as true and false or as chances. Any further entries are for each fold to be trained on.
    """
    targets, *by_fold = taught
    if has_no_columns(X):
        shares = smoothed_shares(targets, weight)
        constants = (Wrapped(models=(None,), shares=np.array([1 - share, share])) for share in shares)
        return EachTag(tuple(constants)), np.tile(shares, (len(targets), 1))
    if estimator is not None:
        columns = (np.array(taught) > 0.5).astype(int).transpose(2, 0, 1)
        options: dict[str, Any] = {"classes": np.arange(2), "splits": splits, "seed": seed, "run": run}
        fits = [fit_wrapped(estimator, X, given, weight, by_fold=own, **options) for given, *own in columns]
        return EachTag(tuple(model for model, _ in fits)), np.column_stack([scores[:, 1] for _, scores in fits])

    encoder = Encoder.fit(X)
    design = encoder.transform(X).design.astype(np.float32)
    features = Features(values=np.empty((len(targets), 0)), design=design)
    training = Training(features=features, splits=splits, classes=2, table_rows=len(targets), seed=seed, run=run)
    likelihood = replace(
        TagLikelihood.of(targets, weight), by_fold=tuple(TagLikelihood.of(one, weight) for one in by_fold)
    )
    # Words seldom gain from a kernel, and it would double the time.
    learners: list[Any] = [
        TagPath(design, splits, run),
        *([] if sparse.issparse(design) else [KernelLearner(training)]),
    ]
    members, out_of_fold = zip(*(learner.fit(likelihood) for learner in learners), strict=True)
    logits = np.array(out_of_fold)
    stack = TagStack.fit(logits, likelihood)
    return Blend(encoder=encoder, members=members, stack=stack), stack.scores(logits)
