"""Writing xlsx. A workbook is copied part by part, and only the cells that change are written anew.

A library that loads and saves the whole workbook would drop the results of formulas and some charts, and round
numbers to 16 digits.
"""

import datetime as dt
import math
import shutil
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, is_zipfile

import pyarrow as pa
import xlsxwriter

from demur._core.cells.from_arrow import as_frame, plain_type
from demur._core.cells.relabelling import Relabelling, Spelling
from demur._core.errors import InputError, Notice
from demur.tables.conversion import as_strings, of_cells
from demur.tables.sheet_editing import MAX_COLUMNS, SheetEditor
from demur.tables.sheet_xml import sheet_parts
from demur.tables.table_writer import Writer
from demur.tables.workbook import Workbook
from demur.tables.workbook_parts import parts_that_follow

# Excel's limits.
_MAX_ROWS = 1_048_576
_MAX_CHARACTERS = 32_767
_LARGEST_EXACT = 10**15
_FIRST_YEAR = 1900
_ROWS_AT_ONCE = 10_000  # bounds the Python objects that are held
_OTHER_FORMAT = "End --out in .csv or .parquet."


class WorkbookWriter:
    suffixes: tuple[str, ...] = (".xlsx",)
    has_types = True
    can_pack = False

    def __init__(self, reader: Workbook) -> None:
        self.reader = reader

    def can_rewrite_as(self, suffix: str) -> bool:
        """The older xls, xlsb and OpenDocument are only read. Excel opens a workbook with macros only as xlsm."""
        if not is_zipfile(self.reader.path):
            return False
        with ZipFile(self.reader.path) as archive:
            if self.reader.sheet not in sheet_parts(archive):
                return False
            has_macros = b"macroEnabled.main" in archive.read("[Content_Types].xml")
        return suffix == (".xlsm" if has_macros else ".xlsx")

    def rewrite(self, relabelling: Relabelling, spellings: Mapping[str, Spelling], target: Path) -> list[Notice]:
        with ZipFile(self.reader.path) as old, ZipFile(target, "w", ZIP_DEFLATED) as new:
            part = sheet_parts(old)[self.reader.sheet]
            editor = SheetEditor(old.read(part), self.reader, relabelling, spellings)
            edited = {part: editor.edited(), **parts_that_follow(old, part, editor)}
            for member in old.infolist():
                if member.filename not in edited:
                    with old.open(member) as source, new.open(member, "w") as copy:
                        shutil.copyfileobj(source, copy)
                elif (content := edited[member.filename]) is not None:
                    new.writestr(member, content)
        return editor.notices

    def table(self) -> pa.Table:
        (cells,) = self.reader.frames(None)
        return pa.table({name: of_cells(column) for name, column in cells.items()})

    @staticmethod
    def create(table: pa.Table, target: Path, like: Writer | None) -> list[Notice]:
        if table.num_rows >= _MAX_ROWS or table.num_columns > MAX_COLUMNS:
            raise InputError(
                f"{table.num_rows:,} rows by {table.num_columns:,} columns do not fit in a sheet. {_OTHER_FORMAT}"
            )
        options = {"constant_memory": True, "tmpdir": target.parent, "use_zip64": True}
        with target.open("wb") as file, xlsxwriter.Workbook(file, options) as book:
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
                        if isinstance(value, str) and len(value) > _MAX_CHARACTERS:
                            where = f"Column {table.column_names[place]!r}, row {row:,}"
                            raise InputError(f"{where} has more text than a sheet's cell holds. {_OTHER_FORMAT}")
                        _write(sheet, row, place, value, formats)
        return []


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
