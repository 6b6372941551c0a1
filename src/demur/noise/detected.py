"""What an estimate says of rows of no class, and of copies.

An audit of a table in memory leaves both in its rows' `extra`. Scores alone give a weaker `outlier_score`, and no more.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from demur._core.rows import Block

if TYPE_CHECKING:
    from demur.noise.estimate import NoiseEstimate

DETECTED = ("item", "outlier_score", "outlier")  # in `Block.extra`
_MORE_LIKELY_THAN_NOT = 0.5


def unclaimed(block: Block) -> np.ndarray:
    """How little any class claims each row, from 0 to 1, whatever the answers. NaN where the row has no features."""
    return block.extra["outlier_score"].astype(float) if "outlier_score" in block.extra else 1 - block.scores.max(1)


def detected_columns(found: NoiseEstimate, block: Block) -> dict[str, Any]:
    """`outlier_score`, `outlier` and `copy_group`, with gaps where they cannot be known."""
    classes = len(found.classes)
    score = unclaimed(block)
    is_judged = ("outlier" in block.extra) & ~np.isnan(score)
    flags = block.extra.get("outlier", is_judged) & is_judged
    # Low scores for both of two classes only put a row between them, and those of votes only say that they differ.
    if "outlier_score" not in block.extra and (classes == 2 or found._has_votes or not found._evidence.measured.any()):
        score = np.full(len(block), np.nan)
    if (beliefs := found._beliefs) is not None:
        answers = beliefs.answers_of(block)
        if classes in beliefs.answers:
            # The model learns where such rows are. A flag stays until the answers speak against it.
            score = beliefs.posterior(block)[:, classes]
            flags = (score > _MORE_LIKELY_THAN_NOT) | (flags & (score > _MORE_LIKELY_THAN_NOT / 2))
            is_judged = np.ones(len(block), dtype=bool)
        flags = np.where(answers >= 0, answers == classes, flags)
        is_judged |= answers >= 0
    items = block.extra.get("item", np.full(len(block), -1)).astype(np.int64)
    return {
        "outlier_score": score,
        "outlier": pd.arrays.BooleanArray(flags, ~is_judged),
        "copy_group": pd.arrays.IntegerArray(items, items < 0),
    }


def outlier_count(found: NoiseEstimate) -> int | None:
    """None if rows of no class were not sought."""
    rows = found._rows
    has_other = found._beliefs is not None and len(found.classes) in found._beliefs.answers
    if not isinstance(rows, Block) or not ("outlier" in rows.extra or has_other):
        return None
    return int(rows.total(lambda block: detected_columns(found, block)["outlier"].sum()))


class Copies(NamedTuple):
    """The rows of the items that have several."""

    rows: Block

    @classmethod
    def of(cls, found: NoiseEstimate) -> Copies | None:
        """None if copies were not sought."""
        rows = found._rows
        if not isinstance(rows, Block) or "item" not in rows.extra:
            return None
        return cls(rows[np.bincount(rows.extra["item"])[rows.extra["item"]] > 1])

    @property
    def groups(self) -> int:
        return len(np.unique(self.rows.extra["item"]))

    def differing_in(self, codes: np.ndarray) -> Copies:
        """The groups that have several of these codes, which are one for each row. A negative one does not count."""
        kinds = pd.Series(codes).where(codes >= 0).groupby(self.rows.extra["item"]).transform("nunique")
        return Copies(self.rows[kinds.to_numpy() > 1])

    @property
    def conflicting(self) -> Copies:
        return self.differing_in(self.rows.given)

    def __str__(self) -> str:
        return f"{len(self.rows):,} rows in {self.groups:,} group{'' if self.groups == 1 else 's'}"


def detected_notes(found: NoiseEstimate) -> list[str]:
    """A sentence for each kind that was found."""
    notes = []
    if count := outlier_count(found):
        rows = "One row seems" if count == 1 else f"{count:,} rows seem"
        notes.append(f"{rows} to belong to none of the classes (see outlier).")
    if (copies := Copies.of(found)) is not None and copies.groups:
        conflicts = f" The labels conflict in {count:,}." if (count := copies.conflicting.groups) else ""
        notes.append(f"{copies} are copies of each other (see copy_group).{conflicts}")
    return notes
