"""The XML of a sheet with its labels corrected. It is cut up with patterns, so that all else keeps its bytes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from xml.sax.saxutils import escape

from xlsxwriter.utility import xl_col_to_name

from demur._core.cells.relabelling import Relabelling, Spelling
from demur._core.errors import InputError, Notice
from demur.tables.sheet_xml import column_number
from demur.tables.workbook import Workbook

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
