"""A table of votes, as `audit`, `train` and `evaluate` take it: a row for each item, and the combined label."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from demur._core.cells.relabelling import free_names
from demur._core.cells.spellings import fold, read_labels
from demur._core.errors import InputError, Notice, listed
from demur._core.rows import FileRows
from demur._core.votes import Votes, VoteTable, table_of
from demur.audit.table_source import Coding
from demur.jobs.class_columns import codings_of
from demur.jobs.job_options import Listener
from demur.jobs.labelled_table import LabelledTable, in_terms_of, told_features
from demur.jobs.roles import MOST_COLUMNS_NAMED, Roles
from demur.jobs.score_columns import scores_by_class
from demur.jobs.table_vectors import PictureFolders, picture_folders
from demur.noise.estimate import NoiseEstimate
from demur.noise.estimate_holder import combined_labels
from demur.tables.file_source import FileSource
from demur.tables.items import by_item, with_column
from demur.tables.table import Table
from demur.votes.combining import combine
from demur.workspace.state import Source

# How R, pandas, SQL and spreadsheets write a gap, of which a table of votes has many.
_NO_VOTE = frozenset({"na", "nan", "<na>", "null", "#n/a", "\\n"})
_MOST_TALLIED = 4  # classes named in an item's tally


@dataclass(frozen=True, eq=False, kw_only=True)
class VotedTable:
    """`source` has a row for each item, and does not yet have the column that `roles.label` names."""

    source: FileSource
    roles: Roles
    votes: Votes
    pictures: PictureFolders = field(default_factory=dict)

    @classmethod
    def read(cls, source: FileSource, roles: Roles, files: Sequence[Path], listener: Listener) -> Self:
        roles.uses(source)  # refuses a column that is given to two options
        voted = cls._of_wide(source, roles) if roles.votes else cls._of_long(source, roles, listener)
        table = voted.source.table
        # Items that were gathered from several files count as rows of the first.
        return replace(voted, pictures=picture_folders(table, files[: len(table.file_rows)]))

    @classmethod
    def _of_wide(cls, source: FileSource, roles: Roles) -> Self:
        names = [source.column(name) for name in roles.votes]
        labels, notices = _read_votes(np.concatenate([source.values(Coding(name)) for name in names]))
        with in_terms_of(source):
            votes = Votes(pd.DataFrame(labels.reshape(len(names), -1).T, columns=names, dtype=object))
        (label,) = free_names(["label"], source.readings)
        table = replace(source.table, notices=[*source.notices, *notices])
        return cls(source=FileSource(table), roles=replace(roles, label=label), votes=votes)

    @classmethod
    def _of_long(cls, source: FileSource, roles: Roles, listener: Listener) -> Self:
        assert roles.item is not None
        assert roles.annotator is not None
        assert roles.label is not None
        item, annotator, label = map(source.column, (roles.item, roles.annotator, roles.label))
        labels, notices = _read_votes(source.values(Coding(label)))
        codes = pd.factorize(_filled(source, item, needed=True))[0]
        annotators = _filled(source, annotator, needed=~pd.isna(labels))  # a task that nobody took has none
        with in_terms_of(source):
            votes = Votes.from_long(codes, annotators, labels)

        exact = {source.column(name) for name in (*roles.named.values(), *roles.scores)}
        table = by_item(source.table, codes, left_out={annotator, label}, exact=exact)
        dropped = [name for name in source.readings if name not in (*table.readings, annotator, label)]
        if dropped:
            listener.note(f"Left out, since they differ within an item: {listed(dropped, MOST_COLUMNS_NAMED)}")
        (tally,) = free_names(["votes"], source.readings)
        table = with_column(replace(table, notices=[*table.notices, *notices]), tally, _tallies(table_of(votes)))
        ignored = [name for name in map(source.column, roles.ignore) if name in table.readings]
        roles = replace(roles, label=label, id=item, item=None, annotator=None, tally=tally, ignore=ignored)
        return cls(source=FileSource(table), roles=roles, votes=votes)

    @property
    def classes(self) -> list[str]:
        return table_of(self.votes).classes.tolist()

    def frame(self, features: Sequence[str]) -> pd.DataFrame | None:
        return self.source.table.frame[list(features)] if features else None

    def combined(self, X: Any, listener: Listener, *, confidence: float, seed: int, jobs: int | None) -> NoiseEstimate:
        """With the help of any features, or of the scores that the options name for an audit."""
        source = self.source
        roles = self.roles
        per_row = {name: source.values(coding) for name, coding in codings_of(source, roles, self.classes).items()}
        if roles.scores and roles.prediction is None:
            per_row["scores"] = scores_by_class(source.table, roles.scores, self.classes, listener)
        with in_terms_of(source):
            return combine(self.votes, X, confidence=confidence, seed=seed, n_jobs=jobs, **per_row)

    def features(self, listener: Listener) -> list[str]:
        """The columns that describe the items. There may be none."""
        _, features = told_features(self.source, replace(self.roles, label=None), self.pictures, listener)
        return [name for name, reading in features.items() if reading.kind != "empty"]

    def labelled(self, found: NoiseEstimate, features: Sequence[str]) -> tuple[FileSource, LabelledTable]:
        """The table with the labels that this estimate made of its votes."""
        label = self.roles.label
        assert label is not None
        with in_terms_of(self.source):
            table: Table = with_column(self.source.table, label, combined_labels(self.votes, found))
        source = FileSource(table)
        uses = self.roles.uses(source, has_features=not self.roles.scores)
        return source, LabelledTable(
            source=replace(Source.of(table.file_rows, label, uses, table.notices), picture_folders=self.pictures),
            classes=found.classes.tolist(),
            features=list(features),
            codings={"y": Coding(label), **codings_of(source, replace(self.roles, true_labels=None), self.classes)},
        )


def _read_votes(cells: np.ndarray) -> tuple[np.ndarray, list[Notice]]:
    """Class names, None for no vote, and notices."""
    gaps = [cell for cell in pd.unique(cells) if cell is not None and fold(cell) in _NO_VOTE]
    labels, notices = read_labels(np.where(pd.Series(cells, dtype=object).isin(gaps), "", cells))
    if gaps:
        notices.append(
            Notice("abstentions", f"The value {listed(gaps)} was read as no vote. If it is a class, rename it.")
        )
    return labels, notices


def _filled(source: FileSource, column: str, *, needed: np.ndarray | bool) -> np.ndarray:
    """The column's cells, which may be empty only where they are not needed."""
    values = source.values(Coding(column))
    is_empty = pd.isna(values)
    if (is_empty & needed).any():
        row = FileRows.of(source.file_rows).where(int((is_empty & needed).argmax()))
        raise InputError(f"{source.name}: column {column!r} is empty in row {row}. Fill it in, or remove that line.")
    return np.where(is_empty, "", values)


def _tallies(table: VoteTable) -> np.ndarray:
    """Each item's votes in words, such as "cat: 3, dog: 1"."""
    distinct, index = np.unique(table.tally(table.weight), axis=0, return_inverse=True)

    def in_words(tally: np.ndarray) -> str:
        leading = np.argsort(-tally, kind="stable")[: np.count_nonzero(tally)]
        parts = [f"{table.classes[k]}: {round(tally[k], 2):g}" for k in leading[:_MOST_TALLIED]]
        return ", ".join([*parts, "…"] if len(leading) > _MOST_TALLIED else parts)

    return np.array([in_words(tally) for tally in distinct], dtype=object)[index]
