"""check.xlsx: the check sheet as text cells, which a spreadsheet neither rewrites nor runs."""

import io
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import pandas as pd
import xlsxwriter

from demur._core.cells.escaping import unescape

# Excel's limits. It counts a cell's length in UTF-16 units.
_MOST_ROWS = 1_048_576
_MOST_COLUMNS = 16_384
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
    lines = lines.iloc[: _MOST_ROWS - 1, :_MOST_COLUMNS]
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
