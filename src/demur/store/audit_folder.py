"""The audit folder. Its files change together or not at all, and nothing that a person wrote there is lost."""

import hashlib
import itertools
import json
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import demur
from demur._core.atomic import staged
from demur._core.errors import InputError, Notice
from demur._core.rows import Block
from demur.noise.estimate import NoiseEstimate, findings_of
from demur.store.audit_state import RESULT_COLUMNS, Audit
from demur.store.audit_summary import FORMAT_VERSION, summarise
from demur.store.cell_file import Cells
from demur.store.check_sheet import CHECK, check_files, count_answers, issue
from demur.tables.csv_writing import Written, csv_header, csv_lines, write_csv
from demur.tables.reading import FilePath

SUMMARY, ROWS, REPORT, STATE, CELLS = "summary.json", "rows.csv", "report.html", "audit.demur", "cells.bin"
Page = Callable[[Audit, Cells], str]
_AUDIT_AGAIN = (
    f"Run the same `demur audit` command with another --out, and copy {CHECK} there: the same seed draws the same rows."
)


def load_audit(folder: FilePath) -> NoiseEstimate:
    """The folder's current estimate: after the spot check, if one has been verified."""
    return open_audit(folder).estimate


def open_audit(folder: FilePath) -> Audit:
    folder = Path(folder)
    _check_version(folder)
    if not (folder / STATE).is_file():
        advice = _AUDIT_AGAIN if (folder / CHECK).exists() else "Name the folder that `demur audit` wrote."
        raise InputError(f"{folder} is not an audit folder: it has no {STATE}. {advice}")
    try:
        audit = demur.load(folder / STATE)
    except InputError as error:
        raise InputError(f"{error} Or: {_AUDIT_AGAIN}") from error
    if not isinstance(audit, Audit):
        raise InputError(f"{folder / STATE} holds a {type(audit).__name__}, not an audit. {_AUDIT_AGAIN}")
    return audit.reopened(folder) if hasattr(audit, "reopened") else audit  # one made on Dask keeps its rows apart


def open_cells(folder: Path, audit: Audit) -> Cells:
    if audit.offsets is None or not (folder / CELLS).is_file() or _checksum(folder / CELLS) != audit.checksums[CELLS]:
        raise InputError(f"{folder / CELLS} is missing or has been changed. {_AUDIT_AGAIN}")
    cells = Cells(folder / CELLS, audit.offsets)
    return audit.held_cells(cells) if hasattr(audit, "held_cells") else cells


def check_free(folder: Path, inputs: Iterable[FilePath] = ()) -> None:
    """Refuse a folder that a new audit cannot be written in, or not without harm. Call it before any long work."""
    with staged(folder):
        pass
    _check_version(folder)
    for path, name in itertools.product(map(Path, inputs), (SUMMARY, ROWS, REPORT, CHECK, STATE, CELLS)):
        if path.exists() and (folder / name).exists() and path.samefile(folder / name):
            raise InputError(f"The audit would overwrite its input, {path}. Choose another folder (--out).")
    for path in check_files(folder):
        way_out = "For a new audit, choose another folder (--out) or move that file away."
        try:
            answers = count_answers(path)
        except InputError as error:
            raise InputError(
                f"{path} may hold a person's answers, so it was left alone. {way_out} ({error})"
            ) from error
        if answers:
            raise InputError(
                f"{path} has answers in {answers:,} rows, so it was left alone. `demur verify` takes them in. {way_out}"
            )


def write_folder(folder: Path, audit: Audit, cells: Iterable[Written], page: Page) -> list[Notice]:
    """Write a new audit. `cells` has the user's columns for every row, in parts that follow one another.

    Returns a notice for each file that a person had changed, and that was therefore set aside.
    """
    earlier = {}
    with suppress(InputError):
        earlier = dict(open_audit(folder).checksums)
    with staged(folder) as stage:
        kept = Cells.write(cells, stage / CELLS)
        if len(kept.offsets) - 1 != len(findings_of(audit.estimate).rows):
            raise ValueError(
                f"The cells have {len(kept.offsets) - 1} rows and the estimate {len(findings_of(audit.estimate).rows)}."
            )
        write_files(stage, replace(audit, offsets=kept.offsets), kept, page, issue(audit.source, kept, audit.plan.rows))
        check_free(folder)  # answers may have been saved in the meantime
        return [*set_aside(stage, folder, earlier), *_left_over(folder)]


