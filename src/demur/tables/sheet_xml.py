"""What calamine does not tell of an xlsx sheet, from a quick pass over its XML.

A limit on the file's size cannot stand in for this: calamine holds a sheet as a full rectangle, so one stray cell in a
tiny file can take gigabytes. The sheet is searched with patterns, since an XML parser takes longer than the reading.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree
from zipfile import ZipFile

from demur._core.errors import InputError
from demur.tables.text_file import BLOCK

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
