"""The few rows whose labels most deserve a look. Only these are ever gathered, wherever the rows are held."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from demur._core.rows import Block
from demur.noise.estimate import NoiseEstimate

# Flagged rows come first, but need not have the highest suspicion. They are sought among this many of the most
# suspect, which bounds what is gathered from a cluster.
_CANDIDATES = 2000


@dataclass(frozen=True, kw_only=True)
class SuspectRow:
    """`instead` is the suggested label of a flagged row, and otherwise the model's first choice; None if that is the
    given label, or none of the classes. `chance` is P(the label is wrong), and None where it cannot be told.
    """

    position: int
    given: Any
    instead: Any
    flagged: bool
    chance: float | None


@dataclass(frozen=True, kw_only=True)
class SuspectRows:
    """`flagged` and `audited` count all of the estimate's rows, and not only `rows`."""

    rows: list[SuspectRow]
    flagged: int
    audited: int


def most_suspect_rows(found: NoiseEstimate, most: int) -> SuspectRows:
    """Up to `most` rows: the flagged ones first, and then by falling suspicion.

    Rows with no label, with a trusted one, or that a person has checked are left out. Scores that are no better than
    chance single out no row.
    """
    findings = found
    flagged = int(found.flagged.sum())
    rows = _worst(findings, most) if findings._has_figures else []
    return SuspectRows(rows=rows, flagged=flagged, audited=len(findings._rows))


def _worst(findings: NoiseEstimate, most: int) -> list[SuspectRow]:
    def group(block: Block) -> np.ndarray:
        """All candidates are in group 0, and -1 leaves a row out."""
        left_out = (block.given < 0) | findings.trusted[block.given]
        if findings._survey is not None:
            left_out |= findings._survey.lookup(block)[0]
        return np.where(left_out, -1, 0)

    candidates = findings._rows.smallest(lambda block: -findings._suspicion_of(block), group, np.array([_CANDIDATES]))
    if not len(candidates):
        return []
    flagged = findings._frame_of(candidates)["flagged"].to_numpy()
    flagged_first = np.argsort(~flagged, kind="stable")
    return _described(findings, candidates[flagged_first[:most]])


def _described(findings: NoiseEstimate, block: Block) -> list[SuspectRow]:
    results = findings._frame_of(block)
    flagged = results["flagged"].to_numpy()
    chances = results["wrong_probability"].tolist()
    instead = np.where(flagged, results["suggested_label"].cat.codes, block.scores.argmax(axis=1))
    # Overlap passes for noise in a row's chance, so there a high one on a row without a flag means nothing.
    is_clear = (findings._evidence.measured & ~findings._overlapping) | (findings.check is not None)
    has_chance = flagged | (is_clear[block.given] & is_clear[instead])
    return [
        SuspectRow(
            position=int(block.position[at]),
            given=findings.classes[given],
            instead=None if instead[at] in (given, -1) else findings.classes[instead[at]],
            flagged=bool(flagged[at]),
            chance=chances[at] if has_chance[at] else None,
        )
        for at, given in enumerate(block.given)
    ]
