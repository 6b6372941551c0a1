"""What is to be measured, on which rows. It holds `Rows`, so the work does not depend on where they are."""

from dataclasses import dataclass, replace

import numpy as np

from demur._core.errors import Notice
from demur._core.rows import Block, Rows
from demur._core.validation import check_confidence
from demur.metrics.arguments import Answers, obvious_positive
from demur.metrics.truth import Noise, Truth, cautions, truth_or_trust
from demur.noise.estimate import NoiseEstimate, findings_of

# Those of `evaluate`, for a study that has no estimate to take them from.
_DEFAULT_CONFIDENCE = 0.95
_DEFAULT_SEED = 0

_NOT_INVERTIBLE = Notice(
    "uncorrected_class",
    "The estimated flip rates are too high to correct for, so these figures take the given labels as true. Check a "
    "sample of these rows by hand.",
)


@dataclass(frozen=True, eq=False)
class OutputColumns:
    """Where one model's output is in the rows' `extra`: under "predicted", "action" and "score", plus its `suffix`."""

    suffix: str
    scored: tuple[int, ...] = ()  # the classes that have a column of scores

    def predicted(self, block: Block) -> np.ndarray:
        """Class codes, also where the model abstains."""
        return block.extra[self._key("predicted")]

    def action(self, block: Block) -> np.ndarray:
        """Class codes, or one past the last where the model abstains."""
        return block.extra[self._key("action")]

    def scores(self, block: Block) -> np.ndarray:
        """(rows, scored classes)."""
        return block.extra[self._key("score")]

    def score_width(self, block: Block) -> int:
        """How many columns of scores the rows carry for this model."""
        return self.scores(block).shape[1] if self._key("score") in block.extra else 0

    def holding(self, answers: Answers, scores: np.ndarray | None) -> dict[str, np.ndarray]:
        """The columns to attach to the rows."""
        columns = {self._key("predicted"): answers.predicted, self._key("action"): answers.action}
        if scores is not None:
            columns[self._key("score")] = scores
        return columns

    def _key(self, name: str) -> str:
        return name + self.suffix


@dataclass(frozen=True, eq=False, kw_only=True)
class Study:
    """One model to evaluate, or two to compare, on rows whose labels are seen through `truth`."""

    classes: np.ndarray
    rows: Rows
    truth: Truth
    models: tuple[OutputColumns, ...]
    positive: int | None  # a class code
    average: str
    prices: np.ndarray | None  # by true class and action
    confidence: float
    seed: int
    notices: tuple[Notice, ...]
    class_prior: np.ndarray | None = None  # the true class shares to measure under, in place of the rows' own
    false_positive_rate: float | None = None  # at which to read the recall

    def __post_init__(self) -> None:
        check_confidence(self.confidence)

    def drawn_with(self, *, confidence: float | None, seed: int | None) -> "Study":
        """The same study with other settings for its intervals. None keeps a setting."""
        return replace(self, confidence=confidence or self.confidence, seed=self.seed if seed is None else seed)

    @property
    def chosen(self) -> np.ndarray:
        """The classes that precision, recall and F1 speak of."""
        if self.average != "binary":
            return np.arange(len(self.classes))
        return np.array([] if self.positive is None else [self.positive], dtype=int)


def study_of(
    classes: np.ndarray, rows: Rows, model: OutputColumns, noise: Noise, *, same_rows: bool, like: Noise = None
) -> Study:
    """A study of rows that demur has scored itself. Its settings are those of the estimate `like`, or of `noise`."""
    truth = truth_or_trust(noise, len(classes), same_rows=same_rows)
    is_left_uncorrected = noise is not None and truth.basis == "given-labels"
    notices = (_NOT_INVERTIBLE,) if is_left_uncorrected else tuple(cautions(truth))
    like = like or noise
    estimate = like if isinstance(like, NoiseEstimate) else None
    positive = _own_positive(classes, estimate)
    return Study(
        classes=classes,
        rows=rows,
        truth=truth,
        models=(model,),
        positive=positive,
        average="macro" if positive is None else "binary",
        prices=None,
        confidence=_DEFAULT_CONFIDENCE if estimate is None else estimate.confidence,
        seed=_DEFAULT_SEED if estimate is None else findings_of(estimate).seed,
        notices=notices,
    )


def _own_positive(classes: np.ndarray, estimate: NoiseEstimate | None) -> int | None:
    """Of two classes, the one whose label is trusted, as in positive and unlabelled data; or the obvious one."""
    if len(classes) != 2:
        return None
    if estimate is not None and estimate.trusted.any():
        return int(estimate.trusted.argmax())
    return obvious_positive(classes)
