"""rows.csv: demur's opinion of each row, beside the user's cells."""

import itertools
from pathlib import Path

import numpy as np

from demur._core.rows import Block
from demur.noise.estimate import findings_of
from demur.store.audit_state import RESULT_COLUMNS, Audit
from demur.store.cell_file import Cells
from demur.tables.csv_writing import csv_header, csv_lines

_DECIMALS = 4


def write_rows(path: Path, audit: Audit, cells: Cells, listed: Block | None) -> None:
    """Every row, or only those `listed`: flagged rows first, and within each part the most suspect first."""
    source = audit.source
    results = findings_of(audit.estimate).rows_frame(listed)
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
