"""Where a corrected table may be written: never over the input, nor over a file of the audit."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from demur._core.errors import InputError
from demur._core.files import check_replaceable
from demur.audit.row_store import RESULT_PARTS, SCORE_PARTS
from demur.jobs.output_files import check_output
from demur.tables.formats.registry import SINGLE_FILE_SUFFIXES
from demur.workspace.files import CELLS, REPORT, ROWS, STATE, SUMMARY
from demur.workspace.folder import AuditFolder
from demur.workspace.log import LOG
from demur.workspace.sheet import CHECK
from demur.workspace.state import has_checksum

# The audit's own names, with any suffix since a check sheet may be saved in other formats, and the copies set aside.
_STEMS = {Path(name).stem for name in (CHECK, ROWS, SUMMARY, REPORT, STATE, CELLS, LOG, RESULT_PARTS, SCORE_PARTS)}
_OWN_NAME = re.compile(rf"(?:{'|'.join(sorted(_STEMS))})(?:-kept-\d+)?(?:\..*)?|\.demur.*", re.IGNORECASE)


def check_out_file(out: Path, folder: AuditFolder, found: Sequence[Path | None]) -> None:
    """`found` has each input that is unchanged."""
    audit = folder.audit
    _check_spares_audit(out, folder.path)
    recorded = [] if audit.input_files is None else list(map(Path, audit.input_files.paths))
    check_output(out, [*recorded, *filter(None, found)])
    if found and all(found):
        return
    # Where an input is now is not known, so a file with its name or its content may be it.
    names = {Path(name).name for name in audit.source.file_rows}
    has_its_name = out.exists() and not names.isdisjoint([out.name, Path(os.path.realpath(out)).name])
    if has_its_name or (audit.input_files is not None and has_checksum(out, audit.input_files.checksums)):
        raise InputError(f"--out {out} seems to be the audited file, which is never overwritten. Choose another name.")


def check_out_folder(out: Path, folder: Path, origin: Path) -> None:
    if out.suffix.lower() in SINGLE_FILE_SUFFIXES:
        raise InputError(
            f"An audited folder is written back as a folder of Parquet files, so --out cannot end in {out.suffix}."
        )
    _check_spares_audit(out, folder)
    check_replaceable(out.resolve(), origin)


def _check_spares_audit(out: Path, folder: Path) -> None:
    target = Path(os.path.realpath(out))
    home = folder.resolve()
    is_own = target.is_relative_to(home) and target != home and _OWN_NAME.fullmatch(target.relative_to(home).parts[0])
    own_files = (path for path in home.iterdir() if _OWN_NAME.fullmatch(path.name) and path.exists())
    if is_own or (target.exists() and any(map(target.samefile, own_files))):
        raise InputError(f"--out {out} would take the place of a file of the audit in {folder}. Choose another name.")
