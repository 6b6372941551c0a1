"""The XML inside an xlsx file: what a sheet's values do not show, and a copy in which only some cells change.

A library that loads and saves the whole workbook would drop the results of formulas and some charts, and round
numbers to 16 digits. So a workbook is copied part by part.
"""

import copy
import posixpath
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from string import digits
from typing import NoReturn, Self
from xml.etree.ElementTree import Element, TreeBuilder, tostring
from xml.parsers import expat
from zipfile import ZIP64_LIMIT, ZIP_DEFLATED, ZipFile

from xlsxwriter.utility import xl_col_to_name

from demur._core.cells.relabelling import Relabelling, Spellings
from demur._core.errors import InputError, Notice
from demur.tables.layout import Layout

MAX_COLUMNS = 16_384  # of a sheet
MAX_SHEET_CELLS = 100_000_000  # calamine's own limit
OTHER_FORMAT = "End --out in .csv or .parquet."
_MOST_CELLS_IF_SPARSE = 10_000_000  # about 400 MB as a rectangle
_SPARSE_SHARE = 0.01  # a sheet with fewer of its cells filled is a table and some strays
_BYTES_AT_ONCE = 2**13  # so few elements are freed before Python's garbage collector has to look at them
_ZEROS = re.compile(r"(0{2,})(?:;.*)?")  # a number format such as 00000
_PLACE = re.compile(r"([A-Z]{1,3})(\d{1,7})")
_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_BOOK = "xl/workbook.xml"
_TYPES = "[Content_Types].xml"
_CHAIN = "xl/calcChain.xml"  # lists the formulas. Excel calls a wrong list damage, and rebuilds a missing one.


class Part:
    """One XML file of the archive.

    It is parsed without namespaces, so that each prefix and its declaration are written back as they were. Excel
    needs that, since `mc:Ignorable` lists prefixes that nothing else may use.
    """

    def __init__(self, archive: ZipFile, name: str) -> None:
        self.archive = archive
        self.name = name
        self.root = Element("")
        self.prefix = ""  # of the root, such as "x:"

    @classmethod
    def whole(cls, archive: ZipFile, name: str) -> Self:
        """A part that is missing has no elements."""
        part = cls(archive, name)
        if name in archive.namelist():
            list(part.rows())
        return part

    def rows(self) -> Iterator[tuple[int, Element]]:
        """Parse the part. A sheet's rows come with their numbers from 0, and are all that does not stay in `root`."""
        builder = TreeBuilder()
        document = builder.start("document", {})
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = builder.start
        parser.EndElementHandler = builder.end
        parser.CharacterDataHandler = builder.data
        parser.StartDoctypeDeclHandler = _refuse_entities
        number = 0
        data = None
        is_last = False
        with self.archive.open(self.name) as member:
            while not is_last:
                block = member.read(_BYTES_AT_ONCE)
                is_last = not block
                parser.Parse(block, is_last)
                if data is None and len(document):
                    self.root = document[0]
                    self.prefix = self.root.tag[: self.root.tag.find(":") + 1]
                    data = next((child for child in self.root if child.tag == f"{self.prefix}sheetData"), None)
                while data is not None and len(data) > (0 if is_last else 1):  # the last row may be unfinished
                    row = data[0]
                    del data[0]
                    number = int(row.get("r") or number + 1)
                    yield number - 1, row

    def all(self, name: str, within: Element | None = None) -> list[Element]:
        return list((self.root if within is None else within).iter(self.prefix + name))

    def new(self, name: str, attributes: dict[str, str], *children: Element) -> Element:
        element = Element(self.prefix + name, attributes)
        element.extend(children)
        return element

    def written(self, rows: Iterable[Element] = ()) -> Iterator[str]:
        """The XML, with these rows in a sheet."""
        for data in self.all("sheetData"):
            data.text = "\0"  # which no XML holds
        before, _, after = _as_xml(self.root).partition("\0")
        yield _DECLARATION + before
        yield from map(_as_xml, rows)
        yield after


def _refuse_entities(*_: object) -> NoReturn:
    """Only a document type can declare entities, a few of which can fill the memory."""
    raise InputError("The workbook's XML declares a document type, which no spreadsheet does. Save it again as xlsx.")


def _as_xml(element: Element) -> str:
    return tostring(element, "unicode").replace("\r", "&#13;")  # a bare one would be read as a line feed


