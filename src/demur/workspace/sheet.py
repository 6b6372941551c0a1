"""The files of rows to check, as they come back from a person and a spreadsheet.

A changed cell proves little, since spreadsheets rewrite cells and people correct them. Cells that have moved do: they
turn up in another line.

That Excel also takes no notice of the file's quotes. So a semicolon in a text spills into the next column, and a line
break into the next row. Such pieces are told from answers by the cells that were issued.
"""

import csv
import io
import re
import unicodedata
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xlsxwriter
from python_calamine import CalamineError, CalamineWorkbook

from demur._core.cells.column_names import find_columns
from demur._core.cells.kinds import as_text
from demur._core.cells.spellings import escape, fold, match_answers, match_labels, unescape
from demur._core.errors import InputError, Notice, listed
from demur._core.files import checksum
from demur.tables.csv_writing import csv_lines
from demur.tables.formats.protocols import Request
from demur.tables.formats.text import MAX_LINE, TextFile
from demur.tables.formats.workbook import Workbook
from demur.tables.reading import read_cells
from demur.tables.table import naming
from demur.workspace.cells import Cells
from demur.workspace.state import Audit, Source

_NUMBER = re.compile(r"[+-]?[\d.,' \u2019]*\d\.?(?:e[+-]?\d{1,3})?")
_LONGEST_NUMBER = 60  # characters; anything longer is taken for text
_KEPT_DIGITS = 1e-13  # a spreadsheet keeps 15 significant digits
_HALF_A_UNIT = 0.501  # of the last digit shown, and a little for binary fractions
_LEAST_OF_CUT_TEXT = 12  # letters that must be left of a text for it to be recognised by its start
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_IN_CELL = re.compile(rf"\b({'|'.join(_MONTHS)})[a-z]*")
_DATE = re.compile(r"(\d{1,4})[-/., ]+(\d{1,2})[-/., ]+(\d{1,4})(?:[ t,]+\d{1,2}:(\d\d).*)?")
_NONE = -1


class IssuedColumn:
    """The cells that a column had in the issued lines."""

    def __init__(self, cells: Sequence[str]) -> None:
        texts = [fold(cell) for cell in cells]
        self._known = set(texts)
        self._texts = np.array(texts, object)
        self._letters = np.array([_letters(cell) for cell in cells], object)
        self._numbers = np.array([next((value for value, _ in number_readings(text)), np.nan) for text in texts])
        self._days, self._minutes = np.array([_date(text) for text in texts]).T

    def text(self, row: int) -> str:
        return self._texts[row]

    def fits(self, cell: str, among: slice = slice(None)) -> np.ndarray:
        """Which of the issued cells this one may have been."""
        text = fold(cell)
        same = self._texts[among] == text
        readings = number_readings(text)
        for value, unit in readings:
            same |= np.abs(self._numbers[among] - value) <= max(_HALF_A_UNIT * unit, _KEPT_DIGITS * abs(value))
        if text in self._known or not text:
            return same
        day, minute = _date(text)
        if day != _NONE:
            minutes = self._minutes[among]
            return same | ((self._days[among] == day) & ((minutes == minute) | (minutes == _NONE) | (minute == _NONE)))
        if readings:
            return same
        letters = _letters(cell)
        if not letters:  # an encoding has turned every letter into a question mark
            return np.ones_like(same)
        if len(letters) < _LEAST_OF_CUT_TEXT:
            return self._letters[among] == letters
        return np.array([issued.startswith(letters) for issued in self._letters[among]], bool)


