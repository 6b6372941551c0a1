"""Reading and writing workbooks, whose cells have types of their own."""

import datetime as dt
import io
import math
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from decimal import Decimal
from itertools import compress
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import pandas as pd
import pyarrow as pa
import xlsxwriter
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from demur._core import limits
from demur._core.cells.arrow import as_frame, as_strings, of_cells, plain_type
from demur._core.cells.kinds import as_text
from demur._core.cells.numbers_and_dates import decimal_mark
from demur._core.cells.relabelling import Relabelling, Spellings
from demur._core.cells.spellings import has_names
from demur._core.errors import InputError, Notice, briefly, listed
from demur.tables.formats.base import Request, TableFile, refusing_damage, suffix_of
from demur.tables.formats.workbook_copy import SheetCopy
from demur.tables.formats.workbook_xml import (
    MAX_CHARACTERS,
    MAX_COLUMNS,
    MAX_ROWS,
    OTHER_FORMAT,
    Part,
    SheetFacts,
    has_macros,
    scan_sheet,
    sheet_parts,
)
from demur.tables.layout import HEAD_ROWS, HEADER_WITHIN, find_layout, is_blank

_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip file, as xlsx is, and the container of the older xls
_WORKBOOK_PARTS = ("xl/", "content.xml")  # in xlsx, and in OpenDocument
_EXACT_INTEGERS = 2**53  # a float holds every whole number below this
# Beside their own errors, zipfile and the XML parser raise built-in ones for a password, a bad entry or an encoding.
_BUILT_IN = (EOFError, LookupError, OSError, RuntimeError, ValueError)
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, ExpatError, *_BUILT_IN)

# Excel's limits.
_LARGEST_EXACT = 10**15
_FIRST_YEAR = 1901  # XlsxWriter takes the first day of 1900 for a bare time
_ROWS_AT_ONCE = 10_000  # bounds the Python objects that are held

_Place = tuple[int, int]  # a row and a column, from 0


@dataclass(frozen=True, kw_only=True)
class _Sheet:
    rows: list[list[Any]]
    merged: list[tuple[_Place, _Place]]  # the first and last cell of each merged range
    facts: SheetFacts


class _Unclosed(io.BytesIO):
    """On a full disk XlsxWriter abandons its archive, which prints a traceback later unless it can still be written."""

    def close(self) -> None:
        pass


