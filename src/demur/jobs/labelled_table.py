"""A table whose columns have been given their parts, as `audit` and `train` take it."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from demur._core.cells.parsing import Reading
from demur._core.errors import Argument, InputError, MessagePart, Position, listed, reworded
from demur._core.rows import FileRows
from demur.audit.scores import SwappedScoresError
from demur.audit.table_source import Coding, TableSource
from demur.jobs.class_columns import codings_of, read_classes
from demur.jobs.job_options import FileOptions, Listener
from demur.jobs.roles import IGNORED, MOST_COLUMNS_NAMED, Roles, features_of, tell_readings
from demur.jobs.table_vectors import PictureFolders, are_pictures
from demur.tables.file_source import FileSource
from demur.tables.picture_files import LABEL, read_picture_folder
from demur.tables.reading import read_tables
from demur.workspace.state import Source

_OPTIONS = {
    "class_prior": "--class-prior",
    "embed": "--embed",
    "false_positive_rate": "--false-positive-rate",
    "noise": "--audit",
    "pos_label": "--positive",
    "reject_cost": "--reject-cost",
    "sample_weight": "--weight",
    "trusted_labels": "--trusted",
}
_log = logging.getLogger("demur")


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelledTable:
    source: Source
    classes: list[str]
    features: list[str]
    codings: dict[str, Coding]  # the per-row arguments of `estimate_noise`, with the labels as "y"

    @classmethod
    def read(cls, table: TableSource, roles: Roles, listener: Listener, pictures: PictureFolders | None = None) -> Self:
        """With scores, no column is a feature. `pictures` has the columns that name pictures."""
        pictures = pictures or {}
        label = None if roles.label is None else table.column(roles.label)
        uses, features = told_features(table, roles, pictures, listener)
        classes, labels, label_notices = read_classes(table, label)
        source = Source.of(table.file_rows, label, uses, [*table.notices, *label_notices])
        source = replace(source, picture_folders=pictures)
        listener.warn(source.notices[len(table.notices) :])
        codings = {"y": labels, **codings_of(table, roles, classes)}
        if not features and not roles.scores and "id" not in map(uses.get, pictures):
            raise InputError(f"{table.name} has no column left as a feature. Ignore fewer, or give --scores.")
        return cls(source=source, classes=classes, features=list(features), codings=codings)


def told_features(
    table: TableSource, roles: Roles, pictures: PictureFolders, listener: Listener
) -> tuple[dict[str, str], dict[str, Reading]]:
    """What becomes of each column, and the features. The listener hears of both, and of the table's warnings."""
    uses = roles.uses(table, has_features=not roles.scores)
    features = features_of(table, uses)
    tell_readings({name: reading for name, reading in features.items() if name not in pictures}, listener)
    if pictures:
        listener.note(f"Read as pictures: {listed(pictures, MOST_COLUMNS_NAMED)}")
    ignored = [name for name, use in uses.items() if use == IGNORED]
    if ignored:
        listener.note(f"Not used: {listed(ignored, MOST_COLUMNS_NAMED)}")
    listener.warn(table.notices)
    return uses, features


def roles_in(files: Sequence[Path], roles: Roles) -> Roles:
    """A folder of pictures brings its own column of labels."""
    return replace(roles, label=LABEL) if roles.label is None and are_pictures(files) else roles


def read_files(files: Sequence[Path], roles: Roles, options: FileOptions) -> FileSource:
    if are_pictures(files):
        _log.info("Reading %s", files[0])
        return FileSource(read_picture_folder(files[0]))
    if roles.label is None and len(files) < 2 and not roles.votes:
        raise InputError("Name the column of labels (--label COL), or give one file for each class.")
    _log.info("Reading %s", ", ".join(map(str, files)))
    table = read_tables(
        files,
        expect=[*roles.named.values(), *roles.votes],
        ignore=roles.ignore,
        kinds=dict.fromkeys(roles.scores, "number") if roles.scores else None,
        columns=options.column_names,
        encoding=options.encoding,
        sheet=options.sheet,
    )
    return FileSource(table)


@contextmanager
def in_terms_of(table: TableSource) -> Iterator[None]:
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
        raise InputError(f"{table.name}: {reworded(error, for_a_command)}") from error