def update_folder(
    folder: Path, audit: Audit, cells: Cells, page: Page, check: pd.DataFrame | None = None
) -> list[Notice]:
    """Write the results anew. check.csv is touched only if `check` has new lines for it."""
    with staged(folder) as stage:
        write_files(stage, audit, cells, page, check)
        return set_aside(stage, folder, dict(audit.checksums))


def write_files(
    stage: Path, audit: Audit, cells: Cells, page: Page, check: pd.DataFrame | None, listed: Block | None = None
) -> None:
    """rows.csv has every row, or only those `listed`."""
    if check is not None:
        write_csv(check, stage / CHECK)
    _write_rows(stage / ROWS, audit, cells, listed)
    (stage / SUMMARY).write_text(json.dumps(summarise(audit), indent=2, allow_nan=False) + "\n", encoding="ascii")
    (stage / REPORT).write_bytes(page(audit, cells).encode())
    checksums = {**audit.checksums, **{path.name: _checksum(path) for path in sorted(stage.iterdir())}}
    if check is not None and audit.answers:  # with a person's answers in it, it is never demur's to discard
        del checksums[CHECK]
    demur.save(replace(audit, checksums=checksums), stage / STATE)


def _write_rows(path: Path, audit: Audit, cells: Cells, listed: Block | None) -> None:
    """Flagged rows first, and within each part the most suspect first."""
    results, source = findings_of(audit.estimate).rows_frame(listed), audit.source
    order = np.lexsort((-results["suspicion"].to_numpy(), ~results["flagged"].to_numpy()))
    ours = ["row", *RESULT_COLUMNS, *source.keys[1:]]
    with path.open("wb") as file:
        file.write(f"{csv_header([*ours, *source.columns])}\r\n".encode("utf-8-sig", "replace"))
        for start in range(0, len(order), cells.rows_at_once):
            part = results.iloc[order[start : start + cells.rows_at_once]].round({"wrong_probability": 4})
            positions, part = part.index.to_numpy(), part.reset_index(drop=True)
            heads = itertools.chain.from_iterable(csv_lines(part.join(source.places(positions))[ours]))
            pairs = zip(heads, cells.lines(positions), strict=True)
            file.write(b"".join([b"%b,%b" % (head.encode(errors="replace"), line) for head, line in pairs]))


def set_aside(stage: Path, folder: Path, written: dict[str, str]) -> list[Notice]:
    """Stage a copy of each file that is about to be replaced, unless it is just as demur wrote it."""
    notices = []
    for old in (folder / name for name in (CHECK, ROWS, SUMMARY, REPORT) if (stage / name).exists()):
        if old.is_file() and _checksum(old) not in (written.get(old.name), _checksum(stage / old.name)):
            copy = next(new for n in itertools.count(1) if not (new := old.with_stem(f"{old.stem}-kept-{n}")).exists())
            shutil.copy2(old, stage / copy.name)
            notices.append(Notice("file_kept", f"{old} was written anew. Your version is kept as {copy.name}."))
    return notices


def _left_over(folder: Path) -> list[Notice]:
    message = f"The subfolders rows and scores of {folder} are from an earlier audit of a folder. Delete them."
    return [Notice("earlier_rows", message)] if any(folder.glob("rows/demur-*.parquet")) else []


def _check_version(folder: Path) -> None:
    try:
        version = json.loads((folder / SUMMARY).read_bytes())["format_version"]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return  # the summary is only an output, and can be written anew
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {version}, from a newer demur; this one reads up to {FORMAT_VERSION}. "
            "Upgrade demur."
        )


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
