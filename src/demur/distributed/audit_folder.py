"""The audit folder of a table that no one machine holds, and that table with its labels corrected.

The workers write and read all that grows with the rows.
"""

import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from demur._core.cells.arrow import as_frame, plain_type
from demur._core.cells.relabelling import (
    ClassCells,
    Relabelling,
    cells_at,
    commonest_spellings,
    options_like,
    with_labels,
)
from demur._core.errors import InputError
from demur._core.files import part_name
from demur._core.rows import Block, FileRows
from demur.audit.row_store import RESULT_PARTS, SCORE_PARTS, Partitioning
from demur.distributed.parquet_folder import Dataset, Span, opened, write_parts
from demur.distributed.partitions import Partitions, Parts, Piece, each, gathered, starts_of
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

    def unchanged_input(self) -> Dataset | None:
        try:
            data = Dataset.open(Path(self.partitioning.origin))
        except (InputError, OSError):
            return None
        return data if data.stamp == self.partitioning.stamp else None

    def cells(self, positions: np.ndarray | None) -> list[pd.DataFrame] | None:
        data = self.unchanged_input()
        if data is None:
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


def write_relabelled(data: Dataset, relabelling: Relabelling, classes: Sequence[str], folder: Path) -> None:
    """A part for each of the input's, in the same order. A new label is its class's commonest value."""
    label = relabelling.label_column
    counted = gathered(data.map(lambda table, _: pc.value_counts(table[label]), [label]))
    values, counts = pa.concat_arrays(counted).flatten()
    spellings = commonest_spellings(as_frame(pa.table({label: values}), exact=True)[label], classes, counts.to_numpy())
    cells = cells_at(pa.table({label: values}), {label: spellings})
    if twins := relabelling.twins:
        positions = np.unique([spelling.position for own in twins.values() for spelling in own.values()])
        cells |= cells_at(pa.concat_tables(data.take(positions, lambda rows: rows)), twins, positions)
    starts = starts_of(data.sizes)
    parts = [_Part(span, relabelling.part(start, span.rows)) for span, start in zip(data.spans, starts, strict=True)]
    chosen = each("choose", lambda at: parts[at], range(len(parts)))
    write_parts(folder, chosen, "parquet", partial(_write_relabelled, data.schema, cells))


@dataclass(frozen=True, eq=False)
class _Part:
    span: Span
    relabelling: Relabelling


def _write_relabelled(schema: pa.Schema, cells: ClassCells, part: _Part, path: Path) -> None:
    """Each column keeps the type that its file stores, unless other files need a wider one."""
    with opened(part.span.path) as file:
        table = file.read_row_groups(part.span.groups, use_threads=False)
        options = options_like(file.metadata)
    for name, value in part.span.keys.items():
        table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(table)))
    for field in schema:
        at = table.schema.get_field_index(field.name)
        if plain_type(table.field(at).type) != field.type:
            table = table.set_column(at, field.name, table.column(at).cast(field.type))
    pq.write_table(with_labels(table, part.relabelling, cells), path, **options)
