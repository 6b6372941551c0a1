"""Reading a folder's saved audit, and bringing a folder of format 1, 2 or 3 up to this one.

The saved audit and old cells stay as they are. The new cells appear whole, and the log changes in one transaction, so
an upgrade that was stopped simply runs again.
"""

import csv
import itertools
import json
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from demur._core.cells.parsing import Reading, typed_column
from demur._core.cells.spellings import unescape
from demur._core.errors import InputError
from demur._core.files import checksum
from demur.persist.archive import load
from demur.tables.formats.text import MAX_LINE
from demur.workspace.cells import Cells, write_features
from demur.workspace.intake import checker_of, is_set_aside, sheet_files
from demur.workspace.log import LOG, Entry, History, Line, Seat, Sheet, Transaction
from demur.workspace.sheet import read_answers
from demur.workspace.state import (
    AUDIT_AGAIN,
    CELLS,
    FEATURE_KINDS,
    FEATURES,
    OLD_CELLS,
    STATE,
    Audit,
    has_checksum,
)

_CELLS_AT_ONCE = 1_000_000


def upgrade_cells(audit: Audit, folder: Path, draft: Path) -> list[Path]:
    """Write the new files, and return them in the order in which to move them in."""
    assert audit.legacy is not None
    places = [folder / OLD_CELLS, *folder.glob(f".demur-*/{OLD_CELLS}")]  # where a killed command may have left it
    path = next((path for path in places if has_checksum(path, [audit.checksums[OLD_CELLS]])), None)
    if path is None:
        raise InputError(f"{folder / OLD_CELLS} is missing or has been changed. {AUDIT_AGAIN}")
    uses = audit.source.uses
    cells = Cells.of(_old_cells(path, len(uses)), list(uses), audit.legacy.held)
    cells.write(draft / CELLS)
    features = {name: _typed(cells, name, use) for name, use in uses.items() if use in FEATURE_KINDS}
    if not features or audit.partitioning is not None:
        return [draft / CELLS]
    write_features(pd.DataFrame(features), draft / FEATURES)
    return [draft / FEATURES, draft / CELLS]


def upgrade_log(audit: Audit, folder: Path, history: History, changes: Transaction) -> None:
    """`history` is the old log's. Its entries name no checker, so the latest one of a row goes on counting."""
    assert audit.legacy is not None
    legacy = audit.legacy
    # Format 1 has no log, and later ones may have lost theirs.
    logged = {entry.position for entry in history.entries}
    changes.add_entries(
        Entry(position=position, answer=answer, origin="sheet", authority="right", who="unknown")
        for position, answer in legacy.answers.items()
        if position not in logged
    )
    changes.add_asks(legacy.asks[len(history.asks) :])
    # A row that was carried over from a plan had its chance of being in the whole sample, and not in one draw.
    database = changes.database
    for version, size in database.execute(
        "SELECT version, count(*) FROM asks WHERE purpose = 'plan' GROUP BY 1"
    ).fetchall():
        database.execute(
            "UPDATE asks SET purpose = 'sample', probability = probability / ? WHERE purpose = 'plan' AND version = ?",
            [size, version],
        )
    changes.issue(map(Seat, legacy.on_sheet.tolist()))
    changes.add_drawn(audit.checksums.values())

    # What the sheets held is known without their checksums, so that they are read once more.
    has_readings = database.execute("SELECT 1 FROM sqlite_master WHERE name = 'sheet_readings'").fetchone()
    readings = (
        database.execute("SELECT sheet, cells FROM sheet_readings ORDER BY id").fetchall() if has_readings else []
    )
    for name, cells in readings or [("", json.dumps(legacy.answers))]:
        held = json.loads(cells)
        answers = read_answers(held.values(), audit.vocabulary)
        lines = [Line(int(position), 0, *answer) for position, answer in zip(held, answers, strict=True)]
        changes.add_sheets([Sheet(name=name, checksum=f"before {name}", lines=lines)])
    # One that was set aside has been read. So has one that demur wrote, unless that command did not get to the log.
    checksums = {path.name: checksum(path) for path in sheet_files(folder) if checker_of(path) is None}
    changes.add_sheets(
        Sheet(name=name, checksum=own, lines=[])
        for name, own in checksums.items()
        if is_set_aside(name) or (own == audit.checksums.get(name) and not readings)
    )


def _old_cells(path: Path, columns: int) -> Iterator[pd.DataFrame]:
    """They are lines of CSV, with apostrophes against formulas."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    with path.open(encoding="utf-8", newline="") as file:
        lines = (list(map(unescape, line)) for line in csv.reader(file))
        while part := list(itertools.islice(lines, _CELLS_AT_ONCE // columns + 1)):
            yield pd.DataFrame(part, dtype=object)


def _typed(cells: Cells, name: str, kind: str) -> pd.Series:
    """As words, if it took the lost file's own style to read them."""
    strings = cells.column(name).to_pandas().rename(name)
    try:
        return typed_column(strings, Reading(kind), ".")[0]  # type: ignore[arg-type]
    except InputError:
        return typed_column(strings, Reading("category"), None)[0]


def saved_audit(folder: Path) -> Audit:
    """Of any format. One that has a `legacy` needs the two upgrades above."""
    if not (folder / STATE).is_file():
        has_parts = sheet_files(folder) or (folder / LOG).exists()
        advice = AUDIT_AGAIN if has_parts else "Name the folder that `demur audit` wrote."
        raise InputError(f"{folder} is not an audit folder: it has no {STATE}. {advice}")
    try:
        audit = load(folder / STATE)
    except InputError as error:
        raise InputError(f"{error} Or: {AUDIT_AGAIN}") from error
    if not isinstance(audit, Audit):
        raise InputError(f"{folder / STATE} holds a {type(audit).__name__}, not an audit. {AUDIT_AGAIN}")
    return audit
