"""An encoder for each kind of column: numbers and dates, categories, free text, and pretrained vectors.

Texts and wide sparse matrices become TF-IDF weights (Salton and Buckley, 1988).
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain, pairwise, repeat
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from demur._core.cells.kinds import Kind, as_numbers
from demur._core.errors import InputError
from demur.pretrained.column_vectors import EmbeddedTable
from demur.pretrained.identity import Pretrained
from demur.scoring.features import evenly_spaced, spelled
from demur.scoring.protocols import Features, Matrix, Widths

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

_MOST_TERMS = 30_000  # bounds the width of the design
_TERMS_FOR_TREES = 300  # only the commonest are filled often enough for a tree to split on
LONGEST_TEXT = 200_000  # characters read from one cell, or about 70 pages; bounds the time that a cell can take
# These two bound the time and memory that choosing the terms takes.
_ROWS_FOR_VOCABULARY = 20_000
_CHARACTERS_FOR_VOCABULARY = 200_000_000
_TERMS_PER_BATCH = 2_000_000  # bounds the memory that counting them takes
_LEAST_TEXT_WEIGHT = 4  # in a squared distance, a text weighs as much as this many numbers, or as all if there are more
_TINY_LENGTH = 1e-12  # keeps a row of zeros from being divided by zero

# Thai, Japanese and Chinese put no spaces between words, so each of their characters is a token.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+|[^\w\s.,]")
_PIECE = 4  # characters
_LONGEST_WORD = 20  # characters that are cut into pieces
_TOKENISER_OF_NEW_FITS = "words-pairs-pieces"

_ROWS_FOR_AXES = 5_000  # bounds the cost of the principal axes
_AXES_FOR_TREES = 32  # a tree splits on one number at a time, so it gets the few that hold most of the variance
_WEIGHT = {"text": 1.0, "picture": 1.0}  # the length of a row, where that of a text's words is 1
_LEAST_SPREAD = 1e-3  # keeps equal vectors from being divided by zero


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


def _number_feature_count(kinds: Mapping[str, Kind]) -> int:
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
            if (~cells.isin([*levels[name], ""])).sum() <= _MOST_UNSEEN_IF_COVERED * (cells != "").sum():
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
        codes = np.column_stack([self._codes(table, name)[0] for name in self.levels])
        is_known = codes >= 0
        *starts, width = np.cumsum([0, *map(len, self.levels.values())])
        indicators = (codes + starts)[is_known]
        row_starts = np.append(0, is_known.sum(axis=1).cumsum())
        design = sparse.csr_array((np.ones(len(indicators)), indicators, row_starts), shape=(len(codes), width))
        return Features(
            values=codes.astype(float),
            design=design.toarray() if self.dense else design,
            categories=tuple(range(len(self.levels))),
        )

    def unseen(self, table: pd.DataFrame) -> dict[str, int]:
        """For each column, how many cells are neither a gap nor one of its levels."""
        found = {name: self._codes(table, name) for name in self.levels}
        return {name: int((codes[is_filled] < 0).sum()) for name, (codes, is_filled) in found.items()}

    def mostly_unseen(self, table: pd.DataFrame) -> dict[str, str]:
        """The covered columns in which most filled cells are outside the levels, each with one such value."""
        examples = {}
        for name in self.covered:
            codes, is_filled = self._codes(table, name)
            unseen = is_filled & (codes < 0)
            if 2 * unseen.sum() > is_filled.sum():
                examples[name] = str(table[name].iloc[unseen.argmax()])
        return examples

    @cached_property
    def _positions(self) -> dict[str, dict[str, int]]:
        return {name: _positions_of(levels) for name, levels in self.levels.items()}

    def _codes(self, table: pd.DataFrame, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's code, and whether it is filled."""
        cells = SPELLINGS[self.spelling](table[name]).to_numpy(object)
        return np.fromiter(map(self._positions[name].get, cells, repeat(-1)), int, len(cells)), cells != ""


def _common_levels(cells: pd.Series) -> np.ndarray:
    """The values that occur twice or more, commonest first and then in alphabetical order."""
    counts = cells.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    return np.array(counts.index[counts > 1][:_MOST_LEVELS].tolist(), dtype=object)


def words_of(text: str) -> list[str]:
    return _TOKEN.findall(text.casefold())


def _words_pairs_and_pieces(text: str) -> list[str]:
    """Pieces of words catch inflections and misspellings (Bojanowski, Grave, Joulin and Mikolov, 2017)."""
    words = words_of(text)
    pairs = map(" ".join, pairwise(words))
    pieces = chain.from_iterable(map(_pieces, words))
    return [*words, *pairs, *pieces]


@lru_cache(maxsize=100_000)
def _pieces(word: str) -> tuple[str, ...]:
    if len(word) < _PIECE:
        return ()
    marked = f"<{word[:_LONGEST_WORD]}>"
    return tuple("#" + marked[start : start + _PIECE] for start in range(len(marked) - _PIECE + 1))


# Saved models name their recipe, so a recipe and its constants never change. Add another, and point new fits at it.
TOKENISERS: dict[str, Callable[[str], list[str]]] = {"words-pairs-pieces": _words_pairs_and_pieces, "words": words_of}


