"""Whether labels are those of an estimate's own rows, edited since. Its rates then overstate the noise that is left.

Only the labels can be compared, since an estimate does not keep the features. Another table may match them row by row
because both are sorted by class, or cycle through the classes. So each match is set against the match with nearby
rows, and with rows one cycle away: only the same rows match better in place than shifted.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import fft
from scipy.special import bdtrc

from demur._core.errors import InputError, Notice
from demur._core.rows import Block
from demur.noise.dropped_rows import suspects_were_dropped
from demur.noise.estimate import NoiseEstimate

EDITED = "labels_edited"
_SIGNIFICANCE = 1e-5  # of each test; low, because the warning says not to rely on any figure
_LEAST_EXCESS = 0.1  # of the way from chance to a full match, so that a faint likeness of huge tables does not count
_PSEUDO_MATCHES = 0.5  # so that a match which the shifts happen not to show is not taken to be impossible
_WAY_OUT = (
    "The estimate describes the labels as they were, so mistakes that are gone are corrected for a second time. "
    "Pass the labels as they were audited, or audit the present ones."
)


class LabelChanges(NamedTuple):
    """Sums over rows, which add up over blocks.

    Each array holds the trials, the matches, and the matches to expect of another table. It has a row
    for a shift by one, and a row for a shift by a cycle.
    """

    changed: int
    changed_unprompted: int  # of those, the rows that were neither flagged nor checked
    kept: np.ndarray  # of the old labels that the order of the rows does not explain, those that are still there
    kept_disputed: np.ndarray  # the same, of only the old labels that the scores dispute
    foreseen: np.ndarray  # of the changed labels, those that are now the scores' first choice


def edit_notices(noise: object, classes: np.ndarray, given: np.ndarray) -> list[Notice]:
    """The warning, if one is due. `given` has a position in `classes` for each row, negative where it has no label."""
    if not isinstance(noise, NoiseEstimate):
        return []
    findings = noise
    if findings._came_from(classes, given):
        return []
    codes = np.append(pd.Index(findings.classes).get_indexer(pd.Index(classes)), -1).astype(np.int16)
    labels = codes[given]
    try:
        if len(labels) == len(findings._rows):
            changes = findings._rows.total(lambda block: count_changes(findings, block, labels[block.position]))
            if changes.changed:
                return change_notices(findings, changes)
        return drop_notices(findings, np.bincount(labels[labels >= 0], minlength=len(findings.classes)), labels)
    except InputError:  # the estimate was saved without its rows
        return []


def count_changes(findings: NoiseEstimate, block: Block, labels: np.ndarray) -> LabelChanges:
    """Compare a block of the estimate's rows with the labels that now stand in their places."""
    old = block.given
    both = (old >= 0) & (labels >= 0)
    changed = both & (old != labels)
    first_choice = block.scores.argmax(axis=1)
    kept = []
    kept_disputed = []
    foreseen = []
    for shift in (1, _cycle(old)):
        stands_out = both & (old != np.roll(old, shift)) & (old != np.roll(old, -shift))
        kept.append(_matches(old, labels, among=stands_out, shift=shift))
        kept_disputed.append(_matches(old, labels, among=stands_out & (old != first_choice), shift=shift))
        foreseen.append(_matches(labels, first_choice, among=changed, shift=shift))
    return LabelChanges(
        changed=int(changed.sum()),
        changed_unprompted=_unprompted(findings, block[changed]),
        kept=np.array(kept),
        kept_disputed=np.array(kept_disputed),
        foreseen=np.array(foreseen),
    )


def change_notices(findings: NoiseEstimate, changes: LabelChanges) -> list[Notice]:
    """The warning, if the changes over all rows show these to be the estimate's own rows."""
    checked = 0 if findings._survey is None else len(findings._survey.checked)
    prompted_share = findings.wrong_share + checked / len(findings._rows)
    only_prompted = changes.changed_unprompted == 0 and min(prompted_share, 1) ** changes.changed < _SIGNIFICANCE
    rows_match = any(map(_beyond_chance, (changes.kept, changes.kept_disputed, changes.foreseen)))
    if not changes.changed or not (only_prompted or rows_match):
        return []
    message = (
        "These seem to be the rows that the noise was estimated from, but the label has since changed in "
        f"{changes.changed:,} of them. {_WAY_OUT}"
    )
    return [Notice(EDITED, message)]


def drop_notices(findings: NoiseEstimate, label_counts: np.ndarray, labels: np.ndarray | None = None) -> list[Notice]:
    """The warning, if these are the estimate's rows without suspect ones. With the labels, more ways are recognised."""
    dropped = int(findings.label_counts.sum() - label_counts.sum())
    if (label_counts > findings.label_counts).any() or not dropped:
        return []
    if not suspects_were_dropped(findings, label_counts, labels):
        return []
    message = (
        f"These seem to be the rows that the noise was estimated from, without {dropped:,} of the suspect labels. "
        f"{_WAY_OUT}"
    )
    return [Notice(EDITED, message)]


def _unprompted(findings: NoiseEstimate, rows: Block) -> int:
    if not len(rows):
        return 0
    prompted = findings._frame_of(rows)["flagged"].to_numpy()
    if findings._survey is not None:
        prompted = prompted | findings._survey.lookup(rows)[0]
    return int((~prompted).sum())


def _cycle(labels: np.ndarray) -> int:
    """The shift at which the labels are most like themselves: the peak of their circular autocorrelation."""
    if len(labels) < 4:
        return 1
    on_circle = np.exp(2j * np.pi * labels / (labels.max() + 2))
    autocorrelation = fft.ifft(np.abs(fft.fft(on_circle)) ** 2).real
    return 1 + int(autocorrelation[1 : len(labels) // 2 + 1].argmax())


def _matches(ours: np.ndarray, theirs: np.ndarray, *, among: np.ndarray, shift: int) -> list[float]:
    """The trials, the matches in place, and the matches to expect by chance, from a shift in each direction."""
    wanted = ours[among]
    shifted = [(np.roll(theirs, step)[among] == wanted).sum() for step in (shift, -shift)]
    expected = min(np.mean(shifted) + _PSEUDO_MATCHES, len(wanted))
    return [len(wanted), (theirs[among] == wanted).sum(), expected]


def _beyond_chance(sums: np.ndarray) -> bool:
    """A one-sided binomial test, which must reject at both shifts."""
    trials, matches, expected = sums.T
    if not (matches > expected + _LEAST_EXCESS * (trials - expected)).all():
        return False
    p_values = bdtrc(matches - 1, trials.astype(int), expected / trials)
    return bool((p_values < _SIGNIFICANCE).all())
