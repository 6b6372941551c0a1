"""A table whose columns have been given their parts, as X, y and the other per-row arguments of the library."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

import demur
from demur._core.cells.arrow import grouped
from demur._core.cells.spellings import is_among, trimmed_texts
from demur._core.errors import Argument, InputError, MessagePart, Position, listed, reworded
from demur._core.rows import FileRows
from demur._core.tags import Tags
from demur._core.votes import Votes, table_of
from demur.audit.detectors import KEPT
from demur.audit.scores import SwappedScoresError
from demur.cli.console import log, note, warn
from demur.cli.inputs.classes import MOST_COLUMNS_NAMED, answers_in, classes_in, labels_in, row_of
from demur.cli.inputs.exports import as_exported
from demur.cli.inputs.items import with_column
from demur.cli.inputs.pictures import (
    PictureFolders,
    are_pictures,
    picture_folders,
    tell_of_embedding,
    with_located_pictures,
    with_vectors,
)
from demur.cli.inputs.votes import read_votes
from demur.cli.options import FileOptions, Roles
from demur.noise.estimate import NoiseEstimate
from demur.noise.following import combined_labels
from demur.tables.picture_files import LABEL, read_picture_folder
from demur.tables.reading import Table, read_tables
from demur.tables.tag_columns import read_tags
from demur.workspace.state import Source

IGNORED = "ignored"
_KINDS_IN_WORDS = {"number": "numbers", "category": "categories", "date": "dates", "text": "text", "empty": "empty"}
_OPTIONS = {
    "by": "--by",
    "class_prior": "--class-prior",
    "classes": "--classes",
    "earlier": "--earlier",
    "embed": "--embed",
    "false_positive_rate": "--false-positive-rate",
    "noise": "--audit",
    "pos_label": "--positive",
    "reject_cost": "--reject-cost",
    "sample_weight": "--weight",
    "stated_confidence": "--stated-confidence",
    "trusted_labels": "--trusted",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelledTable:
    """`y` has a class's name for each row, or None. With `votes`, it has none until `with_labels_of` an estimate.

    With `tags`, it has each row's as a text.
    """

    table: Table
    roles: Roles
    uses: Mapping[str, str]
    pictures: PictureFolders
    classes: list[str]
    y: np.ndarray
    votes: Votes | None
    ids: np.ndarray | None
    tags: Tags | None = None

    @cached_property
    def features(self) -> list[str]:
        return features_of(self.table, self.uses)

    @property
    def X(self) -> pd.DataFrame:
        return self.table.frame[self.features]

    @property
    def per_row(self) -> dict[str, Any]:
        """The other per-row arguments that the options name, under the library's names."""
        table = self.table
        roles = self.roles
        arguments = {}
        if roles.group is not None:
            arguments["groups"] = trimmed_texts(table.cells_of(roles.group))
        if roles.by is not None:
            arguments["by"] = trimmed_texts(table.cells_of(roles.by))
        if roles.weight is not None:
            arguments["sample_weight"] = table.numbers(roles.weight)
        if roles.true_labels is not None:
            arguments["true_labels"] = answers_in(table, roles.true_labels, self.classes)
        if roles.gold is not None:
            arguments["gold"] = classes_in(table, roles.gold, self.classes, wanted="one of the votes' classes")
        return arguments

    @cached_property
    def source(self) -> Source:
        """The table as an audit folder and a page describe it."""
        return replace(source_of(self.table, self.roles, self.uses), picture_folders=self.pictures)

    @property
    def cells(self) -> pd.DataFrame:
        """What a page shows of each row."""
        shown = [name for name, use in self.uses.items() if use not in ("label", "tags")]
        return with_located_pictures(self.table, shown, self.pictures)

    def features_for_model(self, embed: Any, jobs: int | None, index: pd.Index | None = None) -> Any:
        """With the whole path of each picture, and with any vectors."""
        X = with_located_pictures(self.table, self.features, self.pictures)
        X = X if index is None else X.set_axis(index)
        if embed:
            return with_vectors(X, self.pictures, embed, jobs)
        tell_of_embedding(self.table, self.features)
        return X

    def using(self, columns: Iterable[str], use: str) -> Self:
        return replace(self, uses={**self.uses, **dict.fromkeys(columns, use)})

    def with_labels_of(self, found: NoiseEstimate) -> Self:
        """With the labels that this estimate made of these very votes."""
        with in_terms_of(self.table):
            return self.with_labels(combined_labels(self.votes, found))

    def with_labels(self, y: np.ndarray) -> Self:
        """With the combined votes, which have taken in any checked labels."""
        assert self.roles.label is not None
        table = with_column(self.table, self.roles.label, y)
        return replace(self, table=table, y=y, roles=replace(self.roles, true_labels=None, gold=None))


