"""What an estimate says of rows of no class, and of copies.

An audit of a table in memory leaves both in its rows' `extra`. Scores alone give a weaker `outlier_score`, and no more.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from demur._core.rows import Block, FileRows, are_mixed
from demur.survey.beliefs import Beliefs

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
            # A few answers rank the rows worse than the claims do, so they only weaken those further.
            chance = beliefs.posterior(block)[:, classes]
            score = 1 - (1 - np.nan_to_num(score)) * (1 - chance)
            flags = flags | (chance > _MORE_LIKELY_THAN_NOT)
            is_judged = np.ones(len(block), dtype=bool)
        flags = np.where(answers >= 0, answers == classes, flags)
        score = np.where(answers >= 0, flags, score)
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
    if not isinstance(rows, Block):
        return None
    has_other = isinstance(found._beliefs, Beliefs) and len(found.classes) in found._beliefs.answers
    if "outlier" not in rows.extra and not has_other:
        return None
    return int(rows.total(lambda block: detected_columns(found, block)["outlier"].sum()))


@dataclass(frozen=True, eq=False)
class Copies:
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

    @property
    def conflicting(self) -> Copies:
        """The groups whose labels differ."""
        return Copies(self.rows[are_mixed(self.rows.given, self.rows.extra["item"])])

    def crossing(self, files: FileRows | None) -> Copies | None:
        """The groups that are in more than one file. None unless there are several."""
        if files is None or len(files.counts) < 2:
            return None
        return Copies(self.rows[are_mixed(files.numbers(self.rows.position), self.rows.extra["item"])])

    def __str__(self) -> str:
        return f"{len(self.rows):,} rows in {self.groups:,} group{'' if self.groups == 1 else 's'}"


def detected_content(found: NoiseEstimate, files: FileRows | None) -> dict[str, Any]:
    """The counts, as summary.json has them."""
    counts = None
    if (copies := Copies.of(found)) is not None:
        crossing = copies.crossing(files)
        counts = {
            "rows": len(copies.rows),
            "groups": copies.groups,
            "conflicting_groups": copies.conflicting.groups,
            "groups_across_files": None if crossing is None else crossing.groups,
        }
    return {"outlier_rows": outlier_count(found), "copies": counts}


def detected_notes(found: NoiseEstimate, files: FileRows | None = None) -> list[str]:
    """A note for each kind that was found."""
    notes = []
    if outliers := outlier_count(found):
        rows = "One row seems" if outliers == 1 else f"{outliers:,} rows seem"
        notes.append(f"{rows} to belong to none of the classes (the column outlier).")
    if (copies := Copies.of(found)) is not None and copies.groups:
        kinds = {"with conflicting labels": copies.conflicting, "in more than one file": copies.crossing(files)}
        counts = [f" Groups {kind}: {some.groups:,}." for kind, some in kinds.items() if some and some.groups]
        notes.append(f"{copies} are copies of each other (the column copy_group).{''.join(counts)}")
    return notes
