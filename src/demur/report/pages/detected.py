"""What a page says about rows of no class, and about copies."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from demur._core.rows import Block, FileRows
from demur.noise.detected import Copies, detected_columns, outlier_count
from demur.noise.estimate import NoiseEstimate
from demur.report.pages.labels import Cell, Cells, RowNames, content_of, names_of

# These bound a page's size, and how much of the user's table it gives away.
_MOST_EXAMPLES = 5
_MOST_MEMBERS = 5  # that are named, of one group


class Example(NamedTuple):
    """A row, or a group of copies with the cells of its first."""

    members: list[tuple[str, Any]]  # the name and the label of each row
    more: int
    cells: list[Cell]


class Groups(NamedTuple):
    copies: Copies
    examples: list[Example]


class Detected(NamedTuple):
    """`outliers` and `copies` are None if they were not sought, and `crossing` unless the rows are of several files."""

    outliers: int | None
    outlier_examples: list[Example]
    copies: Copies | None
    conflicting: Groups | None
    crossing: Groups | None


def detected_section(found: NoiseEstimate, cells: Cells, names: RowNames | None, files: FileRows | None) -> Detected:
    labels = np.array([*found.classes, None], dtype=object)

    def examples(groups: Sequence[Block]) -> list[Example]:
        if not groups:
            return []
        content, _ = content_of(cells, np.array([group.position[0] for group in groups]))
        return [
            Example(members(group), max(len(group) - _MOST_MEMBERS, 0), own)
            for group, own in zip(groups, content, strict=True)
        ]

    def members(group: Block) -> list[tuple[str, Any]]:
        """One of each label and file comes first, so that those which are named show the difference."""
        kinds = pd.DataFrame({"label": group.given, "file": 0 if files is None else files.numbers(group.position)})
        shown = group[np.sort(np.argsort(kinds.duplicated().to_numpy(), kind="stable")[:_MOST_MEMBERS])]
        return list(zip(names_of(shown.position, names), labels[shown.given], strict=True))

    def largest(copies: Copies | None) -> Groups | None:
        if copies is None:
            return None
        items = copies.rows.extra["item"]
        chosen = pd.Series(items).value_counts().index[:_MOST_EXAMPLES]
        return Groups(copies, examples([copies.rows[items == item] for item in chosen]))

    def score(block: Block) -> np.ndarray:
        return -detected_columns(found, block)["outlier_score"]

    def flagged(block: Block) -> np.ndarray:
        return detected_columns(found, block)["outlier"].to_numpy(int, na_value=0) - 1

    outliers = outlier_count(found)
    worst = found._rows.smallest(score, flagged, np.array([_MOST_EXAMPLES])) if outliers else None
    copies = Copies.of(found)
    return Detected(
        outliers=outliers,
        outlier_examples=[] if worst is None else examples([worst[at : at + 1] for at in range(len(worst))]),
        copies=copies,
        conflicting=largest(None if copies is None else copies.conflicting),
        crossing=largest(None if copies is None else copies.crossing(files)),
    )
