"""From the files and options of `demur audit` to an estimate. Errors speak of columns and rows, as the user does."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from demur._core.cells.kinds import as_text
from demur._core.cells.spellings import match_answers, match_label, not_an_answer
from demur._core.errors import InputError, listed
from demur._core.labels import encode_labels
from demur.audit.entry_points import estimate_noise, estimate_noise_from_scores
from demur.audit.from_rows import METHODS
from demur.cli.console import log, show_notices, show_readings, tell
from demur.cli.score_columns import read_score_columns
from demur.noise.estimate import NoiseEstimate
from demur.store.audit_state import Source
from demur.tables.reading import Table, read_tables


@dataclass(frozen=True)
class Roles:
    """The columns that the options name. All others are features, unless there are scores."""

    label: str | None
    ignore: Sequence[str] = ()
    group: str | None = None
    by: str | None = None
    true_labels: str | None = None
    scores: Sequence[str] = ()

    @property
    def named(self) -> dict[str, str]:
        """The single columns, by their option."""
        options = {"label": self.label, "group": self.group, "by": self.by, "true-labels": self.true_labels}
        return {option: name for option, name in options.items() if name is not None}

    def uses(self, table: Table) -> dict[str, str]:
        """What becomes of each column."""
        uses: dict[str, str] = {}
        for option, name in [*self.named.items(), *(("scores", name) for name in self.scores)]:
            column = table.column(name)
            if column in uses and {uses[column], option} != {"group", "by"}:
                raise InputError(f"The column {column!r} is given to --{uses[column]} and to --{option}. Choose one.")
            uses[column] = option
        ignored = set(table.readings if self.scores else map(table.column, self.ignore))
        return {
            name: uses.get(name, "ignored" if name in ignored else one.kind) for name, one in table.readings.items()
        }


@dataclass(frozen=True, eq=False)
class AuditInput:
    table: Table
    source: Source
    X: pd.DataFrame | np.ndarray  # the features, or the user's scores
    y: np.ndarray
    arguments: dict[str, Any]

    @classmethod
    def read(
        cls, files: Sequence[Path], roles: Roles, *, trusted: Sequence[str], encoding: str | None, sheet: str | None
    ) -> Self:
        if roles.label is None and len(files) < 2:
            raise InputError("Name the column of labels (--label COL), or give one file for each class.")
        log.info("Reading %s", ", ".join(map(str, files)))
        table = read_tables(
            files,
            expect=list(roles.named.values()),
            ignore=roles.ignore,
            kinds=dict.fromkeys(roles.scores, "number") if roles.scores else None,
            encoding=encoding,
            sheet=sheet,
        )
        label, uses = None if roles.label is None else table.column(roles.label), roles.uses(table)
        y, notices = table.labels(label)
        source = Source.of(table.file_rows, label, uses, [*table.notices, *notices])
        features = {name: reading for name, reading in table.readings.items() if uses[name] == reading.kind}
        show_readings(features)
        if ignored := [name for name in uses if uses[name] == "ignored"]:
            tell(f"Not used: {listed(ignored, 30)}")
        show_notices(source.notices)

        classes = _classes(table, label, y)
        arguments = {
            "groups": _keys(table, roles.group),
            "by": _keys(table, roles.by),
            "true_labels": _answers(table, roles.true_labels, classes, source),
            "trusted_labels": [match_label(name, classes, source="--trusted") for name in trusted],
        }
        if not features and not roles.scores:
            raise InputError(f"{table.name} has no column left as a feature. Ignore fewer, or give --scores.")
        X = read_score_columns(table, roles.scores, classes) if roles.scores else table.frame[list(features)]
        return cls(table, source, X, y, arguments)

    def estimate(self, *, method: str, confidence: float, seed: int, jobs: int | None) -> NoiseEstimate:
        if method not in METHODS:
            raise InputError(f"--method must be one of {listed(METHODS)}, not {method!r}.")
        arguments: dict[str, Any] = dict(self.arguments, method=method, confidence=confidence, random_state=seed)
        try:
            if isinstance(self.X, pd.DataFrame):
                return estimate_noise(self.X, self.y, n_jobs=jobs, **arguments)
            return estimate_noise_from_scores(self.X, self.y, **arguments)
        except InputError as error:
            message = re.sub(r"position (\d+(?:,\d{3})*)", self._row, str(error))
            hint = " Or end each column's name with its class, as in p_CLASS." if "swapped" in message else ""
            raise InputError(f"{self.table.name}: {message}{hint}") from error

    def _row(self, position: re.Match[str]) -> str:
        return f"row {self.source.where(int(position[1].replace(',', '')))}"


def _classes(table: Table, label: str | None, y: np.ndarray) -> list[str]:
    try:
        return encode_labels(y)[0].tolist()
    except InputError as error:
        raise InputError(f"{table.name}{f', column {label!r}' if label else ''}: {error}") from error


def _keys(table: Table, name: str | None) -> np.ndarray | None:
    """A column's cells as names, None where empty."""
    if name is None:
        return None
    codes, written = pd.factorize(table.cells_of(name))
    return np.array([*(as_text(cell).strip() or None for cell in written), None], object)[codes]


def _answers(table: Table, name: str | None, classes: list[str], source: Source) -> np.ndarray | None:
    if name is None:
        return None
    cells = table.cells_of(name)
    answers, unknown = match_answers(cells, classes)
    if unknown.any():
        where = f"{table.name}: column {name!r} in row {source.where(int(unknown.argmax()))}"
        raise InputError(not_an_answer(where, cells.iloc[unknown.argmax()], classes) + " Leave unchecked rows empty.")
    return answers
