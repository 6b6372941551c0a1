"""How an audit folder keeps what grows with the rows, whether they fit in memory or are on Dask."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from demur._core.rows import Block, FileRows
from demur.noise.estimate import NoiseEstimate

# The subfolders of an audit that was made on Dask.
RESULT_PARTS = "rows"
SCORE_PARTS = "scores"


@dataclass(frozen=True, eq=False, kw_only=True)
class Partitioning:
    """Where an audit that was made on Dask finds its rows again."""

    sizes: np.ndarray  # the rows in each part
    token: str  # ties the parts of scores to this audit
    origin: str  # the audited folder
    stamp: str  # the state of the origin's files at the audit


class RowStore(Protocol):
    @property
    def partitioning(self) -> Partitioning | None:
        """None if the scores are saved with the estimate."""

    def listed(self, findings: NoiseEstimate) -> Block | None:
        """The rows for rows.csv, or None for all of them."""

    def cells(self, positions: np.ndarray | None) -> Iterable[pd.DataFrame] | None:
        """The user's cells at these sorted positions, or in every row. None if the input has gone or changed."""

    def write_scores(self, folder: Path, findings: NoiseEstimate) -> None:
        """Write any subfolder that holds the scores. They never change after the audit."""

    def write_results(self, folder: Path, findings: NoiseEstimate, files: FileRows) -> None:
        """Write any subfolder that holds the results for every row."""


@dataclass(frozen=True, eq=False)
class RowsInMemory:
    """The folder holds every row in its files, so it has no subfolders, and needs the input only once."""

    parts: Iterable[pd.DataFrame] | None = None  # the user's cells in every row, in order
    partitioning: None = None

    def listed(self, findings: NoiseEstimate) -> None:
        return None

    def cells(self, positions: np.ndarray | None) -> Iterable[pd.DataFrame] | None:
        return self.parts

    def write_scores(self, folder: Path, findings: NoiseEstimate) -> None:
        """They are saved with the estimate."""

    def write_results(self, folder: Path, findings: NoiseEstimate, files: FileRows) -> None:
        """rows.csv has them all."""
