"""The tables of an audit folder that are drawn from its state: rows.csv and those about annotators."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd

from demur._core.cells.spellings import unescape
from demur._core.rows import Block
from demur.noise.annotators import most_harmful_first, vote_values
from demur.noise.panel import Panel
from demur.tables.csv_writing import csv_header, csv_lines, write_csv
from demur.workspace.cells import Cells
from demur.workspace.files import ANNOTATOR_FLIPS, ANNOTATORS, NEXT_VOTES
from demur.workspace.state import RESULT_COLUMNS, Audit

_DECIMALS = 4


def write_rows(path: Path, audit: Audit, cells: Cells, listed: Block | None) -> None:
    """Every row, or only those `listed`: flagged rows first, and within each part the most suspect first."""
    source = audit.source
    results = audit.estimate.rows_frame() if listed is None else audit.estimate._frame_of(listed)
    order = np.lexsort((-results["suspicion"].to_numpy(), ~results["flagged"].to_numpy()))
    our_columns = ["row", *RESULT_COLUMNS, *source.keys[1:]]
    with path.open("wb") as file:
        file.write(f"{csv_header([*our_columns, *source.columns])}\r\n".encode("utf-8-sig", "replace"))
        for start in range(0, len(order), cells.rows_at_once):
            part = results.iloc[order[start : start + cells.rows_at_once]].round({"wrong_probability": _DECIMALS})
            positions = part.index.to_numpy()
            ours = part.reset_index(drop=True).join(source.places(positions))[our_columns]
            halves = zip(itertools.chain.from_iterable(csv_lines(ours)), cells.lines(positions), strict=True)
            file.write(b"".join([b"%b,%b" % (left.encode(errors="replace"), right) for left, right in halves]))


_MOST_NEXT_VOTES = 10_000


def write_annotator_files(stage: Path, audit: Audit, cells: Cells) -> None:
    """Those that this audit has: none without votes or slices."""
    findings = audit.estimate
    annotators = audit.estimate.annotators
    if annotators is None or findings._panel is None:
        return
    write_csv(most_harmful_first(annotators).round(_DECIMALS).reset_index(), stage / ANNOTATORS)
    if findings._has_votes:
        write_csv(_flips(findings._panel), stage / ANNOTATOR_FLIPS)
        write_csv(_next_votes(audit, findings._panel, cells), stage / NEXT_VOTES)


def _flips(panel: Panel) -> pd.DataFrame:
    """The flip matrices, one below another."""
    table = panel.table
    index = pd.MultiIndex.from_product([table.annotators, table.classes], names=["annotator", "true_label"])
    shares = panel.flip_matrices.reshape(len(index), -1).round(_DECIMALS)
    return pd.DataFrame(shares, index=index, columns=[f"votes_{name}" for name in table.classes]).reset_index()


def _next_votes(audit: Audit, panel: Panel, cells: Cells) -> pd.DataFrame:
    """The items that most need another vote, with their IDs if they have any. A checked one needs none."""
    findings = audit.estimate
    values = vote_values(panel, findings.scores)
    is_open = np.ones(len(values), dtype=bool)
    is_open[[position for position, answer in audit.answers.items() if answer != "?"]] = False
    order = np.argsort(-values, kind="stable")
    positions = order[is_open[order]][:_MOST_NEXT_VOTES]
    source = audit.source
    ids = [name for name, use in zip(source.columns, source.uses.values(), strict=True) if use == "id"]
    lines = source.places(positions)
    if ids and len(positions):
        lines[ids] = cells.frame(positions, source.columns)[ids].map(unescape).to_numpy()
    lines.insert(lines.shape[1], "expected_gain", values[positions].round(_DECIMALS), allow_duplicates=True)
    return lines
