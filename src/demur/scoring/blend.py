"""The default scorer: several base learners, cross-fitted and stacked (Wolpert, 1992).

Each learns the true class through a flip matrix (the forward correction of Patrini and others, 2017), which is what
keeps it from memorising wrong labels. A pilot fit supplies that matrix, unless the classes are many and small: each
wrong label would then have a cell of the matrix to itself, and so vouch for itself.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from demur._core.cells.parsing import Reading
from demur._core.interval import lower_bound, upper_bound
from demur._core.progress import Progress
from demur._core.rows import Block
from demur._core.threads import Map
from demur.noise.calibration import (
    LabelLikelihood,
    StackedEnsemble,
    fit_stack,
    fit_stack_and_flips,
    fit_stack_and_noise,
    mild_flips,
)
from demur.noise.rates.methods import rough_flip_matrix
from demur.noise.rates.pooled import are_many_and_small
from demur.scoring.encoder import Encoder
from demur.scoring.features import evenly_spaced, take
from demur.scoring.folds import Split
from demur.scoring.protocols import BaseLearner, Features, Member, Training
from demur.scoring.smooth import MOST_CLASSES_FOR_LOGISTIC, KernelLearner, KernelModel, LinearLearner
from demur.scoring.trees import SharpTreeLearner, TreeLearner, Trees

BASE_LEARNERS: list[type[BaseLearner]] = [LinearLearner, KernelLearner, TreeLearner, SharpTreeLearner]

# The flip matrix to train through is a mixture of three.
_SHARE_OF_PILOT = 0.88
_SHARE_OF_MILD = 0.02  # keeps every allowed flip possible
_SHARE_OF_IDENTITY = 0.1  # understating the noise leaves the learners room to find purer regions than the pilot did

# On a table that is trained on a sample, scoring is most of the work. A member is then dropped if the others' loss is
# within this share of the loss with it.
_LEAST_GAIN_ON_A_LARGE_TABLE = 0.005
# The rows that choose the members, or weigh them under a fixed flip matrix, are few, since so are the weights.
_MOST_CELLS_FOR_WEIGHTS = 60_000  # rows x classes
_LEAST_ROWS_FOR_WEIGHTS = 1_000

_MOST_NEW_ROWS = 5_000  # that are compared with the training rows
_FAR_SHARES = (0.0, 0.02)  # a row is far out if all but this share of the landmarks have a nearer neighbour
_RISK = 1e-3


@dataclass(frozen=True, eq=False, kw_only=True)
class Blend:
    """A model of P(given label | x) for each fold."""

    encoder: Encoder
    members: tuple[Member, ...]
    stack: StackedEnsemble
    readings: Mapping[str, Reading] = field(default_factory=dict)  # of the numbers and dates that came as strings

    @property
    def folds(self) -> int:
        return self.members[0].folds

    def scores(self, X: Any, fold: int | None = None) -> np.ndarray:
        """(rows, classes) scores by the model that never saw `fold`, or for new rows by all of them."""
        blend = self if fold is not None else self._with_weight
        features = self.encoder.transform(X, for_trees=all(isinstance(member, Trees) for member in blend.members))
        if fold is not None:  # single precision is twice as fast, but lets a row's last digits depend on its batch
            features = _in_single_precision(features)
        return blend.stack.scores(np.array([member.logits(features, fold) for member in blend.members]))

    @cached_property
    def _with_weight(self) -> "Blend":
        """Only the members that count, or else the first."""
        kept = np.flatnonzero(self.stack.weights).tolist() or [0]
        stack = replace(self.stack, weights=self.stack.weights[kept])
        return replace(self, members=tuple(self.members[at] for at in kept), stack=stack)

    def remembering(self, readings: Mapping[str, Reading]) -> "Blend":
        """The same blend, which knows how the strings of its training table were read."""
        kinds = self.encoder.kinds
        return replace(self, readings={name: one for name, one in readings.items() if kinds.get(name) == one.kind})


def fit_blend(
    X: Any,
    given: np.ndarray,
    weight: np.ndarray,
    *,
    splits: list[Split],
    allowed: np.ndarray,
    table_rows: int,
    seed: int,
    run: Map,
    by_fold: Sequence[np.ndarray] = (),
    expansion: float = 1.0,
) -> tuple[Blend, np.ndarray]:
    """The blend and its out-of-fold scores. `allowed[i, j]` says whether true class i can be given label j.

    `by_fold` may have labels for each fold to be trained on in place of `given`. If the rows are a sample, each stands
    for `expansion` labelled rows. The rates are read from all of those, so their number says if the classes are small.
    """
    encoder = Encoder.fit(X)
    features = _in_single_precision(encoder.transform(X))
    training = Training(
        features=features, splits=splits, classes=len(allowed), table_rows=table_rows, seed=seed, run=run
    )
    progress = Progress("Training", 2 * len(BASE_LEARNERS) + 1)  # each is prepared and fitted, and then all stacked
    learners = []
    for learner_type in BASE_LEARNERS:
        if (learner := learner_type.prepare(training)) is not None:
            learners.append(learner)
        progress.advance()
    del learner  # only `learners` may hold one, so that each is freed once it is fitted
    progress.advance(len(BASE_LEARNERS) - len(learners))

    is_logistic = len(allowed) <= MOST_CLASSES_FOR_LOGISTIC
    learns_flips = is_logistic and not are_many_and_small(len(allowed), expansion * len(given))
    if learns_flips:
        flip_matrix = _pilot_flip_matrix(learners, given, weight, allowed, by_fold)
    else:
        flip_matrix = mild_flips(given, weight, allowed)
    likelihood = _likelihood(given, flip_matrix, weight, by_fold)
    fits = []
    while learners:  # letting go of each frees its working memory before the next is fitted
        fits.append(learners.pop(0).fit(likelihood))
        progress.advance()
    members, out_of_fold = zip(*fits, strict=True)

    logits = np.array(out_of_fold, dtype=float)
    if training.is_sampled:
        kept = _worth_scoring(logits, likelihood, flip_matrix)
        members = tuple(members[at] for at in kept)
        logits = logits[kept]
    if learns_flips:
        stack = fit_stack_and_flips(logits, given, weight, flip_matrix)
    elif is_logistic:
        stack = fit_stack_and_noise(logits, given, weight, allowed)
    else:
        stack = fit_stack(*_thinned(logits, likelihood), flip_matrix)
    progress.advance()
    return Blend(encoder=encoder, members=members, stack=stack), stack.scores(logits)


def _worth_scoring(logits: np.ndarray, likelihood: LabelLikelihood, flip_matrix: np.ndarray) -> list[int]:
    """The members that are left after dropping, one at a time, each that the others can do without."""
    logits, likelihood = _thinned(logits, likelihood)

    def loss_of(members: list[int]) -> float:
        stack = fit_stack(logits[members], likelihood, flip_matrix)
        return likelihood.loss(stack.logits(logits[members]))[0]

    kept = list(range(len(logits)))
    acceptable = loss_of(kept) * (1 + _LEAST_GAIN_ON_A_LARGE_TABLE)
    for member in range(len(logits)):
        others = [other for other in kept if other != member]
        if others and loss_of(others) <= acceptable:
            kept = others
    return kept


def _thinned(logits: np.ndarray, likelihood: LabelLikelihood) -> tuple[np.ndarray, LabelLikelihood]:
    classes, rows = likelihood.likelihood.shape
    chosen = np.arange(rows)[evenly_spaced(rows, max(_MOST_CELLS_FOR_WEIGHTS // classes, _LEAST_ROWS_FOR_WEIGHTS))]
    return logits[..., chosen], likelihood.take(chosen)


def _pilot_flip_matrix(
    learners: list[BaseLearner],
    given: np.ndarray,
    weight: np.ndarray,
    allowed: np.ndarray,
    by_fold: Sequence[np.ndarray],
) -> np.ndarray:
    """Fit the cheap learners under a little noise, and read the flip matrix off their out-of-fold scores."""
    mild = mild_flips(given, weight, allowed)
    likelihood = _likelihood(given, mild, weight, by_fold)
    logits = np.array([learner.fit(likelihood)[1] for learner in learners if learner.in_pilot], dtype=float)
    scores = fit_stack(logits, likelihood, mild).scores(logits)
    pilot = rough_flip_matrix(Block(position=np.arange(len(given)), given=given, scores=scores, weight=weight), allowed)
    return _SHARE_OF_PILOT * pilot + _SHARE_OF_MILD * mild + _SHARE_OF_IDENTITY * np.eye(len(allowed))


def _likelihood(
    given: np.ndarray, flip_matrix: np.ndarray, weight: np.ndarray, by_fold: Sequence[np.ndarray]
) -> LabelLikelihood:
    of_folds = tuple(LabelLikelihood.of_labels(labels, flip_matrix, weight) for labels in by_fold)
    return replace(LabelLikelihood.of_labels(given, flip_matrix, weight), by_fold=of_folds)


def _in_single_precision(features: Features) -> Features:
    return replace(features, design=features.design.astype(np.float32))


def far_share(blend: Blend, X: Any, *, most_enrichment: float) -> float:
    """The share of X's rows that are far from every training row, if more are than chance allows; otherwise 0.

    `most_enrichment` is how many times as common any kind of training row may be in X. The kernel's landmarks stand
    for the training rows.
    """
    kernels = [member for member in blend.members if isinstance(member, KernelModel)]
    if not kernels or kernels[0].landmarks.points.shape[0] < 2:
        return 0.0
    landmarks = kernels[0].landmarks
    usual = landmarks.usual
    if usual is None:  # these landmarks are rows
        usual = (landmarks.similarity(landmarks.points) * ~np.eye(landmarks.points.shape[0], dtype=bool)).max(axis=1)
    design = blend.encoder.transform(take(X, evenly_spaced(X.shape[0], _MOST_NEW_ROWS))).design
    nearest = landmarks.similarity(design).max(axis=1)

    for share in _FAR_SHARES:
        limit = np.quantile(usual, share, method="lower")
        far = ((nearest < limit) & ~np.isclose(nearest, limit, rtol=1e-4)).sum()  # discrete rows tie but for rounding
        allowed = most_enrichment * upper_bound((usual < limit).sum(), len(usual), _RISK)
        if lower_bound(far, len(nearest), _RISK) > allowed:
            return float(far / len(nearest))
    return 0.0
