"""`demur compare`. The plan of rows to check follows from the file and the seed, so none is stored."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import demur
from demur._core.errors import InputError, listed
from demur.cli import options
from demur.cli.console import log, progress, show_result, warn
from demur.cli.options import FileOptions

if TYPE_CHECKING:
    import numpy as np

    from demur._core.summary import Summary
    from demur.review.labellers import ComparisonPlan, LabellerComparison
    from demur.tables.reading import Table
    from demur.workspace.sheet import SheetForm

_CHECK_ROWS = 150
_ROWS_FOR_EACH_KEPT_LINE = 2  # sheets are recognised with up to half of their lines deleted


def compare(
    file: options.File,
    *,
    a: Annotated[list[str], Option("--a", metavar="COL", help="The labels of one prompt, vendor, rule or model.")],
    b: Annotated[list[str], Option("--b", metavar="COL", help="The labels of another. Repeatable.")],
    label: Annotated[
        str | None, Option("--label", metavar="COL", help="A third opinion, such as a test set's labels.")
    ] = None,
    classes: options.Classes = None,
    ignore: Annotated[
        list[str] | None,
        Option("--ignore", metavar="COL", help="A column that the checker must not read, on the sheet. Repeatable."),
    ] = None,
    check: Annotated[int, Option("--check", metavar="N", min=1, help="Rows for the first sheet.")] = _CHECK_ROWS,
    answers: Annotated[
        list[Path] | None,
        Option("--answers", metavar="SHEET", help="A sheet that this command wrote, filled in. Repeatable."),
    ] = None,
    more: Annotated[
        int | None, Option("--more", metavar="N", min=1, help="With --answers, write a sheet of the next N rows.")
    ] = None,
    out: Annotated[
        Path | None,
        Option("--out", metavar="SHEET", help="The .xlsx or .csv to write.  [default: FILE's name + -compare.xlsx]"),
    ] = None,
    checkers_right: Annotated[
        bool, Option("--checkers-right", help="Take every answer as right, and allow for no slips.")
    ] = False,
    confidence: options.Confidence = options.CONFIDENCE,
    seed: options.Seed = options.SEED,
    reading: FileOptions,
    as_json: options.Json = False,
) -> None:
    """Find out which of two or more labellers or models is most accurate.

    Writes a sheet of rows for a person to check, most of them where they disagree. Run it again with --answers for
    each one's accuracy and the differences, with intervals. To compare two models on test labels, with no checking, use
    `demur evaluate --against`. To rank the systems that a judge has judged, use `demur audit --goal measure --by`.
    """
    with progress():
        from demur.tables.reading import read_table
        from demur.workspace.state import ANSWER

        out = _new_sheet(file, out, len(answers or ()), more)
        labellers = [*a, *b] if label is None else [*a, *b, label]
        log.info("Reading %s", file)
        table = read_table(file, expect=labellers, ignore=ignore or (), kinds={}, **reading.arguments)
        settings = {"checkers_right": checkers_right, "confidence": confidence, "random_state": seed}
        plan = _plan(table, labellers, options.names_in(classes), has_given=label is not None, **settings)
        form = _form(table, [*labellers, *(ignore or ())], plan.classes.tolist())
        compared = None
        new_rows = plan.rows[:check]
        if answers:
            in_order = _answers_in_order(answers, form, plan)
            new_rows = plan.rows[len(in_order) :][: more or 0]
            if not any(in_order):
                raise InputError(f"{answers[0]} has no answers. Fill in its {ANSWER} column from the top.")
            compared = replace(plan, _size=len(in_order)).resolve(in_order)
        sheet = out if len(new_rows) else None
        if sheet is not None:
            _write_sheet(sheet, form, new_rows)
    content = {"sheet": None if sheet is None else str(sheet), "sheet_rows": len(new_rows), **_json(compared)}
    show_result([_summary(compared, sheet, len(new_rows), wants_more=bool(more))], content, as_json=as_json)


def _new_sheet(file: Path, out: Path | None, earlier_sheets: int, more: int | None) -> Path | None:
    from demur.cli.outputs import check_output
    from demur.tables.reading import stem

    if more and not earlier_sheets:
        raise InputError("--more goes on from the sheets in --answers. For a first sheet, give --check N.")
    if earlier_sheets and not more:
        if out is not None:
            raise InputError("With --answers, a sheet is written only for --more N. Add that, or leave out --out.")
        return None
    number = f"-{earlier_sheets + 1}" if earlier_sheets else ""
    out = out or Path(f"{stem(file)}-compare{number}.xlsx")
    check_output(out, [file])
    if out.exists():
        raise InputError(f"{out} exists, and may hold answers. Pass it as --answers, or give another --out.")
    return out


def _plan(
    table: Table, labellers: list[str], classes: list[str] | None, *, has_given: bool, **options: Any
) -> ComparisonPlan:
    """A plan of all the rows. The columns are read together, so that a class has one spelling in all."""
    import numpy as np
    import pandas as pd

    from demur._core.cells.spellings import read_labels
    from demur.cli.inputs.table import in_terms_of

    names = list(map(table.column, labellers))
    if len(set(names)) < len(names):
        raise InputError("--a, --b and --label must each name a different column.")
    labels, notices = read_labels(
        np.concatenate([table.cells_of(name).to_numpy(object) for name in names]), classes=classes
    )
    warn([*table.notices, *notices])
    columns = [
        pd.Series(own, name=name, dtype=object) for name, own in zip(names, labels.reshape(len(names), -1), strict=True)
    ]
    given = columns.pop() if has_given else None
    classes = pd.factorize(labels)[1].tolist()
    with in_terms_of(table):
        return demur.plan_comparison(*columns, given=given, classes=classes, size=sys.maxsize, **options)


def _form(table: Table, hidden: list[str], classes: list[str]) -> SheetForm:
    from demur.workspace.cells import Cells
    from demur.workspace.sheet import SheetForm
    from demur.workspace.state import Source

    hidden = list(map(table.column, hidden))
    shown = [name for name in table.readings if name not in hidden]
    if not shown:
        raise InputError(f"{table.name} has no other column for the checker to read. Add the items, or their IDs.")
    source = Source.of(table.file_rows, None, dict.fromkeys(shown, "text"), ())
    return SheetForm(source=source, cells=Cells.of((part[shown] for part in table.echo()), shown), classes=classes)


def _write_sheet(path: Path, form: SheetForm, rows: np.ndarray) -> None:
    """Each sheet is written once, and never changed."""
    from demur._core.files import atomic
    from demur.workspace.log import Line
    from demur.workspace.sheet import exposed

    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"The sheet's name must end in .xlsx or .csv, and {path} does not.")
    if path.suffix.lower() == ".csv" and (fragile := exposed(form.classes)):
        raise InputError(f"A spreadsheet would rewrite classes such as {listed(fragile, 4)} in a CSV. Use .xlsx.")
    with atomic(path) as temporary:
        form.write(temporary, [Line(row, 0, None) for row in rows.tolist()], notes={})


def _answers_in_order(paths: list[Path], form: SheetForm, plan: ComparisonPlan) -> list[str | None]:
    """For each look of the plan that the sheets reach. A line that a copy of a sheet repeats counts once."""
    lines = defaultdict(list)
    for path in paths:
        for line in form.read(path).lines:
            lines[line.position].append(line.answer)
    rows = _rows_issued(plan, {row: len(own) for row, own in lines.items()})
    for row, looks in Counter(rows).items():
        given: list[str | None] = list(filter(None, lines[row]))
        lines[row] = given if len(lines[row]) <= looks else list(dict.fromkeys(given))
        if len(lines[row]) > looks:
            raise InputError(f"Row {form.where(row)} is answered as {listed(lines[row])}. Make them agree.")
    return [lines[row].pop(0) if lines[row] else None for row in rows]


def _rows_issued(plan: ComparisonPlan, lines: dict[int, int]) -> list[int]:
    """As far into the plan as so many lines for each row reach. They must be its first, so no chosen row can count."""
    import numpy as np
    import pandas as pd

    rows = pd.Index(plan.rows)
    is_again = rows.duplicated()
    turns = np.flatnonzero(rows.isin(lines) & ~is_again)
    if not lines or len(turns) < len(lines) or turns[-1] >= _ROWS_FOR_EACH_KEPT_LINE * len(lines):
        raise InputError(
            "The sheets do not hold the rows that this comparison draws first. Give the same file, columns and --seed "
            "as when they were written."
        )
    reach = turns[-1] + 1
    while reach < len(rows) and is_again[reach] and lines.get(rows[reach], 0) > 1:
        reach += 1
    return rows[:reach].tolist()


def _summary(compared: LabellerComparison | None, sheet: Path | None, rows: int, *, wants_more: bool) -> Summary:
    from demur._core.summary import Summary

    to_fill = (
        f"{sheet} has {rows:,} rows to check, without the labels. Fill in its true_label column from the top, and "
        f"answer afresh if a row comes again. Then run the command again with --answers {sheet}"
    )
    if compared is None:
        return Summary(headline=f"{to_fill}.")
    advice = []
    if sheet is not None:
        advice = [f"{to_fill} as well, and without --more."]
    elif wants_more:
        advice = ["No row is left to put on a sheet."]
    elif compared.better is None and compared.checked_disagreements < compared.disagreements:
        advice = ["Further looks would narrow the interval. --more N writes a sheet of the next rows."]
    summary = compared._summary()
    return replace(summary, notes=[*summary.notes, *advice])


def _json(compared: LabellerComparison | None) -> dict[str, Any]:
    if compared is None:
        return {}
    return {
        "a": {"name": compared.names[0], **compared.a._asdict()},
        "b": {"name": compared.names[1], **compared.b._asdict()},
        "difference": compared.difference._asdict(),
        "ranking": compared.ranking.reset_index().to_dict("records"),
        "differences": compared.differences.reset_index().to_dict("records"),
        "better": compared.better,
        "rows": compared.rows,
        "disagreements": compared.disagreements,
        "checked": compared.checked,
        "checked_disagreements": compared.checked_disagreements,
        "checkers_right": compared.checkers_right,
        "confidence": compared.confidence,
    }
