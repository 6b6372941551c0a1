"""Whether labels are those of an estimate's own rows, with suspect rows left out.

Leaving out rows at random, as a split does, keeps the flip rates. Leaving out suspect ones lowers them.
"""

import numpy as np

from demur._core.rows import Block
from demur.noise.estimate import NoiseEstimate

# Labels that change fewer times down the table, as when it is sorted, line up with almost any other such labels.
_LEAST_RUNS = 20
# Fewer rows than this, or than this share of the suspects, could be any rows that lie in a run with a suspect.
_LEAST_DROPPED = 10
_LEAST_SHARE_DROPPED = 0.25
_MOST_COMPARISONS = 200_000  # bounds the time to line up two tables


def suspects_were_dropped(findings: NoiseEstimate, label_counts: np.ndarray, labels: np.ndarray | None) -> bool:
    """`label_counts` and `labels` are of the rows that are left. Without `labels`, only the counts are compared."""
    if np.array_equal(findings.label_counts - _flagged_counts(findings), label_counts):
        return True
    rows = findings._rows
    if labels is None or not isinstance(rows, Block):
        return False
    left = labels[labels >= 0].astype(np.int16)
    if np.count_nonzero(np.diff(left)) < _LEAST_RUNS:
        return False

    labelled = rows.given >= 0
    old = rows.given[labelled].astype(np.int16)
    dropped = len(old) - len(left)
    if findings._survey is not None:
        checked = findings._survey.checked
        found_wrong = (findings._survey.answers >= 0) & (findings._survey.answers != checked.given)
        if np.array_equal(rows.given[labelled & ~np.isin(rows.position, checked.position[found_wrong])], left):
            return True
    if dropped < _LEAST_DROPPED:
        return False
    most_suspect = np.argsort(-findings.suspicion[labelled], kind="stable")[:dropped]
    if np.array_equal(np.delete(old, most_suspect), left):
        return True
    suspects = np.flatnonzero((findings.flagged | (rows.scores.argmax(axis=1) != rows.given))[labelled])
    return _LEAST_SHARE_DROPPED * len(suspects) <= dropped <= len(suspects) and _lines_up(old, left, suspects)


def _flagged_counts(findings: NoiseEstimate) -> np.ndarray:
    classes = len(findings.classes)
    if isinstance(findings._rows, Block):
        return np.bincount(findings._rows.given[findings.flagged], minlength=classes)

    def count(block: Block) -> np.ndarray:
        flagged = findings._frame_of(block)["flagged"].to_numpy()
        return np.bincount(block.given[flagged], minlength=classes)

    return findings._rows.total(count)


def _lines_up(old: np.ndarray, left: np.ndarray, suspects: np.ndarray) -> bool:
    """Whether deleting some of the rows at `suspects` turns `old` into `left`.

    Each stretch between two suspects must be found in `left`, moved up by the number of rows deleted before it. Within
    a run of one label several numbers fit, so all are carried along.
    """
    deleted = {0}
    start = 0
    comparisons = 0
    for stop in [*suspects.tolist(), len(old)]:
        stretch = old[start:stop].tobytes()
        deleted = {gone for gone in deleted if left[start - gone : stop - gone].tobytes() == stretch}
        if stop == len(old) or not deleted:
            break
        comparisons += len(deleted)
        if comparisons > _MOST_COMPARISONS:  # it has lined up so far, which counts if that took deletions
            return min(deleted) >= _LEAST_DROPPED
        if_kept = {gone for gone in deleted if stop - gone < len(left) and left[stop - gone] == old[stop]}
        deleted = if_kept | {gone + 1 for gone in deleted}
        start = stop + 1
    return len(old) - len(left) in deleted