class Workbook(TableFile):
    """The sheet that was named, or else the only one that fits."""

    suffixes = (".xlsx",)

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        with refusing_damage("a workbook without a password", *_DAMAGE):
            sheets = self._load()
        if not sheets:
            raise InputError("The workbook is empty. Export it again.")
        heads = {name: [list(map(as_text, row)) for row in sheet.rows[:HEAD_ROWS]] for name, sheet in sheets.items()}
        wanted = request.wanted if request.columns is None else ()
        self.sheet = self.choose("sheet", heads, lambda name: _shows_names(heads[name], wanted))
        sheet = sheets[self.sheet]
        self.layout = layout = find_layout(heads[self.sheet], request)
        self.names = layout.names
        self.notices[:0] = layout.notices
        self.may_lack_header = request.columns is None
        _pad_with_zeros(sheet)
        self.notices += _fill_merged(sheet, layout.start)
        self.notices += _uncomputed(sheet)
        self.sheet_rows = [  # where each data row is, from 0
            at
            for at, row in enumerate(sheet.rows[layout.start :], layout.start)
            if row.count("") < len(row) and not is_blank(row)  # the first test is the quick one
        ]
        rows = [layout.cells(sheet.rows[at], f"Row {at + 1:,} of the sheet") for at in self.sheet_rows]
        self.decimal = decimal_mark(cell for row in rows[:HEAD_ROWS] for cell in row if isinstance(cell, str))
        self._cells = pd.DataFrame([list(map(_cell, row)) for row in rows], columns=self.names, dtype=object)
        is_skipped = self.not_data([as_strings(column).fill_null("") for column in self.table().columns], ".")
        self._cells = self._cells[~is_skipped].reset_index(drop=True)
        self.sheet_rows = list(compress(self.sheet_rows, ~is_skipped))

    @staticmethod
    def recognises(path: Path, start: bytes) -> bool:
        return start.startswith(_SIGNATURES)

    def frames(self, rows: int | None) -> Iterator[pd.DataFrame]:
        if rows is None:
            limits.check_rows(len(self._cells))
        step = rows or limits.MAX_ROWS
        for start in range(0, len(self._cells), step):
            yield self._cells.iloc[start : start + step]

    def table(self) -> pa.Table:
        return pa.table({name: of_cells(column) for name, column in self._cells.items()})

    def is_own_suffix(self, suffix: str) -> bool:
        return False  # a new workbook is always xlsx

    def can_copy_as(self, suffix: str) -> bool:
        """The older xls, xlsb and OpenDocument are only read. Excel opens a workbook with macros only as xlsm."""
        if not zipfile.is_zipfile(self.path):
            return False
        with zipfile.ZipFile(self.path) as archive:
            usual = ".xlsm" if has_macros(archive) else ".xlsx"
            return self.sheet in sheet_parts(archive) and suffix in (usual, suffix_of(self.path), "")

    def copy(self, relabelling: Relabelling, spellings: Spellings, target: Path) -> list[Notice]:
        with zipfile.ZipFile(self.path) as archive:
            sheet = Part(archive, sheet_parts(archive)[self.sheet])
            return SheetCopy(sheet, self.layout, self.sheet_rows, relabelling, spellings).write(target)

    @staticmethod
    def create(table: pa.Table, target: Path, like: TableFile | None) -> list[Notice]:
        if table.num_rows >= MAX_ROWS or table.num_columns > MAX_COLUMNS:
            raise InputError(
                f"{table.num_rows:,} rows by {table.num_columns:,} columns do not fit in a sheet. {OTHER_FORMAT}"
            )
        options = {"constant_memory": True, "tmpdir": target.parent, "use_zip64": True}
        packed = _Unclosed()
        with xlsxwriter.Workbook(packed, options) as book:
            sheet = book.add_worksheet()
            formats: dict[type, Any] = {
                dt.datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
                dt.date: book.add_format({"num_format": "yyyy-mm-dd"}),
            }
            for place, name in enumerate(table.column_names):
                sheet.write_string(0, place, name)
            for start in range(0, table.num_rows, _ROWS_AT_ONCE):
                columns = [_values(column) for column in table.slice(start, _ROWS_AT_ONCE).columns]
                for row, values in enumerate(zip(*columns, strict=True), start + 1):
                    for place, value in enumerate(values):
                        if isinstance(value, str) and len(value) > MAX_CHARACTERS:
                            where = f"Column {table.column_names[place]!r}, row {row:,}"
                            raise InputError(f"{where} has more text than a sheet's cell holds. {OTHER_FORMAT}")
                        _write(sheet, row, place, value, formats)
        target.write_bytes(packed.getvalue())
        return []

    def _load(self) -> dict[str, _Sheet]:
        """The sheet that was named, or every visible one that has any rows."""
        sheets = {}
        with ExitStack() as stack:
            archive = stack.enter_context(zipfile.ZipFile(self.path)) if zipfile.is_zipfile(self.path) else None
            if archive:
                _check_archive(archive)
            book = CalamineWorkbook.from_filelike(stack.enter_context(self.path.open("rb")))
            shown = {one.name: one.visible for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet}
            names = [name for name in shown if shown[name] == SheetVisibleEnum.Visible]
            for name in names if self.request.sheet is None else [self.choose("sheet", shown, bool)]:
                facts = scan_sheet(archive, name) if archive else SheetFacts()
                sheet = book.get_sheet_by_name(name)
                if rows := sheet.to_python(skip_empty_area=False):
                    sheets[name] = _Sheet(rows=rows, merged=sheet.merged_cell_ranges or [], facts=facts)
        return sheets


def _cell(value: Any) -> Any:
    """A workbook stores every number as a float, and an empty cell as no text."""
    if isinstance(value, float) and value.is_integer() and abs(value) < _EXACT_INTEGERS:
        return int(value)
    return None if value == "" else value


