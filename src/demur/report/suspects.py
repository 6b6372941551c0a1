"""The most suspect rows, with their content. Only these few rows are ever gathered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from demur._core.errors import InputError
from demur._core.rows import Block
from demur.noise.estimate import NoiseEstimate, findings_of

Cells: TypeAlias = pd.DataFrame | Callable[[np.ndarray], pd.DataFrame] | None
RowNames = Callable[[np.ndarray], Sequence[str]]

MOST_ROWS, _MOST_COLUMNS, _MOST_LETTERS, _PROSE = 30, 8, 500, 40
_CANDIDATES = 2000


@dataclass(frozen=True)
class Suspect:
    row: str
    given: Any
    instead: Any  # the suggested label if the row is flagged, and otherwise the model's first choice; or None
    flagged: bool
    chance: float | None
    cells: list[tuple[Any, str, bool]]  # the column, the text, and whether it needs a line of its own


@dataclass(frozen=True)
class Suspects:
    rows: list[Suspect]
    flagged: int
    columns_left_out: int

    @classmethod
    def of(cls, found: NoiseEstimate, cells: Cells, names: RowNames | None = None) -> Self:
        """In the order of rows.csv, flagged rows first, but without those that a person has already checked."""

        def group(block: Block) -> np.ndarray:
            survey = findings_of(found).survey
            checked = False if survey is None else survey.lookup(block)[0]
            return np.where((block.given < 0) | found.trusted[block.given] | checked, -1, 0)

        flagged = int(found.flagged.sum())
        if not found.measured.any():  # scores that are no better than chance single out no row
            return cls([], flagged, 0)
        block = findings_of(found).rows.smallest(
            lambda block: -findings_of(found).suspicion_of(block), group, np.array([_CANDIDATES])
        )
        if not len(block):
            return cls([], flagged, 0)
        block = block[
            np.argsort(~findings_of(found).rows_frame(block)["flagged"].to_numpy(), kind="stable")[:MOST_ROWS]
        ]
        content, left_out = _content(cells, block.position)
        places = [f"Position {at}" for at in block.position] if names is None else names(block.position)
        return cls(_described(found, block, places, content), flagged, left_out)


def check_cells(found: NoiseEstimate, cells: Any) -> None:
    if cells is not None and not callable(cells) and not isinstance(cells, pd.DataFrame):
        raise InputError(
            f"cells must be a data frame, or a function from positions to one, not {type(cells).__name__}."
        )
    if isinstance(cells, pd.DataFrame) and len(cells) != len(findings_of(found).rows):
        raise InputError(
            f"cells has {len(cells):,} rows and the estimate {len(findings_of(found).rows):,}. Pass the audited table."
        )


def _described(found: NoiseEstimate, block: Block, places: Sequence[str], content: list[Any]) -> list[Suspect]:
    results = findings_of(found).rows_frame(block)
    flagged, chances = results["flagged"].tolist(), results["wrong_probability"].tolist()
    instead = np.where(flagged, results["suggested_label"].cat.codes, block.scores.argmax(axis=1))
    # Overlap passes for noise in a row's chance, so there a high one on a row without a flag means nothing.
    clear = found.measured & (~findings_of(found).evidence.overlaps | (found.check is not None))
    return [
        Suspect(
            places[at],
            found.classes[given],
            None if instead[at] == given else found.classes[instead[at]],
            flagged[at],
            chances[at] if flagged[at] or clear[[given, instead[at]]].all() else None,
            content[at],
        )
        for at, given in enumerate(block.given)
    ]


def _content(cells: Cells, positions: np.ndarray) -> tuple[list[Any], int]:
    """Of many columns, text comes first, and those that are the same in every row last."""
    if cells is None:
        return [[] for _ in positions], 0
    table = cells.iloc[positions] if isinstance(cells, pd.DataFrame) else cells(positions)
    if not isinstance(table, pd.DataFrame) or len(table) != len(positions):
        raise InputError(f"cells must return a data frame with a row for each of the {len(positions)} positions.")
    texts = [list(map(_spelled, column)) for column in table.to_numpy(object).T]
    prose = [max(map(len, column)) > _PROSE for column in texts]
    ranked = sorted(range(len(texts)), key=lambda at: (not prose[at], len(set(texts[at])) == 1))
    kept = sorted(ranked[:_MOST_COLUMNS], key=lambda at: (not prose[at], at))
    rows = [[(table.columns[at], texts[at][row], prose[at]) for at in kept] for row in range(len(table))]
    return rows, len(texts) - len(kept)


def _spelled(cell: Any) -> str:
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    text = f"{cell:.8g}" if isinstance(cell, float) else str(cell)
    return text if len(text) <= _MOST_LETTERS else f"{text[:_MOST_LETTERS]}…"
