"""A sheet of rows to check: what it shows, and how it is read when it comes back from a person and a spreadsheet.

A sheet is blind. It shows nothing that tells the given label, or another's opinion of it. Each line ends in a key,
which ties it to its audit and its row, and says in which edition of the sheets it was written and which look it is.
"""

import base64
import hashlib
import io
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import xlsxwriter

from demur._core.cells.kinds import as_text
from demur._core.cells.spellings import escape, fold, match_labels, unescape
from demur._core.errors import InputError, listed
from demur._core.files import checksum
from demur._core.pictures import UnusablePictureError, thumbnail
from demur.tables.csv_writing import write_csv
from demur.tables.formats.base import Request
from demur.tables.formats.workbook_xml import MAX_CHARACTERS, MAX_COLUMNS, MAX_ROWS
from demur.tables.reading import naming, read_cells
from demur.workspace.cells import Cells
from demur.workspace.log import Line, Sheet
from demur.workspace.state import ANSWER, KEY, Source
from demur.workspace.vocabulary import TagVocabulary, Vocabulary

FIRST_LINE = 2  # as a spreadsheet counts, below the header

_NO_ROW = -1
_KEY = re.compile(r"k(?P<edition>\d{1,9})(?:\.(?P<look>\d{1,4}))?-(?P<signature>[0-9a-f]+)")
_KEY_DIGITS = 8
_ROW_NUMBER = re.compile(r"[0-9]{1,18}")
_GROUPING = re.compile(r"(?<=\d)[., '\u2019](?=\d{3}\b)")  # which a spreadsheet may put between digits
_GOLDEN_SECTION = 0.618  # its multiples spread neighbouring rows evenly over the table
_COLUMNS_TRIED = 50  # for one that identifies the rows; bounds the time for a wide table
_DIGITS_COMPARED = 4  # a spreadsheet may round a number
_LETTERS_COMPARED = 200
_UNSPLIT = "If a spreadsheet showed each line in one cell, split the lines at the commas, or use a workbook."

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec|march|april|june|july)"
_DATE_OR_TIME = re.compile(rf"\d{{1,4}}(?:[-/:]\d{{1,4}}){{1,2}}|{_MONTH}[- ]?\d{{1,4}}|\d{{1,2}}[- ]?{_MONTH}")
_NUMBER = re.compile(r"([+-]?|\()(\d+(?:[.,]\d*)?(?:e[+-]?\d+)?|[.,]\d+)(%?)\)?")
_LONG_CODE = re.compile(r"\d{12,}|\d+e\d+")  # saved in scientific notation, with six digits or fewer
_SURE_DIGITS = 14  # a spreadsheet keeps 15, and may round the last

_ROOM_FOR_ESCAPES = 767  # left free in a cut cell, for the apostrophes that guard against formulas
_MOST_NUMBERS = 500  # columns of them in a workbook. Nobody reads so many, and they are slow to write.
_NARROWEST = 8  # a column's width, in characters
_WIDEST = 60  # longer text wraps
_MARGIN = 3  # beside the longest cell, which also leaves room for the arrow of the list
_PICTURE_SIDE = 160  # pixels
_FOR_TAGS = {"show_error": False, "input_message": "Choose a tag, or type several, as in a|b. Type none for no tags."}
_CREATED = datetime(2000, 1, 1)  # fixed, so that the same sheet is the same file


