"""Find out which of a table's two columns of labels is better. The plan follows from the file, so none is stored."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from demur._core.cells.spellings import read_labels
from demur._core.errors import InputError
from demur.jobs.job_options import FileOptions, Listener
from demur.jobs.labelled_table import in_terms_of
from demur.jobs.output_files import check_output
from demur.report.terminal_compare import CompareOutcome
from demur.review.labellers import ComparisonPlan, plan_comparison
from demur.tables.file_source import FileSource
from demur.tables.reading import Table, read_table, stem
from demur.workspace.cells import Cells
from demur.workspace.comparison_sheet import OTHER_TABLE, ComparisonSheets
from demur.workspace.sheet import ANSWER
from demur.workspace.state import Source

_ROWS_FOR_EACH_KEPT_LINE = 2  # sheets are recognised with up to half of their lines deleted
_log = logging.getLogger("demur")


@dataclass(frozen=True, kw_only=True)
class CompareJob:
    """Without `answers` it writes a sheet of `check` rows. With them it measures, and writes `more` rows if asked."""

    file: Path
    a: str
    b: str
    label: str | None = None  # a third opinion
    ignore: Sequence[str] = ()  # further columns that the checker must not see
    answers: Sequence[Path] = ()
    check: int
    more: int = 0
    out: Path | None = None
    confidence: float
    seed: int
    reading: FileOptions = field(default_factory=FileOptions)

    def run(self, listener: Listener) -> CompareOutcome:
        out = self._new_sheet()
        table = self._read()
        plan = self._plan(table, listener)
        with self._sheets(table, plan.classes.tolist()) as sheets:
            issued = 0
            compared = None
            if self.answers:
                rows, answers = sheets.read(self.answers)
                issued = _rows_issued(plan, rows)
                if not answers:
                    raise InputError(f"{self.answers[0]} has no answers. Fill in its {ANSWER} column from the top.")
                compared = plan.resolve(answers)
            new_rows = plan.rows[issued : issued + (self.more if self.answers else self.check)]
            if out is None or not len(new_rows):
                return CompareOutcome(compared=compared, sheet=None, sheet_rows=0, wants_more=bool(self.more))
            sheets.write(out, new_rows)
        return CompareOutcome(compared=compared, sheet=out, sheet_rows=len(new_rows), wants_more=bool(self.more))

    def _new_sheet(self) -> Path | None:
        if self.more and not self.answers:
            raise InputError("--more goes on from the sheets in --answers. For a first sheet, give --check N.")
        if self.answers and not self.more:
            if self.out is not None:
                raise InputError("With --answers, a sheet is written only for --more N. Add that, or leave out --out.")
            return None
        number = f"-{len(self.answers) + 1}" if self.answers else ""
        out = self.out or Path(f"{stem(self.file)}-compare{number}.xlsx")
        check_output(out, [self.file])
        if out.exists():
            raise InputError(f"{out} exists, and may hold answers. Pass it as --answers, or give another --out.")
        return out

    @property
    def _label_columns(self) -> list[str]:
        return [self.a, self.b] if self.label is None else [self.a, self.b, self.label]

    def _read(self) -> Table:
        _log.info("Reading %s", self.file)
        return read_table(
            self.file,
            expect=self._label_columns,
            ignore=self.ignore,
            kinds={},
            columns=self.reading.column_names,
            encoding=self.reading.encoding,
            sheet=self.reading.sheet,
        )

    def _plan(self, table: Table, listener: Listener) -> ComparisonPlan:
        """A plan of all the rows. The columns are read together, so that a class has one spelling in all."""
        names = list(map(table.column, self._label_columns))
        if len(set(names)) < len(names):
            raise InputError("--a, --b and --label must each name a different column.")
        labels, notices = read_labels(np.concatenate([table.cells_of(name).to_numpy(object) for name in names]))
        listener.warn([*table.notices, *notices])
        columns = pd.DataFrame(labels.reshape(len(names), -1).T, columns=names, dtype=object)
        with in_terms_of(FileSource(table)):
            return plan_comparison(
                columns[names[0]],
                columns[names[1]],
                given=None if self.label is None else columns[names[2]],
                size=len(columns),
                confidence=self.confidence,
                random_state=self.seed,
            )

    @contextmanager
    def _sheets(self, table: Table, classes: list[str]) -> Iterator[ComparisonSheets]:
        hidden = set(map(table.column, [*self._label_columns, *self.ignore]))
        shown = [name for name in table.readings if name not in hidden]
        if not shown:
            raise InputError(f"{table.name} has no other column for the checker to read. Add the items, or their IDs.")
        source = Source.of(table.file_rows, None, dict.fromkeys(shown, "text"), ())
        with tempfile.TemporaryDirectory() as scratch:
            parts = (part[shown] for part in table.echo())
            cells = Cells.write(parts, Path(scratch, "cells"), columns=len(shown), held=None)
            yield ComparisonSheets(source=source, cells=cells, classes=classes)


def _rows_issued(plan: ComparisonPlan, rows: np.ndarray) -> int:
    """How far into the plan the sheets reach. They must hold its first rows, so that no chosen row can count."""
    turns = pd.Index(plan.rows).get_indexer(rows)
    if turns.min() < 0 or turns.max() >= _ROWS_FOR_EACH_KEPT_LINE * len(rows):
        raise InputError(f"The sheets do not hold the rows that this comparison draws first. {OTHER_TABLE}")
    return int(turns.max()) + 1
