"""The corrected table that every single measure of predictions is read from."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from demur._core.errors import InputError, listed
from demur._core.labels import codes_of, per_row
from demur.metrics.arguments import Labels, read_answers, read_labels
from demur.metrics.confusion import true_table
from demur.metrics.measure_notices import reported
from demur.metrics.misfit import MisfitTest
from demur.metrics.truth import Noise, typical_weight


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictionCounts:
    labels: Labels
    table: np.ndarray  # by true class and action, unclipped
    seen: np.ndarray  # the classes that scikit-learn would know of
    misfit: bool

    @classmethod
    def read(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        abstained: ArrayLike | None,
        noise: Noise,
        sample_weight: ArrayLike | None,
        named: ArrayLike | None = None,
        pos_label: Any = None,
    ) -> Self:
        """`named` lists classes that count although no row may have them."""
        also = [per_row("y_pred", y_pred)]
        if named is not None:
            also.append(per_row("labels", named))
        as_seen = read_labels(y_true, noise, sample_weight, also=also)
        labels = as_seen.with_positive(pos_label)
        answers = read_answers(y_pred, abstained, classes=labels.classes, given=labels.rows.given)
        labels = labels.judging(answers.predicted)
        rows = labels.counted(action=answers.action)
        table = rows.total(lambda block: true_table(block, block.extra["action"], labels.truth))
        misfit = MisfitTest(labels.truth, typical_weight(rows.weight)).rejects_table(table)
        return cls(labels=labels, table=table, seen=as_seen.classes, misfit=misfit)

    def chosen(self, labels: ArrayLike | None) -> np.ndarray:
        """The codes of the classes that the argument `labels` asks for."""
        chosen = codes_of("labels", self.seen if labels is None else labels, self.labels.classes)
        if not len(chosen) or chosen.min() < 0:
            raise InputError(f"labels must name one or more of the classes {listed(self.labels.classes)}.")
        return chosen

    def reported(self, name: str, value: np.ndarray, *, clip: bool) -> Any:
        """The value as the caller gets it, after any warnings."""
        return reported(name, value, self.labels, misfit=self.misfit, clip=clip)
