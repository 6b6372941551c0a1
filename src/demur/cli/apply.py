"""`demur apply`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from demur._core.errors import InputError, Notice, listed
from demur.cli import options
from demur.cli.console import log, progress, show_result, warn

if TYPE_CHECKING:
    from demur._core.cells.relabelling import Relabelling
    from demur._core.summary import Summary
    from demur.workspace.folder import AuditFolder
    from demur.workspace.views import Corrections, Counts


@dataclass(frozen=True, kw_only=True)
class _Changes:
    """Which to write."""

    checked_only: Annotated[
        bool, Option("--checked-only", help="Write only what the answers come to, without the model's changes.")
    ] = False
    twin: Annotated[
        list[str],
        Option("--twin", metavar="COL", help="A column that repeats the label, to change with it. Repeatable."),
    ] = field(default_factory=list)
    keep: Annotated[
        list[str], Option("--keep", metavar="COL", help="A column to leave as it is, though it goes with the label.")
    ] = field(default_factory=list)


def apply(
    folder: options.AuditFolder,
    *,
    out: Annotated[
        Path, Option("--out", metavar="FILE", help="The table to write. Another format's suffix converts it.")
    ],
    changes: _Changes,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Write the audited table with its labels corrected.

    The table keeps its order, its format and all its other cells, and gains the columns given_label and label_source.
    A code or one-hot column that repeats the label changes with it, and tags are written as the table writes them. The
    input is never overwritten. For a folder of Parquet files, --out is such a folder too.
    """
    with progress():
        from demur.workspace.folder import AuditFolder

        log.info("Reading %s", folder)
        opened = AuditFolder.load(folder)
        if opened.audit.partitioning is None:
            corrections, relabelling = _write_file(opened, out, changes)
        else:
            corrections, relabelling = _write_folder(opened, out, scheduler, changes)
    content = _content(corrections, relabelling, opened, out)
    show_result([_summary(content, corrections, opened)], content, as_json=as_json)


def _write_file(folder: AuditFolder, out: Path, changes: _Changes) -> tuple[Corrections, Relabelling]:
    from demur._core.files import made_from
    from demur.cli.outputs import CORRECTED_TABLE
    from demur.workspace.corrected import audited_table, with_cells

    audit = folder.audit
    found = [] if audit.input_files is None else audit.input_files.find(folder.path)
    _check_spares_input(out, folder, found)
    table = audited_table(folder, found, out)
    corrections, relabelling = _relabelling(folder, table.label_column, changes)
    log.info("Writing %s", out)
    with made_from(filter(None, found)), CORRECTED_TABLE.writing(out) as target:
        notices = table.writable.write(*with_cells(relabelling, table, folder), target)
    warn([*table.notices, *notices])
    return corrections, relabelling


def _write_folder(
    folder: AuditFolder, out: Path, scheduler: str | None, changes: _Changes
) -> tuple[Corrections, Relabelling]:
    from demur._core.files import made_from
    from demur.cli.outputs import CORRECTED_TABLE
    from demur.distributed.audit_folder import RowsInParts, write_relabelled
    from demur.distributed.parquet_folder import Dataset
    from demur.tables.formats.registry import SINGLE_FILE_SUFFIXES

    rows = folder.rows
    assert isinstance(rows, RowsInParts)
    origin = Path(rows.partitioning.origin)
    target = out.resolve()

    def checked_input() -> Dataset:
        data = rows.unchanged_input()
        if data is None:
            raise InputError(
                f"{origin} has gone or changed since the audit, and {folder.path} holds only some of its rows. Put "
                "the files back as they were, with their times, or audit them again."
            )
        return data

    if out.suffix.lower() in SINGLE_FILE_SUFFIXES:
        raise InputError(
            f"An audited folder is written back as a folder of Parquet files, so --out cannot end in {out.suffix}."
        )
    CORRECTED_TABLE.check_folder(target, origin)
    data = checked_input()
    files = [span.path for span in data.spans]
    with made_from(files), CORRECTED_TABLE.writing_folder(target, origin) as parts, folder.workers(scheduler):
        corrections, relabelling = _relabelling(folder, str(folder.audit.source.label), changes)
        log.info("Writing %s", out)
        write_relabelled(data, relabelling, folder.audit.classes, parts)
        checked_input()  # a person may have changed it in the meantime
    return corrections, relabelling


