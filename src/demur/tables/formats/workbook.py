"""One sheet of a workbook, whose cells have types of their own.

A limit on the file's size cannot stand in for this: calamine holds a sheet as a full rectangle, so one stray cell in a
tiny file can take gigabytes. The sheet is searched with patterns, since an XML parser takes longer than the reading.
"""

import posixpath
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import ParseError
from zipfile import ZipFile

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from demur._core import limits
from demur._core.cells.column_names import has_names
from demur._core.cells.kinds import as_text
from demur._core.cells.numbers_and_dates import decimal_mark
from demur._core.errors import InputError, Notice, briefly, listed
from demur.tables.formats.protocols import Request
from demur.tables.formats.text import BLOCK
from demur.tables.layout import HEAD_ROWS, HEADER_WITHIN, find_layout, is_blank

MAX_SHEET_CELLS = 100_000_000  # calamine's own limit
_MOST_CELLS_IF_SPARSE = 10_000_000  # about 400 MB as a rectangle
_SPARSE_SHARE = 0.01  # a sheet with fewer of its cells filled is a table and some strays
_OVERLAP = 2**14  # bytes searched twice, so that no cell is cut in two; a formula has up to 8,192 characters

_START = rb'<(?:\w+:)?c\s(?=[^>]*?\br="([A-Z]{1,3})(\d{1,10})")'  # of a cell; captures its column and row
_FILLED = re.compile(_START + rb"[^>]*(?<!/)>(?!</)")
_FORMULA_END = re.compile(rb"</(?:\w+:)?f>")
# A formula whose result is text may rightly have an empty one.
_UNCOMPUTED = re.compile(
    _START + rb'(?![^>]*\bt="str")[^>]*><(?:\w+:)?f\b[^<]*(?:</[\w:]+>)?(?:<[\w:]+ ?/>|<[\w:]+></[\w:]+>)?</(?:\w+:)?c>'
)
_ZEROS = re.compile(r"(0{2,})(?:;.*)?")  # a number format such as 00000


@dataclass
class SheetFacts:
    """`digits` has the length that a cell's format pads it to with zeros, by its row and column from 0."""

    digits: dict[tuple[int, int], int] = field(default_factory=dict)
    uncomputed: str | None = None  # the first cell that has a formula but no result


def scan_sheet(archive: ZipFile, sheet: str) -> SheetFacts:
    """Refuse a sheet that is too large to load, and find what its values do not show."""
    facts = SheetFacts()
    part = sheet_parts(archive).get(sheet)
    if part is None:
        return facts
    padded = _padded_styles(archive)
    padded_cell = re.compile(_START + rb'[^>]*?\bs="(' + b"|".join(padded) + rb')"')
    filled = 0
    last_row = 0
    columns: set[bytes] = set()
    for block in _blocks(archive, part):
        cells = _FILLED.findall(block)
        filled += len(cells)
        columns.update(letters for letters, _ in cells)
        last_row = max([last_row, *(int(row) for _, row in cells)])
        if padded:
            for letters, row, style in padded_cell.findall(block):
                facts.digits[int(row) - 1, column_number(letters) - 1] = padded[style]
        if facts.uncomputed is None and _FORMULA_END.search(block):
            found = _UNCOMPUTED.search(block)
            facts.uncomputed = (found[1] + found[2]).decode() if found else None
    _check_span(sheet, last_row=last_row, last_column=max(columns, key=column_number, default=b"A"), filled=filled)
    return facts


def _check_span(sheet: str, *, last_row: int, last_column: bytes, filled: int) -> None:
    width = column_number(last_column)
    cells = last_row * width
    spans = f"Sheet {sheet!r} spans {last_row:,} rows by {width:,} columns"
    if cells > _MOST_CELLS_IF_SPARSE and filled < _SPARSE_SHARE * cells:
        raise InputError(
            f"{spans}, up to cell {last_column.decode()}{last_row}, and nearly all of it is empty. Delete stray cells "
            "far from the table (one may hold only a space), or save it as CSV."
        )
    if cells > MAX_SHEET_CELLS:
        raise InputError(f"{spans}, past the limit of {MAX_SHEET_CELLS:,} cells. Save it as CSV.")


def _blocks(archive: ZipFile, part: str) -> Iterator[bytes]:
    block = b""
    with archive.open(part) as member:
        while more := member.read(BLOCK):
            block = block[-_OVERLAP:] + more
            yield block


def _elements(archive: ZipFile, part: str, path: str) -> list[ElementTree.Element]:
    if part not in archive.namelist():
        return []
    return ElementTree.fromstring(archive.read(part)).findall(path)


