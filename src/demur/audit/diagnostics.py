"""Warnings about what the labels alone cannot support."""

from collections.abc import Iterator

import numpy as np

from demur._core.errors import Notice, listed
from demur.noise.findings import Findings

_FEW_ROWS = 300
_WIDE = 0.25  # an interval for a flip rate that says little
_VC_ROWS = 100_000
_CHECK = "Check a sample of rows by hand"


def diagnose(found: Findings) -> Iterator[Notice]:
    yield from _about_rows(found)
    yield from _about_scores(found)
    if found.method == "vc" and found.label_counts.sum() < _VC_ROWS:
        yield Notice(
            "vc_loose",
            f"The vc method is very loose below about {_VC_ROWS:,} rows, and its rates are far too high. "
            "Use the default method for an estimate.",
        )


def _about_rows(found: Findings) -> Iterator[Notice]:
    labelled = found.label_counts.sum()
    if missing := len(found.rows) - labelled:
        yield Notice(
            "missing_labels",
            f"{missing:,} rows have no label. They keep their place and get a suggested label, but count in no rate.",
        )
    if (tiny := found.label_counts < 10).any():
        yield Notice(
            "tiny_class",
            f"The class {listed(found.classes[tiny])} has fewer than 10 rows, too few to measure. "
            "If it is a misspelling, correct it; otherwise merge it or add rows.",
        )
    sharp = np.array([plateau.measured and not plateau.overlaps for plateau in found.evidence.plateaus])
    wide = sharp & (np.diff(found.flip_rates_interval).ravel() > _WIDE) & (found.method == "auto")
    if labelled < _FEW_ROWS or wide.any():
        whose = f"the flip rate of {listed(found.classes[wide])}" if wide.any() else "the flip rates"
        yield Notice("few_rows", f"There are too few rows to pin down {whose}. Go by the intervals, or add rows.")


def _about_scores(found: Findings) -> Iterator[Notice]:
    measured = found.evidence.measured
    if not measured.any():
        yield Notice(
            "no_signal",
            "The scores are no better than chance, so the rates are unknown, and a 0 among them means nothing. "
            f"{_CHECK}, or add features that tell the classes apart.",
        )
    elif (unknown := ~measured & (found.label_counts >= 10)).any():
        yield Notice(
            "unmeasured_class",
            f"The scores for {listed(found.classes[unknown])} are no better than chance, so that flip rate is "
            f"unknown, and its 0 means nothing. {_CHECK}.",
        )
    overlapping = np.array([plateau.overlaps and plateau.rate > 0.02 for plateau in found.evidence.plateaus])
    if overlapping.any():
        yield Notice(
            "overlap",
            f"No rows clearly belong to class {listed(found.classes[overlapping])}, so overlap cannot be told from "
            f"wrong labels. Only the upper bound means anything, and the rate may be 0. {_CHECK}.",
        )
    if (blurred := found.blurred).any():
        yield Notice(
            "classes_blur",
            f"The label {listed(found.classes[blurred])} is so mixed up with other classes that its contamination and "
            f"true share are mostly guesswork. {_CHECK}.",
        )
    if measured.any() and found.disagreement < 0.005 * (1 - found.given_prior.max()):
        yield Notice(
            "labels_predictable",
            "The scores predict the given labels almost perfectly. Either the labels are clean, or their mistakes are "
            f"hidden by a rule that made them, a leaking feature or in-sample scores. {_CHECK}.",
        )