@dataclass(frozen=True)
class _Area:
    """A range of cells. Rows and columns count from 0."""

    rows: range
    columns: range

    @classmethod
    def of(cls, element: Element) -> Self:
        """Empty if the element refers to none."""
        corners = _PLACE.findall(element.get("ref", ""))
        if not corners:
            return cls(range(0), range(0))
        (left, top), (right, bottom) = corners[0], corners[-1]
        return cls(range(int(top) - 1, int(bottom)), range(_column(left), _column(right) + 1))

    def __str__(self) -> str:
        return f"{_reference(self.rows[0], self.columns[0])}:{_reference(self.rows[-1], self.columns[-1])}"


def _reference(row: int, column: int) -> str:
    return f"{xl_col_to_name(column)}{row + 1}"


@cache
def _column(letters: str) -> int:
    """A is 0, and AA is 26."""
    return (
        sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters.upper().encode()))) - 1
    )


def _cells(row: Element) -> dict[int, Element]:
    """By their column. One that does not say where it is follows the one before it."""
    cells = {}
    place = -1
    for cell in row:
        reference = cell.get("r")
        place = _column(reference.rstrip(digits)) if reference else place + 1
        cells[place] = cell
    return cells


def _links_of(name: str) -> str:
    folder, file = posixpath.split(name)
    return f"{folder}/_rels/{file}.rels"


def _linked(archive: ZipFile, name: str, kind: str) -> dict[str | None, str]:
    """The parts of one kind that a part links to, by the link's ID."""
    links = Part.whole(archive, _links_of(name)).all("Relationship")
    targets = {link.get("Id"): link.get("Target", "") for link in links if link.get("Type", "").endswith(f"/{kind}")}
    folder = posixpath.dirname(name)
    paths = {key: posixpath.normpath(posixpath.join(folder, target)).lstrip("/") for key, target in targets.items()}
    return {key: path for key, path in paths.items() if path in archive.namelist()}


def sheet_parts(archive: ZipFile) -> dict[str, str]:
    """The part that holds each sheet. An xlsb or OpenDocument file has none."""
    parts = _linked(archive, _BOOK, "worksheet")
    return {
        sheet.get("name", ""): parts[link]
        for sheet in Part.whole(archive, _BOOK).all("sheet")
        for key, link in sheet.items()
        if key.endswith(":id") and link in parts
    }


def has_macros(archive: ZipFile) -> bool:
    return any("macroEnabled.main" in one.get("ContentType", "") for one in Part.whole(archive, _TYPES).root)


@dataclass
class SheetFacts:
    """`digits` has the length that a cell's format pads it to with zeros, by its row and column from 0."""

    digits: dict[tuple[int, int], int] = field(default_factory=dict)
    uncomputed: str | None = None  # the first cell that has a formula but no result


def scan_sheet(archive: ZipFile, sheet: str) -> SheetFacts:
    """Find what a sheet's values do not show, and refuse one that is too large to load.

    calamine holds a sheet as a full rectangle, so one stray cell in a tiny file can take gigabytes.
    """
    facts = SheetFacts()
    name = sheet_parts(archive).get(sheet)
    if name is None:
        return facts
    part = Part(archive, name)
    padded = _padded_styles(archive)
    filled = height = width = 0
    for number, row in part.rows():
        cells = list(filter(len, row))
        if not cells:
            continue
        filled += len(cells)
        height = max(height, number + 1)
        last = cells[-1].get("r")
        width = max(width, _column(last.rstrip(digits)) + 1 if last else len(row))
        if padded:
            styles = {(number, place): cell.get("s") for place, cell in _cells(row).items()}
            facts.digits |= {place: padded[style] for place, style in styles.items() if style in padded}
        if facts.uncomputed is None and part.all("f", row):
            places = (place for place, cell in _cells(row).items() if _is_uncomputed(cell, part))
            facts.uncomputed = next((_reference(number, place) for place in places), None)
    spans = f"Sheet {sheet!r} spans {height:,} rows by {width:,} columns"
    if height * width > _MOST_CELLS_IF_SPARSE and filled < _SPARSE_SHARE * height * width:
        raise InputError(
            f"{spans}, up to cell {_reference(height - 1, width - 1)}, and nearly all of it is empty. Delete stray "
            "cells far from the table (one may hold only a space), or save it as CSV."
        )
    if height * width > MAX_SHEET_CELLS:
        raise InputError(f"{spans}, past the limit of {MAX_SHEET_CELLS:,} cells. Save it as CSV.")
    return facts


def _formula(cell: Element, part: Part) -> Element | None:
    return cell[0] if len(cell) and cell[0].tag == f"{part.prefix}f" else None