def read_labelled(
    files: Sequence[Path],
    roles: Roles,
    reading: FileOptions,
    *,
    not_for_votes: Mapping[str, object],
    classes: list[str] | None = None,
    unlabelled: np.ndarray | None = None,
    needs_features: bool = True,
    ordered: bool = False,
    may_be_one: bool = False,
) -> LabelledTable:
    """`not_for_votes` has the command's options that take one label a row.

    `classes` are an audit's, if any, and `unlabelled` marks its rows that had no label, as under its --classes.
    The last two arguments are for `labels_in`.
    """
    if roles.tags and are_pictures(files):
        raise InputError("A folder gives each picture one label. For --tags, name a table of their paths and tags.")
    if roles.label is None and are_pictures(files):
        roles = replace(roles, label=LABEL)
    roles.check_votes(not_for_votes)
    if roles.label is None and len(files) < 2 and not (roles.has_votes or roles.tags):
        raise InputError(
            "Name the column of labels (--label COL) or of tags (--tags COL), or give one file for each class."
        )
    table = read_files(files, roles, reading, needs_features=needs_features)
    table, roles = as_exported(table, roles, takes_votes=not any(not_for_votes.values()))
    uses = uses_of(table, roles, needs_features=needs_features)
    votes = tags = None
    if roles.tags:
        tags = tags_of(table, [name for name, use in uses.items() if use == "tags"], roles)
        y, classes = tags.texts(), tags.names.tolist()
        if not classes:
            raise InputError(f"{table.name}: no row has a tag in {listed(roles.tags)}. Name the column that has them.")
        table = replace(table, notices=[*table.notices, *tags.notices])
    elif roles.has_votes:
        with in_terms_of(table):
            table, roles, votes = read_votes(table, roles)
        uses = uses_of(table, roles, needs_features=needs_features)
        classes = table_of(votes).classes.tolist()
        y = np.full(len(table.frame), None)
    elif classes is not None and roles.label is not None:
        if roles.classes is not None:
            table = with_column(table, table.column(roles.label), table.labels(roles.label, roles.class_names)[0])
        y = classes_in(table, roles.label, classes, wanted="one of the audit's classes", spared=unlabelled)
    else:
        y, classes, notices = labels_in(table, roles, ordered=ordered, may_be_one=may_be_one)
        table = replace(table, notices=[*table.notices, *notices])
    table.frame.attrs[KEPT] = kept_features(table, roles, uses)
    return LabelledTable(
        table=table,
        roles=roles,
        uses=uses,
        pictures=picture_folders(table, files[: len(table.file_rows)]),  # items count as rows of the first file
        classes=classes,
        y=y,
        votes=votes,
        ids=None if roles.id is None else ids_in(table, roles.id),
        tags=tags,
    )


def tags_of(table: Table, columns: Sequence[str], roles: Roles) -> Tags:
    with in_terms_of(table):
        cells = {name: table.cells_of(name) for name in columns}
        tags = read_tags(cells, separator=roles.separator, classes=roles.class_names)
        if len(columns) > len(tags.names) > 0:
            raise InputError(f"Some of the columns {listed(columns)} are spellings of one tag. Rename them.")
    return tags


def read_files(files: Sequence[Path], roles: Roles, reading: FileOptions, *, needs_features: bool = True) -> Table:
    """Where the features are not needed, they stay as they were written, so that nothing in them can be refused."""
    log.info("Reading %s", ", ".join(map(str, files)))
    if are_pictures(files):
        return read_picture_folder(files[0])
    kinds: Any = None if needs_features else {}
    if roles.has_own_scores:
        kinds = dict.fromkeys(roles.scores, "number")
    as_written = [*roles.ignore, *roles.votes, *roles.tags]  # votes and tags may be lists
    as_written += [roles.prediction] if roles.tags and roles.prediction else []
    return read_tables(files, expect=roles.columns, ignore=as_written, kinds=kinds, **reading.arguments)


def uses_of(table: Table, roles: Roles, *, needs_features: bool = True) -> dict[str, str]:
    """What becomes of each column: the option that names it, IGNORED, or its kind as a feature."""
    options: dict[str, str] = {}
    for option, name in roles.named:
        column = table.column(name)
        if column in options and {options[column], option} != {"group", "by"}:
            raise InputError(
                f"The column {column!r} is given to two options, to --{options[column]} and to --{option}. Choose one."
            )
        options[column] = option
    ignored = set(map(table.column, roles.ignore) if needs_features and not roles.has_own_scores else table.readings)
    return {
        name: options.get(name, IGNORED if name in ignored else reading.kind)
        for name, reading in table.readings.items()
    }


def features_of(table: Table, uses: Mapping[str, str]) -> list[str]:
    return [name for name, reading in table.readings.items() if uses[name] == reading.kind != "empty"]


