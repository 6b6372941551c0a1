"""What an audit folder remembers, so that it can be brought up to date without the input and without refitting."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from demur._core.cells.spellings import fold
from demur._core.errors import Notice, listed
from demur._core.files import checksum
from demur._core.rows import FileRows
from demur.audit.row_store import Partitioning
from demur.noise.estimate import NoiseEstimate
from demur.pretrained.vectors import ColumnVectors
from demur.review.plan import CheckPlan
from demur.survey.looks import Ask
from demur.tables.formats.protocols import Request
from demur.tables.picture_files import located

FileStates = list[tuple[int, int] | None]


@dataclass(frozen=True, kw_only=True)
class InputFiles:
    paths: tuple[str, ...]  # absolute
    checksums: tuple[str, ...]
    request: Request

    @classmethod
    def of(cls, files: Sequence[Path], request: Request, before: FileStates) -> Self | None:
        """None if a file was changed while it was read. `before` has their states from before the reading."""
        checksums = tuple(map(checksum, files))
        if file_states(files) != before:
            return None
        return cls(paths=tuple(str(path.absolute()) for path in files), checksums=checksums, request=request)

    def find(self, folder: Path) -> list[Path | None]:
        """Each file, if it is unchanged. One that has moved is looked for beside the audit folder, and here."""
        found = []
        for path, wanted in zip(self.paths, self.checksums, strict=True):
            alike = (place for place in _places(Path(path), folder) if has_checksum(place, [wanted]))
            found.append(next(alike, None))
        return found


def file_states(files: Sequence[Path]) -> FileStates:
    """What shows that a file has been written to. None for one that the reader is going to refuse."""
    states: FileStates = []
    for path in files:
        try:
            status = path.stat()
            states.append((status.st_size, status.st_mtime_ns))
        except (OSError, ValueError):
            states.append(None)
    return states


def has_checksum(path: Path, checksums: Sequence[str]) -> bool:
    try:
        return path.is_file() and checksum(path) in checksums
    except OSError:
        return False


def _places(path: Path, folder: Path) -> Iterator[Path]:
    yield from dict.fromkeys([path, folder.resolve().parent / path.name, Path.cwd() / path.name])


@dataclass(frozen=True, eq=False, kw_only=True)
class ReviewStanding:
    """The counts are of rows. Those that share one item's answer each count."""

    asks: tuple[Ask, ...]  # a copy of the log's, from which a lost log is restored
    on_sheet: np.ndarray  # the asked rows that were put on the check sheets, in order
    corrected: int  # by an answer
    relabelled: int  # by the model
    changes: Mapping[tuple[str | None, str], int]  # by given and new label, commonest first
    remaining: tuple[float, float, float] | None  # the share still wrong with its interval, once it is measured
    worth_continuing: bool
    outlook: str  # a sentence on whether further looks pay

    def summary(self) -> dict[str, Any]:
        """As summary.json holds it."""
        remaining = None if self.remaining is None else dict(zip(("value", "low", "high"), self.remaining, strict=True))
        return {
            "corrected": self.corrected,
            "relabelled": self.relabelled,
            "remaining": remaining,
            "worth_continuing": self.worth_continuing,
            "changes": [
                {"given": given, "label": label, "rows": rows} for (given, label), rows in self.changes.items()
            ],
        }


RESULT_COLUMNS = ("given_label", "suggested_label", "wrong_probability", "flagged")
_TELLING_USES = ("label", "scores", "true-labels", "votes", "tally")


@dataclass(frozen=True, eq=False, kw_only=True)
class Source:
    """The audited table. With no `label`, each file is one class."""

    files: FileRows
    label: str | None
    uses: Mapping[str, str]  # for each column, its kind as a feature or the part that it played
    notices: tuple[Notice, ...] = ()
    # For each column of paths to pictures, the folder in which each file's paths start.
    picture_folders: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, file_rows: Mapping[str, int], label: str | None, uses: Mapping[str, str], notices: Iterable[Notice]
    ) -> Self:
        """With one more notice if a column has to be renamed."""
        source = cls(files=FileRows.of(file_rows), label=label, uses=dict(uses), notices=tuple(notices))
        renamed = {name: new for name, new in zip(uses, source.columns, strict=True) if new != name}
        if not renamed:
            return source
        message = f"demur writes a column {listed(renamed)} too, so yours is called {listed(renamed.values())}."
        return replace(source, notices=(*source.notices, Notice("renamed_column", message)))

    @property
    def file_rows(self) -> Mapping[str, int]:
        return self.files.counts

    @property
    def keys(self) -> list[str]:
        return self.files.keys

    @property
    def columns(self) -> list[str]:
        """The user's columns as the outputs name them: apart from demur's own, in any case."""
        ours = {*self.keys, "true_label", *RESULT_COLUMNS}
        taken = ours | set(map(fold, self.uses))
        names = []
        for name in self.uses:
            if fold(name) in ours:
                candidates = ("input_" * repeats + name for repeats in itertools.count(1))
                name = next(new for new in candidates if fold(new) not in taken)
                taken.add(fold(name))
            names.append(name)
        return names

    @property
    def label_column(self) -> str | None:
        """As the outputs name it."""
        return dict(zip(self.uses, self.columns, strict=True)).get(self.label or "")

    @property
    def telling_columns(self) -> set[str]:
        """Those that would tell a checker the given label, or another's opinion of it. A picture's path often does."""
        return {name for name, use in self.uses.items() if use in _TELLING_USES} | set(self.picture_folders)

    def pictures(self, column: str, cells: Iterable[str], positions: np.ndarray) -> list[str | None]:
        """The paths that these rows' cells stand for. The working folder stands in for one that has gone."""
        folders = [folder if Path(folder).is_dir() else "." for folder in self.picture_folders[column]]
        file_of_row = np.searchsorted(np.cumsum(list(self.file_rows.values())), positions, side="right")
        return located(cells, [folders[file] for file in file_of_row])

    def places(self, positions: np.ndarray) -> pd.DataFrame:
        return self.files.places(positions)

    def where(self, position: int) -> str:
        return self.files.where(position)


