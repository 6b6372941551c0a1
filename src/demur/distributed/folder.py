"""The audit folder of a table that no one machine holds. The workers write and read all that grows with the rows."""

import uuid
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice
from demur._core.rows import Block
from demur.distributed.parquet_folder import Dataset, as_frame
from demur.distributed.part_files import check_replaceable, part_name, replacing, write_parts
from demur.distributed.partitions import Partitions, Piece, starts_of
from demur.distributed.tasks import Parts, each
from demur.noise.estimate import NoiseEstimate, estimate_on_rows, findings_of, plan_on_rows
from demur.store.audit_folder import CELLS, ROWS, Page, check_free, open_audit, set_aside, write_files
from demur.store.audit_state import Audit
from demur.store.cell_file import Cells
from demur.store.check_sheet import CHECK, issue
from demur.tables.csv_writing import csv_lines

ALL_ROWS, SCORES = "rows", "scores"
MOST_LISTED = 10_000
SPARE_CHECKS = 2_000  # rows that can still be drawn once the input has gone


@dataclass(frozen=True, eq=False)
class ClusterAudit(Audit):
    """The folder keeps the cells of the `held` rows only. Others come from `origin`, while its `stamp` holds."""

    origin: str = ""
    stamp: str = ""
    token: str = field(default_factory=lambda: uuid.uuid4().hex)  # ties the files of scores to this audit
    held: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    def reopened(self, folder: Path) -> Self:
        """With its rows read from the folder whenever they are needed."""
        assert isinstance(findings_of(self.estimate).rows, Partitions)
        sizes, token = findings_of(self.estimate).rows.sizes, self.token
        paths = [str(folder.resolve() / SCORES / part_name(at, "npz")) for at in range(len(sizes))]
        rows = Partitions.of(each("load", partial(_load, token), paths, starts_of(sizes)), sizes)
        return replace(self, estimate=estimate_on_rows(self.estimate, rows), plan=plan_on_rows(self.plan, rows))

    def held_cells(self, cells: Cells) -> "HeldCells":
        """From the file of cells, which has a line for each of the `held` rows."""
        lines = dict(zip(self.held.tolist(), cells.lines(np.arange(len(self.held))), strict=True))
        return HeldCells(cells.path, cells.offsets, lines, len(self.source.columns))


@dataclass(frozen=True, eq=False)
class HeldCells(Cells):
    """The lines of some rows, by position. The cells of any other row are empty."""

    held: dict[int, bytes]
    columns: int

    def lines(self, positions: np.ndarray) -> list[bytes]:
        empty = b'""' + b"," * (self.columns - 1) + b"\r\n"
        return [self.held.get(position, empty) for position in positions.tolist()]


def check_cluster_folder(folder: Path, data: Path) -> None:
    for name in (ALL_ROWS, SCORES):
        check_replaceable(folder / name, data)
    check_free(folder)


def write_new(folder: Path, audit: ClusterAudit, data: Dataset, page: Page) -> list[Notice]:
    """Returns a notice for each file that a person had changed, and that was therefore set aside."""
    earlier = {}
    with suppress(InputError):
        earlier = dict(open_audit(folder).checksums)
    listed = most_suspect(audit.estimate)
    lines = _fetched(data, np.union1d(listed.position, audit.plan.extend(SPARE_CHECKS).rows))
    with replacing(folder) as (stage, folders):
        audit, cells = _with_cells(stage, audit, lines)
        _write_scores(folders / SCORES, audit)
        _write_results(folders / ALL_ROWS, audit)
        write_files(stage, audit, cells, page, issue(audit.source, cells, audit.plan.rows), listed)
        check_cluster_folder(folder, data.root)  # answers may have been saved in the meantime
        return set_aside(stage, folder, earlier)


