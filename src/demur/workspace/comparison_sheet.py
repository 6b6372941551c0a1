"""The sheet on which a person settles two labellers' disagreements. demur writes each once, and never changes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from demur._core.errors import InputError, listed
from demur._core.files import atomic
from demur.tables.csv_writing import write_csv
from demur.workspace.cells import Cells
from demur.workspace.intake import answers_in
from demur.workspace.sheet import (
    ANSWER,
    NO_ROW,
    Sheet,
    doubtful,
    exposed,
    issue,
    misfit_lines,
    misfit_objection,
    read_answers,
    read_sheet,
    write_workbook,
)
from demur.workspace.sheet_writing import answer_choices
from demur.workspace.state import Source

OTHER_TABLE = "Give the same file, columns and --seed as when the sheet was written."


@dataclass(frozen=True, eq=False, kw_only=True)
class ComparisonSheets:
    """`source` and `cells` have only the columns that the checker may see."""

    source: Source
    cells: Cells
    classes: list[str]

    def write(self, path: Path, rows: np.ndarray) -> None:
        lines = issue(self.source, self.cells, rows)
        suffix = path.suffix.lower()
        if suffix == ".xlsx":
            with atomic(path) as temporary:
                write_workbook(lines, temporary, answer_column=ANSWER, choices=answer_choices(self.classes))
        elif suffix != ".csv":
            raise InputError(f"The sheet's name must end in .xlsx or .csv, and {path} does not.")
        elif fragile := exposed(self.classes):
            raise InputError(f"A spreadsheet would rewrite classes such as {listed(fragile, 4)} in a CSV. Use .xlsx.")
        else:
            write_csv(lines, path)

    def read(self, paths: Sequence[Path]) -> tuple[np.ndarray, dict[int, str]]:
        """The rows that the sheets hold, and their answers by position."""
        rows = []
        answers: dict[int, str] = {}
        for path in paths:
            sheet = read_sheet(path, self.source, self.cells, issued_as=None, encoding=None, sheet=None)
            self._check_lines(sheet)
            self._check_spellings(sheet)
            for position, typed in answers_in(sheet, self.classes, self.source).items():
                assert typed.answer is not None
                if answers.setdefault(position, typed.answer) != typed.answer:
                    raise InputError(
                        f"Row {self.source.where(position)} is {listed([typed.answer])} in {path}, but "
                        f"{listed([answers[position]])} in an earlier sheet. Make them agree."
                    )
            rows.append(sheet.positions[sheet.positions != NO_ROW])
        return np.unique(np.concatenate(rows)), answers

    def _check_lines(self, sheet: Sheet) -> None:
        strays = sheet.filled & (sheet.positions == NO_ROW)
        if strays.any():
            rows = listed(sheet.lines.loc[strays, "row"])
            raise InputError(f"{sheet.path} has answers for rows that the table lacks: {rows}. {OTHER_TABLE}")
        held = np.unique(sheet.positions[sheet.positions != NO_ROW])
        misfits = misfit_lines(sheet, held, self.source, self.cells)
        if misfits is None:
            raise InputError(f"{sheet.path} does not hold this table's cells for its row numbers. {OTHER_TABLE}")
        if len(misfits):
            raise InputError(f"{sheet.path} {misfit_objection(sheet, misfits, self.source)}")

    def _check_spellings(self, sheet: Sheet) -> None:
        cells = sheet.lines[ANSWER].to_numpy()
        answers = read_answers(cells, self.classes)
        in_doubt = doubtful(cells=cells, answers=answers, is_text=sheet.answer_is_text, labels=(), classes=self.classes)
        if in_doubt.any():
            raise InputError(
                f"{sheet.path}: a spreadsheet may have made {listed(cells[in_doubt][:1])} out of another class. Add ! "
                "after each such answer, as it was meant."
            )
