"""The rows of an audit folder that a review can ask about, from the folder alone."""

from dataclasses import replace

import numpy as np
import pandas as pd

from demur._core.cells.spellings import unescape
from demur.pretrained.embedded_table import EmbeddedTable
from demur.review.review import Review
from demur.workspace.cells import Cells
from demur.workspace.folder import AuditFolder

_FEATURE_KINDS = ("number", "category", "date", "text")
# The cells are read back as strings, at about 60 bytes each. A larger table is reviewed from its scores.
MOST_FEATURE_CELLS = 50_000_000


def candidates_of(folder: AuditFolder, cells: Cells) -> Review:
    audit = folder.audit
    found = audit.plan.estimate
    most_suspect = folder.rows.listed(found)
    if most_suspect is None:
        found = found._with_table(_with_vectors(folder, cells))
    since_version = None if audit.lineage is None else audit.lineage.since_version
    plan = replace(audit.plan, estimate=found)
    return Review._of(plan, version=audit.version, since_version=since_version, most_suspect=most_suspect)


def _with_vectors(folder: AuditFolder, cells: Cells) -> EmbeddedTable | pd.DataFrame | None:
    table = _features(folder, cells)
    vectors = folder.audit.vectors
    if not vectors:
        return table
    table = pd.DataFrame(index=range(len(cells))) if table is None else table
    return EmbeddedTable.of(table.reindex(columns=list(dict.fromkeys([*table, *vectors]))), vectors)


def _features(folder: AuditFolder, cells: Cells) -> pd.DataFrame | None:
    source = folder.audit.source
    kinds = {name: use for name, use in source.uses.items() if use in _FEATURE_KINDS}
    if not kinds or len(cells) * len(source.uses) > MOST_FEATURE_CELLS:
        return None
    table = cells.frame(np.arange(len(cells)), source.columns).set_axis(list(source.uses), axis=1)[list(kinds)]
    for name, kind in kinds.items():
        if kind != "number" or table[name].str.startswith("'").any():
            table[name] = table[name].map(unescape)
        if kind == "category":  # so that codes stay names
            table[name] = table[name].astype("category")
    return table
