"""Encoders for columns of numbers, dates and categories."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from demur._core.cells.kinds import Kind, as_numbers
from demur.scoring.features import evenly_spaced, spelled
from demur.scoring.protocols import Features, Widths

_CLIP = 12.0  # bounds one cell's part in a distance; it is reached about 400 steps from the median
_ROWS_FOR_SCALE = 10_000  # bounds the cost of the medians
_DATE_FEATURES_OF_NEW_FITS = "time-and-cycles"

_MOST_LEVELS = 2_000  # of one column; bounds the width of the design
_MOST_DENSE_LEVELS = 300  # of all columns together; beyond it, the design is sparse
# Where training had a larger share of cells outside the levels, as in a column of names, new values are no surprise.
_MOST_UNSEEN_IF_COVERED = 0.1

# Saved models name their recipe, so a recipe never changes. Add another, and point new fits at it.
SPELLINGS: dict[str, Callable[[pd.Series], pd.Series]] = {"folded": spelled}
_SPELLING_OF_NEW_FITS = "folded"


def _time_and_cycles(days: np.ndarray) -> list[np.ndarray]:
    """The time itself, and its place in the day, the week and the year."""
    time_of_day = days % 1
    weekday = (np.floor(days) + 3) % 7  # 1 January 1970 was a Thursday, and Monday is 0
    day_of_year = days % 365.2425
    return [days, time_of_day, weekday, day_of_year]


# Saved models name their recipe, so a recipe never changes. Add another, and point new fits at it.
DATE_FEATURES: dict[str, Callable[[np.ndarray], list[np.ndarray]]] = {"time-and-cycles": _time_and_cycles}


@dataclass(frozen=True, eq=False, kw_only=True)
class Scaler:
    """Centres numbers on their median, and draws long tails in so that no outlier dominates a distance."""

    median: np.ndarray
    step: np.ndarray  # the median absolute deviation of the cells that are not at the median
    mean: np.ndarray  # of the scaled numbers
    gappy: np.ndarray  # the columns that get an indicator of their gaps
    clip: float

    @classmethod
    def fit(cls, numbers: np.ndarray) -> Self:
        sample = pd.DataFrame(numbers[evenly_spaced(len(numbers), _ROWS_FOR_SCALE)])
        median = sample.median().fillna(0).to_numpy()
        distance = (sample - median).abs()
        # Leaving out the cells at the median gives mostly-zero columns a usable step.
        step = distance.where(distance > 0).median().fillna(1).to_numpy()
        scaled = _drawn_in(sample.to_numpy(), median=median, step=step, clip=_CLIP)
        mean = np.nan_to_num(scaled).mean(axis=0)
        return cls(median=median, step=step, mean=mean, gappy=np.flatnonzero(sample.isna().any()), clip=_CLIP)

    def transform(self, numbers: np.ndarray) -> np.ndarray:
        scaled = _drawn_in(numbers, median=self.median, step=self.step, clip=self.clip)
        gaps = np.isnan(scaled)
        scaled -= self.mean
        scaled[gaps] = 0
        return np.hstack([scaled, gaps[:, self.gappy]]) if len(self.gappy) else scaled


@dataclass(frozen=True, eq=False, kw_only=True)
class NumberEncoder:
    """All the number columns, and then the features of each date column."""

    numbers: tuple[str, ...]
    dates: tuple[str, ...]
    date_features: str  # a key of DATE_FEATURES
    scaler: Scaler

    @classmethod
    def fit(cls, table: pd.DataFrame, kinds: Mapping[str, Kind]) -> list[Self]:
        numbers = tuple(name for name, kind in kinds.items() if kind == "number")
        dates = tuple(name for name, kind in kinds.items() if kind == "date")
        if not numbers and not dates:
            return []
        scaler = Scaler.fit(_values(table, numbers, dates, _DATE_FEATURES_OF_NEW_FITS))
        return [cls(numbers=numbers, dates=dates, date_features=_DATE_FEATURES_OF_NEW_FITS, scaler=scaler)]

    @property
    def widths(self) -> Widths:
        columns = len(self.scaler.median)
        return Widths(values=columns, design=columns + len(self.scaler.gappy))

    def transform(self, table: pd.DataFrame) -> Features:
        values = _values(table, self.numbers, self.dates, self.date_features)
        return Features(values=values, design=self.scaler.transform(values))

    def for_trees(self, table: pd.DataFrame) -> Features:
        """With an empty design, since scaling takes several times as long as the rest."""
        values = _values(table, self.numbers, self.dates, self.date_features)
        return Features(values=values, design=np.empty((len(values), 0)))


def features_per_date(recipe: str) -> int:
    return len(DATE_FEATURES[recipe](np.empty(0)))


def number_feature_count(kinds: Mapping[str, Kind]) -> int:
    """How many numbers a new fit makes of these columns."""
    found = list(kinds.values())
    return found.count("number") + found.count("date") * features_per_date(_DATE_FEATURES_OF_NEW_FITS)


def _values(table: pd.DataFrame, numbers: tuple[str, ...], dates: tuple[str, ...], recipe: str) -> np.ndarray:
    """Floats, with NaN for gaps and infinities."""
    block = table if tuple(table.columns) == numbers else table[list(numbers)]
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(block.dtypes)):
        values = block.to_numpy(dtype=float)
        values = np.where(np.isfinite(values), values, np.nan)
    else:
        values = np.column_stack([as_numbers(column) for _, column in block.items()])
    of_dates = [feature for name in dates for feature in DATE_FEATURES[recipe](as_numbers(table[name]))]
    return np.column_stack([values, *of_dates]) if of_dates else values


def _drawn_in(numbers: np.ndarray, *, median: np.ndarray, step: np.ndarray, clip: float) -> np.ndarray:
    """The inverse hyperbolic sine: linear within about two steps of the median, and logarithmic beyond."""
    steps = (numbers - median) / (2 * step)
    size = np.minimum(np.abs(steps), np.sinh(clip / 2))
    size += np.sqrt(size * size + 1)
    return np.copysign(2 * np.log(size, out=size), steps, out=steps)  # several times as fast as np.arcsinh


@dataclass(frozen=True, eq=False, kw_only=True)
class CategoryEncoder:
    """A code for trees and one-hot indicators for the design. A value outside `levels` has code -1 and no indicator."""

    levels: dict[str, np.ndarray]  # by column, commonest first
    spelling: str  # a key of SPELLINGS
    dense: bool
    covered: tuple[str, ...]  # the columns whose levels held nearly all of the training cells

    @classmethod
    def fit(cls, table: pd.DataFrame, kinds: Mapping[str, Kind]) -> list[Self]:
        spell = SPELLINGS[_SPELLING_OF_NEW_FITS]
        levels = {}
        covered = []
        for name in [name for name, kind in kinds.items() if kind == "category"]:
            cells = spell(table[name])
            levels[name] = _common_levels(cells)
            if _is_unseen(cells, levels[name]).sum() <= _MOST_UNSEEN_IF_COVERED * (cells != "").sum():
                covered.append(name)
        if not levels:
            return []
        few = sum(map(len, levels.values())) <= _MOST_DENSE_LEVELS
        beside_text = "text" in kinds.values()  # which makes the design sparse anyway
        return [
            cls(levels=levels, spelling=_SPELLING_OF_NEW_FITS, dense=few and not beside_text, covered=tuple(covered))
        ]

    @property
    def widths(self) -> Widths:
        return Widths(values=len(self.levels), design=sum(map(len, self.levels.values())))

    def transform(self, table: pd.DataFrame) -> Features:
        spell = SPELLINGS[self.spelling]
        codes = {name: pd.Index(levels).get_indexer(spell(table[name])) for name, levels in self.levels.items()}
        indicators = [_one_hot(codes[name], len(levels)) for name, levels in self.levels.items()]
        design = sparse.hstack(indicators, format="csr")
        return Features(
            values=np.stack(list(codes.values()), axis=1, dtype=float),
            design=design.toarray() if self.dense else design,
            categories=tuple(range(len(codes))),
        )

    def unseen(self, table: pd.DataFrame) -> dict[str, int]:
        """For each column, how many cells are neither a gap nor one of its levels."""
        spell = SPELLINGS[self.spelling]
        return {name: int(_is_unseen(spell(table[name]), levels).sum()) for name, levels in self.levels.items()}

    def mostly_unseen(self, table: pd.DataFrame) -> dict[str, str]:
        """The covered columns in which most filled cells are outside the levels, each with one such value."""
        examples = {}
        for name in self.covered:
            cells = SPELLINGS[self.spelling](table[name])
            unseen = _is_unseen(cells, self.levels[name])
            if 2 * unseen.sum() > (cells != "").sum():
                examples[name] = str(table[name].iloc[unseen.argmax()])
        return examples


def _is_unseen(cells: pd.Series, levels: np.ndarray) -> np.ndarray:
    return ~cells.isin([*levels, ""]).to_numpy()


def _common_levels(cells: pd.Series) -> np.ndarray:
    """The values that occur twice or more, commonest first and then in alphabetical order."""
    counts = cells.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    return np.array(counts.index[counts > 1][:_MOST_LEVELS].tolist(), dtype=object)


def _one_hot(codes: np.ndarray, width: int) -> sparse.csr_array:
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape=(len(codes), width))
