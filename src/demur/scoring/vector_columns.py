"""The vectors that a pretrained model gave a column of texts or pictures."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from demur._core.cells.kinds import Kind
from demur._core.errors import InputError
from demur.pretrained.embedded_table import EmbeddedTable
from demur.pretrained.identity import Pretrained
from demur.scoring.features import evenly_spaced
from demur.scoring.protocols import Features, Widths
from demur.scoring.words import text_weight

_ROWS_FOR_AXES = 5_000  # bounds the cost of the principal axes
_AXES_FOR_TREES = 32  # a tree splits on one number at a time, so it gets the few that hold most of the variance
_WEIGHT = {"text": 1.0, "picture": 1.0}  # the length of a row, where that of a text's words is 1
_LEAST_SPREAD = 1e-3  # keeps equal vectors from being divided by zero


@dataclass(frozen=True, eq=False, kw_only=True)
class VectorEncoder:
    """Centres the vectors. A row that has none stands at the centre, and is a gap for the trees."""

    column: str
    model: Pretrained
    mean: np.ndarray
    axes: np.ndarray  # (dimensions, axes) the first principal ones
    scale: float

    @classmethod
    def fit(cls, table: EmbeddedTable, kinds: Mapping[str, Kind]) -> list[Self]:
        encoders = []
        for name, column in table.columns.items():
            present = column.vectors[column.present]
            if len(present) == 0:
                continue
            sample = present[evenly_spaced(len(present), _ROWS_FOR_AXES)].astype(float)
            mean = sample.mean(axis=0)
            centred = sample - mean
            variances, axes = np.linalg.eigh(centred.T @ centred / len(sample))
            spread = max(float(np.sqrt(np.abs(variances).sum())), _LEAST_SPREAD)
            encoder = cls(
                column=name,
                model=replace(column.model, may_download=False),
                mean=mean,
                axes=axes[:, ::-1][:, :_AXES_FOR_TREES].copy(),
                scale=_WEIGHT[column.model.medium] * text_weight(kinds) / spread,
            )
            encoders.append(encoder)
        return encoders

    @property
    def widths(self) -> Widths:
        return Widths(values=self.axes.shape[1], design=len(self.mean))

    def transform(self, table: EmbeddedTable) -> Features:
        column = table.columns[self.column]
        present = column.present
        centred = np.zeros((len(table), len(self.mean)))
        if present.any():
            if column.vectors.shape[1] != len(self.mean):
                raise InputError(f"The vectors of {self.model} do not fit this classifier. Train it again.")
            centred[present] = column.vectors[present] - self.mean
        values = np.where(present[:, None], centred @ self.axes, np.nan)
        return Features(values=values, design=centred * self.scale)
