"""What the commands write: files, whose place is refused before any long work, and the figures of their JSON."""

import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from demur._core.errors import InputError, Notice, reworded
from demur._core.files import atomic, atomic_folder, check_replaceable, checksum, is_signed, set_aside, sign, staged
from demur._core.interval import Interval
from demur.audit.row_store import RESULT_PARTS, SCORE_PARTS
from demur.classifiers.table_model import TableModel
from demur.cli.console import log, note, warn
from demur.metrics.results import Evaluation, Measure
from demur.persist.archive import load, save
from demur.tables.formats.base import Request
from demur.tables.formats.registry import open_reader
from demur.tables.reading import Table
from demur.workspace.log import LOG
from demur.workspace.state import APPLIED_COLUMNS, CELLS, FEATURES, OLD_CELLS, STATE, VIEWS

# An audit's names are kept with any suffix, since a check sheet may be saved in other formats.
_AUDIT_STEMS = "|".join(Path(name).stem for name in (*VIEWS, STATE, CELLS, FEATURES, LOG, RESULT_PARTS, SCORE_PARTS))
_AUDIT_NAME = re.compile(rf"(?:{_AUDIT_STEMS}|check-.+)(?:-kept-\d+)?(?:\..*)?|\.demur.*", re.IGNORECASE)
_PAGE_START = re.compile(rb'<!DOCTYPE html>.*<meta name="color-scheme" content="only light">', re.DOTALL)
_PAGE_START_BYTES = 1_000


@dataclass(frozen=True)
class Output:
    """A kind of output. It replaces only one of its own kind, and sets that aside if anyone may have changed it."""

    kind: str
    resembles: Callable[[Path], object]  # whether a file is of this kind; it may also raise InputError if not

    def check(self, out: Path, inputs: Iterable[Path], *, option: str = "--out") -> None:
        """Refuse a file that cannot be written, or not without harm."""
        check_output(out, inputs, option=option)
        self._may_have_edits(out)

    def check_folder(self, out: Path, data: Path) -> None:
        """The same for a folder of parts, which is made from the folder `data`."""
        _check_spares_audits(out, "--out")
        check_replaceable(out, data)
        self._may_have_edits(out)

    @contextmanager
    def writing(self, out: Path) -> Iterator[Path]:
        """The path to write to in place of `out`."""
        with atomic(out) as temporary:
            try:
                yield temporary
            except InputError as error:
                raise reworded(error, lambda part: str(part).replace(str(temporary), str(out))) from error
            sign(temporary, self.kind)
            if self._may_have_edits(out) and checksum(out) != checksum(temporary):
                _keep(out)

    @contextmanager
    def writing_folder(self, out: Path, data: Path) -> Iterator[Path]:
        with atomic_folder(out) as temporary:
            yield temporary
            sign(temporary, self.kind)
            check_replaceable(out, data)  # a person may have put something there in the meantime
            if self._may_have_edits(out):
                _keep(out)

    def _may_have_edits(self, out: Path) -> bool:
        """Refuses what is of another kind."""
        if not out.exists() or (out.is_file() and not out.stat().st_size) or is_signed(out, self.kind):
            return False
        try:
            if self.resembles(min(out.glob("demur-*")) if out.is_dir() else out):
                return True
        except InputError:
            pass
        raise InputError(f"{out} exists, and is not {self.kind} from demur. Move it away, or choose another name.")


def _has_columns(*names: str) -> Callable[[Path], bool]:
    return lambda path: set(names) <= set(open_reader(path, Request(wanted=names, streaming=True)).names)


def _is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_PAGE_START.match(file.read(_PAGE_START_BYTES)))


CORRECTED_TABLE = Output("a corrected table", _has_columns(*APPLIED_COLUMNS))
PREDICTIONS = Output("a table of predictions", _has_columns("row", "prediction", "abstained"))
MODEL = Output("a model", lambda path: TableModel.of(load(path)))
_PAGE = Output("a report", _is_page)


def _keep(out: Path) -> None:
    copy = set_aside(Path(os.path.realpath(out)))
    warn([Notice("file_kept", f"{out} was written anew. The earlier one may have edits, and is kept as {copy.name}.")])


