"""The files of an audit folder, the lock on writing them, and the part of it that never changes after the audit."""

import hashlib
import itertools
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from demur._core.cells.spellings import fold, match_labels
from demur._core.errors import InputError, Notice, listed
from demur._core.files import checksum, made_from, make_folder, unwinding
from demur._core.own_columns import own_columns
from demur._core.rows import FileRows
from demur._core.tags import Tags
from demur.audit.row_store import Partitioning
from demur.noise.tags import TagEstimate
from demur.pretrained.column_vectors import ColumnVectors
from demur.review.brief import Brief
from demur.review.plan import CheckPlan
from demur.survey.looks import Ask
from demur.survey.weights import Pool
from demur.tables.formats.base import Request
from demur.tables.picture_files import located
from demur.workspace.log import LOG
from demur.workspace.vocabulary import TagVocabulary, Vocabulary

FORMAT_VERSION = 4  # of the folder as a whole

# Written once.
STATE = "audit.demur"
CELLS = "cells.parquet"
FEATURES = "features.parquet"
OLD_CELLS = "cells.bin"  # up to format 3
# Drawn from those and the log of answers.
CHECK = "check.csv"
WORKBOOK = "check.xlsx"
SUMMARY = "summary.json"
ROWS = "rows.csv"
REPORT = "report.html"
ANNOTATORS = "annotators.csv"
ANNOTATOR_FLIPS = "annotator-flips.csv"
NEXT_VOTES = "next-votes.csv"
CHECKERS = "checkers.csv"
ANSWERS = "answers.csv"
SHARES = "shares.csv"
VIEWS = (CHECK, WORKBOOK, SUMMARY, ROWS, REPORT, ANNOTATORS, ANNOTATOR_FLIPS, NEXT_VOTES, CHECKERS, ANSWERS, SHARES)

# The columns that demur writes.
ANSWER = "true_label"
KEY = "demur_key"
RESULT_COLUMNS = ("given_label", "suggested_label", "wrong_probability", "flagged")
DETECTED_COLUMNS = ("outlier_score", "outlier", "copy_group")
APPLIED_COLUMNS = ("given_label", "label_source")

FEATURE_KINDS = ("number", "category", "date", "text")
_TELLING_USES = ("label", "tags", "scores", "stated-confidence", "true-labels", "votes", "tally", "gold")

LOCK = ".demur.lock"
_DRAFT = ".demur.draft"
_WAIT_SECONDS = 120  # long enough for another command to write a folder of millions of rows
AUDIT_AGAIN = (
    "Run the same `demur audit` command, with the same release of demur and another --out: the same seed draws the "
    f"same rows. Copy {CHECK}, {WORKBOOK} and {LOG} there, those that you have, and run `demur verify` on that folder."
)

FileStates = list[tuple[int, int] | None]


class FolderLock:
    """Lets one command at a time write a folder's files. The log of answers stays open to other writers."""

    def __init__(self, path: Path, name: str = LOCK) -> None:
        from filelock import FileLock  # not at the top, which would slow down loading a model

        self.path = path
        self._lock = FileLock(path.absolute() / name)

    def held(self) -> AbstractContextManager[object]:
        refusal = f"Another demur command is writing in {self.path}. Run this one again when it has ended."
        return self.held_within(_WAIT_SECONDS, refusal)

    def held_within(self, seconds: float, refusal: str) -> AbstractContextManager[object]:
        try:
            return self._lock.acquire(seconds)
        except TimeoutError as error:
            raise InputError(refusal) from error
        except OSError as error:
            raise InputError(f"Cannot write in {self.path}: {error.strerror}. Work on a copy of it.") from error

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """An empty folder to write files in before they move into place. It replaces any that a killed command left."""
        draft = self.path / _DRAFT
        with self.held(), unwinding(self.path), made_from([self.path / STATE]):
            shutil.rmtree(draft, ignore_errors=True)
            make_folder(draft)
            try:
                yield draft
            finally:
                shutil.rmtree(draft, ignore_errors=True)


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
        for path, wanted in zip(map(Path, self.paths), self.checksums, strict=True):
            places = dict.fromkeys([path, folder.resolve().parent / path.name, Path.cwd() / path.name])
            found.append(next((place for place in places if has_checksum(place, [wanted])), None))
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