def sheet_parts(archive: ZipFile) -> dict[str, str]:
    """The file in the archive that holds each sheet."""
    targets = {
        link.get("Id"): posixpath.join("xl", link.get("Target", "")).lstrip("/")
        for link in _elements(archive, "xl/_rels/workbook.xml.rels", "{*}Relationship")
    }
    parts = {}
    for sheet in _elements(archive, "xl/workbook.xml", "{*}sheets/{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        if targets.get(link) in archive.namelist():
            parts[sheet.get("name", "")] = targets[link]
    return parts


def _padded_styles(archive: ZipFile) -> dict[bytes, int]:
    """The numbers of the styles that pad with zeros, and the length that each pads to."""
    lengths = {}
    for number_format in _elements(archive, "xl/styles.xml", "{*}numFmts/{*}numFmt"):
        zeros = _ZEROS.fullmatch(number_format.get("formatCode", ""))
        if zeros:
            lengths[number_format.get("numFmtId")] = len(zeros[1])
    formats = [style.get("numFmtId") for style in _elements(archive, "xl/styles.xml", "{*}cellXfs/{*}xf")]
    return {str(at).encode(): lengths[one] for at, one in enumerate(formats) if one in lengths}


def column_number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))


_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip file, as xlsx is, and the container of the older xls
_WORKBOOK_PARTS = ("xl/", "content.xml")  # in xlsx, and in OpenDocument
_EXACT_INTEGERS = 2**53  # a float holds every whole number below this
# Beside their own errors, zipfile and the XML parser raise built-in ones for a password, a bad entry or an encoding.
_BUILT_IN = (EOFError, LookupError, OSError, RuntimeError, ValueError)
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, ParseError, *_BUILT_IN)

_Place = tuple[int, int]  # a row and a column, from 0


@dataclass(frozen=True, kw_only=True)
class _Sheet:
    rows: list[list[Any]]
    merged: list[tuple[_Place, _Place]]  # the first and last cell of each merged range
    facts: SheetFacts


class Workbook:
    """The sheet that was named, or else the only one that fits."""

    def __init__(self, path: Path, request: Request) -> None:
        try:
            sheets = _load(path, request.sheet)
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(
                f"This is not a workbook, or it is damaged, cut short or locked ({briefly(error)}). Save it as xlsx or "
                "CSV."
            ) from error
        heads = {name: [list(map(as_text, row)) for row in sheet.rows[:HEAD_ROWS]] for name, sheet in sheets.items()}
        chosen = _choose(heads, request.wanted if request.columns is None else ())
        sheet = sheets[chosen]
        layout = find_layout(heads[chosen], request)
        self.path = path
        self.sheet = chosen
        self.layout = layout
        self.names = layout.names
        self.notices = list(layout.notices)
        self.may_lack_header = request.columns is None
        self.categories: list[str] = []
        others = [name for name in sheets if name != chosen]
        if others:
            self.notices.append(Notice("sheets", f"Sheet {chosen!r} was read, and not {listed(others)} (--sheet)."))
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


def _load(path: Path, wanted: str | None) -> dict[str, _Sheet]:
    """The wanted sheet, or every visible one that has any rows."""
    sheets = {}
    with ExitStack() as stack:
        archive = stack.enter_context(zipfile.ZipFile(path)) if zipfile.is_zipfile(path) else None
        if archive:
            _check_archive(archive)
        book = CalamineWorkbook.from_filelike(stack.enter_context(path.open("rb")))
        for name in _candidates(book, wanted):
            facts = scan_sheet(archive, name) if archive else SheetFacts()
            sheet = book.get_sheet_by_name(name)
            rows = sheet.to_python(skip_empty_area=False)
            if rows:
                sheets[name] = _Sheet(rows=rows, merged=sheet.merged_cell_ranges or [], facts=facts)
    return sheets


def _check_archive(archive: zipfile.ZipFile) -> None:
    limits.check_bytes(sum(member.file_size for member in archive.infolist()))
    if not any(name.startswith(_WORKBOOK_PARTS) for name in archive.namelist()):
        held = listed(map(briefly, archive.namelist()), 3)
        raise InputError(f"This is a zip archive of {held}. Unpack it, and name the file that holds the table.")


def _candidates(book: CalamineWorkbook, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets if has_names([sheet.name], [wanted])]
    if not names:
        raise InputError(f"There is no sheet {wanted!r}. The sheets are {listed(sheet.name for sheet in sheets)}.")
    return names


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