def number_readings(text: str) -> list[tuple[float, float]]:
    """What a folded text is as a number, with a decimal point or else a comma, and the unit of its last digit.

    >>> number_readings("1.25"), number_readings("1.250"), number_readings("a1")
    ([(1.25, 0.01)], [(1.25, 0.001), (1250.0, 1.0)], [])
    """
    scale = 0.01 if text.endswith("%") else 1.0
    text = text.strip("%$€£ ")
    if len(text) > _LONGEST_NUMBER or not _NUMBER.fullmatch(text):
        return []
    readings = []
    for mark, grouping in (".", ","), (",", "."):
        ungrouped = re.sub(rf"(?<=\d)[{grouping}' \u2019](?=\d{{3}}(?!\d))", "", text)
        if grouping not in ungrouped:
            with suppress(ArithmeticError):
                number = Decimal(ungrouped.replace(mark, "."))
                reading = (float(number) * scale, 10.0 ** int(number.as_tuple().exponent) * scale)
                if np.isfinite(reading[0]) and reading not in readings:
                    readings.append(reading)
    return readings


def _letters(cell: str) -> str:
    """Without punctuation, and for a Latin script without the letters that another encoding garbles."""
    letters = re.sub(r"\W", "", unicodedata.normalize("NFC", cell).lower())
    plain = letters.encode("ascii", "ignore").decode()
    return plain if 2 * len(plain) >= len(letters) else letters


def _date(text: str) -> tuple[int, int]:
    """A code for the day, month and year in any order, and the minute. The hour may be on a 12-hour clock."""
    if len(text) > _LONGEST_NUMBER:
        return _NONE, _NONE
    date = _DATE.fullmatch(_MONTH_IN_CELL.sub(lambda month: str(_MONTHS.index(month[1]) + 1), text))
    if date is None:
        return _NONE, _NONE
    parts = sorted(int(part) % 100 for part in date.groups()[:3])
    return int("".join(f"{part:02}" for part in parts)), int(date[4] or _NONE)


_MOST_COLUMNS = 50  # that are compared, the most varied first; bounds the time for a wide table
_LINES_SAMPLED = 200  # to tell whether a column can still be recognised
_LEAST_AGREEMENT = 0.5  # beyond chance, in at least one column, for a sheet to be this audit's at all
ENOUGH_MISFITS = 50  # the search stops here
# Changed answers are taken for corrections, unless these many fit a shift, or a sort, better.
_LEAST_SHIFTED = 3
_LONGEST_SHIFT = 10  # in lines
_LEAST_SORTED = 8
_LEAST_SORTED_SHARE = 0.2  # of the lines from the first change to the last


@dataclass(frozen=True, eq=False)
class _Column:
    issued: IssuedColumn
    found: np.ndarray  # the cell of each line
    differs: np.ndarray  # whether that cannot be the cell of the line's own row
    agreement: float | None  # with the issued cells beyond chance, up to 1; None if the lines were issued all alike
    is_recognised: bool  # most of its cells are ones that were issued, in whatever line


