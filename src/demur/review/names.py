"""What the names of many classes say, read as text.

A row is likelier to be of a class whose name is like its own text, and a label to stand for a class of a like name.
Names are compared by their words, and by their meaning where the texts have pretrained vectors. Each effect starts at
0, and counts as far as the answers show, so names that mean nothing do no harm.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import normalize

from demur._core.errors import InputError
from demur._core.rows import Block
from demur.pretrained.column_vectors import EmbeddedTable, embed_column
from demur.scoring.columns import TextEncoder, VectorEncoder
from demur.scoring.encoder import Encoder
from demur.scoring.protocols import ColumnEncoder, Matrix

_BETWEEN_WORDS = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"[^\W\d]{2}")

# Prior standard deviations, in logits, of the effects of a cosine. A short name and a whole text are never very alike.
_TEXT_SCALE = 12.0
_NAME_SCALE = 2.0


class EncodedNames(NamedTuple):
    """Where the names lie in the space of the rows' design."""

    names: list[str]
    points: list[sparse.csr_array]  # (names, columns) of length 1 or 0, by their words and then by any vectors

    @classmethod
    def of(cls, classes: np.ndarray, encoder: Encoder) -> Self | None:
        """None if the table has no text, or the classes have no words."""
        names = [str(name) for name in classes.tolist()]
        phrases = pd.Series([as_phrase(name) for name in names], dtype=object)
        if not phrases.any():
            return None
        points = []
        for kind in (TextEncoder, VectorEncoder):
            blocks = [_design_of(phrases, part, is_read=isinstance(part, kind)) for part in encoder.parts]
            if (joined := sparse.hstack(blocks, format="csr", dtype=np.float32)).nnz:
                points.append(sparse.csr_array(normalize(joined)))
        return cls(names, points) if points else None


def as_phrase(name: str) -> str:
    """The words of a class's name, or nothing for a number or a code.

    >>> as_phrase("card_not_working"), as_phrase("GoverningLaw"), as_phrase("C17")
    ('card not working', 'governing law', '')
    """
    phrase = _BETWEEN_WORDS.sub(" ", name).strip().lower()
    return phrase if _WORD.search(phrase) else ""


def _design_of(phrases: pd.Series, part: ColumnEncoder, *, is_read: bool) -> sparse.csr_array:
    if is_read and isinstance(part, TextEncoder):
        return sparse.csr_array(part.transform(phrases.to_frame(part.column)).design)
    if is_read and isinstance(part, VectorEncoder) and part.model.medium == "text":
        with suppress(InputError):  # the rows' vectors may come from the cache, with the model itself gone
            vectors, _ = embed_column(phrases, part.model, None)
            table = EmbeddedTable(table=phrases.to_frame(part.column), columns={part.column: vectors})
            return sparse.csr_array(part.transform(table).design)
    return sparse.csr_array((len(phrases), part.widths.design))


@dataclass(frozen=True, eq=False)
class NameLikeness:
    """Further covariates of the conditional logit, for a table in memory."""

    design: Matrix
    points: list[sparse.csr_array]  # (outcomes, columns), with zeros for an outcome that has no name

    @classmethod
    def of(cls, encoded: EncodedNames, design: Matrix, classes: np.ndarray) -> Self:
        """Classes may have been added since the names were encoded."""
        known = pd.Index(encoded.names).get_indexer([*map(str, classes.tolist()), None])
        return cls(design, [sparse.csr_array(one[known] * (known >= 0)[:, None]) for one in encoded.points])

    def covariates(self, block: Block) -> np.ndarray:
        """(rows, classes + 1, covariates)."""
        rows = self.design[block.position]
        columns = []
        for points in self.points:
            dense = points.T.toarray(order="C")
            between = _NAME_SCALE * (points @ dense)
            np.fill_diagonal(between, 0)
            to_text = _TEXT_SCALE * (rows @ dense)
            columns += [to_text, between[block.given]]  # a row with no label gets the last
        return np.dstack(columns)
