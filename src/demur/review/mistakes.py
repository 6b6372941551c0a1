"""What the scores and the given label say of a row's true class, as the covariates of a conditional logit.

Saved models name their covariates. So a name keeps its meaning for good: give a changed formula a new name.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from demur._core.rows import Block, PerRow
from demur.noise.calibration import Calibration
from demur.noise.detected import unclaimed
from demur.review.context import Context
from demur.review.names import NameLikeness
from demur.survey.logit import ConditionalLogit

# With so many classes, each has few answers, and a labeller's mistakes gather in a few of the pairs.
MANY_CLASSES = 20
_SCALE_OF_MANY_PAIRS = 2.0  # the prior standard deviation of a pair's effect, which with fewer classes is 1
_ROOM_FOR_SCORES = 0.3  # beside the label, in the starting guess
_LEAST_SQUARE = 4.0  # a direction that moves all the examples' logits less than this, squared and summed, is left out

# The fixed logit of "none of the classes": unlikely if a checker has answered so, and otherwise ruled out.
_OTHER_IF_SEEN = -2.0
_OTHER_IF_UNSEEN = -1e3
_WEAK_CLAIM = 0.05  # 1 less the outlier score of a row for which that logit holds
_LEAST_CLAIM = 1e-3
_SHARE_OF_ADDED = 0.05  # the starting guess for all the classes that no label has, on any row


@dataclass(frozen=True)
class Floors:
    """What is added to probabilities before their logarithm, which bounds the pull of one that is nearly 0."""

    posterior: float  # in all, shared evenly among the classes
    score: float  # likewise
    tiny_score: float  # to each class


_FLOORS = Floors(posterior=0.01, score=0.02, tiny_score=1e-6)


@dataclass(frozen=True, eq=False)
class CovariateInputs:
    """What the covariates of a block of rows are made from. Each array is (rows, classes)."""

    block: Block
    calibration: Calibration
    floors: Floors

    @property
    def classes(self) -> int:
        return self.block.scores.shape[1]

    @cached_property
    def is_given(self) -> np.ndarray:
        return _is_given(self.block)

    @cached_property
    def log_scores(self) -> np.ndarray:
        return np.log(self.block.scores + self.floors.score / self.classes)


def _is_given(block: Block) -> np.ndarray:
    return (block.given[:, None] == np.arange(block.scores.shape[1])).astype(float)


def _log_posterior(inputs: CovariateInputs) -> np.ndarray:
    """What the labels alone say of the true class."""
    posterior = inputs.calibration.posterior_given_label(inputs.block)
    return np.log(posterior + inputs.floors.posterior / inputs.classes)


def _log_open_posterior(inputs: CovariateInputs) -> np.ndarray:
    """The same, with room for the scores, for checkers who may slip.

    Among many classes the labels alone take most mistakes for overlap, so right answers would pass for slips.
    """
    posterior = inputs.calibration.posterior_given_label(inputs.block)
    return np.log(posterior + _ROOM_FOR_SCORES * inputs.block.scores + inputs.floors.posterior / inputs.classes)


def _log_tiny_score(inputs: CovariateInputs) -> np.ndarray:
    """Where a strict rule made the labels, even tiny scores tell true classes apart."""
    return np.log(inputs.block.scores + inputs.floors.tiny_score)


def _given_by_difficulty(inputs: CovariateInputs) -> np.ndarray:
    """Lets the given label count for less on rows where no class scores high."""
    return inputs.is_given * (1 - inputs.block.scores.max(axis=1, keepdims=True))


def _log_claim(inputs: CovariateInputs) -> np.ndarray:
    """The same for every class, so it only weighs them against none of the classes."""
    claim = np.log((1 - unclaimed(inputs.block) + _LEAST_CLAIM) / _WEAK_CLAIM)
    return np.nan_to_num(claim)[:, None]


# Each is (rows, classes), with one coefficient for all classes. One of the first two is the starting guess.
COVARIATES: dict[str, Callable[[CovariateInputs], np.ndarray]] = {
    "log_posterior": _log_posterior,
    "log_open_posterior": _log_open_posterior,
    "log_score": lambda inputs: inputs.log_scores,
    "log_tiny_score": _log_tiny_score,
    "is_given": lambda inputs: inputs.is_given,
    "given_by_log_score": lambda inputs: inputs.is_given * inputs.log_scores,
    "given_by_difficulty": _given_by_difficulty,
    "log_claim": _log_claim,
    "log_label_share": lambda inputs: inputs.calibration.log_label_shares,
}

# A covariate is multiplied by its scale, which is thus the prior standard deviation of its effect. It is 1, except for
# the covariate of widest range, which is held back, and for those that lie between 0 and 1, which are given more room.
_SCALES = {"log_tiny_score": 0.5, "is_given": 2.0, "given_by_difficulty": 2.0, "log_claim": 2.0}
# A labeller overuses some labels and forgets others. A few classes learn that from their own intercepts.
_SCALES_OF_MANY = {"log_label_share": 3.0}

# Each is (rows, columns), with coefficients for each class. The last two learn which class passes for which.
CASE_COVARIATES: dict[str, PerRow] = {
    "intercept": lambda block: np.ones((len(block), 1)),
    "given_label": _is_given,
    "scores": lambda block: block.scores,
}


def other_offset(classes: int, *, is_seen: bool) -> np.ndarray:
    """The fixed part of each outcome's logit, by whether a checker has answered "other"."""
    return np.append(np.zeros(classes), _OTHER_IF_SEEN if is_seen else _OTHER_IF_UNSEEN)