@dataclass(frozen=True, eq=False, kw_only=True)
class Bag:
    """Weighs a sparse matrix of counts."""

    columns: np.ndarray  # those in use, commonest first
    idf: np.ndarray  # the smoothed inverse document frequency of each
    unit: float  # the median count; counts well above it are damped logarithmically
    terms_for_trees: int

    @classmethod
    def fit(cls, matrix: Matrix) -> Self:
        counts = sparse.csr_array(matrix)
        rows, width = counts.shape
        present = np.isfinite(counts.data) & (counts.data != 0)
        rows_with = np.bincount(counts.indices[present], minlength=width)
        kept = np.clip((rows_with > 1).sum(), 1, _MOST_TERMS)
        columns = np.argsort(-rows_with, kind="stable")[:kept]
        return cls(
            columns=columns,
            idf=1 + np.log((1 + rows) / (1 + rows_with[columns])),
            unit=float(np.median(np.abs(counts.data[present]))) if present.any() else 1.0,
            terms_for_trees=_TERMS_FOR_TREES,
        )

    @property
    def widths(self) -> Widths:
        return Widths(values=min(len(self.columns), self.terms_for_trees), design=len(self.columns))

    def transform(self, table: Matrix) -> Features:
        weights = sparse.csr_array(table, dtype=float)[:, self.columns]
        weights.data = np.arcsinh(np.nan_to_num(weights.data, posinf=0, neginf=0) / self.unit)
        weights.data *= self.idf[weights.indices]
        lengths = np.sqrt((weights * weights).sum(axis=1)) + _TINY_LENGTH
        weights.data /= np.repeat(lengths, np.diff(weights.indptr))
        commonest = weights[:, : self.terms_for_trees].astype(np.float32).toarray()
        return Features(values=commonest, design=weights)


@dataclass(frozen=True, eq=False, kw_only=True)
class TextEncoder:
    """One column of free text."""

    column: str
    tokeniser: str  # a key of TOKENISERS
    longest_text: int
    terms: np.ndarray
    bag: Bag
    weight: float  # the length of a row in the design

    @classmethod
    def fit(cls, table: pd.DataFrame, kinds: Mapping[str, Kind]) -> list[Self]:
        weight = _text_weight(kinds)
        return [cls._fit_column(name, table[name], weight) for name, kind in kinds.items() if kind == "text"]

    @classmethod
    def _fit_column(cls, name: str, texts: pd.Series, weight: float) -> Self:
        sample = texts.iloc[evenly_spaced(len(texts), _ROWS_FOR_VOCABULARY)]
        characters = int(sample.astype("string").str.len().clip(upper=LONGEST_TEXT).sum())
        sample = sample.iloc[evenly_spaced(characters, _CHARACTERS_FOR_VOCABULARY)]
        # A term of only one text teaches nothing, and may be a secret that a saved model must not hold.
        distinct_in_row = map(dict.fromkeys, _tokenised(sample.drop_duplicates(), _TOKENISER_OF_NEW_FITS, LONGEST_TEXT))
        rows_with = Counter(chain.from_iterable(distinct_in_row))
        terms = [term for term, rows in rows_with.most_common(_MOST_TERMS) if rows > 1] or [""]
        counts = _count(_tokenised(sample, _TOKENISER_OF_NEW_FITS, LONGEST_TEXT), _positions_of(terms))
        return cls(
            column=name,
            tokeniser=_TOKENISER_OF_NEW_FITS,
            longest_text=LONGEST_TEXT,
            terms=np.array(terms, dtype=object),
            bag=Bag.fit(counts),
            weight=weight,
        )

    @property
    def widths(self) -> Widths:
        return self.bag.widths

    @cached_property
    def _positions(self) -> dict[str, int]:
        return _positions_of(self.terms)

    def transform(self, table: pd.DataFrame) -> Features:
        counts = _count(_tokenised(table[self.column], self.tokeniser, self.longest_text), self._positions)
        features = self.bag.transform(counts)
        return replace(features, design=features.design * self.weight)


def _text_weight(kinds: Mapping[str, Kind]) -> float:
    """The length of a text's row in the design of a table with these columns."""
    return float(np.sqrt(max(_LEAST_TEXT_WEIGHT, _number_feature_count(kinds))))


def _tokenised(texts: pd.Series, tokeniser: str, longest_text: int) -> Iterator[list[str]]:
    tokenise = TOKENISERS[tokeniser]
    return (tokenise(text[:longest_text]) for text in texts.astype("string").fillna("").tolist())


def _positions_of(terms: Iterable[str]) -> dict[str, int]:
    return {term: position for position, term in enumerate(terms)}


def _count(texts: Iterable[list[str]], positions: dict[str, int]) -> sparse.csr_array:
    """(texts, terms) counts. CountVectorizer gives the same, but its loop over the terms is slower."""
    batches = []
    rows: list[list[int]] = []
    held = 0
    for terms in texts:
        if held > _TERMS_PER_BATCH:
            batches.append(_count_positions(rows, len(positions)))
            rows = []
            held = 0
        rows.append([position for position in map(positions.get, terms) if position is not None])
        held += len(rows[-1])
    last = _count_positions(rows, len(positions))
    return sparse.vstack([*batches, last], format="csr") if batches else last


def _count_positions(rows: list[list[int]], width: int) -> sparse.csr_array:
    starts = np.cumsum([0, *map(len, rows)])
    columns = np.fromiter(chain.from_iterable(rows), np.int32, starts[-1])
    counts = sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(len(rows), width))
    counts.sum_duplicates()
    return counts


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
                scale=_WEIGHT[column.model.medium] * _text_weight(kinds) / spread,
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
