"""The audit of format version 3, as a record of version 4. `workspace.upgrade` moves its `legacy` to the log."""

import numpy as np

from demur.persist.record import Record, Upgrade

_KEPT = (
    *("plan", "file_rows", "label_column", "column_uses", "reading_notices", "picture_folders"),
    *("vectors", "lineage", "checksums", "input_files", "partitioning"),
)


def _audit(old: Record) -> Record:
    review = old.part("review", Record | None)
    legacy = {
        "answers": old["answers"],
        "asks": [] if review is None else review["asks"],
        "on_sheet": np.empty(0, int) if review is None else review["on_sheet"],
        "cell_positions": old["cell_positions"],
    }
    return Record("audit", {name: old[name] for name in _KEPT} | {"legacy": Record("legacy", legacy)})


UPGRADES: dict[str, Upgrade] = {"audit": _audit}
