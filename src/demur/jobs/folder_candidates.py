"""The rows of an audit folder that a review can ask about, from the folder alone."""

import numpy as np
import pandas as pd

from demur._core.cells.spellings import unescape
from demur._core.rows import Block
from demur.noise.check.plan import sample_of
from demur.pretrained.embedded_table import EmbeddedTable
from demur.review.candidates import Candidates
from demur.workspace import folder as audit_folder
from demur.workspace.cells import Cells
from demur.workspace.folder import AuditFolder

_FEATURE_KINDS = ("number", "category", "date", "text")
# The cells are read back as strings, at about 60 bytes each. A larger table is reviewed from its scores.
MOST_FEATURE_CELLS = 50_000_000


def candidates_of(folder: AuditFolder, cells: Cells) -> Candidates:
    findings = folder.audit.plan.estimate
    most_suspect = folder.rows.listed(findings)
    if most_suspect is None:
        lineage = folder.audit.lineage
        since_version = None if lineage is None else lineage.since_version
        return Candidates.of_table(findings, _with_vectors(folder, cells), since_version=since_version)
    return Candidates.of_pool(findings, *_pool(folder, most_suspect))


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


def _pool(folder: AuditFolder, most_suspect: Block) -> tuple[Block, np.ndarray]:
    """The rows whose cells an audit on Dask keeps, and each one's chance of being among them.

    They are the most suspect rows and those of --true-labels, which are there for certain, and the first rows of the
    plan's random sequence.
    """
    plan = folder.audit.plan
    lacking = audit_folder.SPARE_CHECKS - len(plan.rows)
    longer = plan.extend(lacking) if lacking > 0 else plan
    survey = plan.estimate._survey
    certain = [most_suspect] if survey is None else [most_suspect, survey.checked]
    pool = Block.join([_without_extra(block) for block in [*certain, sample_of(longer).drawn]])
    inclusion = np.concatenate([np.ones(sum(map(len, certain))), longer.probabilities])
    _, firsts = np.unique(pool.position, return_index=True)
    return pool[firsts], inclusion[firsts]


def _without_extra(block: Block) -> Block:
    return Block(position=block.position, given=block.given, scores=block.scores, weight=block.weight)