@dataclass(frozen=True, eq=False, kw_only=True)
class SheetForm:
    """The form that the sheets of one table share. Without an `identity`, their lines have no keys."""

    source: Source
    cells: Cells
    classes: Sequence[str]
    identity: str | None = None

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return (TagVocabulary if self.source.tag_columns else Vocabulary)(self.classes)

    def write(self, path: Path, lines: Sequence[Line], notes: Mapping[str, Mapping[tuple[int, int], str]]) -> None:
        """As CSV or as a workbook, by the suffix. `notes` are a person's own columns, by position and look."""
        positions = np.array([line.position for line in lines], int)
        front = self._places(positions).astype(str)
        front.insert(1, ANSWER, [(line.answer or "") + "!" * line.is_marked for line in lines])
        back = {name: [own.get((line.position, line.look), "") for line in lines] for name, own in notes.items()}
        if self.identity is not None:
            back[KEY] = [f"k{line.edition}{look_mark(line.look)}-{self._signature(line.position)}" for line in lines]
        shown = self._shown(positions)
        # From one array, since a wide frame is slow to build up.
        cells = np.column_stack([front, np.frompyfunc(_cut, 1, 1)(shown.to_numpy()), *back.values()])
        table = pd.DataFrame(cells, columns=[*front, *shown, *back], dtype=object)
        if path.suffix.lower() == ".csv":
            write_csv(table, path)
            return
        numbers = [name for name, use in self.source.uses_by_column.items() if use == "number"]
        table = table.drop(columns=numbers[_MOST_NUMBERS:], errors="ignore")
        pictures = self.source.pictures(self.cells.frame(positions), positions)
        write_workbook(table, path, vocabulary=self.vocabulary, pictures=list(pictures.values()))

    def read(self, path: Path, *, encoding: str | None = None, sheet: str | None = None) -> Sheet:
        """Refuses a sheet whose answers might go to other rows, or be other answers, than were meant."""
        with naming(str(path)):
            before = checksum(path)
        cells = sheet_cells(path, encoding=encoding, sheet=sheet)
        if checksum(path) != before:
            raise InputError(f"{path} was saved while demur was reading it. Run the command again.")
        texts = pd.DataFrame(np.frompyfunc(as_text, 1, 1)(cells.to_numpy()), columns=cells.columns, dtype=object)
        texts = texts.rename(columns=lambda name: fold(name) if fold(name) in self.source.files.keys else name)
        positions = self._positions(texts)
        editions, looks = self._editions(texts, positions)
        is_filled = (texts[ANSWER].map(fold) != "").to_numpy()
        with naming(str(path)):
            if is_filled.any():
                self._check_lines(texts, positions, editions, is_filled)
            is_text = [isinstance(cell, str) and path.suffix.lower() != ".csv" for cell in cells[ANSWER]]
            answers = self._answers(texts[ANSWER].tolist(), is_text, positions)
        own = np.flatnonzero((positions != _NO_ROW) & (editions >= 0)).tolist()
        added = texts.columns.difference([*self.source.files.keys, ANSWER, KEY, *self.source.columns], sort=False)
        return Sheet(
            name=path.name,
            checksum=before,
            lines=[Line(int(positions[at]), int(editions[at]), *answers[at], int(looks[at])) for at in own],
            notes=[
                (name, int(positions[at]), int(looks[at]), texts[name][at])
                for name in added
                for at in own
                if texts[name][at]
            ],
        )

    def _shown(self, positions: np.ndarray) -> pd.DataFrame:
        """The columns that a checker may see. A picture's path is among them unless it names a class."""
        cells = self.cells.frame(positions)
        hidden = self.source.telling_columns
        for name in self.source.picture_folders:
            if name not in self.source.hidden and not all(
                any(fold(label) in path for label in self.classes) for path in map(fold, cells[name]) if path
            ):
                hidden.remove(name)
        return cells.set_axis(self.source.columns, axis=1).loc[:, ~cells.columns.isin(hidden)]

    def _signature(self, position: int) -> str:
        return row_signature(str(self.identity), position)[:_KEY_DIGITS]

    @cached_property
    def _stride(self) -> int | None:
        """Where a row's file would tell its label, the rows of all files are numbered together, in steps of this."""
        if not self.source.has_telling_files(self.classes):
            return None
        rows = self.source.rows
        return next(stride for stride in range(round(_GOLDEN_SECTION * rows), rows) if math.gcd(stride, rows) == 1)

    def _places(self, positions: np.ndarray) -> pd.DataFrame:
        if self._stride is None:
            return self.source.files.places(positions)
        return pd.DataFrame(
            {"row": [position * self._stride % self.source.rows + 1 for position in positions.tolist()]}
        )

    def _positions(self, texts: pd.DataFrame) -> np.ndarray:
        """The row that each line names, or _NO_ROW."""
        cells = [_GROUPING.sub("", fold(cell)) for cell in texts["row"]]
        numbers = np.array([int(cell) - 1 if _ROW_NUMBER.fullmatch(cell) else _NO_ROW for cell in cells], int)
        counts = self.source.file_rows
        if len(counts) > 1 and "file" in texts:
            files = pd.Index(counts).get_indexer(match_labels(texts["file"], counts)[0])
            sizes = np.array([*counts.values(), 0])  # an unknown file has the last
            return np.where(
                (numbers >= 0) & (numbers < sizes[files]), (sizes.cumsum() - sizes)[files] + numbers, _NO_ROW
            )
        rows = self.source.rows
        is_row = (numbers >= 0) & (numbers < rows)
        if self._stride is None:
            return np.where(is_row & (len(counts) == 1), numbers, _NO_ROW)
        back = pow(self._stride, -1, rows)
        return np.where(is_row, [number * back % rows for number in numbers.tolist()], _NO_ROW).astype(int)

    def _editions(self, texts: pd.DataFrame, positions: np.ndarray) -> np.ndarray:
        """Each line's edition, which is 0 if it has no key and -1 if the key is not that of its row, and its look."""
        editions = np.zeros((2, len(texts)), int)
        if self.identity is not None and KEY in texts:
            for at, key in enumerate(map(fold, texts[KEY])):
                if found := _KEY.fullmatch(key):
                    is_own = found["signature"] == self._signature(int(positions[at]))
                    editions[:, at] = int(found["edition"]) if is_own else -1, int(found["look"] or 0)
        return editions

    def _check_lines(
        self, texts: pd.DataFrame, positions: np.ndarray, editions: np.ndarray, is_filled: np.ndarray
    ) -> None:
        strays = is_filled & (positions == _NO_ROW)
        if strays.any():
            raise InputError(
                f"It has answers for rows that demur cannot find: {listed(texts['row'][strays])}. Correct their "
                "numbers, and any file's name, or move those lines to another file."
            )
        is_misfit = ((editions < 0) & (positions != _NO_ROW)) | self._moved(texts, positions, editions)
        if is_misfit.any():
            raise InputError(
                f"It does not hold its rows' own cells in {is_misfit.sum():,} of its lines: "
                f"{listed((np.flatnonzero(is_misfit) + FIRST_LINE).tolist())}. If cells were shifted, or only some "
                "columns were sorted, undo that, or delete those whole lines. If the sheet is from another audit or "
                "table, hand it in there."
            )

    def _moved(self, texts: pd.DataFrame, positions: np.ndarray, editions: np.ndarray) -> np.ndarray:
        """The lines whose identifying cell is that of another line's row.

        It is in the most varied column that can still be recognised. If none can, only its key vouches for a line.
        """
        issued = self.cells.frame(np.maximum(positions, 0)).set_axis(self.source.columns, axis=1)
        shared = issued.columns.intersection(texts.columns)
        has_cells = (texts[shared] != "").any(axis=1).to_numpy()
        lines = np.flatnonzero(has_cells & (positions != _NO_ROW) & ~np.isin(positions, self.cells.lacking(positions)))
        own, found = issued[shared].to_numpy()[lines].T, texts[shared].to_numpy()[lines].T
        variety = np.array([len(set(cells)) for cells in own], int)
        is_moved = np.zeros(len(texts), bool)
        length = np.array([sum(map(len, cells)) for cells in own], int)  # a checker reads the longest
        for column in np.lexsort((-length, -variety))[:_COLUMNS_TRIED]:
            own_gists, gists = (pd.Series(map(_gist, cells[column]), dtype=object) for cells in (own, found))
            is_known = gists.isin(own_gists)
            if 2 * is_known.sum() > len(lines):
                # A line without a key was added by hand, so its cell is no correction.
                is_moved[lines] = (gists != own_gists) & (is_known | ((editions[lines] == 0) & editions.any()))
                return is_moved
        is_moved[lines] = editions[lines] == 0
        return is_moved

    def _answers(self, cells: list[str], is_text: list[bool], positions: np.ndarray) -> list[tuple[str | None, bool]]:
        """Each line's answer, and whether it is marked. `is_text` says which cells a workbook holds as text."""
        answers = read_answers(cells, self.vocabulary)
        unknown = [at for at, (answer, _) in enumerate(answers) if answer is None and fold(cells[at])]
        if unknown:
            where = f"The {ANSWER} of row {self.where(positions[unknown[0]])}"
            more = f" {len(unknown) - 1:,} more answers are unknown." if unknown[1:] else ""
            if self.identity is not None:
                more += f" If it is a {self.vocabulary.noun} that no row has, run `demur verify` with --add-class."
            raise InputError(
                f"{self.vocabulary.refusal(where, cells[unknown[0]])}{more} If a spreadsheet rewrote it, "
                "type it again with ! after it, which keeps it text."
            )
        # Twins that are still apart in the sheet show that no spreadsheet has read them as numbers.
        plain = {answer for (answer, is_marked), text in zip(answers, is_text, strict=True) if not is_marked | text}
        in_doubt = sorted(name for name, others in twins(self.classes).items() if name in plain and others - plain)
        if in_doubt:
            raise InputError(
                f"A spreadsheet may have made {listed(in_doubt)} out of another class, since it saves them alike. "
                "Type those answers again with ! after each, which keeps it text, or give them in the workbook."
            )
        return answers

    def where(self, position: int) -> str:
        """A row as the sheets name it."""
        return " of ".join(map(str, self._places(np.array([position])).iloc[0]))