class LineCheck:
    """`found` has the cells of a sheet's lines, and `issued` those of the drawn rows, in the same columns.

    `own` gives each line's row in `issued`.
    """

    def __init__(self, found: np.ndarray, issued: np.ndarray, own: np.ndarray) -> None:
        variety = np.array([len(set(cells)) for cells in issued.T], int)
        chosen = [at for at in np.argsort(-variety, kind="stable")[:_MOST_COLUMNS] if variety[at] > 1]
        self._own = own
        self._is_blank = (found == "").all(axis=1) & (issued[own] != "").any(axis=1)
        self._columns = [_compare(found[:, at], issued[:, at], own) for at in chosen]

    @property
    def is_foreign(self) -> bool:
        """Whether no column vouches for the sheet. One will do, as a spreadsheet may have rewritten the others."""
        agreements = [column.agreement for column in self._columns if column.agreement is not None]
        return bool(agreements) and max(agreements) < _LEAST_AGREEMENT

    def misfits(self, filled: np.ndarray) -> list[int]:
        """The lines whose cells are not their row's, in order. `filled` says which lines have an answer."""
        columns = [column for column in self._columns if column.is_recognised]
        if not columns:
            return []
        differences = np.sum([column.differs for column in columns], axis=0)
        misfits: set[int] = set()
        lookalikes = {}  # lines that one changed cell makes into another row, and that row
        for line in np.flatnonzero((differences > 0) & ~self._is_blank).tolist():
            from_each_row = np.sum([~column.issued.fits(column.found[line]) for column in columns], axis=0)
            fits_another_better = from_each_row.min() < differences[line]
            if differences[line] > 1 and (fits_another_better or 2 * differences[line] > len(columns)):
                misfits.add(line)
            elif fits_another_better:
                lookalikes[line] = int(from_each_row.argmin())
            if len(misfits) >= ENOUGH_MISFITS:
                return sorted(misfits)
        if misfits or self._are_exchanged(lookalikes, columns):
            misfits.update(lookalikes)
        for column in columns:
            misfits.update(self._moved_in(column))
        if self._is_blank[-1] and not filled[-1]:  # what deleting cells and shifting the rest up leaves behind
            misfits.update([*lookalikes, len(filled) - 1])
        return sorted(misfits)

    def _are_exchanged(self, lookalikes: dict[int, int], columns: list[_Column]) -> bool:
        """Whether the lines gained what they lost. A sort keeps all cells, and a shift all but one line's."""

        def kind(row: int) -> tuple[str, ...]:
            return tuple(column.issued.text(row) for column in columns)

        gained = Counter(map(kind, lookalikes.values()))
        lost = Counter(kind(self._own[line]) for line in lookalikes)
        return len(lookalikes) > 1 and (gained - lost).total() <= 1

    def _moved_in(self, column: _Column) -> list[int]:
        """Lines with a cell that only one row had, and that the row has lost: the column was moved on its own."""
        changed = np.flatnonzero(column.differs & ~self._is_blank).tolist()
        losers = set(self._own[changed].tolist())
        moved = []
        for line in changed:
            rows = np.flatnonzero(column.issued.fits(column.found[line]))
            if len(rows) == 1 and rows[0] in losers:
                moved.append(line)
        return moved


def moved_answers(before: Sequence[str | None], now: Sequence[str | None]) -> list[int]:
    """The lines whose answers changed because their column alone was shifted or sorted. None is an empty cell.

    >>> moved_answers([*"abaabbab"], [*"aaabbab", None]), moved_answers([*"abaabbab"], [*"bbaaabaa"])
    ([1, 3, 5, 6], [])
    """
    changed = [line for line in range(len(now)) if before[line] and now[line] and before[line] != now[line]]
    if len(changed) < _LEAST_SHIFTED:
        return []
    span = range(changed[0], changed[-1] + 1)
    earlier = dict(enumerate(before))
    for shift in range(-_LONGEST_SHIFT, _LONGEST_SHIFT + 1):
        compared = [line for line in span if now[line] and earlier.get(line + shift)]
        explains_most = len(set(changed) & set(compared)) >= max(_LEAST_SHIFTED, len(changed) - abs(shift))
        if explains_most and all(now[line] == earlier[line + shift] for line in compared):
            return changed
    gained = Counter(now[line] for line in span) - Counter(before[line] for line in span)
    is_dense = len(changed) >= max(_LEAST_SORTED, _LEAST_SORTED_SHARE * len(span))
    return changed if is_dense and gained.total() <= 1 else []