@dataclass(frozen=True, eq=False)
class Update:
    """An audit with new answers or more rows to check, and the cells that it takes to write it."""

    audit: ClusterAudit
    listed: Block
    cells: HeldCells
    notices: list[Notice]

    @classmethod
    def prepare(cls, audit: ClusterAudit, cells: HeldCells) -> Self:
        listed = most_suspect(audit.estimate)
        lacking = np.setdiff1d(np.r_[listed.position, audit.plan.rows], audit.held)
        if not len(lacking):
            return cls(audit, listed, cells, [])
        if data := _origin(audit):
            return cls(audit, listed, replace(cells, held=cells.held | _fetched(data, lacking)), [])
        gone = f"{audit.origin} has gone or changed since the audit"
        if (unknown := np.isin(audit.plan.rows, lacking)).any():
            raise InputError(
                f"{gone}, and this folder has the cells for only {unknown.argmax():,} lines of {CHECK} in all. Draw "
                "fewer rows, or put the files back as they were."
            )
        message = f"{gone}, so your columns are empty for {len(lacking):,} rows that are new to {ROWS}."
        return cls(audit, listed, cells, [Notice("input_gone", message)])

    def write(self, folder: Path, page: Page, check: pd.DataFrame | None) -> list[Notice]:
        check_replaceable(folder / ALL_ROWS, Path(self.audit.origin))
        with replacing(folder) as (stage, folders):
            audit, cells = _with_cells(stage, self.audit, self.cells.held)
            _write_results(folders / ALL_ROWS, audit)
            write_files(stage, audit, cells, page, check, self.listed)
            return [*self.notices, *set_aside(stage, folder, dict(audit.checksums))]


def listed_rows(rows: int) -> int:
    """How many of a table's rows go into rows.csv."""
    return min(MOST_LISTED, rows)


def most_suspect(found: NoiseEstimate) -> Block:
    """Flagged rows first, and within each part the most suspect first."""

    def rank(block: Block) -> np.ndarray:
        results = findings_of(found).rows_frame(block)
        return -results["suspicion"].to_numpy() - 2 * results["flagged"].to_numpy()

    return findings_of(found).rows.smallest(
        rank, lambda block: np.zeros(len(block), int), np.array([listed_rows(len(findings_of(found).rows))])
    )


def _write_results(folder: Path, audit: ClusterAudit) -> None:
    found, source = audit.estimate, audit.source

    def write(piece: Piece, path: Path) -> None:
        block = piece.block
        first = source.places(block.position[:1])  # a partition lies within one file
        results = block.frame(findings_of(found).rows_frame).reset_index()
        results.insert(0, "row", first["row"][0] + np.arange(len(block)))
        if "file" in first:
            results.insert(1, "file", pd.Categorical.from_codes(np.zeros(len(block), np.int8), first["file"]))
        results.to_parquet(path, index=False)

    write_parts("write", folder, _pieces(audit), "parquet", write)


def _write_scores(folder: Path, audit: ClusterAudit) -> None:
    token = audit.token

    def write(piece: Piece, path: Path) -> None:
        np.savez(
            path, of=f"{token} {piece.start}", given=piece.given, scores=piece.scores, cluster=piece.extra["cluster"]
        )

    write_parts("save", folder, _pieces(audit), "npz", write)


def _load(token: str, path: str, start: int) -> Piece:
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), Path(path).open("rb") as file:
        saved = np.load(file)
        if saved["of"] == f"{token} {start}":
            return Piece(start, saved["given"], saved["scores"], None, {"cluster": saved["cluster"]})
    raise InputError(
        f"{path} is missing or has been changed. Run the same `demur audit` command with another --out, and copy "
        f"{CHECK} there: the same seed draws the same rows."
    )


def _pieces(audit: ClusterAudit) -> Parts:
    assert isinstance(findings_of(audit.estimate).rows, Partitions)
    return findings_of(audit.estimate).rows.pieces


def _origin(audit: ClusterAudit) -> Dataset | None:
    with suppress(InputError, OSError):
        if (data := Dataset.open(Path(audit.origin))).stamp == audit.stamp:
            return data
    return None


def _fetched(data: Dataset, positions: np.ndarray) -> dict[int, bytes]:
    parts = data.take(positions, lambda table: list(chain.from_iterable(csv_lines(as_frame(table, exact=True)))))
    lines = (f"{line}\r\n".encode(errors="replace") for line in chain.from_iterable(parts))
    return dict(zip(positions.tolist(), lines, strict=True))


def _with_cells(stage: Path, audit: ClusterAudit, lines: dict[int, bytes]) -> tuple[ClusterAudit, HeldCells]:
    cells = Cells.write([[line.decode().removesuffix("\r\n") for line in lines.values()]], stage / CELLS)
    audit = replace(audit, offsets=cells.offsets, held=np.array(list(lines), np.int64))
    return audit, audit.held_cells(cells)
