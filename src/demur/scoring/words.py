"""Free text and wide sparse matrices, as rows of TF-IDF weights with length 1."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

_MOST_TERMS = 30_000
_TERMS_FOR_TREES = 300
_LONGEST_TEXT = 10_000  # characters read from one cell
# Thai, Japanese and Chinese put no spaces between words, so each of their characters is a token.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+|[^\w\s.,]")


@dataclass(frozen=True, eq=False)
class Bag:
    """The columns in use, commonest first, and the weight of each."""

    columns: np.ndarray
    rarity: np.ndarray
    unit: float

    @classmethod
    def fit(cls, counts: Any) -> Self:
        counts = sparse.csr_array(counts)
        present = np.isfinite(counts.data) & (counts.data != 0)
        rows_with = np.bincount(counts.indices[present], minlength=counts.shape[1])
        columns = np.argsort(-rows_with, kind="stable")[: np.clip((rows_with > 1).sum(), 1, _MOST_TERMS)]
        unit = float(np.median(np.abs(counts.data[present]))) if present.any() else 1.0
        return cls(columns, 1 + np.log((1 + counts.shape[0]) / (1 + rows_with[columns])), unit)

    def transform(self, counts: Any) -> sparse.csr_array:
        weights = sparse.csr_array(counts, dtype=float)[:, self.columns]
        weights.data = np.arcsinh(np.nan_to_num(weights.data, posinf=0, neginf=0) / self.unit)
        weights.data *= self.rarity[weights.indices]
        weights.data /= np.repeat(np.sqrt((weights * weights).sum(axis=1)) + 1e-12, np.diff(weights.indptr))
        return weights

    def commonest(self, weights: sparse.csr_array) -> np.ndarray:
        """The few columns that are filled often enough for a tree to split on."""
        return weights[:, :_TERMS_FOR_TREES].astype(np.float32).toarray()


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Words, pairs of words, and pieces of words, which catch inflections and misspellings."""

    terms: np.ndarray
    bag: Bag

    @classmethod
    def fit(cls, texts: pd.Series) -> Self:
        texts = texts.iloc[:: 1 + len(texts) // 20_000]
        rows_with = Counter(chain.from_iterable(dict.fromkeys(_terms(text)) for text in _cells(texts)))
        terms = [term for term, _ in rows_with.most_common(_MOST_TERMS)] or [""]
        return cls(np.array(terms, dtype=object), Bag.fit(_count(texts, {term: i for i, term in enumerate(terms)})))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {term: i for i, term in enumerate(self.terms)}

    def transform(self, texts: pd.Series) -> sparse.csr_array:
        return self.bag.transform(_count(texts, self._positions))


def _count(texts: pd.Series, positions: dict[str, int]) -> sparse.csr_array:
    rows = [[i for i in map(positions.get, _terms(text)) if i is not None] for text in _cells(texts)]
    starts = np.r_[0, np.cumsum([len(row) for row in rows])]
    columns = np.fromiter(chain.from_iterable(rows), np.int32, starts[-1])
    counts = sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(len(rows), len(positions)))
    counts.sum_duplicates()
    return counts


def _cells(texts: pd.Series) -> list[str]:
    return texts.astype("string").fillna("").tolist()


def _terms(text: str) -> list[str]:
    words = _TOKEN.findall(text[:_LONGEST_TEXT].casefold())
    return [*words, *map(" ".join, pairwise(words)), *chain.from_iterable(map(_pieces, words))]


@lru_cache(maxsize=100_000)
def _pieces(word: str) -> tuple[str, ...]:
    marked = f"<{word[:20]}>"
    return tuple("#" + marked[i : i + 4] for i in range(len(marked) - 3)) if len(word) > 3 else ()
