"""The noise that `train` and `evaluate` need not estimate: that of an audit, of stated rates, or of votes.

With an audit, each row of the table is tied to its place there, whether it has one label or several tags.
"""

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from demur._core.cells.kinds import Kind
from demur._core.cells.parsing import Reading, mark_typed, typed_column
from demur._core.cells.spellings import match_labels
from demur._core.errors import InputError, listed
from demur._core.own_columns import own_columns, written_by_model
from demur._core.row_keys import GONE, RowKeys, match_rows, shares_most_rows
from demur._core.rows import Block
from demur._core.tags import Tags
from demur._core.votes import table_of
from demur.classifiers.correction import as_declared
from demur.cli.console import note, warn
from demur.cli.inputs.classes import classes_in, numbers_by_class
from demur.cli.inputs.table import IGNORED, LabelledTable, in_terms_of, read_labelled, tags_of, tell_tags
from demur.cli.options import FileOptions, FitOptions, NoiseOptions, Roles
from demur.metrics.truth import has_features_in_labels
from demur.noise.estimate import NoiseEstimate
from demur.noise.following import _is_telling, for_other_rows, on_table
from demur.noise.model import NoiseModel
from demur.tables.reading import Table
from demur.tables.tag_columns import read_tags, shared_codes
from demur.votes.combining import combine
from demur.workspace.creation import Items, check_alike, items_in_both
from demur.workspace.folder import AuditFolder
from demur.workspace.state import APPLIED_COLUMNS, FEATURE_KINDS
from demur.workspace.tag_cells import in_columns
from demur.workspace.twins import changed_twins

_OF_NO_CLASS = "other"  # as `apply` labels such a row
_STANDARD_ERRORS_TO_REFUTE = 3  # right rates are refused about once in a thousand tables, at the worst


def read_with_noise(
    files: Sequence[Path],
    roles: Roles,
    known: NoiseOptions,
    fit: FitOptions,
    reading: FileOptions,
    *,
    not_for_votes: Mapping[str, object] | None = None,
    needs_features: bool = True,
) -> tuple[LabelledTable, NoiseEstimate | NoiseModel | None]:
    """The table with its labels, and the noise, which is None if it has yet to be estimated."""
    unfit = {**known.not_for_votes, **(not_for_votes or {})}
    roles.check_votes(unfit)
    folder = _opened(known.audit, has_tags=False)
    classes = None if folder is None else [*dict.fromkeys([*folder.audit.classes, _OF_NO_CLASS])]
    rows = None if folder is None else folder.audit.plan.estimate._rows
    unlabelled = rows.given < 0 if isinstance(rows, Block) else None
    data = read_labelled(
        files,
        roles,
        reading,
        not_for_votes=unfit,
        classes=classes,
        unlabelled=unlabelled,
        needs_features=needs_features,
    )
    data = _without_own_columns(data)
    if folder is not None:
        if data.classes == classes != folder.audit.classes:
            y, _ = match_labels(data.y, folder.audit.classes)
            data = replace(data, classes=folder.audit.classes, y=y)
        audited, found = _followed(folder, _before_apply(data, folder))
        if data.votes is None or not has_features_in_labels(found):
            return _showing_features(audited, folder), as_declared(found, known.random_mistakes)
        note(f"The labels in {folder.path} are unchecked, and a model had a say in them. The votes are combined anew.")
    if known.flip_rate:
        with in_terms_of(data.table):
            return data, _stated_noise(known.flip_rate, data.classes, data.y)
    if data.votes is None:
        return data, None
    answers = {name: data.per_row.get(name) for name in ("true_labels", "gold")}
    with in_terms_of(data.table):  # from the votes alone, since labels that the features had a say in would flatter
        found = combine(data.votes, **answers, confidence=fit.confidence, seed=fit.seed)
    return data.with_labels_of(found), found