def case_covariate_width(name: str, classes: int) -> int:
    """How many columns a case covariate has."""
    no_codes = np.empty(0, dtype=int)
    no_rows = Block(position=no_codes, given=no_codes, scores=np.empty((0, classes)), weight=np.empty(0))
    return CASE_COVARIATES[name](no_rows).shape[1]


def case_basis(of_examples: np.ndarray, classes: int) -> np.ndarray:
    """For many classes: (columns, directions) along which the case coefficients are fitted, each with a variance of 1.

    The first columns are those of `CASE_COVARIATES`. A posterior mode lies in the span of the examples (Kimeldorf and
    Wahba, 1971), so a fit needs no more directions than there are answers, however many pairs of classes there are.
    """
    scales = np.ones(of_examples.shape[1])
    scales[1 : 1 + 2 * classes] = _SCALE_OF_MANY_PAIRS
    scaled = of_examples * scales
    is_tall = len(scaled) > len(scales)  # the smaller of the two Gram matrices is decomposed
    squares, vectors = np.linalg.eigh(scaled.T @ scaled if is_tall else scaled @ scaled.T)
    is_kept = squares > _LEAST_SQUARE
    directions = vectors[:, is_kept] if is_tall else scaled.T @ (vectors[:, is_kept] / np.sqrt(squares[is_kept]))
    return scales[:, None] * directions


@dataclass(frozen=True, eq=False)
class MistakeDesign:
    """Which covariates a model has, in the order of its coefficients, and all that their values depend on."""

    calibration: Calibration  # from the labels alone
    floors: Floors
    scales: Mapping[str, float]  # by name in COVARIATES
    case_names: tuple[str, ...]  # in CASE_COVARIATES
    context: Context | None = None  # its covariates come last. A model that has one is saved as its results.
    names: NameLikeness | None = None  # likewise

    @classmethod
    def for_new_fit(
        cls, calibration: Calibration, classes: int, context: Context | None = None, *, may_slip: bool = False
    ) -> Self:
        unused = {"log_posterior" if may_slip and classes >= MANY_CLASSES else "log_open_posterior", *_SCALES_OF_MANY}
        scales = {name: _SCALES.get(name, 1.0) for name in COVARIATES if name not in unused}
        return cls(
            calibration=calibration,
            floors=_FLOORS,
            scales=scales | _SCALES_OF_MANY if classes >= MANY_CLASSES else scales,
            case_names=tuple(CASE_COVARIATES),
            context=context,
        )

    def covariates(self, block: Block) -> np.ndarray:
        """(rows, classes + 1, covariates). All are 0 for the last outcome, which is none of the classes."""
        inputs = CovariateInputs(block=block, calibration=self.calibration, floors=self.floors)
        values = np.zeros((len(block), inputs.classes + 1, len(self.scales)))
        for column, (name, scale) in enumerate(self.scales.items()):
            values[:, :-1, column] = scale * COVARIATES[name](inputs)
        added = np.flatnonzero(self.calibration.never_given)
        values[:, added] = 0
        values[:, added, 0] = np.log(_SHARE_OF_ADDED / max(len(added), 1))
        further = [part.covariates(block) for part in (self.context, self.names) if part is not None]
        return np.dstack([values, *further]) if further else values

    def case_covariates(self, block: Block) -> np.ndarray:
        """(rows, columns)."""
        return np.hstack([CASE_COVARIATES[name](block) for name in self.case_names])


@dataclass(frozen=True, eq=False)
class Mistakes:
    """A conditional logit model of the true class, with one more outcome for none of the classes."""

    design: MistakeDesign
    model: ConditionalLogit

    def posterior_given_label(self, block: Block) -> np.ndarray:
        """(rows, classes + 1) P(true class | scores, given label)."""
        return self.model.probabilities(self.design.covariates(block), self.design.case_covariates(block))