def check_output(out: Path, inputs: Iterable[Path], *, option: str = "--out") -> None:
    """Refuse a place where no file can be written, or that belongs to an input or to an audit."""
    if out.exists() and not out.is_file():
        raise InputError(f"{option} {out} is a folder or a device. Name a file.")
    for path in inputs:
        if _are_one_file(out, path):
            raise InputError(f"{option} would overwrite the input {path}. Choose another name.")
    _check_spares_audits(out, option)
    with staged(Path(os.path.realpath(out)).parent):
        pass


def _is_audit_folder(folder: Path) -> bool:
    """A saved file may have the name of an audit's own, and nothing else of an audit beside it."""
    return (folder / STATE).is_file() and any((folder / name).is_file() for name in (CELLS, OLD_CELLS))


def _check_spares_audits(out: Path, option: str) -> None:
    target = Path(os.path.realpath(out))
    for path in (target, *target.parents[:1]):
        if _AUDIT_NAME.fullmatch(path.name) and _is_audit_folder(path.parent):
            raise InputError(
                f"{option} {out} would take the place of a file of the audit in {path.parent}. Choose another name."
            )


@dataclass(frozen=True)
class PageFile:
    """Where `evaluate` or `train` puts its page."""

    path: Path
    asked_for: bool

    @classmethod
    def choose(cls, asked: Path | None, default: Path, others: Iterable[Path]) -> Self:
        """`others` are the command's other files, in or out."""
        path = asked or default
        for other in others:
            if path.resolve() == other.resolve() or _are_one_file(path, other):
                raise InputError(f"The report would overwrite {other}. Choose another name (--report).")
        if asked is not None:
            if asked.is_dir():
                raise InputError(f"{asked} is a folder. --report takes a file's name, such as {asked / 'report.html'}.")
            _PAGE.check(asked, (), option="--report")
        return cls(path, asked_for=asked is not None)

    def write(self, page: Callable[[], str]) -> None:
        """A page that nobody asked for does not fail the command if it cannot be written."""
        try:
            with _PAGE.writing(self.path) as temporary:
                log.info("Writing %s", self.path)
                temporary.write_bytes(page().encode())
        except InputError as error:
            if self.asked_for:
                raise
            warn([Notice("no_report", f"No report was written; name a place with --report. {error}")])
        else:
            note(f"The report is {self.path}.")


def save_model(model: TableModel, table: Table, out: Path) -> None:
    """With the units that the table's numbers were written in, so that `predict` can refuse others."""
    log.info("Writing %s", out)
    units = {name: table.readings[name].unit for name in model.kinds if table.readings[name].unit}
    with MODEL.writing(out) as temporary:
        save(replace(model, units=units), temporary)


def saved_note(out: Path) -> str:
    return f"Saved {out}. Next: demur predict {out} FILE --out predictions.csv"


def basis_json(judged: Evaluation, noise_source: str, flip_rates: np.ndarray) -> dict[str, Any]:
    """The keys that `evaluate` and `train` share: what their figures are of, and what they rest on."""
    classes = judged.classes.tolist()
    return {
        "rows": judged.rows,
        "classes": classes,
        "confidence": judged.confidence,
        "basis": judged.basis,
        "random_mistakes": judged.random_mistakes,
        "rests_on": judged.footing,
        "noise": {"source": noise_source, "flip_rates": dict(zip(classes, flip_rates.tolist(), strict=True))},
    }


def measures_json(measures: Mapping[str, Measure]) -> dict[str, dict[str, float | None]]:
    """With None for a figure that is undefined."""
    return {
        name: {key: None if math.isnan(figure) else figure for key, figure in asdict(measure).items()}
        for name, measure in measures.items()
    }


def intervals_json(classes: Iterable[Any], values: np.ndarray, ends: np.ndarray) -> dict[str, dict[str, float]]:
    return {str(name): Interval.of(*figure)._asdict() for name, *figure in zip(classes, values, ends, strict=True)}


def _are_one_file(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)