def _is_uncomputed(cell: Element, part: Part) -> bool:
    """A formula whose result is text may rightly have an empty one."""
    if _formula(cell, part) is None or cell.get("t") == "str":
        return False
    return not any(result.text or len(result) for result in cell[1:])


def _padded_styles(archive: ZipFile) -> dict[str | None, int]:
    """The numbers of the styles that pad with zeros, and the length that each pads to."""
    styles = Part.whole(archive, "xl/styles.xml")
    codes = {one.get("numFmtId"): one.get("formatCode", "") for group in styles.all("numFmts") for one in group}
    used = [codes.get(style.get("numFmtId"), "") for group in styles.all("cellXfs") for style in group]
    return {str(at): len(zeros[1]) for at, zeros in enumerate(map(_ZEROS.fullmatch, used)) if zeros}


class SheetCopy:
    """A workbook with new labels in one sheet. Rows count from 0, and `data_rows` are those that hold the table."""

    def __init__(
        self, sheet: Part, layout: Layout, data_rows: Sequence[int], relabelling: Relabelling, spellings: Spellings
    ) -> None:
        self._sheet = sheet
        self._header = layout.start - 1 if layout.has_header else None
        self._label = layout.places[layout.names.index(relabelling.label_column)]
        self._new_labels = {data_rows[at]: name for at, name in relabelling.new_labels().items()}
        self._examples = {name: data_rows[spelling.position] for name, spelling in spellings.items()}
        self._sources = dict(zip(data_rows, relabelling.all_sources(), strict=True))
        self._new_names = [relabelling.given_column, relabelling.source_column]
        self._first_new = layout.places[-1] + 1  # the column
        self._given: dict[int, Element] = {}  # each row's label cell
        self._as_values: set[int] = set()  # the rows whose formula or merged cell cannot stay
        self._read_labels()
        self._part_merged()
        lose_formulas = (self._as_values | self._new_labels.keys()) & self._given.keys()
        self._drops_formulas = any(_formula(self._given[row], sheet) is not None for row in lose_formulas)

    def write(self, target: Path) -> list[Notice]:
        old = self._sheet.archive
        edited = {part.name: part.written() for part in self._parts_that_follow()}
        edited[self._sheet.name] = self._sheet.written(self._edited_rows())
        with ZipFile(target, "w", ZIP_DEFLATED) as new:
            for member in old.infolist():
                if member.filename == _CHAIN and self._drops_formulas:
                    continue
                with new.open(copy.copy(member), "w", force_zip64=member.file_size > ZIP64_LIMIT // 4) as written:
                    if member.filename in edited:
                        written.writelines(map(str.encode, edited[member.filename]))
                    else:
                        with old.open(member) as source:
                            shutil.copyfileobj(source, written)
        message = "Some labels were formulas. They are now values where a label changed, or depended on one that did."
        return [Notice("labels_were_formulas", message)] if self._drops_formulas else []

    def _read_labels(self) -> None:
        """Also moves the new columns past any formula that shows nothing."""
        sheet = self._sheet
        for number, row in sheet.rows():
            cells = _cells(row)
            self._given[number] = cells[self._label] if self._label in cells else sheet.new("c", {})
            for place, cell in cells.items() if sheet.all("f", row) else ():
                if (formula := _formula(cell, sheet)) is None:
                    continue
                goes = place == self._label and (number in self._new_labels or self._reads_labels(formula))
                if goes:
                    self._as_values.add(number)
                if "ref" in formula.attrib:
                    self._follow_formula(formula, goes=goes)
                if number in self._sources or number == self._header:
                    self._first_new = max(self._first_new, place + 1)
        if not self._sources.keys() <= self._given.keys():
            raise InputError(f"The rows of this sheet cannot be found in its XML. {OTHER_FORMAT}")
        if self._first_new + len(self._new_names) > MAX_COLUMNS:
            raise InputError(f"The sheet has no room for two more columns. {OTHER_FORMAT}")

    def _reads_labels(self, formula: Element) -> bool:
        """Whether a label's formula, such as one that repeats the label above it, might follow one that changes."""
        column = xl_col_to_name(self._label)
        return bool(self._new_labels and re.search(rf"(?<![\w!$])\$?{column}(?:\$?\d|:)", formula.text or ""))

    def _follow_formula(self, formula: Element, *, goes: bool) -> None:
        """A formula for a range stands in its first cell.

        The other cells lose a shared one with that cell. That of an array would write over any of them that changed.
        """
        area = _Area.of(formula)
        if goes or (formula.get("t") != "shared" and self._changes_in(area)):
            if len(area.columns) > 1:
                raise InputError(f"The labels share a formula with other columns, in {area}. {OTHER_FORMAT}")
            self._as_values.update(area.rows)

    def _changes_in(self, area: _Area) -> bool:
        return self._label in area.columns and not self._new_labels.keys().isdisjoint(area.rows)

    def _part_merged(self) -> None:
        """Give each row the label that is merged over it, and part the ranges in which a label changes."""
        for merges in self._sheet.all("mergeCells"):
            kept = []
            for merge in merges:
                area = _Area.of(merge)
                top = area.rows.start
                if area.columns.start == self._label and top in self._sources and len(self._given[top]):
                    self._given |= dict.fromkeys(area.rows[1:], self._value(self._given[top]))
                if self._changes_in(area):
                    self._as_values.update(area.rows)
                else:
                    kept.append(merge)
            merges[:] = kept
            merges.set("count", str(len(kept)))
            if not kept:
                self._sheet.root.remove(merges)

    def _edited_rows(self) -> Iterator[Element]:
        for number, row in Part(self._sheet.archive, self._sheet.name).rows():
            given = self._given[number]
            new = {}
            if number in self._new_labels:
                name = self._new_labels[number]
                cell = self._value(self._given[self._examples[name]]) if name in self._examples else self._text(name)
                new[self._label] = _styled_like(given, cell)
            elif number in self._as_values:
                new[self._label] = self._value(given)
            if number == self._header:
                new.update(
                    enumerate((_styled_like(given, self._text(one)) for one in self._new_names), self._first_new)
                )
            elif number in self._sources:
                new.update(enumerate((self._value(given), self._text(self._sources[number])), self._first_new))
            if new:
                cells = _cells(row) | new
                for place, cell in cells.items():
                    if place in new or "r" not in cell.attrib:
                        cell.set("r", _reference(number, place))
                row[:] = [cells[place] for place in sorted(cells)]
                row.attrib.pop("spans", None)
            yield row

    def _value(self, cell: Element) -> Element:
        """A new cell with the result of any formula in its place. `cm` marks a formula that spills."""
        attributes = {key: value for key, value in cell.items() if key != "cm"}
        return self._sheet.new("c", attributes, *(cell if _formula(cell, self._sheet) is None else cell[1:]))

    def _text(self, text: str) -> Element:
        inner = self._sheet.new("t", {})
        inner.text = text
        return self._sheet.new("c", {"t": "inlineStr"}, self._sheet.new("is", {}, inner))

    def _parts_that_follow(self) -> Iterator[Part]:
        """Bring the sheet's ranges up to date, and give the other parts that change."""
        sheet = self._sheet
        for dimension in sheet.all("dimension"):
            if (area := _Area.of(dimension)).rows:
                columns = range(area.columns.start, max(area.columns.stop, self._first_new + len(self._new_names)))
                dimension.set("ref", str(replace(area, columns=columns)))
        self._widen(sheet.all("autoFilter"))
        for name in _linked(sheet.archive, sheet.name, "table").values():
            table = Part.whole(sheet.archive, name)
            if table.root.get("tableType", "worksheet") == "worksheet" and self._widen([table.root]):  # not a query's
                self._widen(table.all("autoFilter"))
                for names in table.all("tableColumns"):
                    last = max(int(column.get("id", 0)) for column in names)
                    for at, new_name in enumerate(self._new_names, last + 1):
                        names.append(table.new("tableColumn", {"id": str(at), "name": new_name}))
                    names.set("count", str(len(names)))
                yield table
        if self._new_labels:  # formulas may count the labels, so their stored results are out of date
            book = Part.whole(sheet.archive, _BOOK)
            for settings in book.all("calcPr"):
                settings.set("fullCalcOnLoad", "1")
            yield book
        for name in (_TYPES, _links_of(_BOOK)) if self._drops_formulas else ():
            listing = Part.whole(sheet.archive, name)
            listing.root[:] = [one for one in listing.root if "calcChain" not in "".join(one.attrib.values())]
            yield listing

    def _widen(self, ranges: Iterable[Element]) -> bool:
        """Take the new columns into those that span the table, since sorting moves only what is in the range."""
        is_wider = False
        for element in ranges:
            area = _Area.of(element)
            if area.rows.start == self._header and area.columns.stop == self._first_new:
                columns = range(area.columns.start, self._first_new + len(self._new_names))
                element.set("ref", str(replace(area, columns=columns)))
                is_wider = True
        return is_wider


def _styled_like(given: Element, cell: Element) -> Element:
    """An empty cell's style says nothing of how a label is shown."""
    if len(given):
        cell.set("s", given.get("s", "0"))
    return cell
