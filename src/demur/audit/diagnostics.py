"""Warnings about what the labels alone cannot support."""

from collections.abc import Iterator

import numpy as np

from demur._core.errors import Notice, listed
from demur.noise.findings import Findings
from demur.noise.independence import independence_notices

# These doubt the labels-alone figures, which a spot check replaces.
SETTLED_BY_A_CHECK = (
    "no_signal",
    "overlap",
    "classes_blur",
    "few_rows",
    "unmeasured_class",
    "labels_predictable",
    "nearly_independent",
)

_FEW_ROWS = 300  # labelled, in all
_TINY_CLASS = 10  # rows with its label
_WIDE = 0.25  # an interval for a flip rate that says little
_PREDICTABLE = 0.005  # of the disagreement that always guessing the commonest label would have
_CHECK = "Check a sample of rows by hand"


def diagnose(found: Findings) -> Iterator[Notice]:
    """The warnings that apply whichever estimator read the rates."""
    yield from _about_rows(found)
    yield from _about_scores(found)
    # A method that is too high by design says nothing against the labels, so its borrowed rates are judged.
    flip_matrix = found.evidence.matrix(found.evidence.rates_for_rows)
    yield from independence_notices(found.classes, flip_matrix, measured=found.measured)


def _about_rows(found: Findings) -> Iterator[Notice]:
    labelled = found.label_counts.sum()
    missing = len(found.rows) - labelled
    if missing:
        yield Notice(
            "missing_labels",
            f"{missing:,} rows have no label. They keep their place and get a suggested label, but count in no rate.",
        )
    tiny = found.label_counts < _TINY_CLASS
    if tiny.any():
        yield Notice(
            "tiny_class",
            f"The class {listed(found.classes[tiny])} has fewer than {_TINY_CLASS} rows, too few to measure. "
            "If it is a misspelling, correct it; otherwise merge it or add rows.",
        )
    wide = _wide_for_want_of_rows(found)
    if labelled < _FEW_ROWS or wide.any():
        whose = f"the flip rate of {listed(found.classes[wide])}" if wide.any() else "the flip rates"
        yield Notice("few_rows", f"There are too few rows to pin down {whose}. Mind the wide intervals, or add rows.")


def _wide_for_want_of_rows(found: Findings) -> np.ndarray:
    evidence = found.evidence
    if evidence.borrowed_rates is not None:  # a borrowed interval is also wide where two methods disagree
        return np.zeros(len(found.classes), dtype=bool)
    stands_alone = evidence.measured & ~evidence.overlaps
    return stands_alone & (np.diff(found.flip_rates_interval).ravel() > _WIDE)


def _about_scores(found: Findings) -> Iterator[Notice]:
    measured = found.evidence.measured
    unknown = ~measured & (found.label_counts >= _TINY_CLASS)
    if not measured.any():
        yield Notice(
            "no_signal",
            "The scores are no better than chance, so the rates are unknown, and a 0 among them means nothing. "
            f"{_CHECK}, or add features that tell the classes apart.",
        )
    elif unknown.any():
        yield Notice(
            "unmeasured_class",
            f"The scores for {listed(found.classes[unknown])} are no better than chance, so that flip rate is "
            f"unknown, and its 0 means nothing. {_CHECK}.",
        )
    if found.classes_overlap:
        yield Notice(
            "overlap",
            f"No rows clearly belong to class {listed(found.classes[found.overlapping])}, so overlap cannot be told "
            f"from wrong labels. The flip rate may be 0, and its upper bound holds only if mistakes strike at random. "
            f"{_CHECK}.",
        )
    blurred = found.blurred
    if blurred.any():
        yield Notice(
            "classes_blur",
            f"The label {listed(found.classes[blurred])} is so mixed up with other classes that its contamination and "
            f"true share are mostly guesswork. {_CHECK}.",
        )
    if measured.any() and found.disagreement < _PREDICTABLE * (1 - found.given_prior.max()):
        yield Notice(
            "labels_predictable",
            "The scores predict the given labels almost perfectly. Either the labels are clean, or their mistakes are "
            f"hidden by a rule that made them, a leaking feature or in-sample scores. {_CHECK}.",
        )
