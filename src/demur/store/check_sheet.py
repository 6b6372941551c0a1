"""The files of rows to check, as they come back from a person and a spreadsheet."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd

from demur._core.cells.column_names import find_columns
from demur._core.cells.kinds import as_text
from demur._core.cells.spellings import fold, match_labels
from demur._core.errors import InputError, listed
from demur.store.audit_state import Audit, Source
from demur.store.cell_file import Cells
from demur.store.checksums import checksum
from demur.store.line_check import ENOUGH_MISFITS, LineCheck
from demur.store.sheet_workbook import NEVER_CUT, cut
from demur.store.unsplit_sheet import Issued, unsplit_text, unsplit_workbook
from demur.tables.reading import read_cells
from demur.tables.table import naming
from demur.tables.table_reader import Request
from demur.tables.workbook import Workbook

CHECK = "check.csv"
WORKBOOK = "check.xlsx"
ANSWER = "true_label"
NO_ROW = -1
FIRST_LINE = 2  # as a spreadsheet counts, below the header

_SUFFIXES = (".csv", ".xlsx", ".xls", ".ods")
_ROW_NUMBER = re.compile(r"[0-9]{1,18}")
_GROUPING = re.compile(r"(?<=\d)[., '\u2019](?=\d{3}\b)")  # which a spreadsheet may put between digits
_START_BYTES = 64  # enough to tell a workbook, or a file with nothing in it
_ELSEWHERE = "If the file is from another audit, verify it in that audit's folder."


@dataclass(frozen=True, eq=False, kw_only=True)
class Sheet:
    """A check file as found."""

    path: Path
    checksum: str
    saved: datetime
    is_as_issued: bool  # nobody has saved it since demur wrote it
    lines: pd.DataFrame  # of strings
    positions: np.ndarray  # of each line's row in the table, or NO_ROW
    answer_is_text: np.ndarray | None  # for each line, if the file's cells have types

    @property
    def filled(self) -> np.ndarray:
        return _filled(self.lines)


def check_files(folder: Path) -> list[Path]:
    """The issued sheets, and what a spreadsheet may have saved them as. An empty file is none."""
    paths = ((folder / CHECK).with_suffix(suffix) for suffix in _SUFFIXES)
    return [path for path in paths if path.is_file() and not _is_empty(path)]


def saved_at(path: Path) -> datetime:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)


def count_answers(path: Path) -> int:
    lines, _ = _read_lines(path, Request(wanted=[ANSWER], remarks=True), issued=lambda _: {})
    return int(_filled(lines).sum())


def issue(source: Source, cells: Cells, positions: np.ndarray) -> pd.DataFrame:
    """The lines for these rows, with nothing of demur's opinion."""
    places = source.places(positions).astype(str).astype(object)
    places.insert(1, ANSWER, "")
    own_cells = cells.frame(positions, source.columns).to_numpy(object, copy=True)
    is_long = np.frompyfunc(len, 1, 1)(own_cells) > NEVER_CUT
    own_cells[is_long] = [cut(cell) for cell in own_cells[is_long]]
    return pd.DataFrame(np.hstack([places, own_cells]), columns=[*places, *source.columns], dtype=object)


def read_sheets(folder: Path, audit: Audit, cells: Cells, *, encoding: str | None, sheet: str | None) -> list[Sheet]:
    """Every check file in the folder."""
    sheets = []
    for path in check_files(folder):
        issued_as = audit.checksums.get(path.name)
        sheets.append(read_sheet(path, audit.source, cells, issued_as=issued_as, encoding=encoding, sheet=sheet))
    return sheets


def read_sheet(
    path: Path, source: Source, cells: Cells, *, issued_as: str | None, encoding: str | None, sheet: str | None
) -> Sheet:
    """`issued_as` is the file's checksum when demur last wrote it, if that is known."""

    def issued(line: Mapping[str, str]) -> Mapping[str, str]:
        position = _positions([line.get("row", "")], [line.get("file", "")], source)
        return {} if position[0] == NO_ROW else issue(source, cells, position).iloc[0].to_dict()

    saved = saved_at(path)
    found_checksum = checksum(path)
    is_as_issued = found_checksum == issued_as
    request = Request(
        wanted=[*source.keys, ANSWER],
        encoding=None if is_as_issued else encoding,
        sheet=None if is_as_issued else sheet,
        remarks=True,
    )
    lines, answer_is_text = _read_lines(path, request, issued=issued)
    if checksum(path) != found_checksum:
        raise InputError(f"{path} was saved while demur was reading it. Run the command again.")
    return Sheet(
        path=path,
        checksum=found_checksum,
        saved=saved,
        is_as_issued=is_as_issued,
        lines=lines,
        positions=_positions(lines["row"], lines.get("file", ()), source),
        answer_is_text=answer_is_text,
    )


def of_this_audit(sheets: list[Sheet], audit: Audit, cells: Cells) -> list[Sheet]:
    """The sheets whose lines are the audit's, the one with most answers first. Any other with answers is refused."""
    fitting = []
    for sheet in sheets:
        objection = "" if sheet.is_as_issued else _objection(sheet, audit, cells)
        if not objection:
            fitting.append(sheet)
        elif sheet.filled.any():
            raise InputError(f"{sheet.path} {objection}")
    return sorted(fitting, key=lambda sheet: -sheet.filled.sum())


