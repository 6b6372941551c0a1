"""The user's cells, kept in the audit folder as ready-made lines of CSV that can be fetched in any order."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from demur.tables.csv_writing import Written, csv_lines


@dataclass(frozen=True, eq=False)
class Cells:
    path: Path
    offsets: np.ndarray  # of each row's first byte, and then of the end

    @classmethod
    def write(cls, parts: Iterable[Written], path: Path) -> Self:
        """From parts that follow one another, with the same columns."""
        sizes = [np.zeros(1, np.int64)]
        with path.open("wb") as file:
            for part in parts:
                for lines in [part] if isinstance(part, list) else csv_lines(part):
                    encoded = [f"{line}\r\n".encode(errors="replace") for line in lines]
                    sizes.append(np.fromiter(map(len, encoded), np.int64, len(encoded)))
                    file.write(b"".join(encoded))
        return cls(path, np.concatenate(sizes).cumsum())

    @property
    def rows_at_once(self) -> int:
        """How many rows make a few megabytes."""
        return int(np.clip(2**23 * len(self.offsets) // self.offsets[-1], 1, 50_000))

    def lines(self, positions: np.ndarray) -> list[bytes]:
        """In UTF-8, each with its line end."""
        lines = []
        with self.path.open("rb", buffering=0) as file:
            for start, end in zip(self.offsets[positions].tolist(), self.offsets[positions + 1].tolist(), strict=True):
                file.seek(start)
                lines.append(file.read(end - start))
        return lines

    def frame(self, positions: np.ndarray, names: list[str]) -> pd.DataFrame:
        """These rows as strings, with the apostrophes that keep them from running as formulas."""
        text = io.BytesIO(b"".join(self.lines(positions)))
        return pd.read_csv(text, names=names, dtype=object, na_filter=False, skip_blank_lines=False)