def _compare(found: np.ndarray, issued: np.ndarray, own: np.ndarray) -> _Column:
    column = IssuedColumn(issued.tolist())
    differs = found != issued[own]
    for line in np.flatnonzero(differs):
        differs[line] = not column.fits(found[line], slice(own[line], own[line] + 1))[0]

    sample = np.arange(0, len(found), max(len(found) // _LINES_SAMPLED, 1))
    recognised = sum(1 for line in sample if not differs[line] or column.fits(found[line]).any())
    is_cleared = bool((found == "").all())
    shares = np.array(list(Counter(issued[own]).values())) / len(own)
    chance = float(np.sum(shares**2))
    can_vouch = len(shares) > 1 and not is_cleared
    return _Column(
        issued=column,
        found=found,
        differs=differs,
        agreement=(1 - differs.mean() - chance) / (1 - chance) if can_vouch else None,
        is_recognised=2 * recognised > len(sample) and not is_cleared,
    )


# Excel's limits. It counts a cell's length in UTF-16 units.
_MOST_ROWS = 1_048_576
_MOST_COLUMNS_IN_WORKBOOK = 16_384
_LONGEST_CELL = 32_767
NEVER_CUT = _LONGEST_CELL // 2  # characters, each of which takes two units at most

_ROOM_FOR_ESCAPES = 767  # left free in a cut cell, for the apostrophes that guard against formulas
_NARROWEST = 8  # a column's width, in characters
_WIDEST = 60  # longer text wraps
_MARGIN = 3  # beside the longest cell, which also leaves room for the arrow of the list
_CREATED = datetime(2000, 1, 1)  # fixed, so that the same sheet is the same file


def cut(cell: str) -> str:
    """The cell, or as much as Excel can hold and then an ellipsis."""
    if len(cell) <= NEVER_CUT:
        return cell
    units = cell.encode("utf-16-le", "replace")
    if len(units) <= 2 * _LONGEST_CELL:
        return cell
    return units[: 2 * (_LONGEST_CELL - _ROOM_FOR_ESCAPES)].decode("utf-16-le", "ignore") + "\u2026"


def write_workbook(lines: pd.DataFrame, path: Path, *, answer_column: str, choices: Sequence[str]) -> None:
    """The lines under a frozen header, with a list of the `choices` in each cell of the answer column."""
    lines = lines.iloc[: _MOST_ROWS - 1, :_MOST_COLUMNS_IN_WORKBOOK]
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        book.set_properties({"created": _CREATED})
        text = {"num_format": "@", "valign": "top", "align": "left"}
        plain = book.add_format(text)
        wrapped = book.add_format(text | {"text_wrap": True})
        heading = book.add_format(text | {"bold": True, "bottom": 1})
        to_fill = book.add_format(text | {"bg_color": "#FFF8DC", "border": 1, "border_color": "#D9D9D9"})

        sheet = book.add_worksheet("check")
        for column, (name, cells) in enumerate(zip(lines.columns, lines.to_numpy(object).T, strict=True)):
            texts = [_as_text_cell(unescape(str(cell))) for cell in cells]
            longest = max(map(len, [name, *texts, *(choices if name == answer_column else ())]))
            style = wrapped if longest > _WIDEST else plain
            sheet.set_column(column, column, min(max(longest + _MARGIN, _NARROWEST), _WIDEST), plain)
            sheet.write_string(0, column, _as_text_cell(name), heading)
            for row, cell in enumerate(texts, 1):
                if cell:
                    sheet.write_string(row, column, cell, to_fill if name == answer_column else style)
                elif name == answer_column:
                    sheet.write_blank(row, column, None, to_fill)
        sheet.freeze_panes(1, 0)
        sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576", "two_digit_text_year": "A1:XFD1048576"})

        # A list that is spelled out in the rule can hold no comma, and only 255 characters. A range has no such limits.
        listing = book.add_worksheet("classes")
        for row, choice in enumerate(choices):
            listing.write_string(row, 0, _as_text_cell(choice), plain)
        listing.hide()
        answers = list(lines.columns).index(answer_column)
        rule = {
            "validate": "list",
            "source": f"=classes!$A$1:$A${len(choices)}",
            "error_type": "warning",
            "error_message": "This is not in the list. Choose a class, or ? if you cannot tell.",
        }
        sheet.data_validation(1, answers, len(lines), answers, rule)
    path.write_bytes(file.getvalue())


def _as_text_cell(text: str) -> str:
    text = cut(text).encode(errors="replace").decode()
    # XlsxWriter takes a string between these tags for ready-made XML.
    return f"{text} " if text.startswith("<r>") and text.endswith("</r>") else text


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


CHECK = "check.csv"
WORKBOOK = "check.xlsx"
ANSWER = "true_label"
NO_ROW = -1
FIRST_LINE = 2  # as a spreadsheet counts, below the header

_SUFFIXES = (".csv", ".xlsx", ".xls", ".ods")
_ROW_NUMBER = re.compile(r"[0-9]{1,18}")
_GROUPING = re.compile(r"(?<=\d)[., '\u2019](?=\d{3}\b)")  # which a spreadsheet may put between digits
_START_BYTES = 64  # enough to tell a workbook, or a file with nothing in it
_ELSEWHERE = "If the file is from another audit, verify it in that audit's folder."


@dataclass(frozen=True, eq=False, kw_only=True)
class Sheet:
    """A check file as found."""

    path: Path
    checksum: str
    saved: datetime
    is_as_issued: bool  # nobody has saved it since demur wrote it
    lines: pd.DataFrame  # of strings
    positions: np.ndarray  # of each line's row in the table, or NO_ROW
    answer_is_text: np.ndarray | None  # for each line, if the file's cells have types

    @property
    def filled(self) -> np.ndarray:
        return _filled(self.lines)


def check_files(folder: Path) -> list[Path]:
    """The issued sheets, and what a spreadsheet may have saved them as. An empty file is none."""
    paths = ((folder / CHECK).with_suffix(suffix) for suffix in _SUFFIXES)
    return [path for path in paths if path.is_file() and not _is_empty(path)]


def saved_at(path: Path) -> datetime:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)


def count_answers(path: Path) -> int:
    lines, _ = _read_lines(path, Request(wanted=[ANSWER], remarks=True), issued=lambda _: {})
    return int(_filled(lines).sum())


def issue(source: Source, cells: Cells, positions: np.ndarray) -> pd.DataFrame:
    """The lines for these rows, with nothing of demur's opinion."""
    places = source.places(positions).astype(str).astype(object)
    places.insert(1, ANSWER, "")
    own_cells = cells.frame(positions, source.columns).to_numpy(object, copy=True)
    is_long = np.frompyfunc(len, 1, 1)(own_cells) > NEVER_CUT
    own_cells[is_long] = [cut(cell) for cell in own_cells[is_long]]
    return pd.DataFrame(np.hstack([places, own_cells]), columns=[*places, *source.columns], dtype=object)


def read_sheets(folder: Path, audit: Audit, cells: Cells, *, encoding: str | None, sheet: str | None) -> list[Sheet]:
    """Every check file in the folder."""
    sheets = []
    for path in check_files(folder):
        issued_as = audit.checksums.get(path.name)
        sheets.append(read_sheet(path, audit.source, cells, issued_as=issued_as, encoding=encoding, sheet=sheet))
    return sheets


def read_sheet(
    path: Path, source: Source, cells: Cells, *, issued_as: str | None, encoding: str | None, sheet: str | None
) -> Sheet:
    """`issued_as` is the file's checksum when demur last wrote it, if that is known."""

    def issued(line: Mapping[str, str]) -> Mapping[str, str]:
        position = _positions([line.get("row", "")], [line.get("file", "")], source)
        return {} if position[0] == NO_ROW else issue(source, cells, position).iloc[0].to_dict()

    saved = saved_at(path)
    found_checksum = checksum(path)
    is_as_issued = found_checksum == issued_as
    request = Request(
        wanted=[*source.keys, ANSWER],
        encoding=None if is_as_issued else encoding,
        sheet=None if is_as_issued else sheet,
        remarks=True,
    )
    lines, answer_is_text = _read_lines(path, request, issued=issued)
    if checksum(path) != found_checksum:
        raise InputError(f"{path} was saved while demur was reading it. Run the command again.")
    return Sheet(
        path=path,
        checksum=found_checksum,
        saved=saved,
        is_as_issued=is_as_issued,
        lines=lines,
        positions=_positions(lines["row"], lines.get("file", ()), source),
        answer_is_text=answer_is_text,
    )


def of_this_audit(sheets: list[Sheet], audit: Audit, cells: Cells) -> list[Sheet]:
    """The sheets whose lines are the audit's, the one with most answers first. Any other with answers is refused."""
    fitting = []
    for sheet in sheets:
        objection = "" if sheet.is_as_issued else _objection(sheet, audit, cells)
        if not objection:
            fitting.append(sheet)
        elif sheet.filled.any():
            raise InputError(f"{sheet.path} {objection}")
    return sorted(fitting, key=lambda sheet: -sheet.filled.sum())


def _is_empty(path: Path) -> bool:
    return path.stat().st_size < _START_BYTES and not path.read_bytes().decode("utf-8-sig", "replace").strip()


def _read_lines(path: Path, request: Request, *, issued: Issued) -> tuple[pd.DataFrame, np.ndarray | None]:
    """The lines as strings, and for a workbook whether each answer is a text cell."""
    with naming(str(path)):
        with path.open("rb") as file:
            is_workbook = Workbook.recognises(path, file.read(_START_BYTES))
        unsplit = None if is_workbook else unsplit_text(path, request.encoding, issued)
        if unsplit is None:
            try:
                return _read_columns(path, request, is_workbook=is_workbook)
            except InputError:
                unsplit = unsplit_workbook(path, issued) if is_workbook else None
                if unsplit is None:
                    raise
        find_columns(request.wanted, list(unsplit))
        return unsplit, None


def _read_columns(path: Path, request: Request, *, is_workbook: bool) -> tuple[pd.DataFrame, np.ndarray | None]:
    cells = read_cells(path, request)
    lines = pd.DataFrame(np.frompyfunc(as_text, 1, 1)(cells.to_numpy(object)), columns=cells.columns, dtype=object)
    return lines, np.array([isinstance(cell, str) for cell in cells[ANSWER]], bool) if is_workbook else None


def _filled(lines: pd.DataFrame) -> np.ndarray:
    return np.array([bool(fold(cell)) for cell in lines[ANSWER]], bool)


def _positions(rows: Iterable[str], files: Iterable[str], source: Source) -> np.ndarray:
    numbers = [_GROUPING.sub("", fold(row)) for row in rows]
    counts = source.file_rows
    starts = dict(zip(counts, np.cumsum([0, *counts.values()]).tolist(), strict=False))
    names = match_labels(files, counts)[0].tolist() if "file" in source.keys else [*counts] * len(numbers)
    positions = np.full(len(numbers), NO_ROW)
    for line, (number, name) in enumerate(zip(numbers, names, strict=True)):
        if name is not None and _ROW_NUMBER.fullmatch(number) and 1 <= int(number) <= counts[name]:
            positions[line] = starts[name] + int(number) - 1
    return positions


def _objection(sheet: Sheet, audit: Audit, cells: Cells) -> str:
    """Why the sheet cannot be taken as this audit's, if it cannot."""
    source = audit.source
    strays = sheet.filled & ~_are_answerable(sheet.positions, audit)
    if strays.any():
        rows = sheet.lines.loc[strays, source.keys].agg(" of ".join, axis=1)
        return (
            f"has answers for rows that this audit did not draw and cannot find: {listed(rows)}. Correct their "
            f"numbers, or move those lines to another file. {_ELSEWHERE}"
        )
    foreign = (
        f"does not hold the cells that this audit issued for its row numbers. {_ELSEWHERE} If only some of its "
        "columns were sorted, undo that."
    )
    misfits = misfit_lines(sheet, audit.sheet_rows, source, cells)
    if misfits is None:
        return foreign
    if not len(misfits):
        return ""
    return (
        f"{misfit_objection(sheet, misfits, source)} Or delete the whole lines from the first of these to the last "
        f"({misfits[-1] + FIRST_LINE}), and `demur verify --more 1` issues them again."
    )


def misfit_lines(sheet: Sheet, issued_rows: np.ndarray, source: Source, cells: Cells) -> np.ndarray | None:
    """The lines that hold another row's cells, or None if the whole sheet is of other rows."""
    shared = [name for name in source.columns if name in sheet.lines]
    # A line that a person added is checked too, unless it has only a row's number and an answer.
    has_cells = (sheet.lines[shared] != "").any(axis=1).to_numpy()
    known = pd.unique(np.concatenate([issued_rows, sheet.positions[sheet.filled & has_cells]]))
    held = known[~np.isin(known, cells.lacking(known))]
    own = pd.Index(held).get_indexer(sheet.positions)
    lines = np.flatnonzero(own >= 0)
    if not len(lines):
        return None
    issued = issue(source, cells, held)[shared].to_numpy(object)
    check = LineCheck(sheet.lines[shared].to_numpy(object)[lines], issued, own[lines])
    return None if check.is_foreign else lines[check.misfits(sheet.filled[lines])]


def _are_answerable(positions: np.ndarray, audit: Audit) -> np.ndarray:
    """Any row of a table in memory can be answered. Of one on Dask, only those that the review has at hand."""
    if audit.is_partitioned:
        return np.isin(positions, [*audit.sheet_rows, *(ask.position for ask in audit.asks)])
    return positions != NO_ROW


def misfit_objection(sheet: Sheet, misfits: np.ndarray, source: Source) -> str:
    count = f"{len(misfits):,} or more" if len(misfits) >= ENOUGH_MISFITS else f"{len(misfits):,}"
    numbers = listed((misfits + FIRST_LINE).tolist())
    return (
        f"does not hold its rows' own cells in {count} of its lines: {numbers}. The first has row "
        f"{source.where(sheet.positions[misfits[0]])}. Cells were shifted, or only some columns were sorted, so "
        "answers would go to the wrong rows. Undo that."
    )


_TRUE = ("verdadero", "vero", "waar", "prawda", "verdadeiro", "sant", "sand", "sann", "tosi", "pravda", "igaz")
_FALSE = ("falso", "onwaar", "fałsz", "falskt", "falsk", "usann", "epätosi", "nepravda", "hamis")
_IN_ENGLISH = dict.fromkeys((*_TRUE, "истина", "doğru"), "true") | dict.fromkeys((*_FALSE, "ложь", "yanliş"), "false")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec|march|april|june|july)"
_DATE_OR_TIME = re.compile(rf"\d{{1,4}}(?:[-/:]\d{{1,4}}){{1,2}}|{_MONTH}[- ]?\d{{1,4}}|\d{{1,2}}[- ]?{_MONTH}")
_LONG_CODE = re.compile(r"\d{12,}|\d+e\d+")  # saved in scientific notation, with six digits or fewer
_SPARE_ZEROS = re.compile(r"[+-]?(?:0\d+|\d+\.\d*0)")  # which a spreadsheet drops from a number
_MOST_MARKS = 20  # bounds the spellings that are tried for a cell
_SURE_DIGITS = 14  # a spreadsheet keeps 15, and may round the last