@dataclass(frozen=True, eq=False, kw_only=True)
class CellIndex:
    """Where each row is in the file of cells."""

    offsets: np.ndarray  # of each line's first byte, and then of the end
    held: np.ndarray | None = None  # the position of each line's row, unless the file has every row in order


@dataclass(frozen=True, eq=False, kw_only=True)
class Lineage:
    """How a table descends from those whose answers it has taken over. The first of them is version 0."""

    version: int
    since_version: np.ndarray  # for each row, the first version in which it could be drawn


@dataclass(frozen=True, eq=False, kw_only=True)
class Audit:
    """`estimate` is the current one: the plan's own, or that after `answers`, which go by position.

    Those are a copy of what the log of answers held when the estimate was made.
    """

    estimate: NoiseEstimate
    plan: CheckPlan
    source: Source
    answers: Mapping[int, str] = field(default_factory=dict)
    check_notices: tuple[Notice, ...] = ()  # from the last reading of the answers
    review: ReviewStanding | None = None  # None while the answers are only those of a spot check
    lineage: Lineage | None = None  # None unless answers were carried over
    input_files: InputFiles | None = None  # None on Dask, for the demo, and in a folder of format 1
    vectors: Mapping[str, ColumnVectors] = field(default_factory=dict)  # by column; a review learns from them
    partitioning: Partitioning | None = None
    cell_index: CellIndex | None = None  # None until the folder is written
    checksums: Mapping[str, str] = field(default_factory=dict)  # of the files as demur last wrote them

    @property
    def is_partitioned(self) -> bool:
        """Whether it was made on Dask, and keeps its rows in parts."""
        return self.partitioning is not None

    @property
    def version(self) -> int:
        """Of the table."""
        return 0 if self.lineage is None else self.lineage.version

    @property
    def asks(self) -> tuple[Ask, ...]:
        return () if self.review is None else self.review.asks

    @property
    def sheet_rows(self) -> np.ndarray:
        """The rows that the check sheets were issued with: the plan's, and those that a review added."""
        return self.plan.rows if self.review is None else pd.unique(np.r_[self.plan.rows, self.review.on_sheet])

    @property
    def open_rows(self) -> int:
        """How many of those have no answer."""
        return sum(position not in self.answers for position in self.sheet_rows.tolist())

    @property
    def classes(self) -> list[str]:
        return self.estimate.classes.tolist()

    @property
    def warnings(self) -> list[Notice]:
        return list(dict.fromkeys([*self.source.notices, *self.check_notices, *self.estimate.warnings]))

    def answered(self, answers: Mapping[int, str], notices: Iterable[Notice] = ()) -> Self:
        """The audit with these answers in place of any earlier ones."""
        unchecked = self.plan.estimate
        notices = tuple(notices)
        if answers and unchecked.check is not None:
            message = (
                f"The figures now rest on the {len(answers):,} answers in check.csv alone. The "
                f"{unchecked.check.rows_checked:,} rows of --true-labels were drawn in another way, and no longer "
                "count."
            )
            notices += (Notice("true_labels_replaced", message),)
        estimate = self.plan.resolve(answers) if answers else unchecked
        return replace(self, estimate=estimate, answers=answers, check_notices=notices, review=None)

    def extended(self, more: int) -> Self:
        """The audit with more rows to check."""
        return replace(self, plan=self.plan.extend(more)) if more else self


CHECKED = "checked"
MODEL = "model"


@dataclass(frozen=True, eq=False)
class Corrections:
    """Every row that a person checked, also where its label stands, or that the model relabelled.

    All other rows keep their given labels.
    """

    positions: np.ndarray  # sorted, each once
    labels: np.ndarray  # of objects: a class's name, or "other"
    sources: np.ndarray  # of objects: CHECKED or MODEL
    remaining: tuple[float, float, float] | None  # the share that is still wrong, and its low and high end
