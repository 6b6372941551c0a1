"""The two check sheets, written alike: at first, and again with more rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from demur._core.cells.spellings import match_labels
from demur._core.files import checksum
from demur.tables.csv_writing import write_csv
from demur.workspace.cells import Cells
from demur.workspace.log import Reading
from demur.workspace.sheet import (
    ANSWER,
    CHECK,
    NO_ROW,
    WORKBOOK,
    Sheet,
    exposed,
    issue,
    read_answers,
    saved_at,
    write_workbook,
)
from demur.workspace.state import Audit

_MOST_NUMBERS_IN_WORKBOOK = 500


def write_sheets(stage: Path, audit: Audit, cells: Cells, sheets: Sequence[Sheet]) -> list[Reading]:
    """Write both files, going on from any `sheets` that there were. Returns what they now hold."""
    if sheets:
        lines, positions = _reissue(sheets, audit, cells)
    else:
        positions = audit.sheet_rows
        lines = issue(audit.source, cells, positions)
    answers = _answer_cells(lines[ANSWER].tolist(), positions, audit)
    lines[ANSWER] = pd.Series(answers, lines.index, dtype=object)  # as the others, which a wide table needs for speed

    write_csv(lines, stage / CHECK)
    write_workbook(
        _narrowed(lines, audit), stage / WORKBOOK, answer_column=ANSWER, choices=answer_choices(audit.classes)
    )
    filled = {position: cell for position, cell in zip(positions.tolist(), answers, strict=True) if cell}
    return [
        Reading(sheet=name, checksum=checksum(stage / name), saved=saved_at(stage / name), cells=filled)
        for name in (CHECK, WORKBOOK)
    ]


def _narrowed(lines: pd.DataFrame, audit: Audit) -> pd.DataFrame:
    """Without the last columns of numbers of a very wide table. Nobody reads so many, and they are slow to write."""
    source = audit.source
    numbers = [name for name, use in zip(source.columns, source.uses.values(), strict=True) if use == "number"]
    return lines.drop(columns=numbers[_MOST_NUMBERS_IN_WORKBOOK:], errors="ignore")


def answer_choices(classes: Sequence[str]) -> list[str]:
    """What a workbook offers in each cell of the answer column."""
    other = ["other"] if match_labels(["other"], classes)[0][0] is None else []
    return list(dict.fromkeys([*classes, "?", *other]))


def _reissue(sheets: Sequence[Sheet], audit: Audit, cells: Cells) -> tuple[pd.DataFrame, np.ndarray]:
    """The person's fullest sheet in its own order, then the rows that it lacks, with the notes of all the sheets."""
    source = audit.source
    kept, *others = sorted(sheets, key=lambda sheet: (sheet.is_as_issued, -sheet.filled.sum()))
    lacking = audit.sheet_rows[~np.isin(audit.sheet_rows, kept.positions)]
    positions = np.concatenate([kept.positions, lacking])
    issued = issue(source, cells, audit.sheet_rows)
    place = pd.Index(audit.sheet_rows).get_indexer(positions)

    # Columns by name, as plain arrays: a wide frame is slow to build up.
    columns = {name: np.full(len(positions), "", object) for name in [*kept.lines, *issued]}
    for name, found in zip(kept.lines, kept.lines.to_numpy(object).T, strict=True):
        columns[name][: len(found)] = found
    is_drawn = place >= 0
    is_new = np.arange(len(positions)) >= len(kept.positions)
    label = source.label_column if exposed(audit.classes) else None  # which a spreadsheet may have rewritten
    for name, own in zip(issued, issued.to_numpy(object).T, strict=True):
        restored = is_drawn if name == label or name not in kept.lines else is_new
        columns[name][restored] = own[place[restored]]

    for sheet in others:
        for name in sheet.lines.columns.difference(issued.columns, sort=False):
            notes = dict(zip(sheet.positions.tolist(), sheet.lines[name], strict=True))
            notes.pop(NO_ROW, None)
            column = columns.setdefault(name, np.full(len(positions), "", object))
            _add_notes(column, positions, notes, are_new=not sheet.is_as_issued)
    return pd.DataFrame(np.column_stack(list(columns.values())), columns=list(columns), dtype=object), positions


def _add_notes(column: np.ndarray, positions: np.ndarray, notes: Mapping[int, str], *, are_new: bool) -> None:
    """Notes that demur wrote last time only fill gaps, since the person may have reworded them."""
    for line, position in enumerate(positions.tolist()):
        note = notes.get(position, "")
        if not column[line] or (are_new and column[line] in note):
            column[line] = note
        elif are_new and note not in column[line]:
            column[line] = f"{column[line]} | {note}"


def _answer_cells(found: list[str], positions: np.ndarray, audit: Audit) -> list[str]:
    """The answers that count, in the person's spelling where the line has them already."""
    fragile = set(exposed(audit.classes))
    cells = []
    for cell, typed, position in zip(found, read_answers(found, audit.classes), positions.tolist(), strict=True):
        answer = audit.answers.get(position, "")
        keeps_spelling = typed.answer == answer and (typed.marks or answer not in fragile)
        cells.append(cell if keeps_spelling else answer)
    return cells
