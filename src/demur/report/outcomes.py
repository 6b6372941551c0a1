"""What the jobs found, ready to be shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from demur._core.errors import Notice
from demur.classifiers.rules.decision import Decision
from demur.classifiers.shares.estimator import ClassShares
from demur.classifiers.shares.unmixing import UnmixedSamples
from demur.metrics.expected_errors import ExpectedErrors
from demur.metrics.results import Comparison, Evaluation
from demur.noise.estimate import NoiseEstimate
from demur.noise.model import NoiseModel
from demur.workspace.folder import WrittenAudit


@dataclass(frozen=True)
class NoiseOrigin:
    """Where the noise came from: a stable word, and a sentence."""

    source: str
    sentence: str


@dataclass(frozen=True, eq=False, kw_only=True)
class EvaluationOutcome:
    judged: Evaluation
    compared: Comparison | None
    noise: NoiseModel | NoiseEstimate
    origin: NoiseOrigin
    warnings: Sequence[Notice]


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingOutcome:
    """A saved model, what its rule promises, and how it did on out-of-fold rows."""

    out: Path
    model_name: str
    columns: Mapping[str, str]  # the kind of each column that it needs
    statement: str
    met: bool
    decision: Decision | None  # an SVM has none
    judged: Evaluation
    expected: ExpectedErrors
    noise: NoiseModel | NoiseEstimate | None
    noise_source: str
    warnings: Sequence[Notice]


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictionOutcome:
    """`out` is None if only the shares were asked for."""

    out: Path | None
    rows: int
    abstained: int
    warnings: Sequence[Notice]
    shares: ClassShares | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class UnmixingOutcome:
    mixed: UnmixedSamples
    file_rows: Mapping[str, int]
    out: Path | None  # the model's file
    warnings: Sequence[Notice]


@dataclass(frozen=True, eq=False, kw_only=True)
class DemoReview:
    """The wrong labels before and after a review, and the review's own estimate of what is left."""

    looks: int
    wrong_before: int
    wrong_if_checked_only: int
    wrong_after: int
    remaining: float
    remaining_interval: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class DemoOutcome:
    """An audit, and the truth that it was not told."""

    written: WrittenAudit
    chances_of_a_flip: Mapping[str, float]
    true_flip_rates: Sequence[float]
    wrong_rows: int
    wrong_rows_flagged: int
    review: DemoReview
