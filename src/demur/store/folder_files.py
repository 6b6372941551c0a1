"""The files of an audit folder, and the care that keeps a person's work in them from being written over."""

import hashlib
import itertools
import json
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from demur._core.atomic import staged
from demur._core.errors import InputError, Notice
from demur._core.part_folders import check_replaceable
from demur.audit.row_store import RESULT_PARTS, SCORE_PARTS
from demur.store.audit_summary import FORMAT_VERSION
from demur.store.check_sheet import CHECK, check_files, count_answers

SUMMARY = "summary.json"
ROWS = "rows.csv"
REPORT = "report.html"
STATE = "audit.demur"
CELLS = "cells.bin"
_FOR_PEOPLE = (CHECK, ROWS, SUMMARY, REPORT)


def check_free(folder: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a folder that a new audit cannot be written in, or not without harm. Call it before any long work."""
    for path in inputs:
        _check_spares_input(folder, path)
    with staged(folder):
        pass
    check_version(folder)
    way_out = "For a new audit, choose another folder (--out) or move that file away."
    for path in check_files(folder):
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


def check_version(folder: Path) -> None:
    try:
        version = json.loads((folder / SUMMARY).read_bytes())["format_version"]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return  # the summary is only an output, and can be written anew
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {version}, from a newer demur; this one reads up to {FORMAT_VERSION}. "
            "Upgrade demur."
        )


def set_aside(stage: Path, folder: Path, written: Mapping[str, str]) -> list[Notice]:
    """Stage a copy of each file that is about to be replaced, unless its checksum shows it to be as demur wrote it."""
    notices = []
    for name in _FOR_PEOPLE:
        old = folder / name
        new = stage / name
        if new.exists() and old.is_file() and checksum(old) not in (written.get(name), checksum(new)):
            copies = (old.with_stem(f"{old.stem}-kept-{number}") for number in itertools.count(1))
            copy = next(path for path in copies if not path.exists())
            shutil.copy2(old, stage / copy.name)
            notices.append(Notice("file_kept", f"{old} was written anew. Your version is kept as {copy.name}."))
    return notices


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _check_spares_input(folder: Path, path: Path) -> None:
    if path.is_dir():
        check_replaceable(folder / RESULT_PARTS, path)
        check_replaceable(folder / SCORE_PARTS, path)
    for output in (folder / name for name in (*_FOR_PEOPLE, STATE, CELLS)):
        if path.exists() and output.exists() and path.samefile(output):
            raise InputError(f"The audit would overwrite its input, {path}. Choose another folder (--out).")
