"""Writing xlsx. A workbook is copied part by part, and only the cells that change are written anew.

A library that loads and saves the whole workbook would drop the results of formulas and some charts, and round
numbers to 16 digits.
"""

import datetime as dt
import math
import posixpath
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile, is_zipfile

import pyarrow as pa
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name

from demur._core.cells.from_arrow import as_frame, plain_type
from demur._core.cells.relabelling import Relabelling, Spelling
from demur._core.errors import InputError, Notice
from demur.tables.conversion import as_strings, of_cells
from demur.tables.formats.protocols import Writer
from demur.tables.formats.workbook import Workbook, column_number, sheet_parts

MAX_COLUMNS = 16_384  # of a sheet
_OTHER_FORMAT = "End --out in .csv or .parquet."


def element(name: bytes) -> re.Pattern[bytes]:
    """Matches an element that does not nest in itself, and captures its prefix, attributes and any content."""
    return re.compile(rb"<(\w+:|)%b(?=[\s/>])([^>]*?)(?:/>|>(.*?)</\1%b\s*>)" % (name, name), re.DOTALL)


def attribute(name: bytes, attributes: bytes) -> bytes | None:
    found = re.search(rb"""\s%b\s*=\s*["']([^"']*)""" % name, attributes)
    return found[1] if found else None


def with_attribute(name: bytes, value: bytes | None, attributes: bytes) -> bytes:
    others = re.sub(rb"""\s%b\s*=\s*["'][^"']*["']""" % name, b"", attributes)
    return others if value is None else b' %b="%b"%b' % (name, value, others)


def assembled(prefix: bytes, name: bytes, attributes: bytes, content: bytes | None) -> bytes:
    return b"<%b%b%b>%b</%b%b>" % (prefix, name, attributes, content or b"", prefix, name)


_ROW = element(b"row")
_CELL = element(b"c")
_FORMULA = element(b"f")
_MERGES = element(b"mergeCells")
_MERGE = element(b"mergeCell")
_DIMENSION = element(b"dimension")
_FILTER = element(b"autoFilter")
_PLACE = re.compile(rb"([A-Z]+)(\d+)")


@dataclass(frozen=True)
class Area:
    """A range of cells. Rows and columns count from 0."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def of(cls, attributes: bytes) -> "Area | None":
        corners = _PLACE.findall(attribute(b"ref", attributes) or b"")
        if not corners:
            return None
        rows = [int(row) - 1 for _, row in corners]
        columns = [column_number(letters) - 1 for letters, _ in corners]
        return cls(top=rows[0], left=columns[0], bottom=rows[-1], right=columns[-1])

    @property
    def reference(self) -> bytes:
        return _reference(self.top, self.left) + b":" + _reference(self.bottom, self.right)


@dataclass(frozen=True)
class _Cell:
    attributes: bytes = b""
    content: bytes = b""

    @property
    def has_formula(self) -> bool:
        return bool(_FORMULA.search(self.content))

    @property
    def value(self) -> "_Cell":
        """The cell with the result of any formula in its place."""
        return replace(self, content=_FORMULA.sub(b"", self.content))

    def styled_like(self, other: "_Cell") -> "_Cell":
        """An empty cell's style says nothing of how a label is shown."""
        if not other.content:
            return self
        return replace(self, attributes=with_attribute(b"s", attribute(b"s", other.attributes), self.attributes))


