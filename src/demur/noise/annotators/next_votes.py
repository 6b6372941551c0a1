"""Which items most need another vote."""

import numpy as np

from demur.noise.annotators.panel import Panel

_CORRELATION = 0.1  # between two votes on one item. The more it has, the less another tells.


def vote_values(panel: Panel, posterior: np.ndarray) -> np.ndarray:
    """For each item, by how much one more typical vote is expected to lower its Brier score.

    The expected fall in its error would be 0 for every item that a single vote cannot overturn, and so rank few.
    """
    table = panel.table
    typical = np.average(panel.flip_matrices, axis=0, weights=table.cast.sum(axis=1))
    chance_of_label = np.maximum(posterior @ typical, np.finfo(float).tiny)
    after = ((posterior**2 @ typical**2) / chance_of_label).sum(axis=1)
    gain = np.maximum(after - (posterior**2).sum(axis=1), 0)
    return gain / (1 + _CORRELATION * table.by_item(table.weight))