class Typed(NamedTuple):
    """`marks` counts the ! after an answer, which keep it text and say that it is meant."""

    answer: str | None
    marks: int


def read_answers(cells: Iterable[str], classes: Sequence[str]) -> list[Typed]:
    """The answer is None for a cell that is empty or names no class."""
    cells = list(cells)
    spellings = {cell: _spellings(cell) for cell in set(cells)}
    tried = list({text for texts in spellings.values() for text, _ in texts})
    meaning = dict(zip(tried, match_answers(tried, classes)[0], strict=True))
    fits = {
        cell: [Typed(meaning[text], marks) for text, marks in texts if meaning[text] is not None]
        for cell, texts in spellings.items()
    }
    return [next(iter(fits[cell]), Typed(None, 0)) for cell in cells]


def _spellings(cell: str) -> list[tuple[str, int]]:
    """What the cell may stand for, the most literal first, and the marks that were taken off. A class may end in !."""
    text = cell.strip()
    ending = min(len(text) - len(text.rstrip("!")), _MOST_MARKS)
    spellings = [(text[: len(text) - marks], marks) for marks in range(ending + 1)]
    if text.startswith("'"):  # the spreadsheets' own sign for text
        spellings += [(spelling[1:], marks + 1) for spelling, marks in spellings]
    return [*spellings, (_IN_ENGLISH.get(fold(text), ""), 0)]