def look_mark(look: int) -> str:
    """What a key says of a further look."""
    return f".{look}" if look else ""


def row_signature(identity: str, position: int) -> str:
    """Hexadecimal digits that no other row has, of this audit or another."""
    return hashlib.sha256(f"{identity} {position}".encode()).hexdigest()


def sheet_cells(path: Path, *, encoding: str | None = None, sheet: str | None = None) -> pd.DataFrame:
    """The lines of a sheet as its file has them. A file with nothing in it has none."""
    with naming(str(path)):
        if not path.read_bytes().decode("utf-8-sig", "replace").strip():
            return pd.DataFrame(columns=["row", ANSWER], dtype=object)
        try:
            cells = read_cells(path, Request(wanted=["row", ANSWER], encoding=encoding, sheet=sheet, remarks=True))
        except InputError as error:
            raise InputError(f"{error} {_UNSPLIT}") from error
        # What is typed beside a line that was not split ends up in its last cell.
        if any(re.match(rf"(?:{KEY}|{_KEY.pattern})[;\t]", as_text(cell)) for cell in [*cells, *cells.iloc[:, -1]]):
            raise InputError(f"Its lines have cells beside them, and not in them. {_UNSPLIT}")
    return cells


def read_answers(cells: Iterable[str], vocabulary: Vocabulary) -> list[tuple[str | None, bool]]:
    """The answer in each cell, or None, and whether ! or the spreadsheets' own apostrophe marks it as text.

    >>> read_answers(["YES", "1.10!", "'1.1", "no!", "yes!", ""], Vocabulary(["1.1", "1.10", "no!", "yes"]))
    [('yes', False), ('1.10', True), ('1.1', True), ('no!', False), ('yes', True), (None, False)]
    """
    cells = [cell.strip() for cell in cells]
    literal, once, fully = (
        vocabulary.match(spellings)[0].tolist()
        for spellings in (
            cells,
            [cell.removesuffix("!") for cell in cells],  # a class may end in ! too
            [cell.removeprefix("'").rstrip("!") for cell in cells],
        )
    )
    return [  # a loose match overlooks punctuation, and so would swallow the mark
        (plain, False) if plain and cell.count("!") <= plain.count("!") else (marked or bare, bool(marked or bare))
        for cell, plain, marked, bare in zip(cells, literal, once, fully, strict=True)
    ]