def read_tagged(
    files: Sequence[Path], roles: Roles, audit: Path | None, reading: FileOptions, *, needs_features: bool = True
) -> tuple[LabelledTable, Tags, Any]:
    """The table, its tags, and any audit's estimate. The index of the tags then has each row's audited position."""
    folder = _opened(audit, has_tags=True)
    if folder is not None:
        assert folder.audit.tags is not None
        roles = replace(roles, separator=roles.separator or folder.audit.tags.separator)
    data = _without_own_columns(read_labelled(files, roles, reading, not_for_votes={}, needs_features=needs_features))
    tags = data.tags
    assert tags is not None
    tell_tags(tags)
    if folder is None:
        return data, tags, None
    data = _with_audited_ids(data, folder)
    tags = _tags_before_apply(data, tags, folder)
    with in_terms_of(data.table):
        tags = Tags(tags.among(folder.audit.classes), classes=folder.audit.classes)
    tags.index = _audited_positions(data, tags, folder)
    return data, tags, folder.review().estimate


def is_of_rows(noise: object, data: LabelledTable) -> bool:
    """Whether it is an estimate of this table's own rows."""
    if not isinstance(noise, NoiseEstimate):
        return False
    return noise._came_from(noise.classes, pd.Index(noise.classes).get_indexer(data.y))


def by_model(data: LabelledTable, noise: object) -> np.ndarray:
    """The rows whose label `apply` took from its model. After a check of these rows, any labels can judge a model."""
    is_checked = isinstance(noise, NoiseEstimate) and noise.check is not None and is_of_rows(noise, data)
    label = data.roles.label if data.tags is None else data.source.label
    names = [] if is_checked or data.roles.true_labels or label is None else own_columns(data.uses)
    own = pd.DataFrame({name: data.table.cells_of(name) for name in names}, data.table.frame.index)
    return written_by_model(own, label)


def labels_by_model(data: LabelledTable, rows: np.ndarray, consequence: str) -> InputError:
    return InputError(
        f"A model wrote {rows.sum():,} of the labels in {data.table.name}, so {consequence}. Give the audit that the "
        "table was corrected by (--audit DIR), whose answers measure the truth."
    )


def unmended_labels(data: LabelledTable, rows: np.ndarray) -> np.ndarray:
    """With the labels of these rows as they were before `apply`."""
    names = _given_columns(data)
    if not names:
        raise labels_by_model(data, rows, f"without the column {APPLIED_COLUMNS[0]!r} they cannot judge a model")
    return np.where(rows, classes_in(data.table, names[0], data.classes), data.y)


def cells_to_show(data: LabelledTable, noise: object) -> pd.DataFrame | None:
    """For a page, if the noise is of these rows. It gets no column that was ignored."""
    hidden = [name for name, use in data.uses.items() if use == IGNORED]
    hidden += map(data.table.column, data.roles.ignore)  # also the audit's column of IDs
    return data.cells.drop(columns=hidden, errors="ignore") if is_of_rows(noise, data) else None


def _opened(audit: Path | None, *, has_tags: bool) -> AuditFolder | None:
    if audit is None:
        return None
    folder = AuditFolder.open(audit)
    warn(folder.notices)
    check_alike(folder, has_tags=has_tags)
    return folder


def _without_own_columns(data: LabelledTable) -> LabelledTable:
    return data.using([name for name in own_columns(data.uses) if name in data.features], IGNORED)


def _with_audited_ids(data: LabelledTable, folder: AuditFolder) -> LabelledTable:
    """The audit's column of IDs need not be named again."""
    name = folder.audit.source.id_column or ""
    return data.using([name], "id") if data.ids is None and data.uses.get(name) in (*FEATURE_KINDS, IGNORED) else data


def _items(data: LabelledTable, folder: AuditFolder) -> tuple[Items, Items]:
    """Those of the audited table, and of this one."""
    table = data.table
    ignored = list(map(table.column, data.roles.ignore))
    return items_in_both(folder, data.source, table.cells_of, _typed_as_audited(folder, table), ignored)


