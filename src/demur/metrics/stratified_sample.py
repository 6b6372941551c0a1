"""A bounded, stratified sample of a study's rows. Values use every row; only their spread is read from this."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from demur._core.rows import Block
from demur._core.sampling import class_quota, hashed_uniform
from demur.metrics.arguments import counted, is_counted
from demur.metrics.confusion import given_table
from demur.metrics.study import OutputColumns, Study

SAMPLE_ROWS = 10_000  # bounds the bootstrap's time and memory, which grow as rows times draws
_MOST_CLASSES_IN_CELLS = 30  # beyond it, a stratum for each cell of the confusion matrix would leave each too few rows
_NO_STRATUM = -1

# How the last model's answer stands to the first's. A difference between two models rests on the last two kinds.
_SAME_ANSWER = 0
_OTHER_ANSWER = 1
_OTHER_ANSWER_IS_THE_LABEL = 2
_KINDS_OF_ANSWER = 3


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