def twins(classes: Sequence[str]) -> dict[str, set[str]]:
    """For each class that a spreadsheet takes for the same number or date as others, those others.

    >>> twins(["1.1", "1.2", "1.10"])
    {'1.1': {'1.10'}, '1.10': {'1.1'}}
    """
    by_value = defaultdict(list)
    for name in classes:
        by_value[_value(fold(name), _SURE_DIGITS) or (name,)].append(name)
    return {name: set(names) - {name} for names in by_value.values() if len(names) > 1 for name in names}


def exposed(classes: Sequence[str]) -> list[str]:
    """The classes that cannot be recognised once a spreadsheet has read them from a CSV file."""

    def is_lost(text: str) -> bool:
        is_formula = escape(text) != text and len(text) > 1 and not _NUMBER.fullmatch(text)
        return bool(is_formula or _DATE_OR_TIME.fullmatch(text) or _LONG_CODE.fullmatch(text))

    merged = twins(classes)
    return [name for name in classes if name in merged or is_lost(fold(name))]


def _value(text: str, digits: int) -> str:
    """The number or date that a spreadsheet makes of a folded text, or nothing."""
    if _DATE_OR_TIME.fullmatch(text):
        parts = [part.lstrip("0") if part.isdigit() else part[:3] for part in re.findall(r"\d+|[a-z]+", text)]
        return (":" if ":" in text else "/").join(parts)
    number = _NUMBER.fullmatch(text)
    if number is None:
        return ""
    sign, amount, percent = number.groups()
    return f"{float(amount.replace(',', '.')) * (-1 if sign in ('-', '(') else 1) / (100 if percent else 1):.{digits}g}"