def _is_empty(path: Path) -> bool:
    return path.stat().st_size < _START_BYTES and not path.read_bytes().decode("utf-8-sig", "replace").strip()


def _read_lines(path: Path, request: Request, *, issued: Issued) -> tuple[pd.DataFrame, np.ndarray | None]:
    """The lines as strings, and for a workbook whether each answer is a text cell."""
    with naming(str(path)):
        with path.open("rb") as file:
            is_workbook = Workbook.recognises(path, file.read(_START_BYTES))
        unsplit = None if is_workbook else unsplit_text(path, request.encoding, issued)
        if unsplit is None:
            try:
                return _read_columns(path, request, is_workbook=is_workbook)
            except InputError:
                unsplit = unsplit_workbook(path, issued) if is_workbook else None
                if unsplit is None:
                    raise
        find_columns(request.wanted, list(unsplit))
        return unsplit, None


def _read_columns(path: Path, request: Request, *, is_workbook: bool) -> tuple[pd.DataFrame, np.ndarray | None]:
    cells = read_cells(path, request)
    lines = pd.DataFrame(np.frompyfunc(as_text, 1, 1)(cells.to_numpy(object)), columns=cells.columns, dtype=object)
    return lines, np.array([isinstance(cell, str) for cell in cells[ANSWER]], bool) if is_workbook else None


def _filled(lines: pd.DataFrame) -> np.ndarray:
    return np.array([bool(fold(cell)) for cell in lines[ANSWER]], bool)


def _positions(rows: Iterable[str], files: Iterable[str], source: Source) -> np.ndarray:
    numbers = [_GROUPING.sub("", fold(row)) for row in rows]
    counts = source.file_rows
    starts = dict(zip(counts, np.cumsum([0, *counts.values()]).tolist(), strict=False))
    names = match_labels(files, counts)[0].tolist() if "file" in source.keys else [*counts] * len(numbers)
    positions = np.full(len(numbers), NO_ROW)
    for line, (number, name) in enumerate(zip(numbers, names, strict=True)):
        if name is not None and _ROW_NUMBER.fullmatch(number) and 1 <= int(number) <= counts[name]:
            positions[line] = starts[name] + int(number) - 1
    return positions


def _objection(sheet: Sheet, audit: Audit, cells: Cells) -> str:
    """Why the sheet cannot be taken as this audit's, if it cannot."""
    source = audit.source
    strays = sheet.filled & ~_are_answerable(sheet.positions, audit)
    if strays.any():
        rows = sheet.lines.loc[strays, source.keys].agg(" of ".join, axis=1)
        return (
            f"has answers for rows that this audit did not draw and cannot find: {listed(rows)}. Correct their "
            f"numbers, or move those lines to another file. {_ELSEWHERE}"
        )
    foreign = (
        f"does not hold the cells that this audit issued for its row numbers. {_ELSEWHERE} If only some of its "
        "columns were sorted, undo that."
    )
    misfits = misfit_lines(sheet, audit.sheet_rows, source, cells)
    if misfits is None:
        return foreign
    if not len(misfits):
        return ""
    return (
        f"{misfit_objection(sheet, misfits, source)} Or delete the whole lines from the first of these to the last "
        f"({misfits[-1] + FIRST_LINE}), and `demur verify --more 1` issues them again."
    )


def misfit_lines(sheet: Sheet, issued_rows: np.ndarray, source: Source, cells: Cells) -> np.ndarray | None:
    """The lines that hold another row's cells, or None if the whole sheet is of other rows."""
    shared = [name for name in source.columns if name in sheet.lines]
    # A line that a person added is checked too, unless it has only a row's number and an answer.
    has_cells = (sheet.lines[shared] != "").any(axis=1).to_numpy()
    known = pd.unique(np.concatenate([issued_rows, sheet.positions[sheet.filled & has_cells]]))
    held = known[~np.isin(known, cells.lacking(known))]
    own = pd.Index(held).get_indexer(sheet.positions)
    lines = np.flatnonzero(own >= 0)
    if not len(lines):
        return None
    issued = issue(source, cells, held)[shared].to_numpy(object)
    check = LineCheck(sheet.lines[shared].to_numpy(object)[lines], issued, own[lines])
    return None if check.is_foreign else lines[check.misfits(sheet.filled[lines])]


def _are_answerable(positions: np.ndarray, audit: Audit) -> np.ndarray:
    """Any row of a table in memory can be answered. Of one on Dask, only those that the review has at hand."""
    if audit.is_partitioned:
        return np.isin(positions, [*audit.sheet_rows, *(ask.position for ask in audit.asks)])
    return positions != NO_ROW


def misfit_objection(sheet: Sheet, misfits: np.ndarray, source: Source) -> str:
    count = f"{len(misfits):,} or more" if len(misfits) >= ENOUGH_MISFITS else f"{len(misfits):,}"
    numbers = listed((misfits + FIRST_LINE).tolist())
    return (
        f"does not hold its rows' own cells in {count} of its lines: {numbers}. The first has row "
        f"{source.where(sheet.positions[misfits[0]])}. Cells were shifted, or only some columns were sorted, so "
        "answers would go to the wrong rows. Undo that."
    )