def _check_archive(archive: zipfile.ZipFile) -> None:
    limits.check_bytes(sum(member.file_size for member in archive.infolist()))
    if not any(name.startswith(_WORKBOOK_PARTS) for name in archive.namelist()):
        held = listed(map(briefly, archive.namelist()), 3)
        raise InputError(f"This is a zip archive of {held}. Unpack it, and name the file that holds the table.")


def _shows_names(head: list[list[str]], wanted: Collection[str]) -> bool:
    return any(len(row) > 1 and has_names(row, wanted) for row in head[:HEADER_WITHIN])


def _pad_with_zeros(sheet: _Sheet) -> None:
    """Give a code such as 01067 the zeros that its format shows."""
    for (row, column), digits in sheet.facts.digits.items():
        if row < len(sheet.rows) and column < len(sheet.rows[row]):
            value = _cell(sheet.rows[row][column])
            if type(value) is int and value >= 0:
                sheet.rows[row][column] = str(value).zfill(digits)


def _fill_merged(sheet: _Sheet, start: int) -> list[Notice]:
    """Give the value of a cell that is merged downward to each filled row that it covers, from row `start` on."""
    changed = []
    for (top, column), (bottom, _) in sheet.merged:
        covered = [row for row in sheet.rows[top + 1 : bottom + 1] if column < len(row) and not is_blank(row)]
        if top >= start and covered and sheet.rows[top][column] != "":
            changed.append(top + 1)
            for row in covered:
                row[column] = sheet.rows[top][column]
    if not changed:
        return []
    message = f"Cells are merged across rows, first in row {min(changed):,} of the sheet. Each row got their value."
    return [Notice("merged_cells", message)]


def _uncomputed(sheet: _Sheet) -> list[Notice]:
    if sheet.facts.uncomputed is None:
        return []
    message = (
        f"Formulas with no stored result, first in cell {sheet.facts.uncomputed}, were read as empty. Open the "
        "workbook in a spreadsheet and save it."
    )
    return [Notice("formulas_not_computed", message)]


def _values(column: pa.ChunkedArray) -> list[Any]:
    """Each cell as a value that a sheet holds exactly, or else as text."""
    column = column.cast(plain_type(column.type))
    stored = column.type
    if pa.types.is_boolean(stored):
        return column.to_pylist()
    texts = as_strings(column).to_pylist()
    if pa.types.is_floating(stored):  # by way of the text, so that a narrow float gains no digits
        return [float(text) if text and math.isfinite(float(text)) else text for text in texts]
    if pa.types.is_integer(stored) or pa.types.is_decimal(stored):
        return [float(text) if text and _is_exact(Decimal(text)) else text for text in texts]
    if pa.types.is_date(stored) or (pa.types.is_timestamp(stored) and stored.tz is None):
        moments = as_frame(pa.table({"cells": column}), exact=True)["cells"]
        fits = [
            present and moment.year >= _FIRST_YEAR for moment, present in zip(moments, moments.notna(), strict=True)
        ]
        return [moment if fit else text for moment, fit, text in zip(moments, fits, texts, strict=True)]
    return texts


def _is_exact(number: Decimal) -> bool:
    return abs(number) < _LARGEST_EXACT and Decimal(f"{float(number):.15g}") == number


def _write(sheet: Any, row: int, place: int, value: Any, formats: Mapping[type, Any]) -> None:
    """Never by `sheet.write`, which takes some text for formulas and links."""
    if isinstance(value, bool):
        sheet.write_boolean(row, place, value)
    elif isinstance(value, float):
        sheet.write_number(row, place, value)
    elif isinstance(value, dt.date):
        sheet.write_datetime(row, place, value, formats[dt.datetime if isinstance(value, dt.datetime) else dt.date])
    elif value and value.startswith("<r>") and value.endswith("</r>"):  # XlsxWriter would take it for its own XML
        sheet.write_rich_string(row, place, value[0], value[1], value[2:])
    elif value:
        sheet.write_string(row, place, value)
