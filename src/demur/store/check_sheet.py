"""The file of rows to check: as it is issued, and as it comes back from a person and a spreadsheet."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from demur._core.cells.spellings import fold, match_answers, match_labels, not_an_answer
from demur._core.errors import InputError, Notice, listed
from demur.store.audit_state import Audit, Source
from demur.store.cell_file import Cells
from demur.tables.reading import read_text_cells

CHECK, ANSWER = "check.csv", "true_label"
_SUFFIXES = (".csv", ".xlsx", ".xls", ".ods")
_NOT_DRAWN = -1


@dataclass(frozen=True, eq=False)
class Sheet:
    """A check file as found. `positions` has each line's row in the table."""

    path: Path
    lines: pd.DataFrame
    positions: np.ndarray

    @property
    def filled(self) -> np.ndarray:
        return _filled(self.lines)


def check_files(folder: Path) -> list[Path]:
    """check.csv, and what a spreadsheet may have saved it as."""
    return [path for suffix in _SUFFIXES if (path := (folder / CHECK).with_suffix(suffix)).is_file()]


def count_answers(path: Path) -> int:
    return int(_filled(read_text_cells(path, expect=[ANSWER])).sum())


def issue(source: Source, cells: Cells, positions: np.ndarray) -> pd.DataFrame:
    """The lines for these rows, with nothing of demur's opinion."""
    lines = pd.concat([source.places(positions).astype(object), cells.frame(positions, source.columns)], axis=1)
    lines.insert(1, ANSWER, "")
    return lines


def read_sheets(folder: Path, audit: Audit, cells: Cells, *, encoding: str | None, sheet: str | None) -> list[Sheet]:
    """The check files that belong to this audit, the one with most answers first."""
    issued, sheets = issue(audit.source, cells, audit.plan.rows), []
    for path in check_files(folder):
        lines = read_text_cells(path, expect=[*audit.source.keys, ANSWER], encoding=encoding, sheet=sheet)
        index = _find_lines(lines, issued, audit.source)
        found = Sheet(path, lines, np.r_[audit.plan.rows, _NOT_DRAWN][index])
        if objection := _objection(found, issued.iloc[index[index >= 0]], audit.source):
            if found.filled.any():
                raise InputError(f"{path} {objection}")
        else:
            sheets.append(found)
    return sorted(sheets, key=lambda one: -one.filled.sum())


def gather_answers(sheets: list[Sheet], audit: Audit) -> tuple[dict[int, Any], list[Notice]]:
    """Answers by position. One that was taken in before still counts if its whole line has gone since."""
    answers: dict[int, Any] = {}
    origins: dict[int, Path] = {}
    for sheet in sheets:
        for position, answer in _answers(sheet, audit):
            if answers.setdefault(position, answer) != answer:
                raise InputError(
                    f"Row {audit.source.where(position)} is answered {answers[position]!r} in {origins[position]} and "
                    f"{answer!r} in {sheet.path}. Make them agree, or keep only one of the two."
                )
            origins.setdefault(position, sheet.path)
    present = {position for sheet in sheets for position in sheet.positions.tolist()}
    gone = [position for position in audit.plan.rows.tolist() if position not in present]
    earlier = {position: audit.answers[position] for position in gone if position in audit.answers}
    if not gone:
        return answers, []
    kept = f" Your earlier answers for {len(earlier):,} of them still count." if earlier else ""
    message = (
        f"{len(gone):,} of the issued rows are missing from {CHECK}, such as row {audit.source.where(gone[0])}.{kept} "
        "`demur verify --more` puts them back."
    )
    return answers | earlier, [Notice("check_rows_missing", message)]


def reissue(sheets: list[Sheet], audit: Audit, cells: Cells) -> pd.DataFrame:
    """The person's fullest sheet, with its order, notes and spellings, and then the plan's rows that it lacks."""
    kept = sheets[0] if sheets else Sheet(Path(CHECK), pd.DataFrame(), np.empty(0, int))
    lacking = audit.plan.rows[~np.isin(audit.plan.rows, kept.positions)]
    parts = [kept.lines, *([issue(audit.source, cells, lacking)] if len(lacking) else [])]
    lines = pd.concat(parts, ignore_index=True).astype(object).fillna("")
    known = [str(audit.answers.get(position, "")) for position in np.r_[kept.positions, lacking].tolist()]
    lines[ANSWER] = np.where(_filled(lines), lines[ANSWER], np.array(known, object))
    return lines


