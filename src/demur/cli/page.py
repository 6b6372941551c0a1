"""Where `evaluate` and `train` put their page."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from demur._core.atomic import atomic, staged
from demur._core.errors import InputError, Notice
from demur.cli.console import log, show_notices, tell


@dataclass(frozen=True)
class PageFile:
    path: Path
    asked_for: bool

    @classmethod
    def choose(cls, asked: Path | None, default: Path, others: Iterable[Path]) -> Self:
        """Refuses a bad `--report` before any long work. `others` are the command's other files, in or out."""
        path = asked or default
        for other in others:
            if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
                raise InputError(f"The report would overwrite {other}. Choose another name (--report).")
        if asked is not None:
            if asked.is_dir():
                raise InputError(f"{asked} is a folder. --report takes a file's name, such as {asked / 'report.html'}.")
            with staged(asked.parent):
                pass
        return cls(path, asked is not None)

    def write(self, page: Callable[[], str]) -> None:
        """A page that nobody asked for does not fail the command if it cannot be written."""
        try:
            with atomic(self.path) as temporary:
                log.info("Writing %s", self.path)
                temporary.write_bytes(page().encode())
        except InputError as error:
            if self.asked_for:
                raise
            show_notices([Notice("no_report", f"No report was written; name a place with --report. {error}")])
        else:
            tell(f"The report is {self.path}.")
