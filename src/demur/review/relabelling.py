"""When the model may change a label that nobody has checked."""

import numpy as np

from demur._core.rows import Block

NEVER = 1.0  # no class can lead by more

# The model's lead is the probability of its class minus that of the given label. These are tried, the boldest first.
_LEADS = (0.0, 0.2, 0.4, 0.6, 0.8)
_LEAST_DEVIATIONS = 1.5  # by which mended labels must outnumber spoiled ones, in a sign test


def least_lead(rows: Block, held_out: np.ndarray, answers: np.ndarray) -> float:
    """The least lead above which relabelling helped on these answered rows, by models that had not seen them."""
    for lead in _LEADS:
        labels = relabelled(rows, held_out, lead)
        is_changed = (labels != rows.given) & (rows.given >= 0)
        mended = np.count_nonzero(is_changed & (labels == answers))
        spoiled = np.count_nonzero(is_changed & (rows.given == answers))
        if mended - spoiled > _LEAST_DEVIATIONS * np.sqrt(mended + spoiled):
            return lead
    return NEVER


def relabelled(rows: Block, posterior: np.ndarray, lead: float) -> np.ndarray:
    """The likeliest class where it leads the given label by more than `lead`, or there is no label."""
    of_classes = posterior[:, :-1]
    of_given = of_classes[np.arange(len(rows)), rows.given]
    is_changed = (of_classes.max(axis=1) - of_given > lead) | (rows.given < 0)
    return np.where(is_changed, of_classes.argmax(axis=1), rows.given)
