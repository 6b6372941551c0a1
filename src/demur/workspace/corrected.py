"""The table that an audit in memory was made from: its own files if they are unchanged, or else the folder's copy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from demur._core.cells.relabelling import Relabelling, Spellings, commonest_spellings, free_names
from demur._core.cells.spellings import match_labels
from demur._core.errors import InputError, Notice, listed
from demur.tables.formats.base import suffix_of
from demur.tables.formats.json import JsonFile
from demur.tables.formats.label_studio import TASK
from demur.tables.reading import stem
from demur.tables.writing import Columns, OwnFile, VotedTasks, writer_for
from demur.workspace.folder import AuditFolder
from demur.workspace.state import Audit
from demur.workspace.tag_cells import respelled
from demur.workspace.twins import twins_of


@dataclass(frozen=True, eq=False, kw_only=True)
class AuditedTable:
    writable: OwnFile | Columns | VotedTasks
    label_column: str
    labels: pd.Series  # its cells
    notices: list[Notice]


def audited_table(folder: AuditFolder, found: Sequence[Path | None], out: Path) -> AuditedTable:
    """`found` has each input that is unchanged. A name that no format fits is refused."""
    audit = folder.audit
    _check_unedited(folder, found)
    if audit.input_files is None and audit.source.picture_folders:  # a folder of pictures has no table of its own
        return replace(_from_copy(folder, out, "The pictures were in a folder"), notices=[])
    if "tally" in audit.source.uses.values():  # the input has a line for each vote, and the copy a row for each item
        return _as_tasks(folder, found, out) or _from_copy(folder, out, None)
    if audit.input_files is None:
        return _from_copy(folder, out, "This audit does not record the file that it was made from")
    lost = [path for path, place in zip(audit.input_files.paths, found, strict=True) if place is None]
    if lost:
        return _from_copy(folder, out, f"{listed(lost)} has gone since the audit")
    files = [OwnFile.open(path, audit.input_files.request) for path in found if path is not None]
    label = audit.source.label
    if label is not None and "votes" in audit.source.uses.values():
        writer_for(out, files[0])
        return _with_combined_labels(Columns.of(files), audit, label)
    labels = None if label is None else pd.concat([file.cells_of(label) for file in files], ignore_index=True)
    if labels is not None and not _are_the_audited(labels, audit):
        return _from_copy(folder, out, "The input does not have one line for each audited row")
    first = files[0]
    label = None if label is None else first.column(label)
    if len(files) == 1 and first.keeps_format_as(out):
        assert label is not None
        return AuditedTable(writable=first, label_column=label, labels=labels, notices=[])
    writer_for(out, first)
    return _with_files(Columns.of(files), audit, label, labels, [])


def with_twins(
    relabelling: Relabelling, folder: AuditFolder, *, named: Sequence[str], kept: Sequence[str]
) -> Relabelling:
    """With the columns that change with the labels. On Dask, they are told from the rows that the folder holds."""
    audit = folder.audit
    cells = folder.cells
    if audit.tags is not None:
        if named:
            raise InputError("--twin is for one label a row, and does not work with tags. Leave it out.")
        return relabelling
    if not {"votes", "tally"}.isdisjoint(audit.source.uses.values()) and not named:  # the labels are demur's own
        return relabelling
    if audit.partitioning is None:
        given = audit.given_labels()
    else:
        given, _ = match_labels(cells.column(str(audit.source.label)).to_pandas(), audit.classes)
    return replace(relabelling, twins=twins_of(audit.source, cells, given, relabelling, named=named, kept=kept))


def with_cells(relabelling: Relabelling, table: AuditedTable, folder: AuditFolder) -> tuple[Relabelling, Spellings]:
    """As the writers take it, with the cell for each new label."""
    audit = folder.audit
    if audit.tags is None:
        return relabelling, commonest_spellings(table.labels, audit.classes)
    others = {name: folder.cells.column(name).to_pandas() for name in audit.source.tag_columns[1:]}
    return respelled(relabelling, audit.tags, {table.label_column: table.labels, **others})


def _check_unedited(folder: AuditFolder, found: Sequence[Path | None]) -> None:
    """The corrected table would lack what was done to an input since the audit, also if a backup of it is found."""
    inputs = folder.audit.input_files
    for path, unchanged in zip(map(Path, inputs.paths if inputs else ()), found, strict=True):
        places = [path] if unchanged else [path, folder.path.resolve().parent / path.name, Path(path.name)]
        for edited in (place for place in places if place.is_file() and place != unchanged):
            raise InputError(
                f"{edited} has changed since the audit, and the corrected table would lack those changes. Audit it "
                f"again with --answers {folder.path}, and apply that audit. Or move it away, to correct the table as "
                "it was audited."
            )


def _as_tasks(folder: AuditFolder, found: Sequence[Path | None], out: Path) -> AuditedTable | None:
    """None unless the votes are those of one Label Studio export, and `out` is JSON too."""
    audit = folder.audit
    if len(found) != 1 or found[0] is None or audit.source.id_column != TASK or suffix_of(out) not in JsonFile.suffixes:
        return None
    assert audit.input_files is not None
    export = OwnFile.open(found[0], audit.input_files.request).reader
    if not isinstance(export, JsonFile) or not export.has_tasks:
        return None
    label = str(audit.source.label)
    labels = pd.Series(audit.given_labels(), dtype=object)
    items = pa.table({TASK: folder.cells.column(TASK), label: pa.array(labels, pa.string())})
    return AuditedTable(writable=VotedTasks(export, items), label_column=label, labels=labels, notices=[])


def _with_combined_labels(columns: Columns, audit: Audit, label: str) -> AuditedTable:
    labels = pd.Series(audit.given_labels(), dtype=object)
    table = columns.table.append_column(label, pa.array(labels, pa.string()))
    return _with_files(replace(columns, table=table, untyped=[*columns.untyped, label]), audit, label, labels, [])


def _are_the_audited(labels: pd.Series, audit: Audit) -> bool:
    if audit.tags is not None:
        return len(labels) == len(audit.tags)
    names, _ = match_labels(labels, audit.classes)
    given = audit.given_labels()  # a cell may count as no label, such as a rejected answer
    return len(names) == len(given) and bool(((names == given) | pd.isna(given)).all())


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
            notices = [*notices, Notice("renamed_column", message)]
    if label is None:
        (label,) = free_names(["label"], columns.table.column_names)
        columns = columns.with_column(label, list(map(stem, files)), counts)
        labels = pd.Series(columns.table[label].to_pylist(), dtype=object)
    return AuditedTable(writable=columns, label_column=label, labels=labels, notices=notices)
