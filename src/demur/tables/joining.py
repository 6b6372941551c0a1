"""One table from several files that have the same columns."""

import pandas as pd

from demur._core import limits
from demur._core.cells.parsing import Reading, typed_column
from demur._core.errors import Notice, listed
from demur.tables.open_file import OpenFile
from demur.tables.table import Table, naming

_WIDEST_FIRST = ["text", "category", "date", "number", "empty"]  # where files disagree, the first of these wins


def joined(files: list[OpenFile]) -> Table:
    """The files' rows in turn. A column that they read differently is typed again in the way that suits them all."""
    first = files[0]
    for file in files[1:]:
        file.align(first)
    tables = [file.read() for file in files]
    limits.check_rows(sum(len(table.frame) for table in tables))
    columns = {}
    readings = {}
    notices = [notice for table in tables for notice in table.notices]
    for name in first.names.values():
        own = [table.readings[name] for table in tables]
        reading = min(own, key=lambda one: _WIDEST_FIRST.index(one.kind))
        if len({(one.kind, one.unit) for one in own}) == 1:
            parts = [table.frame[name] for table in tables]
        else:
            parts = [_typed_like(reading, name, file, table) for file, table in zip(files, tables, strict=True)]
        columns[name] = pd.concat(parts, ignore_index=True)
        readings[name] = reading
        with_values = [table.name for table in tables if table.readings[name].kind in ("number", "date")]
        if with_values and reading.kind in ("category", "text") and name not in first.expected:
            why = f"Column {name!r} holds numbers or dates in {listed(with_values)} but not in the other files"
            notices.append(Notice("mixed_column", f"{why}, so it is read as words. Correct it if that is a slip."))
    return Table(
        name=", ".join(table.name for table in tables),
        frame=pd.DataFrame(columns, copy=False),
        readings=readings,
        notices=notices,
        file_rows={table.name: len(table.frame) for table in tables},
        written=[cells[list(columns)] for table in tables for cells in table.written],
    )


def _typed_like(reading: Reading, name: str, file: OpenFile, table: Table) -> pd.Series:
    """The column in the shared kind and unit. Each file keeps its own decimal mark and order of dates."""
    with naming(table.name):
        values, _ = typed_column(table.cells_of(name), Reading(reading.kind, unit=reading.unit), file.reader.decimal)
    return values
