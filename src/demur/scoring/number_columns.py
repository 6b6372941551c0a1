"""Columns of numbers and dates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from demur._core.cells.kinds import Kind, as_numbers
from demur.scoring.features import evenly_spaced
from demur.scoring.protocols import Features, Widths

_CLIP = 12.0  # bounds one cell's part in a distance; it is reached about 400 steps from the median
_ROWS_FOR_SCALE = 10_000  # bounds the cost of the medians


def _time_and_cycles(days: np.ndarray) -> list[np.ndarray]:
    """The time itself, and its place in the day, the week and the year."""
    time_of_day = days % 1
    weekday = (np.floor(days) + 3) % 7  # 1 January 1970 was a Thursday, and Monday is 0
    day_of_year = days % 365.2425
    return [days, time_of_day, weekday, day_of_year]


# Saved models name their recipe, so a recipe never changes. Add another, and point new fits at it.
DATE_FEATURES: dict[str, Callable[[np.ndarray], list[np.ndarray]]] = {"time-and-cycles": _time_and_cycles}
_DATE_FEATURES_OF_NEW_FITS = "time-and-cycles"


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
