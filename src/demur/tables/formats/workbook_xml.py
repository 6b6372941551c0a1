"""The XML inside an xlsx file, and what a sheet's values do not show."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from string import digits
from typing import NoReturn, Self
from xml.etree.ElementTree import Element, TreeBuilder, tostring
from xml.parsers import expat
from zipfile import ZipFile

from xlsxwriter.utility import xl_col_to_name

from demur._core.errors import InputError

MAX_ROWS = 1_048_576  # of a sheet
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 32_767  # in a cell, counted in UTF-16 units
MAX_SHEET_CELLS = 100_000_000  # calamine's own limit
OTHER_FORMAT = "End --out in .csv or .parquet."
_MOST_CELLS_IF_SPARSE = 10_000_000  # about 400 MB as a rectangle
_SPARSE_SHARE = 0.01  # a sheet with fewer of its cells filled is a table and some strays
_BYTES_AT_ONCE = 2**13  # so few elements are freed before Python's garbage collector has to look at them
_ZEROS = re.compile(r"(0{2,})(?:;.*)?")  # a number format such as 00000
_PLACE = re.compile(r"([A-Z]{1,3})(\d{1,7})")
_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
BOOK = "xl/workbook.xml"
TYPES = "[Content_Types].xml"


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
class Area:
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
        return cls(range(int(top) - 1, int(bottom)), range(column_number(left), column_number(right) + 1))

    def __str__(self) -> str:
        return f"{cell_name(self.rows[0], self.columns[0])}:{cell_name(self.rows[-1], self.columns[-1])}"


def cell_name(row: int, column: int) -> str:
    return f"{xl_col_to_name(column)}{row + 1}"


@cache
def column_number(letters: str) -> int:
    """A is 0, and AA is 26."""
    return (
        sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters.upper().encode()))) - 1
    )


def cells_in(row: Element) -> dict[int, Element]:
    """By their column. One that does not say where it is follows the one before it."""
    cells = {}
    place = -1
    for cell in row:
        reference = cell.get("r")
        place = column_number(reference.rstrip(digits)) if reference else place + 1
        cells[place] = cell
    return cells


def links_of(name: str) -> str:
    folder, file = posixpath.split(name)
    return f"{folder}/_rels/{file}.rels"


def linked(archive: ZipFile, name: str, kind: str) -> dict[str | None, str]:
    """The parts of one kind that a part links to, by the link's ID."""
    links = Part.whole(archive, links_of(name)).all("Relationship")
    targets = {link.get("Id"): link.get("Target", "") for link in links if link.get("Type", "").endswith(f"/{kind}")}
    folder = posixpath.dirname(name)
    paths = {key: posixpath.normpath(posixpath.join(folder, target)).lstrip("/") for key, target in targets.items()}
    return {key: path for key, path in paths.items() if path in archive.namelist()}


def sheet_parts(archive: ZipFile) -> dict[str, str]:
    """The part that holds each sheet. An xlsb or OpenDocument file has none."""
    parts = linked(archive, BOOK, "worksheet")
    return {
        sheet.get("name", ""): parts[link]
        for sheet in Part.whole(archive, BOOK).all("sheet")
        for key, link in sheet.items()
        if key.endswith(":id") and link in parts
    }


def has_macros(archive: ZipFile) -> bool:
    return any("macroEnabled.main" in one.get("ContentType", "") for one in Part.whole(archive, TYPES).root)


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
        width = max(width, column_number(last.rstrip(digits)) + 1 if last else len(row))
        if padded:
            styles = {(number, place): cell.get("s") for place, cell in cells_in(row).items()}
            facts.digits |= {place: padded[style] for place, style in styles.items() if style in padded}
        if facts.uncomputed is None and part.all("f", row):
            places = (place for place, cell in cells_in(row).items() if _is_uncomputed(cell, part))
            facts.uncomputed = next((cell_name(number, place) for place in places), None)
    spans = f"Sheet {sheet!r} spans {height:,} rows by {width:,} columns"
    if height * width > _MOST_CELLS_IF_SPARSE and filled < _SPARSE_SHARE * height * width:
        raise InputError(
            f"{spans}, up to cell {cell_name(height - 1, width - 1)}, and nearly all of it is empty. Delete stray "
            "cells far from the table (one may hold only a space), or save it as CSV."
        )
    if height * width > MAX_SHEET_CELLS:
        raise InputError(f"{spans}, past the limit of {MAX_SHEET_CELLS:,} cells. Save it as CSV.")
    return facts


def formula_in(cell: Element, part: Part) -> Element | None:
    return cell[0] if len(cell) and cell[0].tag == f"{part.prefix}f" else None


def _is_uncomputed(cell: Element, part: Part) -> bool:
    """A formula whose result is text may rightly have an empty one."""
    if formula_in(cell, part) is None or cell.get("t") == "str":
        return False
    return not any(result.text or len(result) for result in cell[1:])


def _padded_styles(archive: ZipFile) -> dict[str | None, int]:
    """The numbers of the styles that pad with zeros, and the length that each pads to."""
    styles = Part.whole(archive, "xl/styles.xml")
    codes = {one.get("numFmtId"): one.get("formatCode", "") for group in styles.all("numFmts") for one in group}
    used = [codes.get(style.get("numFmtId"), "") for group in styles.all("cellXfs") for style in group]
    return {str(at): len(zeros[1]) for at, zeros in enumerate(map(_ZEROS.fullmatch, used)) if zeros}