def _relabelling(folder: AuditFolder, label_column: str, changes: _Changes) -> tuple[Corrections, Relabelling]:
    """All the corrections that the answers lead to, and those that are to be written."""
    from demur._core.cells.relabelling import Relabelling, free_names
    from demur.workspace.corrected import with_twins
    from demur.workspace.state import APPLIED_COLUMNS

    folder.take_in()
    warn(folder.notices)
    log.info("Learning from the answers")
    corrections = folder.corrections()
    is_used = corrections.is_checked | (not changes.checked_only)
    is_changed = is_used & corrections.is_changed
    given_column, source_column = names = tuple(free_names(APPLIED_COLUMNS, folder.audit.source.uses))
    if names != APPLIED_COLUMNS:
        message = (
            f"The table already has a column like {listed(APPLIED_COLUMNS)}, which stays as it is. The new ones are "
            f"called {listed(names)}."
        )
        warn([Notice("renamed_column", message)])
    relabelling = Relabelling(
        rows=folder.audit.source.rows,
        label_column=label_column,
        given_column=given_column,
        source_column=source_column,
        decided=corrections.positions[is_used],
        sources=corrections.sources[is_used],
        changed=corrections.positions[is_changed],
        labels=corrections.labels[is_changed],
    )
    relabelling = with_twins(relabelling, folder, named=changes.twin, kept=changes.keep)
    # What remains is known only with all the changes.
    return corrections if is_used.all() else replace(corrections, remaining=None), relabelling


def _check_spares_input(out: Path, folder: AuditFolder, found: Sequence[Path | None]) -> None:
    """`found` has each input that is unchanged."""
    from demur.cli.outputs import CORRECTED_TABLE
    from demur.workspace.state import has_checksum

    inputs = folder.audit.input_files
    if not (found and all(found)):  # where an input is now is not known, so a file with its name or content may be it
        names = {Path(name).name for name in folder.audit.source.file_rows}
        has_its_name = out.exists() and not names.isdisjoint([out.name, Path(os.path.realpath(out)).name])
        if has_its_name or (inputs is not None and has_checksum(out, inputs.checksums)):
            raise InputError(
                f"--out {out} seems to be the audited file, which is never overwritten. Choose another name."
            )
    CORRECTED_TABLE.check(out, [*map(Path, () if inputs is None else inputs.paths), *filter(None, found)])


def _content(corrections: Corrections, written: Relabelling, folder: AuditFolder, out: Path) -> dict[str, Any]:
    """The JSON output."""
    import numpy as np

    counts = corrections.counts
    changed = len(written.changed)
    given = corrections.given[np.isin(corrections.positions, written.changed)]
    return {
        "out": str(out),
        "rows": written.rows,
        "columns": {
            "label": written.label_column,
            "given_label": written.given_column,
            "label_source": written.source_column,
        },
        "twins": list(written.twins),
        "rows_checked": counts.checked,
        "undecided": counts.undecided,
        "disputed": counts.disputed,
        "copies": counts.copies,
        "changed": changed,
        "changed_by": {"checked": counts.corrected, "model": changed - counts.corrected},
        "filled": given.tolist().count(None),
        "other": counts.other,
        "left_out": int(corrections.is_changed.sum()) - changed,
        "remaining": None if corrections.remaining is None else corrections.remaining._asdict(),
        "confidence": folder.audit.plan.estimate.confidence,
    }


def _summary(content: dict[str, Any], corrections: Corrections, folder: AuditFolder) -> Summary:
    from demur._core.summary import Summary
    from demur.workspace.views import still_wrong

    counts = corrections.counts
    noun = "label" if folder.audit.tags is None else "tag"
    headline = f"No {noun} changed in {content['rows']:,} rows."
    if content["changed"]:
        headline = (
            f"{noun.title()}s changed in {content['changed']:,} of {content['rows']:,} rows: {counts.corrected:,} by a "
            f"checker and {content['changed_by']['model']:,} by the model."
        )
    if corrections.remaining is not None:
        remaining = still_wrong(folder.audit, corrections.remaining)
    elif content["left_out"]:
        remaining = (
            "The share that is still wrong is estimated only with the model's changes, so without --checked-only."
        )
    else:
        remaining = (
            f"How many {noun}s are still wrong is not known until randomly drawn rows have been checked. Answer the "
            "audit's check sheet from the top, and run this again."
        )
    label, given, source = content["columns"].values()
    columns = (
        f"{content['out']} has the {noun}s in {listed(folder.audit.source.tag_columns or [label])}. {given} has them "
        f"as they were, and {source} says where each comes from. To train on it or evaluate with it, add --audit "
        f"{folder.path}."
    )
    notes = [" ".join(_details(content, counts)), counts.dispute_advice(folder.path, folder.audit)]
    return Summary(headline=headline, notes=[*filter(None, notes), remaining, columns])


def _details(content: dict[str, Any], counts: Counts) -> Iterator[str]:
    if content["rows_checked"]:
        yield counts.sentence
    if content["filled"]:
        yield f"Rows that had no label before: {content['filled']:,}."
    if content["other"]:
        yield (
            f"Rows of none of the classes: {content['other']:,}. Their label is 'other', or empty in a typed column "
            "that cannot hold text; leave them out before you train."
        )
    if content["twins"]:
        yield f"Columns that repeat the label, and changed with it: {listed(content['twins'])}."
    if content["left_out"]:
        yield f"Changes by the model that were left out: {content['left_out']:,}."