def kept_features(table: Table, roles: Roles, uses: Mapping[str, str]) -> list[str]:
    kept = list(map(table.column, roles.keep))
    if others := [name for name in kept if name not in features_of(table, uses)]:
        raise InputError(f"--keep is for features, and {listed(others)} is not one here. Leave out that --keep.")
    return kept


def source_of(table: Table, roles: Roles, uses: Mapping[str, str]) -> Source:
    label = roles.label or next((name for name, use in uses.items() if use == "tags"), None)
    source = Source.of(table.file_rows, None if label is None else table.column(label), uses, table.notices)
    is_ignored = is_among(roles.ignore)
    # --ignore also takes a vector's elements, and the keys under a name.
    wholes = {
        name: [name[: end.start()] for end in re.finditer(r"[.:]|$", name)] for name in uses if uses[name] == IGNORED
    }
    return replace(source, hidden=tuple(name for name in wholes if any(map(is_ignored, wholes[name]))))


def ids_in(table: Table, name: str) -> np.ndarray:
    """The cells of a column that must name each row once."""
    ids = trimmed_texts(table.cells_of(name))
    where = f"{table.name}: The column {table.column(name)!r}"
    if (is_empty := pd.isna(ids)).any():
        raise InputError(f"{where} is empty in row {row_of(table, is_empty)}. --id needs a value in each.")
    if (is_repeat := pd.Index(ids).duplicated()).any():
        raise InputError(
            f"{where} repeats {listed(ids[is_repeat][:1])} in row {row_of(table, is_repeat)}. --id needs a column that "
            "differs in every row. For rows that belong together, use --group."
        )
    return ids


def tell_columns(table: Table, uses: Mapping[str, str], pictures: PictureFolders) -> None:
    """Say how the features were read and which columns are not used, and show the table's warnings."""
    columns: dict[str, Collection[str]] = {
        f"Read as {words}": grouped([name for name, use in uses.items() if use == kind and name not in pictures])
        for kind, words in _KINDS_IN_WORDS.items()
    }
    columns["Read as pictures"] = list(pictures)
    columns["Not used"] = [name for name, use in uses.items() if use == IGNORED]
    for what, names in columns.items():
        if names:
            note(f"{what}: {listed(names, MOST_COLUMNS_NAMED)}")
    if table.is_taken_as_western:  # Polish or Turkish text looks so too, and then has a few wrong letters
        note("Read as Western text (Windows-1252). For another code page, name it with --encoding.")
    warn(table.notices)


def tell_tags(tags: Tags) -> None:
    """Say what was read, since a separator that was not recognised makes tags of whole cells."""
    most = tags.values.sum(axis=1).max()
    advice = " No row has two. If some should, name the sign between them with --separator." if most < 2 else ""
    parted = "" if tags.separator is None else f", parted at {tags.separator!r}"
    note(f"Read as {len(tags.names):,} tags{parted}: {listed(tags.names)}.{advice}")


def no_features(table: Table, advice: str = "Ignore fewer.") -> InputError:
    return InputError(f"{table.name} has no column left as a feature. {advice}")


@contextmanager
def in_terms_of(table: Table) -> Iterator[None]:
    """Make the library's errors speak of the table, its rows and the options, as the user of a command does."""

    def for_a_command(part: MessagePart) -> str:
        if isinstance(part, Position):
            return f"row {FileRows.of(table.file_rows).where(part.index)}"
        return _OPTIONS.get(part.name, part.name) if isinstance(part, Argument) else part

    try:
        yield
    except SwappedScoresError as error:
        raise InputError(f"{table.name}: {error} Or end each column's name with its class, as in p_CLASS.") from error
    except InputError as error:
        message = str(reworded(error, for_a_command)).removeprefix(f"{table.name}: ")
        raise InputError(f"{table.name}: {message}") from error


def copies_in(training: Sequence[Path], data: LabelledTable, reading: FileOptions) -> np.ndarray:
    """Whether each row is in any of these files, by the features that both have."""
    seen = np.logical_or.reduce([_copies_in(file, data, reading) for file in training])
    if seen.all():
        raise InputError(
            f"Every row of {data.table.name} is in {listed(map(str, training))} too, so none is left to measure. "
            "Give --without-copies-of only the rows that the model was trained on."
        )
    return seen


def _copies_in(file: Path, data: LabelledTable, reading: FileOptions) -> np.ndarray:
    written = read_tables([file], kinds={}, **reading.arguments)
    shared = [name for name in written.readings if name in data.features]
    if not shared:
        raise InputError(
            f"{file} and {data.table.name} have no feature column in common, so their rows cannot be compared. "
            "Both need the columns that describe the items, under the same names."
        )
    train = read_tables([file], ignore=[name for name in written.readings if name not in shared], **reading.arguments)
    label = None if data.roles.label is None else data.table.column(data.roles.label)
    labels = {"y": data.y, "y_train": written.labels(label)[0]} if label in written.readings else {}
    return demur.seen_in_training(data.X[shared], train.frame[shared], **labels)
