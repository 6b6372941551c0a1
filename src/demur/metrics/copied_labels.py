"""Whether predictions are the given labels themselves. Those labels cannot judge them, whatever the flip rates."""

from collections.abc import Callable

import numpy as np

from demur._core.errors import Notice
from demur._core.rows import Block, Rows
from demur.metrics.standing import COPIED
from demur.metrics.study import is_counted
from demur.metrics.truth import ByCheck, Truth

# On fewer rows, or with fewer outside the largest class, a merely good model is often right on all.
_LEAST_ROWS = 100
_LEAST_MINORITY_ROWS = 10
# The share of rows on which predictions may differ from the labels, and still count as all but the same.
_MOST_DIFFERING = 0.005
_MOST_DIFFERING_IF_TRUSTED = 0.001  # labels said to be right leave more room for an excellent model
_MOST_DIFFERING_IF_NOISY = 0.02  # where even a perfect model would differ on several times as many
_TIMES_AS_MANY = 4
# Cohen's kappa. Always answering with a very common class also differs on few rows, but has a kappa of 0.
_LEAST_KAPPA = 0.9


def copy_notices(rows: Rows, predicted: Callable[[Block], np.ndarray], truth: Truth, *, whose: str) -> list[Notice]:
    """The warning, if one is due. A spot check of these rows can judge any prediction, the labels too."""
    if isinstance(truth, ByCheck):
        return []
    classes = truth.classes

    def count(block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        counts = is_counted(block)
        given = block.given[counts]
        answers = predicted(block)[counts]
        by_label = np.bincount(given, minlength=classes)
        by_answer = np.bincount(answers[answers >= 0], minlength=classes)
        return by_label, by_answer, np.sum(answers != given)

    by_label, by_answer, differing = rows.total(count)
    total = int(by_label.sum())
    if total < _LEAST_ROWS or total - by_label.max() < _LEAST_MINORITY_ROWS:
        return []
    label_shares = by_label / total
    differing_by_chance = 1 - label_shares @ by_answer / total
    kappa = 1 - differing / total / differing_by_chance
    if differing / total > _most_differing(truth, label_shares) or kappa < _LEAST_KAPPA:
        return []
    extent = f"all but {differing:,} of the {total:,} rows" if differing else f"all {total:,} rows"
    message = (
        f"{whose} equal the given labels on {extent}. They may be a copy of the label column, come from whatever "
        "made the labels, or come from a model trained on these rows: the figures then say nothing of how good they "
        "are. Or the model is excellent and the labels are right. A spot check of these rows tells which."
    )
    return [Notice(COPIED, message)]


def _most_differing(truth: Truth, label_shares: np.ndarray) -> float:
    if truth.basis == "given-labels" or isinstance(truth, ByCheck):
        return _MOST_DIFFERING_IF_TRUSTED
    true_shares = np.maximum(label_shares @ truth.inverse, 0)
    wrong_share = true_shares @ (1 - np.diag(truth.flip_matrix)) / true_shares.sum()
    return float(np.clip(wrong_share / _TIMES_AS_MANY, _MOST_DIFFERING, _MOST_DIFFERING_IF_NOISY))