def _filled(lines: pd.DataFrame) -> np.ndarray:
    return np.array([bool(fold(cell)) for cell in lines[ANSWER]], bool)


def _answers(sheet: Sheet, audit: Audit) -> list[tuple[int, Any]]:
    classes, typed = audit.estimate.classes.tolist(), sheet.lines[ANSWER].to_numpy()
    answers, unknown = match_answers(typed, classes)
    if unknown.any():
        first, others = unknown.argmax(), f" {unknown.sum() - 1:,} more answers are unknown." * int(unknown.sum() > 1)
        where = f"{sheet.path}: the {ANSWER} of row {audit.source.where(sheet.positions[first])}"
        raise InputError(not_an_answer(where, typed[first], classes) + others)
    return list(zip(sheet.positions[sheet.filled].tolist(), answers[sheet.filled], strict=True))


def _find_lines(lines: pd.DataFrame, issued: pd.DataFrame, source: Source) -> np.ndarray:
    """Where each line is among those issued, or -1."""

    def keys(frame: pd.DataFrame) -> list[tuple[str, Any]]:
        files = match_labels(frame["file"], source.file_rows)[0] if "file" in source.keys else [None] * len(frame)
        # A spreadsheet may have grouped the digits.
        rows = [re.sub(r"(?<=\d)[., '\u2019](?=\d{3}\b)", "", fold(str(cell))) for cell in frame["row"]]
        return list(zip(rows, files, strict=True))

    index = {key: at for at, key in enumerate(keys(issued))}
    return np.array([index.get(key, -1) for key in keys(lines)], int)


def _objection(sheet: Sheet, issued: pd.DataFrame, source: Source) -> str:
    """Why the sheet cannot be taken as this audit's, if it cannot. `issued` has the lines that it claims to hold."""
    drawn = sheet.positions != _NOT_DRAWN
    elsewhere = "If the file is from another audit, verify it in that audit's folder."
    if (~drawn & sheet.filled).any():
        strays = sheet.lines.loc[~drawn & sheet.filled, source.keys].agg(" of ".join, axis=1)
        return (
            f"has answers for rows that this audit did not draw: {listed(strays)}. Only drawn rows can count, so "
            f"correct their numbers or move those lines to another file. {elsewhere}"
        )
    shared = [name for name in source.columns if name in sheet.lines]
    agreements = (_agreement(sheet.lines.loc[drawn, name], issued[name]) for name in shared)
    verdicts = [agreement >= 0.8 for agreement in agreements if agreement is not None]
    if not drawn.any() or (verdicts and not any(verdicts)):
        return (
            f"does not hold the cells that this audit issued for its row numbers. {elsewhere} If only some of its "
            "columns were sorted, undo that."
        )
    return ""


def _agreement(found: pd.Series, issued: pd.Series) -> float | None:
    """How far two columns agree beyond chance, from 0 to 1; None if the issued one is constant.

    A spreadsheet rewrites dates and long numbers, so it takes only one column that agrees to vouch for a sheet.
    """
    theirs, ours = list(map(_gist, found)), list(map(_gist, issued))
    counts: Mapping[Any, int] = Counter(ours)
    if len(counts) < 2:
        return None
    chance = sum((count / len(ours)) ** 2 for count in counts.values())
    return (sum(map(lambda a, b: a == b, theirs, ours)) / len(ours) - chance) / (1 - chance)


def _gist(cell: str) -> str:
    """What is left of a cell after rounding, another decimal mark or another encoding."""
    text = fold(cell)
    with suppress(ValueError):
        return f"{float(text.replace(',', '.')):.4g}"
    return re.sub(r"[^a-z0-9]", "", text) or text