def _gist(cell: str) -> str:
    """What is left of a cell after rounding, another decimal mark, or an encoding that lacks some of its letters."""
    text = fold(cell[:MAX_CHARACTERS])
    digits = _SURE_DIGITS if text.isdecimal() else _DIGITS_COMPARED
    return _value(text, digits) or re.sub(r"[^a-z0-9]", "", text)[:_LETTERS_COMPARED] or text[:_LETTERS_COMPARED]


def _cut(cell: str) -> str:
    """The cell, or as much as Excel can hold and then an ellipsis."""
    if 2 * len(cell) <= MAX_CHARACTERS:
        return cell
    units = cell.encode("utf-16-le", "replace")
    if len(units) <= 2 * MAX_CHARACTERS:
        return cell
    return units[: 2 * (MAX_CHARACTERS - _ROOM_FOR_ESCAPES)].decode("utf-16-le", "ignore") + "\u2026"


def write_workbook(
    lines: pd.DataFrame, path: Path, *, vocabulary: Vocabulary, pictures: Sequence[Sequence[str | None]] = ()
) -> None:
    """The lines under a frozen header, with a list of the choices in each answer's cell, and pictures beside them."""
    choices = vocabulary.choices
    lines = lines.iloc[: MAX_ROWS - 1, :MAX_COLUMNS]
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
            longest = max(map(len, [name, *texts, *(choices if name == ANSWER else ())]))
            style = to_fill if name == ANSWER else wrapped if longest > _WIDEST else plain
            sheet.set_column(column, column, min(max(longest + _MARGIN, _NARROWEST), _WIDEST), plain)
            sheet.write_string(0, column, _as_text_cell(name), heading)
            for row, cell in enumerate(texts, 1):
                if cell:
                    sheet.write_string(row, column, cell, style)
                elif name == ANSWER:
                    sheet.write_blank(row, column, None, to_fill)
        for column, paths in enumerate(pictures, lines.shape[1]):
            sheet.set_column_pixels(column, column, _PICTURE_SIDE)
            for row, address in enumerate((picture_address(one, _PICTURE_SIDE) for one in paths), 1):
                if address:
                    sheet.set_row_pixels(row, _PICTURE_SIDE)
                    content = io.BytesIO(base64.b64decode(address.partition(",")[2]))
                    sheet.insert_image(row, column, "picture", {"image_data": content, "object_position": 1})
        sheet.freeze_panes(1, 0)
        sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576", "two_digit_text_year": "A1:XFD1048576"})

        # A list that is spelled out in the rule can hold no comma, and only 255 characters. A range has no such limits.
        listing = book.add_worksheet("classes")
        for row, choice in enumerate(choices):
            listing.write_string(row, 0, _as_text_cell(choice), plain)
        listing.hide()
        answers = list(lines.columns).index(ANSWER)
        rule = {
            "validate": "list",
            "source": f"=classes!$A$1:$A${len(choices)}",
            "error_type": "warning",
            "error_message": "This is not in the list. Choose a class, or ? if you cannot tell.",
        }
        sheet.data_validation(1, answers, len(lines), answers, rule | (_FOR_TAGS if vocabulary.has_tags else {}))
    path.write_bytes(file.getvalue())


def picture_address(path: str | None, side: int) -> str:
    """The picture as a data address, which does not tell its path. Empty if it cannot be shown."""
    with suppress(UnusablePictureError):
        return "" if path is None else thumbnail(path, side=side)
    return ""


def _as_text_cell(text: str) -> str:
    text = _cut(text).encode(errors="replace").decode()
    # XlsxWriter takes a string between these tags for ready-made XML.
    return f"{text} " if text.startswith("<r>") and text.endswith("</r>") else text
