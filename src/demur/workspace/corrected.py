"""The table that an audit in memory was made from: its own files if they are unchanged, or else the folder's copy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from demur._core.cells.relabelling import free_names
from demur._core.cells.spellings import match_labels
from demur._core.errors import Notice, listed
from demur.tables.reading import stem
from demur.tables.writing import Columns, OwnFile, writer_for
from demur.workspace.folder import AuditFolder
from demur.workspace.state import Audit


@dataclass(frozen=True, eq=False, kw_only=True)
class AuditedTable:
    writable: OwnFile | Columns
    label_column: str
    labels: pd.Series  # its cells
    notices: list[Notice]


def audited_table(folder: AuditFolder, found: Sequence[Path | None], out: Path) -> AuditedTable:
    """`found` has each input that is unchanged. A name that no format fits is refused."""
    audit = folder.audit
    if audit.input_files is None and audit.source.picture_folders:  # a folder of pictures has no table of its own
        return replace(_from_copy(folder, out, "The pictures were in a folder"), notices=[])
    if "tally" in audit.source.uses.values():  # the input has a line for each vote, and the copy a row for each item
        return _from_copy(folder, out, None)
    if audit.input_files is None:
        return _from_copy(folder, out, "This audit does not record the file that it was made from")
    lost = [path for path, place in zip(audit.input_files.paths, found, strict=True) if place is None]
    if lost:
        return _from_copy(folder, out, f"{listed(lost)} has gone or changed since the audit")
    files = [OwnFile.open(path, audit.input_files.request) for path in found if path is not None]
    label = audit.source.label
    if label is not None and "votes" in audit.source.uses.values():
        writer_for(out, files[0])
        return _with_combined_labels(Columns.of(files), audit, label)
    labels = None if label is None else pd.concat([file.cells_of(label) for file in files], ignore_index=True)
    if labels is not None and not _are_the_audited(labels, audit):
        return _from_copy(folder, out, "This release of demur does not find the audited rows in the input")
    first = files[0]
    label = None if label is None else first.column(label)
    if len(files) == 1 and first.keeps_format_as(out):
        assert label is not None
        return AuditedTable(writable=first, label_column=label, labels=labels, notices=[])
    writer_for(out, first)
    return _with_files(Columns.of(files), audit, label, labels, [])


def _with_combined_labels(columns: Columns, audit: Audit, label: str) -> AuditedTable:
    labels = pd.Series(_given_labels(audit), dtype=object)
    table = columns.table.append_column(label, pa.array(labels, pa.string()))
    return _with_files(replace(columns, table=table, untyped=[*columns.untyped, label]), audit, label, labels, [])


def _are_the_audited(labels: pd.Series, audit: Audit) -> bool:
    names, _ = match_labels(labels, audit.classes)
    return np.array_equal(names, _given_labels(audit))


def _given_labels(audit: Audit) -> np.ndarray:
    codes = audit.plan.estimate._rows.column(lambda block: block.given)
    return np.array([*audit.classes, None], dtype=object)[np.where(codes < 0, -1, codes)]


def _from_copy(folder: AuditFolder, out: Path, why: str | None) -> AuditedTable:
    writer_for(out, None)
    audit = folder.audit
    cells = folder.cells
    names = list(audit.source.uses)
    table = pa.table({name: cells.column(name) for name in names})
    label = audit.source.label
    labels = None if label is None else pd.Series(table[label].to_pylist(), dtype=object)
    message = (
        f"{why}, so the table was written from the copy in {folder.path}. It has the cells as they were audited, "
        "without the file's own layout and types, and without any later edits."
    )
    notices = [] if why is None else [Notice("input_not_used", message)]
    return _with_files(Columns(table=table, untyped=names), audit, label, labels, notices)


def _with_files(
    columns: Columns, audit: Audit, label: str | None, labels: pd.Series | None, notices: list[Notice]
) -> AuditedTable:
    """With a column for each row's file if there are several, and one for the labels if each file is a class."""
    files = list(audit.source.file_rows)
    counts = list(audit.source.file_rows.values())
    if len(files) > 1:
        (name,) = free_names(["file"], columns.table.column_names)
        columns = columns.with_column(name, files, counts)
        if name != "file":
            message = f"The table already has a column like 'file', so the one for each row's file is called {name!r}."
            notices = [*notices, Notice("columns_numbered", message)]
    if label is None:
        (label,) = free_names(["label"], columns.table.column_names)
        columns = columns.with_column(label, list(map(stem, files)), counts)
        labels = pd.Series(columns.table[label].to_pylist(), dtype=object)
    return AuditedTable(writable=columns, label_column=label, labels=labels, notices=notices)