def twins(classes: Sequence[str]) -> dict[str, set[str]]:
    """For each class that a spreadsheet takes for the same number or date as others, those others.

    >>> twins(["1.1", "1.2", "1.10"])
    {'1.1': {'1.10'}, '1.10': {'1.1'}}
    """
    by_value = defaultdict(list)
    for name in classes:
        for value in _values(fold(name)):
            by_value[value].append(name)
    found: dict[str, set[str]] = {}
    for names in by_value.values():
        for name in names if len(names) > 1 else ():
            found.setdefault(name, set()).update(set(names) - {name})
    return found


def exposed(classes: Sequence[str]) -> list[str]:
    """The classes that cannot be recognised once a spreadsheet has read them from a CSV file."""
    merged = twins(classes)

    def is_lost(text: str) -> bool:
        is_formula = escape(text) != text and len(text) > 1 and not number_readings(text)
        return bool(is_formula or _DATE_OR_TIME.fullmatch(text) or _LONG_CODE.fullmatch(text))

    return [name for name in classes if name in merged or is_lost(fold(name))]


def exposure_notices(classes: Sequence[str]) -> tuple[Notice, ...]:
    names = exposed(classes)
    if not names:
        return ()
    message = (
        f"A spreadsheet takes classes such as {listed(names, 4)} for numbers, dates or formulas, and rewrites them in "
        "check.csv. Fill in check.xlsx, whose cells stay text."
    )
    return (Notice("classes_rewritten", message),)


