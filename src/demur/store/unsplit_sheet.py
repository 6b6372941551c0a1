"""check.csv after an Excel that splits at semicolons: each whole line is in column A, and its answer beside it.

That Excel also takes no notice of the file's quotes. So a semicolon in a text spills into the next column, and a line
break into the next row. Such pieces are told from answers by the cells that were issued.
"""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from demur._core.cells.kinds import as_text
from demur._core.cells.spellings import fold
from demur.store.cell_likeness import number_readings
from demur.tables.csv_writing import csv_lines
from demur.tables.table_reader import Request
from demur.tables.text_file import MAX_LINE, TextFile

# From a line's cells by column, which need only say which row it is, to all that it was issued with; or to nothing.
Issued = Callable[[Mapping[str, str]], Mapping[str, str]]

_HEADER = "row,true_label,"
_LINE_START = re.compile(r"\d+,[^,]*,")
_ANSWER = "true_label"
_NOTE = "note beside the line"


@dataclass
class _Line:
    cells: dict[str, str]
    pieces: Counter[str]  # into which Excel breaks it, after the first
    typed: list[str] = field(default_factory=list)


def unsplit_text(path: Path, encoding: str | None, issued: Issued) -> pd.DataFrame | None:
    """The lines of a text file of this shape, or None if it has another."""
    with TextFile(path, Request(encoding=encoding)).open() as stream:
        text = stream.read().removeprefix("\ufeff").replace("\0", "")
    if not text.removeprefix('"').startswith(_HEADER):
        return None
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    header = text.partition("\n")[0]
    outside_quotes = re.sub(r',"(?:[^"]|"")*"', ",", header)
    separator = "\t" if "\t" in outside_quotes else ";"
    grid = list(csv.reader(io.StringIO(text), delimiter=separator))
    _, after_names, headings = outside_quotes.partition(separator)
    if (after_names and "," not in headings) or re.search(r'^"\d+,[^,"\n]*,.*""', text, re.MULTILINE):
        return _lines(grid, issued)

    # The header may end in no separator. Then it takes a line that is whole and unanswered, with something beside it.
    names = _split(grid[0][0])
    for first, *beside in filter(None, grid[1:]):
        if any(map(str.strip, beside)) and first.count('"') % 2 == 0 and _LINE_START.match(first):
            cells = dict(zip(names, _split(first), strict=False))
            if cells == issued(cells):
                return _lines(grid, issued)
    return None


def unsplit_workbook(path: Path, issued: Issued) -> pd.DataFrame | None:
    """The same, for one that was saved as a workbook."""
    try:
        with path.open("rb") as file:
            rows = CalamineWorkbook.from_filelike(file).get_sheet_by_index(0).to_python()
    except (CalamineError, zipfile.BadZipFile, RuntimeError):
        return None
    grid = [list(map(as_text, row)) for row in rows]
    return _lines(grid, issued) if grid and grid[0][0].startswith(_HEADER) else None


def _lines(grid: list[list[str]], issued: Issued) -> pd.DataFrame:
    names = list(dict.fromkeys(_split(grid[0][0])))
    lines: list[_Line] = []
    for first, *beside in filter(None, grid[1:]):
        is_spilled = bool(lines) and _take_piece(lines[-1], first)
        if not is_spilled and (_LINE_START.match(first) or not lines):
            lines.append(_line(first, names, issued))
        lines[-1].typed += [cell for cell in beside if cell.strip() and not _take_piece(lines[-1], cell)]
    for line in lines:
        if line.typed:
            line.cells[_ANSWER] = line.typed[0]
        if line.typed[1:]:
            line.cells[_NOTE] = "; ".join(line.typed[1:])
    columns = [*names, _NOTE] if any(_NOTE in line.cells for line in lines) else names
    rows = [[line.cells.get(name, "") for name in columns] for line in lines]
    return pd.DataFrame(rows, columns=list(dict.fromkeys(columns)), dtype=object)


def _line(first: str, names: list[str], issued: Issued) -> _Line:
    """A line from its start in column A. What spilled out of that is restored as it was issued."""
    found = _split(first)
    cells = dict(zip(names, found, strict=False))
    whole = issued(cells)
    if not whole:
        return _Line(cells, Counter())
    if first.count('"') % 2:  # it breaks off inside a cell
        cells = {**whole, **dict(zip(names, found[:-1], strict=False))}
    ((written,),) = csv_lines(pd.DataFrame([list(whole.values())], dtype=object))
    return _Line(cells, Counter(map(_gist, re.split(r"[;\r\n]", written)[1:])))


def _take_piece(line: _Line, cell: str) -> bool:
    """Whether the cell is a piece of the line that has not been seen yet."""
    gist = _gist(cell)
    if line.pieces[gist] < 1:
        return False
    line.pieces[gist] -= 1
    return True


def _gist(text: str) -> str:
    """Without what Excel or another encoding may change."""
    readings = number_readings(fold(text))
    if readings:
        return f"{readings[0][0]:.6g}"
    return re.sub(r"[^!-~]|['?]|\"(?!$)", "", text).lower() or text.strip()


def _split(line: str) -> list[str]:
    return next(csv.reader([line.replace("\n", " ").replace("\r", " ")]), [""])