@dataclass(frozen=True, eq=False, kw_only=True)
class Source:
    """The audited table. With no `label`, each file is one class. With tags, it is the first of their columns."""

    files: FileRows
    label: str | None
    uses: Mapping[str, str]  # for each column, its kind as a feature or the part that it played
    notices: tuple[Notice, ...] = ()
    hidden: tuple[str, ...] = ()  # the columns that no checker and no page is shown, as those that --ignore names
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
    def rows(self) -> int:
        return sum(self.file_rows.values())

    @property
    def splits(self) -> FileRows | None:
        """The files, unless each is one class."""
        return None if self.label is None else self.files

    @cached_property
    def columns(self) -> list[str]:
        """The user's columns as the outputs name them: apart from demur's own, in any case."""
        ours = {*self.files.keys, ANSWER, KEY, *RESULT_COLUMNS, *DETECTED_COLUMNS}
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
    def uses_by_column(self) -> dict[str, str]:
        """Under the names of `columns`."""
        return dict(zip(self.columns, self.uses.values(), strict=True))

    @property
    def id_column(self) -> str | None:
        return next((name for name, use in self.uses.items() if use in ("id", "item")), None)

    @property
    def tag_columns(self) -> list[str]:
        """Empty if each row has one label."""
        return [name for name, use in self.uses.items() if use == "tags"]

    @property
    def telling_columns(self) -> set[str]:
        """Those that would tell a checker the given label, or another's opinion of it. A picture's path often does."""
        by_use = (name for name, use in self.uses.items() if use in _TELLING_USES)
        return {*by_use, *own_columns(self.uses), *self.hidden, *self.picture_folders}

    def has_telling_files(self, classes: Sequence[str]) -> bool:
        """Whether each file is named for a class, or lies in a folder that is."""
        parts = (re.split(r"[/\\=]", re.sub(r"\.\w+(\.gz)?$", "", name)) for name in self.file_rows)
        are_named = all(not match_labels(own, classes)[1].all() for own in parts)
        return len(self.file_rows) > 1 and (self.label is None or are_named)

    def pictures(self, cells: pd.DataFrame, positions: np.ndarray) -> dict[str, list[str | None]]:
        """By column, the paths that these rows' cells stand for. The working folder stands in for one that has gone."""
        file_of_row = self.files.numbers(positions)
        paths = {}
        for name, folders in self.picture_folders.items():
            present = [folder if Path(folder).exists() else "." for folder in folders]
            paths[name] = located(cells[name], [present[file] for file in file_of_row])
        return paths


@dataclass(frozen=True, eq=False, kw_only=True)
class Lineage:
    """How a table descends from those whose answers it has taken over. The first of them is version 0."""

    version: int
    since_version: np.ndarray  # for each row, the first version in which it could be drawn


@dataclass(frozen=True, kw_only=True)
class Focus:
    """Which true shares to show. Unlike the brief, it changes no draw and no belief, so it may be chosen later."""

    by: str | None = None  # the column of segments
    positive: str | None = None  # the class whose share leads
    width: float | None = None  # that the intervals should come down to


@dataclass(frozen=True, eq=False, kw_only=True)
class Legacy:
    """What a saved audit held up to format 3, and the log and the file of cells do now."""

    answers: Mapping[int, str]
    asks: tuple[Ask, ...]
    on_sheet: np.ndarray  # the rows that a review added to the sheets
    held: np.ndarray | None  # the position of each line of the old cells, unless they have every row in order


@dataclass(frozen=True, eq=False, kw_only=True)
class Audit:
    """What audit.demur holds."""

    plan: CheckPlan  # as first drawn, with the estimate before any answer in the folder. For measuring, it has no rows.
    source: Source
    checksums: Mapping[str, str]  # of the files that were written with it
    brief: Brief = field(default_factory=Brief)
    focus: Focus = Focus()
    lineage: Lineage | None = None  # None unless answers were carried over
    input_files: InputFiles | None = None  # None on Dask, for the demo, and in a folder of format 1
    made_in: str | None = None  # the folder's absolute path at the time; None up to format 3
    vectors: Mapping[str, ColumnVectors] = field(default_factory=dict)  # by column; a review learns from them
    partitioning: Partitioning | None = None  # if it was made on Dask, and keeps its rows in parts
    legacy: Legacy | None = None

    @property
    def classes(self) -> list[str]:
        return self.plan.estimate.classes.tolist()

    @property
    def tags(self) -> Tags | None:
        """As they were given. None if each row has one label."""
        found: object = self.plan.estimate
        return found.given if isinstance(found, TagEstimate) else None

    @property
    def vocabulary(self) -> Vocabulary:
        return (Vocabulary if self.tags is None else TagVocabulary)(self.classes)

    def given_labels(self, positions: Any = slice(None), pool: Pool | None = None) -> np.ndarray:
        """The text of each of these rows' labels, or None. On Dask, they must be in a review's `pool`."""
        if self.tags is not None:
            return TagVocabulary(self.classes).texts(self.tags.values[positions])
        if pool is None:
            codes = self.plan.estimate._rows.column(lambda block: block.given)[positions]
        else:
            codes = pool.rows.given[pool.index_of(positions)]
        return np.array([*self.classes, None], dtype=object)[np.where(codes < 0, -1, codes)]

    @property
    def grades_or_classes(self) -> list[str]:
        """The classes in the order in which to show them."""
        classes = self.plan.estimate.classes
        return classes[self.brief.in_order(classes)].tolist()

    @property
    def is_for_measuring(self) -> bool:
        return self.brief.goal == "measure"

    @property
    def version(self) -> int:
        """Of the table."""
        return 0 if self.lineage is None else self.lineage.version

    @property
    def identity(self) -> str:
        """What the same command on the same table gives again."""
        cells = self.checksums[CELLS if self.legacy is None else OLD_CELLS]
        facts = [
            list(self.source.file_rows.values()),
            self.classes,
            self.plan.rows[:1].tolist() or self.plan._seed,
            cells,
        ]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()
