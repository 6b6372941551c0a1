"""The single files that jobs write. A place that will not do is refused before any long work."""

import logging
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from demur._core.errors import InputError, Notice
from demur._core.files import atomic, staged
from demur.jobs.job_options import Listener

_log = logging.getLogger("demur")


def check_output(out: Path, inputs: Iterable[Path], *, option: str = "--out") -> None:
    """Refuse a file that cannot be written, or not without harm."""
    if out.exists() and not out.is_file():
        raise InputError(f"{option} {out} is a folder or a device. Name a file.")
    for path in inputs:
        if _are_one_file(out, path):
            raise InputError(f"{option} would overwrite the input {path}. Choose another name.")
    with staged(Path(os.path.realpath(out)).parent):
        pass


@dataclass(frozen=True)
class PageFile:
    """Where `evaluate` or `train` puts its page."""

    path: Path
    asked_for: bool

    @classmethod
    def choose(cls, asked: Path | None, default: Path, others: Iterable[Path]) -> Self:
        """`others` are the job's other files, in or out."""
        path = asked or default
        for other in others:
            if path.resolve() == other.resolve() or _are_one_file(path, other):
                raise InputError(f"The report would overwrite {other}. Choose another name (--report).")
        if asked is not None:
            if asked.is_dir():
                raise InputError(f"{asked} is a folder. --report takes a file's name, such as {asked / 'report.html'}.")
            with staged(asked.parent):
                pass
        return cls(path, asked_for=asked is not None)

    def write(self, page: Callable[[], str], listener: Listener) -> None:
        """A page that nobody asked for does not fail the job if it cannot be written."""
        try:
            with atomic(self.path) as temporary:
                _log.info("Writing %s", self.path)
                temporary.write_bytes(page().encode())
        except InputError as error:
            if self.asked_for:
                raise
            listener.warn([Notice("no_report", f"No report was written; name a place with --report. {error}")])
        else:
            listener.note(f"The report is {self.path}.")


def _are_one_file(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)
