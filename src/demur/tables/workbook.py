"""One sheet of a workbook, whose cells have types of their own."""

import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from demur._core import limits
from demur._core.cells.column_names import has_names
from demur._core.cells.kinds import as_text
from demur._core.cells.number_cells import decimal_mark
from demur._core.errors import InputError, Notice, listed
from demur.tables.layout import HEAD_ROWS, HEADER_WITHIN, find_layout, is_blank
from demur.tables.sheet_xml import check_unpacked
from demur.tables.table_reader import Request

_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip file, as xlsx is, and the container of the older xls
_EXACT_INTEGERS = 2**53  # a float holds every whole number below this


class Workbook:
    """The sheet that was named, or else the only one that fits."""

    def __init__(self, path: Path, request: Request) -> None:
        try:
            check_unpacked(path)
            with path.open("rb") as file:
                sheets = _sheets(CalamineWorkbook.from_filelike(file), request.sheet)
        except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(
                f"This is not a workbook, or it is damaged, cut short or locked ({error}). Save it as xlsx or CSV."
            ) from error
        heads = {name: [list(map(as_text, row)) for row in rows[:HEAD_ROWS]] for name, rows in sheets.items()}
        chosen = _choose(heads, request.wanted)
        layout = find_layout(heads[chosen], request)
        self.names = layout.names
        self.notices = list(layout.notices)
        self.categories: list[str] = []
        others = [name for name in sheets if name != chosen]
        if others:
            self.notices.append(Notice("sheets", f"Sheet {chosen!r} was read, and not {listed(others)} (--sheet)."))
        body = list(enumerate(sheets[chosen], 1))[layout.start :]
        rows = [layout.cells(row, f"Row {at:,} of the sheet") for at, row in body if not is_blank(row)]
        self.decimal = decimal_mark(cell for row in rows[:HEAD_ROWS] for cell in row if isinstance(cell, str))
        self._cells = pd.DataFrame([list(map(_cell, row)) for row in rows], columns=self.names, dtype=object)

    @staticmethod
    def recognises(path: Path, start: bytes) -> bool:
        return start.startswith(_SIGNATURES)

    def frames(self, rows: int | None) -> Iterator[pd.DataFrame]:
        if rows is None:
            limits.check_rows(len(self._cells))
        step = rows or limits.MAX_ROWS
        for start in range(0, len(self._cells), step):
            yield self._cells.iloc[start : start + step]


def _cell(value: Any) -> Any:
    """A workbook stores every number as a float, and an empty cell as no text."""
    if isinstance(value, float) and value.is_integer() and abs(value) < _EXACT_INTEGERS:
        return int(value)
    return None if value == "" else value


def _sheets(book: CalamineWorkbook, wanted: str | None) -> dict[str, list[list[Any]]]:
    """The rows of the wanted sheet, or of every visible one that has any."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    else:
        names = [sheet.name for sheet in sheets if has_names([sheet.name], [wanted])]
        if not names:
            raise InputError(f"There is no sheet {wanted!r}. The sheets are {listed(sheet.name for sheet in sheets)}.")
    rows = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    return {name: rows[name] for name in names if rows[name]}


def _choose(heads: dict[str, list[list[str]]], wanted: Collection[str]) -> str:
    """The only sheet, or else the only one with several columns that has the wanted names."""
    if not heads:
        raise InputError("The workbook is empty. Export it again.")
    fitting = [
        name
        for name, rows in heads.items()
        if any(len(row) > 1 and has_names(row, wanted) for row in rows[:HEADER_WITHIN])
    ]
    if len(heads) > 1 and len(fitting) != 1:
        raise InputError(f"The workbook has several sheets: {listed(heads)}. Name the one to read (--sheet).")
    return (fitting or list(heads))[0]
