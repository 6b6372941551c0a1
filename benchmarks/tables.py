"""The public tables, and noise put on them. README.md lists their sources."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

TWO_CLASSES = ("adult", "banknote", "htru2", "magic", "mnist_3v8", "spambase")
MANY_CLASSES = ("pendigits", "satimage", "waveform")
REAL_MISTAKES = ("hausa_news", "labelme", "music_genre_mturk", "sentiment_mturk")


class Table(NamedTuple):
    name: str
    X: pd.DataFrame
    true: np.ndarray
    given: np.ndarray

    def rows(self, positions: np.ndarray) -> "Table":
        return Table(self.name, self.X.iloc[positions], self.true[positions], self.given[positions])

    @property
    def wrong(self) -> np.ndarray:
        return self.true != self.given

    @property
    def flip_rates(self) -> np.ndarray:
        return np.bincount(self.true, self.wrong) / np.bincount(self.true)


def read(folder: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(folder / f"{name}.csv.gz")


def load(folder: Path, name: str) -> Table:
    frame = read(folder, name)
    classes, true = np.unique(frame["label"], return_inverse=True)
    given = np.searchsorted(classes, frame["noisy_label"]) if "noisy_label" in frame else true
    return Table(name, frame.loc[:, ~frame.columns.str.contains("label")], true, given)


def flipped(true: np.ndarray, rates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each class's wrong labels go to the next class."""
    return (true + (rng.random(len(true)) < rates[true])) % len(rates)


def noisy_samples(
    folder: Path, names: tuple[str, ...], rows: int, patterns: list[tuple[float, float]], seed: int
) -> Iterator[tuple[Table, np.ndarray]]:
    """A sample of each table for each pattern, whose two rates are those of the first and the last class."""
    rng = np.random.default_rng(seed)
    for name in names:
        table = load(folder, name)
        for pattern in patterns:
            sample = table.rows(rng.permutation(len(table.true))[:rows])
            rates = np.linspace(*pattern, table.true.max() + 1)
            yield sample._replace(given=flipped(sample.true, rates, rng)), rates
