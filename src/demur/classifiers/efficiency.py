"""What a rule buys: for each true class, the share of its cases that the model accepts as that class."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from demur._core.errors import listed
from demur._core.text import percent, span
from demur.classifiers.decision import Decision
from demur.classifiers.statements import Footing
from demur.classifiers.true_weights import Margins, TrueWeights
from demur.metrics.confusion import given_table

CONFIDENCE = 0.95
# With no miss in n rows, the exact interval still reaches this many over n below 1.
_UNSEEN_ROWS = -np.log((1 - CONFIDENCE) / 2)


class Efficiency(NamedTuple):
    value: np.ndarray  # (classes,)
    interval: np.ndarray  # (classes, 2)


def efficiency_of(decision: Decision, posterior: np.ndarray, true: TrueWeights) -> Efficiency:
    """`posterior` is of the held-out rows. A class prior changes it, but not the weights within a class."""
    classes = posterior.shape[1]
    predicted, abstained = decision.apply(posterior)
    action = np.where(abstained, classes, predicted)
    as_predicted = true.by_class[np.arange(len(action)), predicted]
    value = (np.bincount(action, as_predicted, classes + 1)[:classes] / true.class_sizes).clip(0, 1)

    accepted_squares = np.bincount(action, as_predicted**2, classes + 1)[:classes]
    other_squares = np.einsum("ij,ij->j", true.by_class, true.by_class) - accepted_squares
    variance = (accepted_squares * (1 - value) ** 2 + other_squares * value**2) / true.class_sizes**2
    sampling = true.sampling_margins(variance, CONFIDENCE)
    unseen = _UNSEEN_ROWS * (accepted_squares + other_squares) / true.class_sizes**2
    with_unseen = Margins(below=sampling.below + unseen * value, above=sampling.above + unseen * (1 - value))

    by_label = given_table(true.rows.given, action, true.rows.weight, classes)

    def under(flip_matrix: np.ndarray) -> np.ndarray:
        by_class = np.linalg.solve(flip_matrix.T, by_label)
        return (np.diag(by_class) / np.maximum(by_class.sum(axis=1), true.rows.weight.mean())).clip(0, 1)

    return Efficiency(value=value, interval=with_unseen.beside(true.rate_margins(under, CONFIDENCE)).around(value))


def with_efficiency(decision: Decision, efficiency: Efficiency) -> Decision:
    return replace(decision, efficiency=efficiency.value, efficiency_interval=efficiency.interval)


def efficiency_sentence(efficiency: Efficiency, classes: np.ndarray, footing: Footing) -> str:
    """Of many classes, it names the best served and the worst."""

    def phrase(k: int) -> str:
        return f"{percent(efficiency.value[k])} ({span(efficiency.interval[k])}) for {listed([classes[k]])}"

    lead = f"Its {footing.true} efficiency, the share of a class's cases that it accepts as that class,"
    if len(classes) == 2:
        return f"{lead} is {phrase(0)} and {phrase(1)}."
    worst, *_, best = np.argsort(efficiency.value, kind="stable").tolist()
    return f"{lead} runs from {phrase(worst)} to {phrase(best)}."
