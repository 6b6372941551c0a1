"""Files that were read into memory, as a `TableSource`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from demur._core.cells.parsing import Reading
from demur._core.errors import Notice
from demur.audit.estimate import estimate_noise, estimate_noise_from_scores
from demur.audit.row_store import RowsInMemory
from demur.audit.table_source import Coding, EstimateOptions, Weights, count_texts, positions_of
from demur.noise.estimate import NoiseEstimate
from demur.pretrained.embedded_table import EmbeddedTable
from demur.tables.reading import Table


@dataclass(frozen=True, eq=False)
class FileSource:
    table: Table

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def file_rows(self) -> Mapping[str, int]:
        return self.table.file_rows

    @property
    def readings(self) -> Mapping[str, Reading]:
        return self.table.readings

    @property
    def notices(self) -> Sequence[Notice]:
        return self.table.notices

    def column(self, name: str) -> str:
        return self.table.column(name)

    def units(self, columns: Iterable[str]) -> dict[str, str]:
        """For those of the columns whose numbers were written with one."""
        return {name: self.readings[name].unit for name in columns if self.readings[name].unit}

    def count_cells(self, column: str | None) -> Counter[str]:
        return count_texts(self._cells(column))

    def first_position(self, column: str, text: str) -> int:
        return int(positions_of(text, self._cells(column))[0])

    def values(self, coding: Coding) -> np.ndarray:
        """A per-row argument."""
        if isinstance(coding, Weights):  # the whole file shows how its numbers are written
            return self.table.numbers(str(coding.column))
        return coding.values(self._cells(coding.column))

    def estimate(
        self, features: Sequence[str], codings: Mapping[str, Coding], options: EstimateOptions
    ) -> NoiseEstimate:
        return self.estimate_from(self.table.frame[list(features)], codings, options)

    def estimate_from(
        self,
        evidence: pd.DataFrame | EmbeddedTable | np.ndarray,
        codings: Mapping[str, Coding],
        options: EstimateOptions,
    ) -> NoiseEstimate:
        """The same, from a data frame of features or an array of scores."""
        arguments: dict[str, Any] = {name: self.values(coding) for name, coding in codings.items()}
        arguments |= {
            "method": options.method,
            "trusted_labels": options.trusted_labels,
            "random_mistakes": options.random_mistakes,
            "confidence": options.confidence,
            "random_state": options.seed,
        }
        if isinstance(evidence, pd.DataFrame | EmbeddedTable):
            return estimate_noise(evidence, n_jobs=options.jobs, **arguments)
        return estimate_noise_from_scores(evidence, **arguments)

    def row_store(self, found: NoiseEstimate) -> RowsInMemory:
        return RowsInMemory(self.table.echo())

    def _cells(self, column: str | None) -> pd.Series:
        return pd.Series(self.table.labels()[0], dtype=object) if column is None else self.table.cells_of(column)