def _showing_features(data: LabelledTable, folder: AuditFolder) -> LabelledTable:
    """A page may show what the audit read as features, although this command has no use for them."""
    audited = {name for name, use in folder.audit.source.uses.items() if use in FEATURE_KINDS}
    unused = {name for name, use in data.uses.items() if use == IGNORED}
    return data.using((audited & unused) - set(data.source.hidden), "show")


def _given_columns(data: LabelledTable, audited: Container[str] = ()) -> list[str]:
    """Those in which `apply` kept the labels as they were, the earliest first, but for any that were `audited`."""
    return [name for name in own_columns(data.uses) if name.startswith(APPLIED_COLUMNS[0]) and name not in audited]


def _before_apply(data: LabelledTable, folder: AuditFolder) -> LabelledTable:
    """A table that `apply` wrote gets back the audited labels, so that the answers correct them only once."""
    names = _given_columns(data, folder.audit.source.uses)
    if not names or data.roles.label is None or data.votes is not None or data.uses[names[0]] == "label":
        return data
    given = classes_in(data.table, names[0], data.classes)
    if not _may_undo_apply(data, folder, names[0], given != data.y):
        return data
    twins = [name for name in changed_twins(folder, data.source, data.table.cells_of) if name in data.features]
    data = data.using([data.table.column(data.roles.label), *twins], IGNORED).using(names[:1], "label")
    return replace(data, y=given, roles=replace(data.roles, label=names[0]))


def _tags_before_apply(data: LabelledTable, tags: Tags, folder: AuditFolder) -> Tags:
    """The same for tags."""
    names = _given_columns(data, folder.audit.source.uses)
    if not names or data.uses[names[0]] == "tags":
        return tags
    if in_columns(tags, data.source.tag_columns):
        given = read_tags({str(data.source.label): data.table.cells_of(names[0])}, separator="|")
    else:
        given = tags_of(data.table, names[:1], data.roles)
    return given if _may_undo_apply(data, folder, names[0], np.not_equal(*shared_codes(given, tags))) else tags


def _may_undo_apply(data: LabelledTable, folder: AuditFolder, given_column: str, differs: np.ndarray) -> bool:
    """Not if a person has edited the table since, and would lose that work. Otherwise the user is told."""
    source = given_column.replace(*APPLIED_COLUMNS)
    if source in data.uses and (differs & data.table.cells_of(source).isin(["given"]).to_numpy()).any():
        return False
    note(
        f"`demur apply` wrote this table, so the {'labels' if data.tags is None else 'tags'} come from "
        f"{given_column!r}, and the answers from {folder.path}."
    )
    return True


def _followed(folder: AuditFolder, data: LabelledTable) -> tuple[LabelledTable, NoiseEstimate]:
    """The folder's estimate on the rows of this table, each with its answer, if they are the audited ones."""
    found = folder.review().estimate
    if folder.audit.partitioning is not None:  # it holds the cells of only some rows
        data = data if data.votes is None else data.with_labels_of(found)
        with in_terms_of(data.table):
            return data, on_table(found, None, data.y)
    data = _with_audited_ids(data, folder)
    old, new = _items(data, folder)
    X = None if new.cells.empty else mark_typed(new.cells)
    keyed = replace(found, _keys=None)._with_table(None if X is None else mark_typed(old.cells), old.ids)
    found = replace(keyed, _features=found._features)
    if data.votes is not None:
        data = _with_audited_labels(data, found, X, new.ids)

    labels = pd.Index(found.classes).get_indexer(data.y)
    given = found._rows.column(lambda block: block.given)
    is_unknown = data.votes is None and found._match(X, new.ids, (given, labels)) is None and not _is_telling(labels)
    with in_terms_of(data.table):
        found = for_other_rows(found) if is_unknown else on_table(found, X, data.y, new.ids)
    if found.check is not None and not is_of_rows(found, data):
        note(
            f"The answers in {folder.path} only lend their rates, since few of its rows are known in this table. If "
            "these are the audited rows, keep their features as they were, or their column of IDs (--id)."
        )
    return data, found


