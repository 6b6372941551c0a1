"""What a page says about the labels: the rates, the flip matrix and the evidence."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from demur._core.text import percent, short_names
from demur.noise.annotators.panel import VOTES_ASSUMPTION
from demur.noise.estimate import NoiseEstimate, findings_of
from demur.noise.estimate_wording import BOTH_ASSUMPTIONS
from demur.noise.noise_model import NoiseModel
from demur.noise.rates.evidence import RateEvidence
from demur.report.evidence_plot import EvidenceDisplay
from demur.report.matrix_plot import FlipMatrixDisplay, known_flips
from demur.report.page import MOST_CLASSES_UNFOLDED, Line, Plot, Table, level_text, plot_of, share_range
from demur.report.rates_plot import highest_first, rates_of

_PANELS_OF_MANY = 6  # evidence plots, where there are too many classes to show each
_MOST_CELLS_LISTED = 8  # a list about as tall as the matrix beside it
_MOST_CELLS_DESCRIBED = 3  # in the plot's text alternative
_LEAST_CELL_LISTED = 0.0005  # what rounds to 0.1%
_COLUMNS = {
    "flip_rates": ("Flip rate", "Of the rows truly in this class, the share with a wrong label"),
    "contamination": ("Contamination", "Of the rows with this label, the share that are wrong"),
    "true_prior": ("True share", "Of all rows, the share truly in this class"),
}
_RANDOM_PART_COLUMNS = {
    "flip_rates": ("Flip rate, random part", "Of the rows truly in this class, the share mislabelled at random"),
    "contamination": ("Contamination, random part", "Of the rows with this label, the share that got it at random"),
    "true_prior": ("True share, if all random", "Of all rows, the share in this class if there are no other mistakes"),
}


@dataclass(frozen=True, kw_only=True)
class Matrix:
    """A plot of shares by true class, and its largest cells off the diagonal: true class, column and share."""

    plot: Plot
    largest: list[tuple[Any, Any, float]]


@dataclass(frozen=True, kw_only=True)
class Estimated:
    """What only an estimate can tell.

    `may_be_overlap` says that some class overlaps, and no check has settled it. There is no `evidence` from a rate
    estimator that leaves no curve to plot.
    """

    classes: int
    level: str
    method: str
    checked: bool
    random_part_only: bool
    assumptions: str
    all_measured: bool
    any_measured: bool
    may_be_overlap: bool
    other_share: float
    rates: Table
    evidence: list[Plot]


@dataclass(frozen=True, kw_only=True)
class Labels:
    """There is no `matrix` if no class could be measured, and nothing is `estimated` of a `NoiseModel`."""

    matrix: Matrix | None
    estimated: Estimated | None


def labels_section(noise: NoiseEstimate | NoiseModel, *, samples: bool) -> Labels:
    flips = known_flips(noise)
    return Labels(
        matrix=None if np.isnan(flips).all() else matrix_section(noise.classes, flips, "Given label"),
        estimated=None if isinstance(noise, NoiseModel) else _estimated(noise, samples=samples),
    )


def matrix_section(classes: np.ndarray, shares: np.ndarray, column_name: str) -> Matrix:
    wrong = np.nan_to_num(np.where(np.eye(len(classes)), 0, shares))
    largest_first = np.argsort(-wrong, axis=None, kind="stable")
    rows, columns = np.unravel_index(largest_first[:_MOST_CELLS_LISTED], wrong.shape)
    largest = [
        (classes[row], classes[column], wrong[row, column])
        for row, column in zip(rows, columns, strict=True)
        if wrong[row, column] >= _LEAST_CELL_LISTED
    ]
    described = []
    for true, other, share in largest[:_MOST_CELLS_DESCRIBED]:
        true_name, other_name = short_names([true, other], 40)
        described.append(f"{true_name} as {other_name}: {percent(share)}.")
    description = f"A grid of true class against {column_name.lower()}. {' '.join(described)}"
    display = FlipMatrixDisplay(classes=classes, matrix=shares, column_name=column_name)
    return Matrix(plot=plot_of(display, description, height=2.3 if len(classes) <= 3 else 3.5), largest=largest)


def _estimated(found: NoiseEstimate, *, samples: bool) -> Estimated:
    checked = found.check is not None
    findings = findings_of(found)
    evidence = findings.evidence
    may_be_overlap = findings.overlapping
    with_panels = _classes_with_panels(evidence) if evidence.has_curves else []
    overlap_note = "no plateau" if evidence.has_curves else "overlap"
    return Estimated(
        classes=len(found.classes),
        level=level_text(found.confidence),
        method=found.method,
        checked=checked,
        random_part_only=_is_random_part(found),
        assumptions=VOTES_ASSUMPTION if findings.has_votes else BOTH_ASSUMPTIONS,
        all_measured=bool(found.measured.all()),
        any_measured=findings.has_figures,
        may_be_overlap=bool(may_be_overlap.any()),
        other_share=found.other_share,
        rates=_rates_table(found, np.where(may_be_overlap, overlap_note, "").tolist(), samples=samples),
        evidence=[_evidence_panel(found, k) for k in with_panels],
    )


def _is_random_part(found: NoiseEstimate) -> bool:
    """Votes show more than the random mistakes, though not all."""
    return findings_of(found).random_part_only and not findings_of(found).has_votes


def _rates_table(found: NoiseEstimate, doubts: list[str], *, samples: bool) -> Table:
    """`doubts` has a note for each class, which may be empty."""
    kinds = ["contamination", "flip_rates", "true_prior"] if samples else list(_COLUMNS)
    columns = [rates_of(found, kind) for kind in kinds]
    order = np.arange(len(found.classes))
    if len(order) > MOST_CLASSES_UNFOLDED:
        order = highest_first(*columns[0])
    lines = []
    for k in order.tolist():
        notes = [f"{found.label_counts[k]:,} labelled"]
        if found.trusted[k]:
            notes.append("trusted")
        if doubts[k]:
            notes.append(doubts[k])
        ranges = [share_range(values[k], intervals[k], known=not np.isnan(values[k])) for values, intervals in columns]
        lines.append(Line(found.classes[k], ranges, " · ".join(notes)))
    headings = _RANDOM_PART_COLUMNS if _is_random_part(found) else _COLUMNS
    return Table(heading="Class", columns=[headings[kind] for kind in kinds], lines=lines, shared_scale=2)


def _classes_with_panels(evidence: RateEvidence) -> list[int]:
    """All, or of many: those with the highest rates, and an example of each kind of doubt."""
    size = len(evidence.rates)
    if size <= MOST_CLASSES_UNFOLDED:
        return list(range(size))
    measured = evidence.measured
    overlaps = evidence.overlaps
    ranked = np.argsort(-evidence.rates, kind="stable").tolist()
    unknown = [k for k in ranked if not measured[k]]
    overlapping = [k for k in ranked if overlaps[k]]
    wanted = list(dict.fromkeys([*unknown[:1], *overlapping[:1], *ranked]))
    return sorted(wanted[:_PANELS_OF_MANY], key=ranked.index)


def _evidence_panel(found: NoiseEstimate, k: int) -> Plot:
    display = EvidenceDisplay.of(found, k)
    name = short_names([display.label], 60)[0]
    description = f"Labels-alone evidence for class {k + 1}, {name}: agreement against score. {display.reading}."
    caption = "This shows only the random part of the flip rate." if findings_of(found).random_part_only else ""
    if found.check is not None:
        checked = share_range(found.flip_rates[k], found.flip_rates_interval[k])
        finding = f"puts this flip rate at {checked.text}" if found.measured[k] else "leaves this flip rate unknown"
        caption = f"The spot check {finding} ({checked.interval_text})."
    return plot_of(display, description, caption, height=3.1, top=0.62)
