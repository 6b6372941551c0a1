"""A copy of an xlsx file in which only some cells change.

A library that loads and saves the whole workbook would drop the results of formulas and some charts, and round
numbers to 16 digits. So a workbook is copied part by part.
"""

import copy
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element
from zipfile import ZIP64_LIMIT, ZIP_DEFLATED, ZipFile

from demur._core.cells.relabelling import Relabelling, Spellings
from demur._core.cells.spellings import unescape
from demur._core.errors import InputError, Notice
from demur.tables.formats.workbook_formulas import Changes, Formula, Formulas, out_of_date
from demur.tables.formats.workbook_xml import (
    BOOK,
    MAX_COLUMNS,
    OTHER_FORMAT,
    TYPES,
    Area,
    Part,
    cell_name,
    cells_in,
    formula_in,
    linked,
    links_of,
)
from demur.tables.layout import Layout

_CHAIN = "xl/calcChain.xml"  # lists the formulas. Excel calls a wrong list damage, and rebuilds a missing one.
_BEFORE_SETTINGS = ("sheets", "functionGroups", "externalReferences", "definedNames")  # Excel insists on the order


class SheetCopy:
    """A workbook with new labels in one sheet. Rows count from 0, and `data_rows` are those that hold the table."""

    def __init__(
        self, sheet: Part, layout: Layout, data_rows: Sequence[int], relabelling: Relabelling, spellings: Spellings
    ) -> None:
        self._sheet = sheet
        self._header = layout.start - 1 if layout.has_header else None
        self._label = layout.places[layout.names.index(relabelling.label_column)]
        self._new_labels = {data_rows[at]: name for at, name in relabelling.new_labels().items()}
        self._spellings = {  # for the column of labels, and for each of its twins
            layout.places[layout.names.index(column)]: own
            for column, own in {relabelling.label_column: spellings, **relabelling.twins}.items()
        }
        self._data_rows = data_rows
        self._given_texts = {} if relabelling.given is None else dict(zip(data_rows, relabelling.given, strict=True))
        self._sources = dict(zip(data_rows, relabelling.all_sources(), strict=True))
        self._new_names = [relabelling.given_column, relabelling.source_column]
        self._first_new = layout.places[-1] + 1  # the column
        self._given: dict[int, dict[int, Element]] = {place: {} for place in self._spellings}  # their cells, by row
        self._as_values: dict[int, set[int]] = defaultdict(set)  # by row, where a formula or merged cell cannot stay
        self._own_texts: dict[int, dict[int, str]] = defaultdict(dict)  # likewise, formulas that are no longer shared
        self._without_results: dict[str, dict[int, set[int]]] = {}  # the same for each sheet
        self._drops_formulas = False
        self._read_labels()
        self._part_merged()
        if self._new_labels and (formulas := list(Formulas(sheet.archive))):
            self._follow_formulas(formulas)

    def write(self, target: Path) -> list[Notice]:
        old = self._sheet.archive
        edited = {part.name: part.written() for part in self._parts_that_follow()}
        for name in self._without_results.keys() - {self._sheet.name}:
            edited[name] = Part.whole(old, name).written(row for _, row in self._rows_of(name))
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
        message = (
            "Formulas that depend on corrected labels have no results in the new workbook yet. Open it in a "
            "spreadsheet and save it, before a program reads them."
        )
        return [Notice("formulas_not_computed", message)] if self._without_results else []

    def _read_labels(self) -> None:
        """Also moves the new columns past any formula that shows nothing."""
        sheet = self._sheet
        for number, row in sheet.rows():
            cells = cells_in(row)
            for place, given in self._given.items():
                given[number] = cells[place] if place in cells else sheet.new("c", {})
            if (number in self._sources or number == self._header) and sheet.all("f", row):
                last = max(place for place, cell in cells.items() if sheet.all("f", cell))
                self._first_new = max(self._first_new, last + 1)
        if not self._sources.keys() <= self._given[self._label].keys():
            raise InputError(f"The rows of this sheet cannot be found in its XML. {OTHER_FORMAT}")
        if self._first_new + len(self._new_names) > MAX_COLUMNS:
            raise InputError(f"The sheet has no room for two more columns. {OTHER_FORMAT}")

    def _follow_formulas(self, formulas: list[Formula]) -> None:
        """A label or its twin keeps no formula that would change it. Others lose only results that are out of date."""
        name = self._sheet.name
        changes, labels = Changes(), Changes()
        changes.add(name, sorted(self._new_labels), self._given)
        labels.add(name, self._sources, self._given)
        dropped = {one for one in formulas if changes.touch(one.sheet, one.area) and not self._follows_its_label(one)}
        for formula in out_of_date(
            [one for one in formulas if not changes.touch(one.sheet, one.area)], changes, labels
        ):
            if labels.touch(formula.sheet, formula.area):
                dropped.add(formula)
                continue
            by_row = self._without_results.setdefault(formula.sheet, defaultdict(set))
            for row in formula.area.rows:
                by_row[row].update(formula.area.columns)
        self._drops_formulas = bool(dropped)
        for formula in dropped:
            if not self._given.keys() >= set(formula.area.columns):
                raise InputError(f"The labels share a formula with other columns, in {formula.area}. {OTHER_FORMAT}")
            row, column = formula.place
            self._as_values[row].add(column)
        groups = {formula.group for formula in dropped} - {None}
        for formula in formulas:
            if formula.sheet == name and formula.group in groups and formula not in dropped:
                row, column = formula.place
                self._own_texts[row][column] = formula.text

    def _follows_its_label(self, formula: Formula) -> bool:
        """Whether it makes a twin from the label in its own row, and so will give the right value again."""
        row, column = formula.place
        reads_it = (formula.sheet, Area(range(row, row + 1), range(self._label, self._label + 1))) in formula.reads
        is_one_cell = len(formula.area.rows) == len(formula.area.columns) == 1
        return reads_it and is_one_cell and self._new_labels[row] in self._spellings[column]

    def _part_merged(self) -> None:
        """Give each row the label that is merged over it, and part the ranges in which a label changes."""
        for merges in self._sheet.all("mergeCells"):
            kept = []
            for merge in merges:
                area = Area.of(merge)
                top = area.rows.start
                given = self._given.get(area.columns.start)
                if given and top in self._sources and len(given[top]):
                    given |= dict.fromkeys(area.rows[1:], self._value(given[top]))
                places = self._given.keys() & set(area.columns)
                if places and not self._new_labels.keys().isdisjoint(area.rows):
                    for row in area.rows:
                        self._as_values[row].update(places)
                else:
                    kept.append(merge)
            merges[:] = kept
            merges.set("count", str(len(kept)))
            if not kept:
                self._sheet.root.remove(merges)

    def _rows_of(self, name: str) -> Iterator[tuple[int, Element]]:
        """A sheet's rows, without the results that are out of date."""
        sheet = Part(self._sheet.archive, name)
        for number, row in sheet.rows():
            places = self._without_results.get(name, {}).get(number)
            for cell in (cell for place, cell in cells_in(row).items() if place in places) if places else ():
                cell[:] = sheet.all("f", cell)
                cell.attrib.pop("t", None)
            yield number, row

    def _edited_rows(self) -> Iterator[Element]:
        for number, row in self._rows_of(self._sheet.name):
            given = self._given[self._label][number]
            new = {place: self._value(self._given[place][number]) for place in self._as_values.get(number, ())}
            if number in self._new_labels:
                new |= {place: self._new_cell(number, place) for place in self._given}
            if number == self._header:
                new.update(
                    enumerate((_styled_like(given, self._text(one)) for one in self._new_names), self._first_new)
                )
            elif number in self._sources:
                before = self._text(self._given_texts[number]) if self._given_texts else self._value(given)
                new.update(enumerate((before, self._text(self._sources[number])), self._first_new))
            if new or number in self._own_texts:
                cells = cells_in(row) | new
                for place, cell in cells.items():
                    if place in new or "r" not in cell.attrib:
                        cell.set("r", cell_name(number, place))
                for place, text in self._own_texts.get(number, {}).items():
                    cells[place][0] = self._sheet.new("f", {})
                    cells[place][0].text = text
                row[:] = [cells[place] for place in sorted(cells)]
                row.attrib.pop("spans", None)
            yield row

    def _new_cell(self, row: int, place: int) -> Element:
        name = self._new_labels[row]
        given = self._given[place][row]
        if name not in self._spellings[place]:
            return _styled_like(given, self._text(name) if place == self._label else self._sheet.new("c", {}))
        spelling = self._spellings[place][name]
        cell = self._value(self._given[place][self._data_rows[spelling.position]])
        if spelling.parts is not None:
            return _styled_like(given, self._like(cell, unescape(spelling.text)))
        if (formula := formula_in(given, self._sheet)) is not None and place not in self._as_values.get(row, ()):
            if cell.get("t") in ("s", "inlineStr"):  # which a formula's result cannot be
                cell = self._sheet.new("c", {"t": "str"}, self._sheet.new("v", {}))
                cell[0].text = spelling.text
            cell.insert(0, formula)
        return _styled_like(given, cell)

    def _value(self, cell: Element) -> Element:
        """A new cell with the result of any formula in its place. `cm` marks a formula that spills."""
        attributes = {key: value for key, value in cell.items() if key != "cm"}
        return self._sheet.new("c", attributes, *(cell if formula_in(cell, self._sheet) is None else cell[1:]))

    def _like(self, cell: Element, text: str) -> Element:
        """A new cell, which is a truth value or a whole number if that one is too."""
        kind = cell.get("t", "n")
        value = self._sheet.new("v", {})
        value.text = str(int(text.casefold() == "true")) if kind == "b" else text
        is_typed = kind in ("b", "n") and len(cell) and value.text.isdecimal()
        return self._sheet.new("c", {"t": kind}, value) if is_typed else self._text(text)

    def _text(self, text: str) -> Element:
        inner = self._sheet.new("t", {})
        inner.text = text
        return self._sheet.new("c", {"t": "inlineStr"}, self._sheet.new("is", {}, inner))

    def _parts_that_follow(self) -> Iterator[Part]:
        """Bring the sheet's ranges up to date, and give the other parts that change."""
        sheet = self._sheet
        for dimension in sheet.all("dimension"):
            if (area := Area.of(dimension)).rows:
                columns = range(area.columns.start, max(area.columns.stop, self._first_new + len(self._new_names)))
                dimension.set("ref", str(replace(area, columns=columns)))
        self._widen(sheet.all("autoFilter"))
        for name in linked(sheet.archive, sheet.name, "table").values():
            table = Part.whole(sheet.archive, name)
            if table.root.get("tableType", "worksheet") == "worksheet" and self._widen([table.root]):  # not a query's
                self._widen(table.all("autoFilter"))
                for names in table.all("tableColumns"):
                    last = max(int(column.get("id", 0)) for column in names)
                    for at, new_name in enumerate(self._new_names, last + 1):
                        names.append(table.new("tableColumn", {"id": str(at), "name": new_name}))
                    names.set("count", str(len(names)))
                yield table
        if self._new_labels:
            yield _computed_anew(Part.whole(sheet.archive, BOOK))
        for name in (TYPES, links_of(BOOK)) if self._drops_formulas else ():
            listing = Part.whole(sheet.archive, name)
            listing.root[:] = [one for one in listing.root if "calcChain" not in "".join(one.attrib.values())]
            yield listing

    def _widen(self, ranges: Iterable[Element]) -> bool:
        """Take the new columns into those that span the table, since sorting moves only what is in the range."""
        is_wider = False
        for element in ranges:
            area = Area.of(element)
            if area.rows.start == self._header and area.columns.stop == self._first_new:
                columns = range(area.columns.start, self._first_new + len(self._new_names))
                element.set("ref", str(replace(area, columns=columns)))
                is_wider = True
        return is_wider


def _computed_anew(book: Part) -> Part:
    """With the setting that has a spreadsheet run every formula when it opens the file."""
    if not book.all("calcPr"):
        last = max(at for at, one in enumerate(book.root) if one.tag.removeprefix(book.prefix) in _BEFORE_SETTINGS)
        book.root.insert(last + 1, book.new("calcPr", {}))
    book.all("calcPr")[0].set("fullCalcOnLoad", "1")
    return book


def _styled_like(given: Element, cell: Element) -> Element:
    """An empty cell's style says nothing of how a label is shown."""
    if len(given):
        cell.set("s", given.get("s", "0"))
    return cell
