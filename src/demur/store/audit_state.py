"""What an audit folder remembers, so that it can be brought up to date without the input and without refitting."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from demur._core.cells.spellings import fold
from demur._core.errors import Notice, listed
from demur.noise.estimate import CheckPlan, NoiseEstimate

RESULT_COLUMNS = ("given_label", "suggested_label", "wrong_probability", "flagged")


@dataclass(frozen=True, eq=False)
class Source:
    """The audited table. With no `label`, each file is one class."""

    file_rows: Mapping[str, int]
    label: str | None
    uses: Mapping[str, str]  # for each column, its kind as a feature or the part that it played
    notices: tuple[Notice, ...]

    @classmethod
    def of(
        cls, file_rows: Mapping[str, int], label: str | None, uses: Mapping[str, str], notices: Iterable[Notice]
    ) -> Self:
        """With the files called by their names alone where those differ, and a notice for any renamed column."""
        short = {Path(file).name: rows for file, rows in file_rows.items()}
        files, notices = short if len(short) == len(file_rows) else dict(file_rows), tuple(notices)
        columns = cls(files, label, uses, ()).columns
        if renamed := {name: new for name, new in zip(uses, columns, strict=True) if new != name}:
            message = f"demur writes a column {listed(renamed)} too, so yours is called {listed(renamed.values())}."
            notices += (Notice("renamed_column", message),)
        return cls(files, label, dict(uses), notices)

    @property
    def keys(self) -> list[str]:
        """The columns that say which row is meant."""
        return ["row", "file"] if len(self.file_rows) > 1 else ["row"]

    @property
    def columns(self) -> list[str]:
        """The user's columns as the outputs name them: apart from demur's own, in any case."""
        ours = {*self.keys, "true_label", *RESULT_COLUMNS}
        taken, names = ours | set(map(fold, self.uses)), []
        for name in self.uses:
            if fold(name) in ours:
                name = next(new for n in itertools.count(1) if fold(new := "input_" * n + name) not in taken)
                taken.add(fold(name))
            names.append(name)
        return names

    def places(self, positions: np.ndarray) -> pd.DataFrame:
        """The `keys` of these rows. `row` counts from 1 in each file."""
        starts = np.cumsum([0, *self.file_rows.values()])
        file = np.searchsorted(starts, positions, side="right") - 1
        columns = {"row": positions - starts[file] + 1, "file": np.array(list(self.file_rows), object)[file]}
        return pd.DataFrame({key: columns[key] for key in self.keys})

    def where(self, position: int) -> str:
        """A row as a message names it."""
        return " of ".join(map(str, self.places(np.array([position])).iloc[0]))


@dataclass(frozen=True, eq=False)
class Audit:
    """`estimate` is the current one: the plan's own, or that after `answers`, which go by position."""

    estimate: NoiseEstimate
    plan: CheckPlan
    source: Source
    answers: Mapping[int, object] = field(default_factory=dict)
    check_notices: tuple[Notice, ...] = ()  # from the last reading of the answers
    offsets: np.ndarray | None = None  # where each row starts in the file of cells
    checksums: Mapping[str, str] = field(default_factory=dict)  # of the files as demur last wrote them

    @property
    def is_partitioned(self) -> bool:
        """Whether it was made on Dask, and keeps its rows in parts."""
        return hasattr(self, "reopened")

    @property
    def warnings(self) -> list[Notice]:
        return list(dict.fromkeys([*self.source.notices, *self.check_notices, *self.estimate.warnings]))

    def answered(self, answers: Mapping[int, object], notices: Iterable[Notice] = ()) -> Self:
        """The audit with these answers in place of any earlier ones."""
        before, notices = self.plan.estimate, tuple(notices)
        if answers and before.check is not None:
            message = (
                f"The figures now rest on the {len(answers):,} answers in check.csv alone. The "
                f"{before.check.rows_checked:,} rows of --true-labels were drawn in another way, and no longer count."
            )
            notices += (Notice("true_labels_replaced", message),)
        estimate = self.plan.resolve(answers) if answers else before
        return replace(self, estimate=estimate, answers=answers, check_notices=notices)

    def extended(self, more: int) -> Self:
        """The audit with more rows to check."""
        return replace(self, plan=self.plan.extend(more)) if more else self
