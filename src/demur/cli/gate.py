"""The gate of `demur verify`, which passes only what the answers show, and only for the table that was audited."""

import os
from pathlib import Path

import numpy as np

from demur._core.errors import InputError
from demur._core.text import percent
from demur.tables.picture_files import PICTURE, read_picture_folder
from demur.workspace.folder import AuditFolder
from demur.workspace.state import has_checksum
from demur.workspace.views import Standing


def gate(folder: AuditFolder, standing: Standing, limit: float) -> tuple[bool, str]:
    """Whether the table's labels are shown to be wrong in at most this share of rows, and why."""
    found = standing.estimate
    if fault := table_fault(folder):
        return False, fault
    if found.check is None:
        return False, "no row that was drawn at random has an answer, and labels alone cannot show that few are wrong."
    low, high = found.wrong_share_interval.tolist()
    figures = f"up to {percent(high)} of the table's labels may be wrong, and the limit is {percent(limit)}."
    if high <= limit:
        return True, figures
    advice = "More answers may narrow the interval." if low <= limit else "Correct the table, and audit it again."
    return False, f"{figures} {advice}"


def table_fault(folder: AuditFolder) -> str:
    """Why the table cannot be taken for the one that was audited. Empty if it can."""
    audit = folder.audit
    again = f"audit it again, with --answers {folder.path} and another --out."
    if audit.partitioning is not None:
        is_same = folder.rows.cells(np.zeros(1, int)) is not None
        return "" if is_same else f"{audit.partitioning.origin} has gone or changed since the audit. Audit it again."
    if audit.input_files is None:
        if PICTURE not in audit.source.picture_folders:
            return f"the folder has no checksum of its table, which may have changed. To get one, {again}"
        root = Path(audit.source.picture_folders[PICTURE][0])
        is_same = _pictures_in(root) == folder.cells.column(PICTURE).to_pylist()
        return "" if is_same else f"{root} has gone or changed since the audit. Put it back, or {again}"
    inputs = audit.input_files
    for path, checksum, moved in zip(inputs.paths, inputs.checksums, inputs.find(folder.path), strict=True):
        # A folder that was moved or copied with its table lies to that table as it did to the original.
        followed = os.path.normpath(folder.path.absolute() / os.path.relpath(path, audit.made_in or folder.path))
        places = [place for place in dict.fromkeys(map(Path, [path, followed])) if place.exists()]
        for place in places:
            if not has_checksum(place, [checksum]):
                return f"{place} has changed since the audit. Put it back as it was, or {again}"
        if not places and moved is None:
            return f"{path} has gone, so it cannot be seen to be as it was audited. Put it back, or {again}"
    return ""


def _pictures_in(folder: Path) -> list[str] | None:
    """Their paths, which say their labels too."""
    try:
        return read_picture_folder(folder).frame[PICTURE].tolist()
    except (InputError, OSError):
        return None
