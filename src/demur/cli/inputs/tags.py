"""The tags that `train` and `evaluate` read, each row tied to its place in an audit."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from demur._core.cells.parsing import mark_typed
from demur._core.errors import InputError, listed
from demur._core.own_columns import own_columns, written_by_model
from demur._core.row_keys import GONE, RowKeys, match_rows, shares_most_rows
from demur._core.tags import Tags
from demur.cli.console import note, warn
from demur.cli.inputs.noise import given_columns, typed_as_audited
from demur.cli.inputs.table import IGNORED, LabelledTable, in_terms_of, read_labelled, tags_of
from demur.cli.options import FileOptions, Roles
from demur.tables.tag_columns import read_tags, shared_codes
from demur.workspace.creation import check_alike, items_in_both
from demur.workspace.folder import AuditFolder
from demur.workspace.state import APPLIED_COLUMNS, FEATURE_KINDS
from demur.workspace.tag_cells import in_columns


def tell_tags(tags: Tags) -> None:
    """Say what was read, since a separator that was not recognised makes tags of whole cells."""
    most = tags.values.sum(axis=1).max()
    advice = " No row has two. If some should, name the sign between them with --separator." if most < 2 else ""
    parted = "" if tags.separator is None else f", parted at {tags.separator!r}"
    note(f"Read as {len(tags.names):,} tags{parted}: {listed(tags.names)}.{advice}")


def read_tagged(
    files: Sequence[Path], roles: Roles, audit: Path | None, reading: FileOptions, *, needs_features: bool = True
) -> tuple[LabelledTable, Tags, Any]:
    """The table, its tags, and any audit's estimate. The index of the tags then has each row's audited position."""
    folder = None if audit is None else AuditFolder.open(audit)
    if folder is not None:
        warn(folder.notices)
        check_alike(folder, has_tags=True)
        assert folder.audit.tags is not None
        roles = replace(roles, separator=roles.separator or folder.audit.tags.separator)
    data = read_labelled(files, roles, reading, not_for_votes={}, needs_features=needs_features)
    own = [name for name in own_columns(data.uses) if name in data.features]
    data = replace(data, uses={**data.uses, **dict.fromkeys(own, IGNORED)})
    assert data.tags is not None
    tell_tags(data.tags)
    if folder is None:
        return data, data.tags, None
    id_column = folder.audit.source.id_column
    if data.ids is None and data.uses.get(id_column or "") in (*FEATURE_KINDS, IGNORED):
        data = replace(data, uses={**data.uses, str(id_column): "id"})
    tags = _before_apply(data, folder)
    with in_terms_of(data.table):
        tags = Tags(tags.among(folder.audit.classes), classes=folder.audit.classes)
    tags.index = _audited_positions(data, tags, folder)
    return data, tags, folder.review().estimate


def tagged_by_model(data: LabelledTable) -> np.ndarray:
    """The rows whose tags `apply` took from its model."""
    own = pd.DataFrame({name: data.table.cells_of(name) for name in own_columns(data.uses)}, data.table.frame.index)
    return written_by_model(own, data.source.label)


def _before_apply(data: LabelledTable, folder: AuditFolder) -> Tags:
    """A table that `apply` wrote gets back the audited tags, so that the answers correct them only once."""
    assert data.tags is not None
    names = [name for name in given_columns(data) if name not in folder.audit.source.uses]
    if not names or data.uses[names[0]] == "tags":
        return data.tags
    if in_columns(data.tags, data.source.tag_columns):
        given = read_tags({str(data.source.label): data.table.cells_of(names[0])}, separator="|")
    else:
        given = tags_of(data.table, names[:1], data.roles)
    source = names[0].replace(*APPLIED_COLUMNS)
    differs = np.not_equal(*shared_codes(given, data.tags))
    if source in data.uses and (differs & data.table.cells_of(source).isin(["given"]).to_numpy()).any():
        return data.tags  # a person has edited it since, and would lose that work
    note(f"`demur apply` wrote this table, so the tags come from {names[0]!r}, and the answers from {folder.path}.")
    return given


def _audited_positions(data: LabelledTable, tags: Tags, folder: AuditFolder) -> pd.Index:
    """A row that the audit does not have is numbered after those that it has."""
    audited = folder.audit.tags
    assert audited is not None
    table = data.table
    ignored = list(map(table.column, data.roles.ignore))
    old, new = items_in_both(folder, data.source, table.cells_of, typed_as_audited(folder, table), ignored)
    old_codes, new_codes = shared_codes(audited, tags)
    old_keys, new_keys = (RowKeys.of(mark_typed(items.cells), items.ids) for items in (old, new))
    moved = match_rows(old_keys, new_keys, labels=(old_codes, new_codes))
    if moved is None and np.array_equal(old_codes, new_codes):
        moved = np.arange(len(tags))
    if moved is None or not shares_most_rows(moved, len(tags)):
        raise InputError(
            f"Few rows of {table.name} are known in {folder.path}, whose answers are about its own rows. Keep their "
            "features as they were, or their column of IDs (--id). Or audit this table, or leave out --audit."
        )
    positions = len(audited) + np.arange(len(tags))
    positions[moved[moved != GONE]] = np.flatnonzero(moved != GONE)
    return pd.Index(positions)
