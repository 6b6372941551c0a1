"""What is to be measured, on which rows. It holds `Rows`, so the work does not depend on where they are."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from demur._core.errors import InputError, Notice
from demur._core.labels import positive_code
from demur._core.rows import Block, Rows, class_quota, hashed_uniform
from demur._core.validation import check_confidence
from demur.metrics.confusion import given_table
from demur.metrics.truth import Noise, Truth, cautions, invertible, truth_of
from demur.noise.estimate import NoiseEstimate

# Those of `evaluate`, for a study that has no estimate to take them from.
_DEFAULT_CONFIDENCE = 0.95
_DEFAULT_SEED = 0

_NOT_INVERTIBLE = Notice(
    "uncorrected_class",
    "The estimated flip rates are too high to correct for, so these figures take the given labels as true. Check a "
    "sample of these rows by hand.",
)

SAMPLE_ROWS = 10_000  # bounds the bootstrap's time and memory, which grow as rows times draws
_MOST_CLASSES_IN_CELLS = 30  # beyond it, a stratum for each cell of the confusion matrix would leave each too few rows
_NO_STRATUM = -1

# How the last model's answer stands to the first's. A difference between two models rests on the last two kinds.
_SAME_ANSWER = 0
_OTHER_ANSWER = 1
_OTHER_ANSWER_IS_THE_LABEL = 2
_KINDS_OF_ANSWER = 3


class Answers(NamedTuple):
    """A model's answers as class codes."""

    predicted: np.ndarray
    action: np.ndarray  # the prediction, or one past the last class where the model abstains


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
    truth = invertible(truth_of(noise, len(classes), same_rows=same_rows))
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
        seed=_DEFAULT_SEED if estimate is None else estimate._seed,
        notices=notices,
    )


def is_counted(block: Block) -> np.ndarray:
    """Whether each row has a label and some weight."""
    return (block.given >= 0) & (block.weight > 0)


def counted(block: Block) -> Block:
    """The rows that have a label and some weight."""
    keep = is_counted(block)
    return block if keep.all() else block[keep]


def obvious_positive(classes: np.ndarray) -> int | None:
    """The positive class, if it goes without saying."""
    with suppress(InputError):
        return positive_code(classes, None)
    return None


def _own_positive(classes: np.ndarray, estimate: NoiseEstimate | None) -> int | None:
    """Of two classes, the one whose label is trusted, as in positive and unlabelled data; or the obvious one."""
    if len(classes) != 2:
        return None
    if estimate is not None and estimate.trusted.any():
        return int(estimate.trusted.argmax())
    return obvious_positive(classes)


@dataclass(frozen=True, eq=False, kw_only=True)
class StratifiedSample:
    rows: Block
    design_weights: np.ndarray  # one over the inclusion probabilities

    @property
    def represented_weight(self) -> np.ndarray:
        """The weight of all the rows that each sampled row represents."""
        return self.rows.weight * self.design_weights


def draw_sample(study: Study) -> StratifiedSample:
    """Some rows from each kind of right and wrong answer. Within a stratum, clusters stay together."""
    strata = _Strata.of(study)
    sizes = study.rows.total(strata.sizes)
    quota = np.zeros_like(sizes)
    quota[sizes > 0] = class_quota(sizes[sizes > 0], SAMPLE_ROWS)
    seed = study.seed
    rows = study.rows.smallest(lambda block: hashed_uniform(clusters_of(block), seed), strata.codes, quota)
    design_weights = sizes / np.maximum(quota, 1)
    return StratifiedSample(rows=rows, design_weights=design_weights[strata.codes(rows)])


def clusters_of(block: Block) -> np.ndarray:
    """Copies, and the rows of one group, share a cluster."""
    return block.extra.get("cluster", block.position)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Strata:
    """Cells of the first model's confusion matrix, split by how the last model's answer differs."""

    cells: np.ndarray  # a code for each given label and action
    first: OutputColumns
    last: OutputColumns

    @classmethod
    def of(cls, study: Study) -> Self:
        classes = len(study.classes)
        if classes > _MOST_CLASSES_IN_CELLS:
            cells = _merged_cells(study)
        else:
            cells = np.arange(classes * (classes + 1)).reshape(classes, classes + 1)
        return cls(cells=cells, first=study.models[0], last=study.models[-1])

    def codes(self, block: Block) -> np.ndarray:
        first = self.first.action(block)
        last = self.last.action(block)
        kind = np.select(
            [last == first, last == block.given], [_SAME_ANSWER, _OTHER_ANSWER_IS_THE_LABEL], default=_OTHER_ANSWER
        )
        stratum = _KINDS_OF_ANSWER * self.cells[block.given, first] + kind
        return np.where(is_counted(block), stratum, _NO_STRATUM)

    def sizes(self, block: Block) -> np.ndarray:
        codes = self.codes(block)
        return np.bincount(codes[codes != _NO_STRATUM], minlength=_KINDS_OF_ANSWER * (self.cells.max() + 1))


def _merged_cells(study: Study) -> np.ndarray:
    """Each class's right answers keep a cell. Wrong answers are grouped by the rarer of their label and action."""
    classes = len(study.classes)
    model = study.models[0]

    def count(block: Block) -> np.ndarray:
        block = counted(block)
        return given_table(block.given, model.action(block), None, classes)

    table = study.rows.total(count)
    given, action = np.indices(table.shape)
    label_is_rarer = table.sum(axis=1, keepdims=True) <= table.sum(axis=0)
    wrong_cells = np.where(label_is_rarer, classes + given, 2 * classes + action)
    return np.where(given == action, given, wrong_cells)
