"""Which of two models is really better?"""

from typing import Any

import numpy as np

from demur._core.errors import InputError
from demur._core.rows import Block
from demur._core.validation import PerClass
from demur.metrics.arguments import counted
from demur.metrics.judging import Judgement
from demur.metrics.results import Comparison
from demur.metrics.study import Study, read_study


def compare(
    y_true: Any,
    y_pred_a: Any,
    y_pred_b: Any,
    *,
    scores_a: Any = None,
    scores_b: Any = None,
    abstained_a: Any = None,
    abstained_b: Any = None,
    noise: Any = None,
    pos_label: Any = None,
    average: str | None = None,
    sample_weight: Any = None,
    reject_cost: float | None = None,
    error_costs: PerClass | None = None,
    confidence: float = 0.95,
    random_state: Any = 0,
) -> Comparison:
    """Model A's measures less model B's, on true labels. The arguments are those of `evaluate`.

    The models are paired row by row, so the interval is much narrower than their own intervals would suggest.

    >>> from demur import NoiseModel
    >>> given = [1] * 450 + [0] * 550
    >>> difference = compare(given, [1] * 1000, [0] * 1000, noise=NoiseModel.from_flip_rates([0, 0.4])).accuracy
    >>> round(difference.value, 2), round(difference.uncorrected, 2)
    (0.5, -0.1)
    """
    if (scores_a is None) != (scores_b is None):
        raise InputError("Pass both scores_a and scores_b, or neither.")
    study = read_study(
        y_true,
        {"_a": (y_pred_a, scores_a, abstained_a), "_b": (y_pred_b, scores_b, abstained_b)},
        noise=noise,
        pos_label=pos_label,
        average=average,
        sample_weight=sample_weight,
        reject_cost=reject_cost,
        error_costs=error_costs,
        confidence=confidence,
        random_state=random_state,
    )
    return compare_study(study)


def compare_study(study: Study) -> Comparison:
    """The same, for rows wherever they are held."""

    def differing(block: Block) -> np.ndarray:
        block = counted(block)
        return block.weight @ np.not_equal(*(model.column("action", block) for model in study.models))

    judgement = Judgement.of(study)
    a, b = judgement.spreads
    differences = {name: a[name] - b[name] for name in a if name in b}
    fields = judgement.fields(differences, differing=float(study.rows.total(differing)))
    return Comparison(**fields, a=judgement.measures(a), b=judgement.measures(b))
