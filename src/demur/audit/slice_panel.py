"""The accuracy of each slice of a table, such as a source or an annotator, from one label for each row."""

import numpy as np

from demur._core.limits import MAX_FLIP_CELLS
from demur._core.rows import Block
from demur._core.vote_table import VoteTable
from demur.noise.annotators.accuracy import mean_by_annotator
from demur.noise.annotators.flips import expected_counts, flip_matrices
from demur.noise.annotators.panel import Panel
from demur.noise.findings import Findings

_STEPS = 30
_REDRAWN = 0.02  # the share of labels that the pool takes to be random at the least, so that a slice can leave it


def slice_panel(found: Findings, rows: Block, names: np.ndarray) -> Panel | None:
    """`rows.extra["slice"]` indexes `names`. None if no labelled row is in a slice, or there are far too many.

    Each slice's flip matrix is fitted by EM, with the audit's P(true class | features) held fixed. So a slice that is
    only harder does not seem less accurate, and like all figures from labels alone these show only random mistakes.
    """
    classes = len(found.classes)
    used = np.flatnonzero((rows.given >= 0) & (rows.extra["slice"] >= 0))
    if not len(used) or len(names) * classes**2 > MAX_FLIP_CELLS:
        return None
    table = VoteTable.of(
        used, rows.extra["slice"][used], rows.given[used], item_count=len(rows), annotators=names, classes=found.classes
    )
    votes = table.matrix(table.weight)
    of_features = rows.column(lambda block: found.calibration.posterior(block.scores))
    pool = (1 - _REDRAWN) * found.flip_matrix + _REDRAWN / classes
    matrices = np.broadcast_to(pool, (len(table.annotators), classes, classes))
    for _ in range(_STEPS):
        posterior = of_features.copy()
        posterior[used] *= matrices[table.annotator, :, table.label]
        posterior /= posterior.sum(axis=1, keepdims=True)
        matrices = flip_matrices(expected_counts(votes, posterior), pool, found.true_prior)

    right = posterior[table.item, table.label]
    accuracy = mean_by_annotator(table, right)
    # The audit's own uncertainty moves all slices together, and the rows that the features leave open move each.
    low, high = found.wrong_share_interval
    common = np.array([high - found.wrong_share, found.wrong_share - low])
    own = mean_by_annotator(table, right * (1 - right))
    return Panel(
        table=table,
        is_slices=True,
        used_features=True,
        flip_matrices=matrices,
        accuracy=accuracy if found.has_figures else np.full(len(accuracy), np.nan),
        doubt=np.hypot(common, own[:, None]),
        closest=np.full(len(accuracy), -1),
    )