def _audited_positions(data: LabelledTable, tags: Tags, folder: AuditFolder) -> pd.Index:
    """A row that the audit does not have is numbered after those that it has."""
    audited = folder.audit.tags
    assert audited is not None
    old_codes, new_codes = shared_codes(audited, tags)
    old_keys, new_keys = (RowKeys.of(mark_typed(items.cells), items.ids) for items in _items(data, folder))
    moved = match_rows(old_keys, new_keys, labels=(old_codes, new_codes))
    if moved is None and np.array_equal(old_codes, new_codes):
        moved = np.arange(len(tags))
    if moved is None or not shares_most_rows(moved, len(tags)):
        raise InputError(
            f"Few rows of {data.table.name} are known in {folder.path}, whose answers are about its own rows. Keep "
            "their features as they were, or their column of IDs (--id). Or audit this table, or leave out --audit."
        )
    positions = len(audited) + np.arange(len(tags))
    positions[moved[moved != GONE]] = np.flatnonzero(moved != GONE)
    return pd.Index(positions)


def _typed_as_audited(folder: AuditFolder, table: Table) -> pd.DataFrame:
    """Those of the audit's features that the table has, and that can still be read as they were then."""
    columns = {}
    for name, kind in folder.audit.source.uses.items():
        if kind in FEATURE_KINDS and name in table.readings:
            with suppress(InputError):
                is_typed = table.readings[name].kind == kind
                like = Reading(cast(Kind, kind))
                columns[name] = table.frame[name] if is_typed else typed_column(table.cells_of(name), like, None)[0]
    return pd.DataFrame(columns)


def _with_audited_labels(data: LabelledTable, found: NoiseEstimate, X: Any, ids: Any) -> LabelledTable:
    """The audit's label for each item of a table of votes. An item that is new, or has other votes, is refused."""
    assert data.votes is not None
    if found._has_votes and found._panel is not None and data.classes == found.classes.tolist():
        tallies = [votes.tally(votes.weight) for votes in (found._panel.table, table_of(data.votes))]
        codes = np.unique(np.vstack(tallies), axis=0, return_inverse=True)[1]
        old, new = np.split(codes, [len(tallies[0])])
        moved = found._match(X, ids, (old, new))
        moved = np.full(len(old), GONE) if moved is None else moved
        kept = np.flatnonzero((moved != GONE) & (old == new[moved]))
        if len(kept) == len(new):
            given = found._rows.column(lambda block: block.given)[kept[np.argsort(moved[kept])]]
            return data.with_labels(np.array([*data.classes, None], object)[given])
    return data.with_labels_of(found)


def _stated_noise(typed: Sequence[str], classes: list[str], labels: np.ndarray) -> NoiseModel:
    """The noise of --flip-rate, with the class shares of these given labels, unless they refute it."""
    rates = numbers_by_class("--flip-rate", "RATE", typed, classes)
    if len(rates) < len(classes):
        raise InputError(f"Give one --flip-rate for each of {listed(classes)}, with 0 if it is never wrong.")
    noise = NoiseModel.from_flip_rates(rates)
    counts = pd.Series(labels).value_counts().reindex(classes, fill_value=0).to_numpy()
    shares = counts / counts.sum()
    if noise.unmix(shares).min() <= 0 and _is_within_chance(noise, shares, counts.sum()):
        return noise
    return noise.with_given_prior(shares)  # it refuses rates that leave a class no rows, and names that class


def _is_within_chance(noise: NoiseModel, shares: np.ndarray, rows: int) -> bool:
    """Whether no true class's share, as these rates unmix it, is further below 0 than sampling can explain."""
    unmixing = np.linalg.inv(noise.flip_matrix)
    true_shares = shares @ unmixing
    variance = np.maximum(shares @ unmixing**2 - true_shares**2, 0) / rows
    return bool((true_shares + _STANDARD_ERRORS_TO_REFUTE * np.sqrt(variance) > 0).all())
