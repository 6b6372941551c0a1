"""What the commands write: single files, whose place is refused before any long work, and the figures of their JSON."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from demur._core.errors import InputError, Notice
from demur._core.files import atomic, staged
from demur._core.interval import Interval
from demur.classifiers.table_model import TableModel
from demur.cli.console import log, note, warn
from demur.metrics.results import Evaluation, Measure
from demur.persist.archive import save
from demur.tables.reading import Table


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
        """`others` are the command's other files, in or out."""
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

    def write(self, page: Callable[[], str]) -> None:
        """A page that nobody asked for does not fail the command if it cannot be written."""
        try:
            with atomic(self.path) as temporary:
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
    save(replace(model, units=units), out)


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