class SheetEditor:
    """Rows are those of the sheet, counted from 0. The reader says which of them hold data."""

    def __init__(
        self, xml: bytes, reader: Workbook, relabelling: Relabelling, spellings: Mapping[str, Spelling]
    ) -> None:
        layout = reader.layout
        self._xml = xml
        self._spellings = spellings
        self._data_rows = reader.sheet_rows
        self._label = layout.places[layout.names.index(relabelling.label_column)]
        self._new_labels = {
            reader.sheet_rows[at]: name for at, name in zip(relabelling.changed, relabelling.labels, strict=True)
        }
        self._sources = dict(zip(reader.sheet_rows, relabelling.all_sources(), strict=True))
        self.header = layout.start - 1 if layout.has_header else None
        self.new_names = [relabelling.given_column, relabelling.source_column]
        self.first_new = layout.places[-1] + 1  # the column
        self._given: dict[int, _Cell] = {}
        self._read_labels()
        self._unmerged = self._fill_merged()
        self._unmerged_rows = {row for rows in self._unmerged.values() for row in rows}
        self.drops_formulas = any(self._given[row].has_formula for row in self._new_labels)
        self.notices: list[Notice] = []
        if self.drops_formulas:
            message = f"The labels in {relabelling.label_column!r} were formulas, and are now their values."
            self.notices.append(Notice("labels_were_formulas", message))

    @property
    def changes_labels(self) -> bool:
        return bool(self._new_labels)

    def edited(self) -> bytes:
        pieces = []
        done = 0
        for row, found in self._rows():
            if row in self._sources or row == self.header:
                pieces += [self._xml[done : found.start()], self._edited_row(row, found)]
                done = found.end()
        first, *middle = pieces
        last = self.with_wider_filter(_MERGES.sub(self._remaining_merges, self._xml[done:]))
        return b"".join([_DIMENSION.sub(self._wider_dimension, first), *middle, last])

    def widened(self, area: Area | None) -> Area | None:
        """A range that starts at the header and ends with the table's last column, with the new columns in it."""
        if area is None or area.top != self.header or area.right != self.first_new - 1:
            return None
        return replace(area, right=self.first_new + 1)

    def with_wider_filter(self, xml: bytes) -> bytes:
        """Sorting by a filter moves only the columns in its range."""

        def wider(found: re.Match[bytes]) -> bytes:
            area = self.widened(Area.of(found[2]))
            if area is None:
                return found[0]
            return assembled(found[1], b"autoFilter", with_attribute(b"ref", area.reference, found[2]), found[3])

        return _FILTER.sub(wider, xml)

    def _rows(self) -> Iterator[tuple[int, re.Match[bytes]]]:
        row = -1
        for found in _ROW.finditer(self._xml):
            number = attribute(b"r", found[2])
            row = int(number) - 1 if number else row + 1
            yield row, found

    def _read_labels(self) -> None:
        """Also moves the new columns past any formula that shows nothing."""
        for row, found in self._rows():
            cells = _cells(found[3] or b"")
            self._given[row] = cells.get(self._label, _Cell())
            if row in self._sources or row == self.header:
                formulas = (place for place, cell in cells.items() if place >= self.first_new and cell.has_formula)
                self.first_new = max(formulas, default=self.first_new - 1) + 1
        if not self._sources.keys() <= self._given.keys():
            raise InputError(f"The rows of this sheet cannot be found in its XML. {_OTHER_FORMAT}")
        if self.first_new + len(self.new_names) > MAX_COLUMNS:
            raise InputError(f"The sheet has no room for two more columns. {_OTHER_FORMAT}")

    def _fill_merged(self) -> dict[Area, range]:
        """Give each row the label that is merged over it. Returns the ranges in which a label changes."""
        unmerged = {}
        for found in _MERGE.finditer(self._xml):
            area = Area.of(found[2])
            if area is None or not area.left <= self._label <= area.right:
                continue
            rows = range(area.top, area.bottom + 1)
            if area.left == self._label and area.top in self._sources and self._given[area.top].content:
                self._given |= dict.fromkeys(rows[1:], self._given[area.top].value)
            if any(row in self._new_labels for row in rows):
                unmerged[area] = rows
        return unmerged

    def _edited_row(self, row: int, found: re.Match[bytes]) -> bytes:
        prefix, attributes, content = found.groups(b"")
        cells = _cells(content)
        given = self._given[row]
        if row == self.header:
            added = [_text_cell(name, prefix).styled_like(given) for name in self.new_names]
        else:
            added = [given.value, _text_cell(self._sources[row], prefix)]
            if self.drops_formulas:
                self._check_is_own_formula(given)
            if row in self._new_labels:
                cells[self._label] = self._cell_for(self._new_labels[row], prefix).styled_like(given)
            elif self.drops_formulas or row in self._unmerged_rows:  # cells may share the formula of one that changes
                cells[self._label] = given.value
        cells.update(enumerate(added, self.first_new))
        written = [
            assembled(prefix, b"c", with_attribute(b"r", _reference(row, place), cell.attributes), cell.content)
            for place, cell in sorted(cells.items())
        ]
        return assembled(prefix, b"row", with_attribute(b"spans", None, attributes), b"".join(written))

    def _cell_for(self, label: str, prefix: bytes) -> _Cell:
        if label not in self._spellings:
            return _text_cell(label, prefix)
        return self._given[self._data_rows[self._spellings[label].position]].value

    def _check_is_own_formula(self, cell: _Cell) -> None:
        formula = _FORMULA.search(cell.content)
        area = Area.of(formula[2]) if formula else None
        if area is not None and area.left != area.right:
            raise InputError(
                f"The labels share a formula with other columns, in {area.reference.decode()}. {_OTHER_FORMAT}"
            )

    def _remaining_merges(self, found: re.Match[bytes]) -> bytes:
        kept = [merge[0] for merge in _MERGE.finditer(found[3] or b"") if Area.of(merge[2]) not in self._unmerged]
        return assembled(found[1], b"mergeCells", b' count="%d"' % len(kept), b"".join(kept)) if kept else b""

    def _wider_dimension(self, found: re.Match[bytes]) -> bytes:
        area = Area.of(found[2])
        if area is None:
            return found[0]
        wider = replace(area, right=max(area.right, self.first_new + 1))
        return assembled(found[1], b"dimension", b' ref="%b"' % wider.reference, None)


