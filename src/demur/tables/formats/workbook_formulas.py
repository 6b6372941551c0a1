"""A workbook's formulas: which cells each one reads, and so whose results a change puts out of date.

Nothing is computed. Where a reference cannot be followed, the formula is taken to read every cell.
"""

import bisect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from zipfile import ZipFile

from xlsxwriter.utility import xl_col_to_name

from demur.tables.formats.workbook_xml import (
    BOOK,
    MAX_COLUMNS,
    MAX_ROWS,
    Area,
    Part,
    cells_in,
    column_number,
    formula_in,
    linked,
    sheet_parts,
)

_COLUMN = r"\$?[A-Z]{1,3}"
_ROW = r"\$?\d{1,7}"
_TOKEN = re.compile(
    rf"""
    "(?:[^"]|"")*"
    | (?:(?P<sheet>'(?:[^']|'')+'|(?:\[\d+\])?[\w.]+(?::[\w.]+)?)!)?
      (?P<area>{_COLUMN}{_ROW}(?::{_COLUMN}{_ROW})?|{_COLUMN}:{_COLUMN}|{_ROW}:{_ROW})(?![\w(.\[!])
    | (?P<name>[\w.\\]+)(?P<columns>\[(?:[^\[\]]|\[[^\[\]]*\])*\])?
    """,
    re.VERBOSE,
)
_RELATIVE = re.compile(r"(?<![$A-Z])[A-Z]+|(?<![$\d])\d+")  # the parts of a reference that move with its formula
_HAS_FORMULAS = re.compile(rb"[<:]f[\s>/]")
_READ_ANYWHERE = ("indirect", "offset")
_EVERYWHERE = Area(range(MAX_ROWS), range(MAX_COLUMNS))

_Reference = tuple[str | None, Area]  # with the part that holds its sheet, or None for any sheet


@dataclass(frozen=True, eq=False)
class Formula:
    sheet: str  # the part that holds it
    area: Area  # its own cell, or all that an array formula fills
    text: str
    group: str | None  # of the cells that share it, of which only the first holds the text
    reads: list[_Reference]

    @property
    def place(self) -> tuple[int, int]:
        return self.area.rows.start, self.area.columns.start


class Changes:
    """A set of a workbook's cells, which can be searched by range."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, int], list[int]] = defaultdict(list)  # sorted, by sheet and column

    def add(self, sheet: str, rows: Iterable[int], columns: Iterable[int]) -> None:
        for column in columns:
            for row in rows:
                bisect.insort(self._rows[sheet, column], row)

    def touch(self, sheet: str | None, area: Area) -> bool:
        return any(
            bisect.bisect_left(rows, area.rows.start) < bisect.bisect_left(rows, area.rows.stop)
            for (own_sheet, column), rows in self._rows.items()
            if column in area.columns and sheet in (None, own_sheet)
        )


def out_of_date(formulas: list[Formula], changes: Changes, fixed: Changes) -> list[Formula]:
    """Those that read a changed cell, or the result of one that does. The `fixed` cells keep their values."""
    found: list[Formula] = []
    count = -1
    while count < len(found):
        count = len(found)
        waiting = []
        for formula in formulas:
            if not any(changes.touch(*reference) for reference in formula.reads):
                waiting.append(formula)
                continue
            found.append(formula)
            if not fixed.touch(formula.sheet, formula.area):
                changes.add(formula.sheet, formula.area.rows, formula.area.columns)
        formulas = waiting[::-1]  # so that a chain which runs upward takes one pass too
    return found


class Formulas:
    """Reads those of every sheet, with what their names and tables stand for."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._sheets = {name.casefold(): part for name, part in sheet_parts(archive).items()}
        self._names: dict[str, list[str]] = defaultdict(list)  # each sheet may give one its own meaning
        for name in Part.whole(archive, BOOK).all("definedName"):
            self._names[name.get("name", "").casefold()].append(name.text or "")
        self._tables: dict[str, tuple[str, Area, list[str]]] = {}
        for sheet in self._sheets.values():
            for table in (Part.whole(archive, name) for name in linked(archive, sheet, "table").values()):
                columns = [column.get("name", "").casefold() for column in table.all("tableColumn")]
                self._tables[table.root.get("displayName", "").casefold()] = (sheet, Area.of(table.root), columns)

    def __iter__(self) -> Iterator[Formula]:
        for name in self._sheets.values():
            if _HAS_FORMULAS.search(self._archive.read(name)):
                yield from self._in(Part(self._archive, name))

    def _in(self, sheet: Part) -> Iterator[Formula]:
        firsts: dict[str | None, tuple[str, int, int]] = {}
        for row, element in sheet.rows():
            for column, cell in cells_in(element).items():
                if (formula := formula_in(cell, sheet)) is None:
                    continue
                text = formula.text or ""
                area = Area(range(row, row + 1), range(column, column + 1))
                group = formula.get("si") if formula.get("t") == "shared" else None
                if group is not None:
                    text, top, left = firsts.setdefault(group, (text, row, column))
                    text = shifted(text, row - top, column - left)
                elif Area.of(formula).rows:
                    area = Area.of(formula)
                yield Formula(sheet.name, area, text, group, list(self._references(text, sheet.name, row, set())))

    def _references(self, text: str, sheet: str, row: int, followed: set[str]) -> Iterator[_Reference]:
        for token in _TOKEN.finditer(text):
            name = (token["name"] or "").casefold()
            if token["area"]:
                named = (token["sheet"] or "").strip("'").replace("''", "'").casefold()
                is_span = ":" in named  # as in January:March!B2
                yield None if is_span else self._sheets.get(named, "") if named else sheet, _area(token["area"])
            elif name in _READ_ANYWHERE:
                yield None, _EVERYWHERE
            elif name in self._tables:
                yield self._in_table(name, (token["columns"] or "").casefold(), row)
            elif name in self._names and name not in followed:
                followed.add(name)
                for meaning in self._names[name]:
                    yield from self._references(meaning, sheet, row, followed)

    def _in_table(self, table: str, part: str, row: int) -> _Reference:
        sheet, area, names = self._tables[table]
        columns = [column for column, name in zip(area.columns, names, strict=False) if f"[{name}]" in part]
        if columns and "'" not in part:  # which escapes a character in a column's name
            area = replace(area, columns=range(columns[0], columns[-1] + 1))
        return sheet, replace(area, rows=range(row, row + 1)) if "[#this row]" in part else area


def _area(reference: str) -> Area:
    rows = [int(row) - 1 for row in re.findall(r"\d+", reference)] or [0, MAX_ROWS]
    columns = list(map(column_number, re.findall(r"[A-Z]+", reference))) or [0, MAX_COLUMNS]
    return Area(range(min(rows), max(rows) + 1), range(min(columns), max(columns) + 1))


def shifted(text: str, down: int, right: int) -> str:
    """A formula as it reads when it is copied to another cell.

    >>> shifted('LOG10(B2)&"B2"&SUM(Q1!$A2:B$9,C:C)', 1, 2)
    'LOG10(D3)&"B2"&SUM(Q1!$A3:D$9,E:E)'
    """

    def moved(part: re.Match[str]) -> str:
        if part[0].isdigit():
            return str(int(part[0]) + down)
        return xl_col_to_name((column_number(part[0]) + right) % MAX_COLUMNS)

    def with_moved_area(token: re.Match[str]) -> str:
        area = token["area"] or ""
        return token[0].removesuffix(area) + _RELATIVE.sub(moved, area)

    return _TOKEN.sub(with_moved_area, text)
