"""What a review's survey has beyond a spot check's."""

from dataclasses import dataclass

import numpy as np

from demur._core.rows import Block


@dataclass(frozen=True, eq=False)
class RowPosteriors:
    """A model of the true class that read the features, and so is kept as its result for each row of the table."""

    probabilities: np.ndarray  # (rows, classes + 1), by position

    def posterior_given_label(self, block: Block) -> np.ndarray:
        """(rows, classes + 1) P(true class | features, scores, given label)."""
        return self.probabilities[block.position]


@dataclass(frozen=True, eq=False, kw_only=True)
class Reviewed:
    """Both lists of positions are sorted."""

    # Every answer, those for rows without a label too, from which a classifier can learn as the review did.
    answered: np.ndarray
    answers: np.ndarray
    is_correction: np.ndarray  # whether the checker picked the row, perhaps for being wrong
    lead: float  # by which the model's class must beat a given label to replace it

    # The rows that have no answer and that some of the draws could not have reached, and the share of those draws.
    unreached_positions: np.ndarray
    unreached_shares: np.ndarray

    def unreached(self, block: Block) -> np.ndarray:
        """That share, for each row of the block."""
        is_listed, index = find_positions(self.unreached_positions, block)
        shares = np.zeros(len(block))
        shares[is_listed] = self.unreached_shares[index]
        return shares


def find_positions(positions: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Which of the block's rows are at these sorted positions, and where each of those is among them."""
    index = np.searchsorted(positions, block.position)
    is_found = index < len(positions)
    is_found[is_found] = positions[index[is_found]] == block.position[is_found]
    return is_found, index[is_found]
