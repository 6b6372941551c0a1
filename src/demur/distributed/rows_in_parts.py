"""The `RowStore` of a table that no one machine holds. The workers write and read all that grows with the rows."""

import zipfile
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from demur._core.errors import InputError
from demur._core.files import part_name
from demur._core.rows import Block, FileRows
from demur.audit.row_store import RESULT_PARTS, SCORE_PARTS, Partitioning
from demur.distributed.parquet_folder import Dataset, as_frame, write_parts
from demur.distributed.partitions import Partitions, Parts, Piece, each, starts_of
from demur.noise.estimate import NoiseEstimate

MOST_LISTED = 10_000  # rows in rows.csv, which a spreadsheet has to open


@dataclass(frozen=True, eq=False)
class RowsInParts:
    partitioning: Partitioning

    def listed(self, findings: NoiseEstimate) -> Block:
        """Flagged rows first, and within each part the most suspect first."""

        def rank(block: Block) -> np.ndarray:
            results = findings._frame_of(block)
            return -results["suspicion"].to_numpy() - 2 * results["flagged"].to_numpy()  # suspicion is at most 1

        quota = np.array([min(MOST_LISTED, len(findings._rows))])
        return findings._rows.smallest(rank, lambda block: np.zeros(len(block), int), quota)

    def cells(self, positions: np.ndarray | None) -> list[pd.DataFrame] | None:
        try:
            data = Dataset.open(Path(self.partitioning.origin))
        except (InputError, OSError):
            return None
        if data.stamp != self.partitioning.stamp:
            return None
        wanted = np.arange(data.sizes.sum()) if positions is None else positions
        return data.take(wanted, partial(as_frame, exact=True))

    def write_scores(self, folder: Path, findings: NoiseEstimate) -> None:
        write_parts(folder / SCORE_PARTS, _pieces(findings), "npz", partial(_write_scores, self.partitioning.token))

    def write_results(self, folder: Path, findings: NoiseEstimate, files: FileRows) -> None:
        write_parts(folder / RESULT_PARTS, _pieces(findings), "parquet", partial(_write_results, findings, files))

    def read_scores(self, folder: Path, advice: str) -> Partitions:
        """Rows that are read from the folder whenever they are needed. `advice` ends the error if a part is lost."""
        sizes = self.partitioning.sizes
        paths = [str(folder.resolve() / SCORE_PARTS / part_name(number, "npz")) for number in range(len(sizes))]
        pieces = each("load", partial(_read_scores, self.partitioning.token, advice), paths, starts_of(sizes))
        return Partitions.of(pieces, sizes)


def _pieces(findings: NoiseEstimate) -> Parts:
    assert isinstance(findings._rows, Partitions)
    return findings._rows.pieces


def _write_results(findings: NoiseEstimate, files: FileRows, piece: Piece, path: Path) -> None:
    block = piece.block
    first = files.places(block.position[:1])  # a partition lies within one file
    results = block.frame(findings._frame_of).reset_index()
    results.insert(0, "row", first["row"][0] + np.arange(len(block)))
    if "file" in first:
        results.insert(1, "file", pd.Categorical.from_codes(np.zeros(len(block), np.int8), first["file"]))
    results.to_parquet(path, index=False)


def _write_scores(token: str, piece: Piece, path: Path) -> None:
    np.savez(path, of=f"{token} {piece.start}", given=piece.given, scores=piece.scores, cluster=piece.extra["cluster"])


def _read_scores(token: str, advice: str, path: str, start: int) -> Piece:
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), Path(path).open("rb") as file:
        saved = np.load(file)
        if saved["of"] == f"{token} {start}":
            extra = {"cluster": saved["cluster"]}
            return Piece(start=start, given=saved["given"], scores=saved["scores"], weight=None, extra=extra)
    raise InputError(f"{path} is missing or has been changed. {advice}")