def _cells(row: bytes) -> dict[int, _Cell]:
    """By their column. One that does not say where it is follows the one before it."""
    cells = {}
    place = -1
    for _, attributes, content in _CELL.findall(row):
        reference = _PLACE.match(attribute(b"r", attributes) or b"")
        place = column_number(reference[1]) - 1 if reference else place + 1
        cells[place] = _Cell(attributes, content)
    return cells


def _text_cell(text: str, prefix: bytes) -> _Cell:
    return _Cell(b' t="inlineStr"', assembled(prefix, b"is", b"", assembled(prefix, b"t", b"", escape(text).encode())))


def _reference(row: int, column: int) -> bytes:
    return f"{xl_col_to_name(column)}{row + 1}".encode()


_BOOK = "xl/workbook.xml"
_CHAIN = "xl/calcChain.xml"  # lists the formulas. Excel calls a wrong list damage, and rebuilds a missing one.
_CHAIN_MENTIONS = {"[Content_Types].xml": b"Override", "xl/_rels/workbook.xml.rels": b"Relationship"}


def parts_that_follow(archive: ZipFile, sheet: str, editor: SheetEditor) -> dict[str, bytes | None]:
    """The new content of each part that changes, or None for one that goes."""
    parts: dict[str, bytes | None] = {
        name: _wider_table(archive.read(name), editor) for name in _tables(archive, sheet)
    }
    if editor.changes_labels:
        parts[_BOOK] = element(b"calcPr").sub(_recalculating, archive.read(_BOOK))
    if editor.drops_formulas:
        parts[_CHAIN] = None
        for name, tag in _CHAIN_MENTIONS.items():
            parts[name] = element(tag).sub(_unless_of_chain, archive.read(name))
    return parts


def _recalculating(found: re.Match[bytes]) -> bytes:
    """Formulas may count the labels, so their stored results are out of date."""
    return assembled(found[1], b"calcPr", with_attribute(b"fullCalcOnLoad", b"1", found[2]), found[3])


def _unless_of_chain(found: re.Match[bytes]) -> bytes:
    return b"" if b"calcChain" in found[2] else found[0]


def _tables(archive: ZipFile, sheet: str) -> list[str]:
    """The parts that describe the sheet's ranges that are formatted as tables."""
    folder, name = posixpath.split(sheet)
    links = f"{folder}/_rels/{name}.rels"
    if links not in archive.namelist():
        return []
    targets = [
        (attribute(b"Target", attributes) or b"").decode()
        for _, attributes, _ in element(b"Relationship").findall(archive.read(links))
        if (attribute(b"Type", attributes) or b"").endswith(b"/table")
    ]
    names = [posixpath.normpath(posixpath.join(folder, target)).lstrip("/") for target in targets]
    return [name for name in names if name in archive.namelist()]


def _wider_table(xml: bytes, editor: SheetEditor) -> bytes:
    """With the new columns in it, so that they are sorted with the others. One that a query fills stays as it is."""
    table = element(b"table").search(xml)
    area = editor.widened(Area.of(table[2])) if table else None
    if table is None or area is None or attribute(b"tableType", table[2]) not in (None, b"worksheet"):
        return xml

    def longer(found: re.Match[bytes]) -> bytes:
        prefix, _, columns = found.groups(b"")
        numbers = [int(attribute(b"id", column[1]) or 0) for column in element(b"tableColumn").findall(columns)]
        for number, name in enumerate(editor.new_names, max(numbers) + 1):
            columns += assembled(prefix, b"tableColumn", b' id="%d" name="%b"' % (number, name.encode()), None)
        return assembled(prefix, b"tableColumns", b' count="%d"' % (len(numbers) + len(editor.new_names)), columns)

    content = element(b"tableColumns").sub(longer, editor.with_wider_filter(table[3]))
    wider = assembled(table[1], b"table", with_attribute(b"ref", area.reference, table[2]), content)
    return xml[: table.start()] + wider + xml[table.end() :]


# Excel's limits.
_MAX_ROWS = 1_048_576
_MAX_CHARACTERS = 32_767
_LARGEST_EXACT = 10**15
_FIRST_YEAR = 1900
_ROWS_AT_ONCE = 10_000  # bounds the Python objects that are held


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