def doubtful(
    *,
    cells: np.ndarray,
    answers: Sequence[Typed],
    is_text: np.ndarray | None,
    labels: Sequence[tuple[str, str]],
    classes: Sequence[str],
) -> np.ndarray:
    """Which of a sheet's answers may have been typed as another class.

    `is_text` is the type of each cell, where the file has types. `labels` has each line's given label as it was issued
    and as it was found, or nothing if the sheet lacks that column.
    """
    others = twins(classes)
    at_risk = np.array([one.answer in others and not one.marks for one in answers], bool)
    if not at_risk.any():
        return at_risk
    given = match_labels([unescape(issued) for issued, _ in labels], classes)[0].tolist()
    rewritten = {
        fold(found)
        for name, (issued, found) in zip(given, labels, strict=True)
        if name in others and fold(found) != fold(issued) and _values(fold(found)) & _values(fold(issued))
    }
    has_its_zeros = np.array(
        [bool(_SPARE_ZEROS.fullmatch(text)) and text not in rewritten for text in map(fold, cells)]
    )
    at_risk &= ~has_its_zeros
    if rewritten:
        return at_risk
    if is_text is not None:
        return at_risk & ~is_text

    # A CSV file must show that its cells stayed text: by twins that are still apart among the answers, or among the
    # given labels with no row answered as its label's twin.
    answered = {one.answer for one in answers if not one.marks}
    crossed = any(one.answer in others.get(name, ()) for name, one in zip(given, answers, strict=False))
    apart = answered if crossed else answered | set(given)
    return at_risk & np.array([not others.get(one.answer or "", set()) <= apart for one in answers], bool)


def _values(text: str) -> set[object]:
    """What a spreadsheet may make of a folded text, in one country or another."""
    if _DATE_OR_TIME.fullmatch(text):
        parts = [part.lstrip("0") if part.isdigit() else part[:3] for part in re.findall(r"\d+|[a-z]+", text)]
        return {(":" in text, *parts)}
    if text.isdecimal() and len(text.lstrip("0")) > _SURE_DIGITS:
        return {(text.lstrip("0")[:_SURE_DIGITS], len(text.lstrip("0")))}
    accounting = re.sub(r"^\((.*)\)$", r"-\1", text)
    return {f"{value:.{_SURE_DIGITS}g}" for value, _ in number_readings(accounting)}
