"""Turns a table into the two views that the default learners read. It never sees the labels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from demur._core.cells.kinds import Kind, as_numbers, kind_of
from demur._core.errors import InputError, listed
from demur.scoring.features import as_frame, is_bag, spelled
from demur.scoring.words import Bag, Vocabulary

_MOST_DENSE_LEVELS = 300  # one-hot columns in all; beyond it, the design is sparse
_MOST_LEVELS = 2_000


@dataclass(frozen=True)
class Features:
    """`values` is for trees: raw numbers and category codes. `design` is scaled for the smooth learners."""

    values: np.ndarray
    design: Any


@dataclass(frozen=True, eq=False)
class Scaler:
    """Centres numbers on their median, and draws long tails in so that no outlier dominates a distance."""

    median: np.ndarray
    step: np.ndarray
    mean: np.ndarray
    gappy: np.ndarray

    @classmethod
    def fit(cls, numbers: np.ndarray) -> Self:
        sample = pd.DataFrame(numbers[:: 1 + len(numbers) // 10_000])
        median = sample.median().fillna(0).to_numpy()
        distance = (sample - median).abs()
        # Leaving out the cells at the median gives mostly-zero columns a usable step.
        step = distance.where(distance > 0).median().fillna(1).to_numpy()
        mean = np.nan_to_num(_drawn_in(sample.to_numpy(), median, step)).mean(axis=0)
        return cls(median, step, mean, np.flatnonzero(sample.isna().any()))

    def transform(self, numbers: np.ndarray) -> np.ndarray:
        scaled = _drawn_in(numbers, self.median, self.step)
        gaps = np.isnan(scaled)
        scaled -= self.mean
        scaled[gaps] = 0
        return np.hstack([scaled, gaps[:, self.gappy]]) if len(self.gappy) else scaled


@dataclass(frozen=True, eq=False)
class Encoder:
    """`kinds` maps the name of each column in use to how it is read. An array's columns are named by position."""

    kinds: dict[str, Kind]
    levels: dict[str, np.ndarray]
    vocabularies: dict[str, Vocabulary]
    scaler: Scaler
    bag: Bag | None
    length: float

    @classmethod
    def fit(cls, X: Any) -> Self:
        if is_bag(X):
            return cls({}, {}, {}, Scaler.fit(np.empty((X.shape[0], 0))), Bag.fit(X), 1.0)
        table = as_frame(X)
        kinds: dict[str, Kind] = {name: kind for name, column in table.items() if (kind := kind_of(column)) != "empty"}
        if not kinds:
            raise InputError("No feature column has any value. demur needs features that help to predict the label.")
        levels = {name: _common_levels(table[name]) for name in kinds if kinds[name] == "category"}
        vocabularies = {name: Vocabulary.fit(table[name]) for name in kinds if kinds[name] == "text"}
        scaler = Scaler.fit(_numbers(table, kinds))
        sample = table.iloc[:: 1 + len(table) // 2_000]
        design = cls(kinds, levels, vocabularies, scaler, None, 1.0).transform(sample).design
        return cls(
            kinds, levels, vocabularies, scaler, None, float(np.sqrt((design * design).sum() / len(sample))) or 1
        )

    @property
    def categories(self) -> list[int]:
        """Which columns of `Features.values` hold category codes."""
        return list(range(len(self.scaler.median), len(self.scaler.median) + len(self.levels)))

    def unseen(self, table: pd.DataFrame) -> dict[str, int]:
        """For each category column, how many cells hold a value that training did not see twice."""
        return {name: int((~spelled(table[name]).isin([*levels, ""])).sum()) for name, levels in self.levels.items()}

    def transform(self, X: Any) -> Features:
        if self.bag is not None:
            design = self.bag.transform(X)
            return Features(self.bag.commonest(design), design)
        table = as_frame(X)
        if missing := [name for name in self.kinds if name not in table]:
            raise InputError(f"The model needs the column {listed(missing)}, which the data lacks.")
        numbers = _numbers(table, self.kinds)
        codes = [pd.Index(levels).get_indexer(spelled(table[name])) for name, levels in self.levels.items()]
        texts = [(words.bag, words.transform(table[name])) for name, words in self.vocabularies.items()]
        values = [numbers, *(code[:, None] for code in codes), *(bag.commonest(text) for bag, text in texts)]
        blocks = [_one_hot(code, len(levels)) for code, levels in zip(codes, self.levels.values(), strict=True)]
        # A text weighs as much as a few numbers, or as all of them where there are many.
        blocks += [text * np.sqrt(max(4, numbers.shape[1])) for _, text in texts]
        design = self.scaler.transform(numbers)
        if texts or sum(block.shape[1] for block in blocks) > _MOST_DENSE_LEVELS:
            design = sparse.hstack([sparse.csr_array(design), *blocks], format="csr")
        elif blocks:
            design = np.hstack([design, *(block.toarray() for block in blocks)])
        return Features(np.hstack(values) if len(values) > 1 else numbers, design / self.length)


def _numbers(table: pd.DataFrame, kinds: dict[str, Kind]) -> np.ndarray:
    """The number columns, then for each date: the time itself, and its place in the day, week and year."""
    block = table[[name for name, kind in kinds.items() if kind == "number"]]
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in block.dtypes):
        numbers = block.to_numpy(dtype=float)
        numbers = np.where(np.isfinite(numbers), numbers, np.nan)
    else:
        numbers = np.column_stack([as_numbers(column) for _, column in block.items()])
    dates = [as_numbers(table[name]) for name, kind in kinds.items() if kind == "date"]
    cycles = [part for days in dates for part in (days, days % 1, (np.floor(days) + 3) % 7, days % 365.2425)]
    return np.column_stack([numbers, *cycles]) if cycles else numbers


def _drawn_in(numbers: np.ndarray, median: np.ndarray, step: np.ndarray) -> np.ndarray:
    return np.clip(2 * np.arcsinh((numbers - median) / (2 * step)), -12, 12)


def _common_levels(column: pd.Series) -> np.ndarray:
    counts = spelled(column).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    return np.array(counts.index[counts > 1][:_MOST_LEVELS].tolist(), dtype=object)


def _one_hot(codes: np.ndarray, width: int) -> sparse.csr_array:
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape=(len(codes), width))
