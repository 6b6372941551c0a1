"""Workbooks and Parquet files, whose cells have types of their own."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from demur._core.cells.column_names import check_names, has_names
from demur._core.cells.kinds import as_text
from demur._core.cells.parsing import decimal_mark
from demur._core.errors import InputError, Notice, listed
from demur.tables.delimited import BLOCK, check_bytes
from demur.tables.layout import HEAD_ROWS, find_layout, is_blank

MAX_SHEET_CELLS = 200_000_000  # a sheet is held as a full rectangle, however few of its cells are filled


class Workbook:
    """One sheet of a workbook."""

    def __init__(self, path: Path, *, expect: Collection[str], sheet: str | None, notes: bool = False) -> None:
        try:
            _check_unpacked(path)
            with path.open("rb") as file:
                sheets = _sheets(CalamineWorkbook.from_filelike(file), sheet)
        except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(
                f"This is not a workbook, or it is damaged, cut short or locked ({error}). Save it as xlsx or CSV."
            ) from error
        heads = {name: [list(map(as_text, row)) for row in rows[:HEAD_ROWS]] for name, rows in sheets.items()}
        chosen = _choose(heads, expect)
        layout = find_layout(heads[chosen], expect, notes=notes)
        self.names, self.notices = layout.names, list(layout.notices)
        if others := [name for name in sheets if name != chosen]:
            self.notices.append(Notice("sheets", f"Sheet {chosen!r} was read, and not {listed(others)} (--sheet)."))
        body = list(enumerate(sheets[chosen], 1))[layout.header + 1 :]
        rows = [layout.cells(row, f"Row {at:,} of the sheet") for at, row in body if not is_blank(row)]
        self.decimal = decimal_mark(cell for row in rows[:HEAD_ROWS] for cell in row if isinstance(cell, str))
        self.cells = pd.DataFrame([list(map(_cell, row)) for row in rows], columns=self.names, dtype=object)

    def blocks(self, names: Collection[str], numbers: Collection[str] = ()) -> Iterator[pd.DataFrame]:
        yield self.cells[list(names)]


class Parquet:
    """A Parquet file, less the nameless index that pandas may have stored in it."""

    decimal = None

    def __init__(self, path: Path, *, streaming: bool) -> None:
        self.path, self.notices = path, list[Notice]()
        with self._open() as file:
            stored, self.rows = file.schema_arrow.names, file.metadata.num_rows
            self.categories = [field.name for field in file.schema_arrow if str(field.type).startswith("dictionary")]
            size = sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups))
        self.names = check_names([name for name in stored if not name.startswith("__index_level_")])
        if not streaming:
            check_bytes(max(size, 8 * self.rows * len(self.names)))

    def blocks(self, names: Collection[str], numbers: Collection[str] = ()) -> Iterator[pd.DataFrame]:
        with self._open() as file:
            for batch in file.iter_batches(max(BLOCK // 2 // len(self.names), 500), columns=list(names)):
                block = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
                yield block.astype({name: object for name, dtype in block.dtypes.items() if dtype == "category"})

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            import pyarrow.parquet
        except ImportError:
            raise InputError("Reading Parquet needs pyarrow: pip install pyarrow.") from None
        try:
            with pyarrow.parquet.ParquetFile(self.path, pre_buffer=False, buffer_size=2**16) as file:
                yield file
        except (pyarrow.ArrowException, OSError) as error:
            raise InputError(f"The Parquet file is damaged or cut short ({error}). Copy or export it again.") from error


def _cell(value: Any) -> Any:
    """A workbook stores every number as a float, and an empty cell as no text."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return None if value == "" else value


def _check_unpacked(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()))
        for name in filter(lambda name: "worksheets/" in name, archive.namelist()):
            width = height = 0
            with archive.open(name) as member:
                block = b""
                while more := member.read(BLOCK):
                    block = block[-200:] + more
                    cells = re.findall(rb'<c r="([A-Z]{1,3})(\d{1,10})"[^>/]*>', block)
                    width = max([width, *map(_column_number, {letters for letters, _ in cells})])
                    height = max([height, *(int(row) for _, row in cells)])
            if width * height > MAX_SHEET_CELLS:
                raise InputError(
                    f"A sheet spans {height:,} rows by {width:,} columns, past the limit of {MAX_SHEET_CELLS:,} cells. "
                    "Delete stray cells far from the table, or save it as CSV."
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _sheets(book: CalamineWorkbook, wanted: str | None) -> dict[str, list[list[Any]]]:
    """The rows of the wanted sheet, or of every visible one that has any."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    elif not (names := [sheet.name for sheet in sheets if has_names([sheet.name], [wanted])]):
        raise InputError(f"There is no sheet {wanted!r}. The sheets are {listed(sheet.name for sheet in sheets)}.")
    return {name: rows for name in names if (rows := book.get_sheet_by_name(name).to_python(skip_empty_area=False))}


def _choose(heads: dict[str, list[list[str]]], expect: Collection[str]) -> str:
    """The only sheet, or else the only one with several columns that has the expected names."""
    if not heads:
        raise InputError("The workbook is empty. Export it again.")
    fits = [name for name, rows in heads.items() if any(len(row) > 1 and has_names(row, expect) for row in rows[:100])]
    if len(heads) > 1 and len(fits) != 1:
        raise InputError(f"The workbook has several sheets: {listed(heads)}. Name the one to read (--sheet).")
    return (fits or list(heads))[0]
