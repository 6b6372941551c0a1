"""What a page says about the labels: the rates, the flip matrix and the evidence."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from demur._core.text import percent, short_names
from demur.noise.estimate import NoiseEstimate, findings_of
from demur.noise.noise_model import NoiseModel
from demur.report.evidence_plot import EvidenceDisplay
from demur.report.matrix_plot import FlipMatrixDisplay, known_flips
from demur.report.page import Line, Plot, Range, Table
from demur.report.rates_plot import highest_first

_MOST_CLASSES, _MOST_PANELS, _MOST_FLIPS = 12, 6, 8
_COLUMNS = {
    "flip_rates": ("Flip rate", "Of the rows truly in this class, the share with a wrong label"),
    "contamination": ("Contamination", "Of the rows with this label, the share that are wrong"),
    "true_prior": ("True share", "Of all rows, the share truly in this class"),
}


@dataclass(frozen=True)
class Matrix:
    """A plot of shares by true class, and its largest cells off the diagonal."""

    plot: Plot
    largest: list[tuple[Any, Any, float]]

    @classmethod
    def of(cls, classes: np.ndarray, shares: np.ndarray, column_name: str = "Given label") -> Self:
        wrong = np.nan_to_num(np.where(np.eye(len(classes)), 0, shares))
        rows, columns = np.unravel_index(np.argsort(-wrong, axis=None, kind="stable")[:_MOST_FLIPS], wrong.shape)
        largest = [
            (classes[i], classes[j], wrong[i, j]) for i, j in zip(rows, columns, strict=True) if wrong[i, j] >= 5e-4
        ]
        description = f"A grid of true class against {column_name.lower()}. " + " ".join(
            "{} as {}: {}.".format(*short_names([true, given], 40), percent(share))
            for true, given, share in largest[:3]
        )
        display = FlipMatrixDisplay(classes=classes, matrix=shares, column_name=column_name)
        return cls(Plot.of(display, description, height=2.3 if len(classes) <= 3 else 3.5), largest)


@dataclass(frozen=True)
class Labels:
    """With a `NoiseModel` there is only the matrix."""

    found: NoiseEstimate | None
    matrix: Matrix | None
    rates: Table | None = None
    evidence: tuple[Plot, ...] = ()

    @classmethod
    def of(cls, noise: NoiseEstimate | NoiseModel, *, samples: bool = False) -> Self:
        flips = known_flips(noise)
        matrix = None if np.isnan(flips).all() else Matrix.of(noise.classes, flips)
        if isinstance(noise, NoiseModel):
            return cls(None, matrix)
        return cls(noise, matrix, _rates(noise, samples), tuple(_evidence(noise, k) for k in _telling(noise)))


def _rates(found: NoiseEstimate, samples: bool) -> Table:
    kinds = ["contamination", "flip_rates", "true_prior"] if samples else list(_COLUMNS)
    figures, measured = [(getattr(found, kind), getattr(found, f"{kind}_interval")) for kind in kinds], found.measured
    order = np.arange(len(found.classes))
    if len(order) > _MOST_CLASSES:
        order = highest_first(np.where(measured, figures[0][0], np.nan), figures[0][1])
    lines = [
        Line(
            found.classes[k], [Range.of_share(v[k], ends[k], known=measured[k]) for v, ends in figures], _note(found, k)
        )
        for k in order.tolist()
    ]
    return Table("Class", [_COLUMNS[kind] for kind in kinds], lines, _MOST_CLASSES, alike=2)


def _note(found: NoiseEstimate, k: int) -> str:
    notes = [f"{found.label_counts[k]:,} labelled"]
    if found.trusted[k]:
        notes.append("trusted")
    if found.check is None and findings_of(found).evidence.plateaus[k].overlaps:
        notes.append("no plateau")
    return " · ".join(notes)


def _telling(found: NoiseEstimate) -> list[int]:
    """The classes whose evidence is shown. Of many: the highest rates, and an example of each kind of doubt."""
    plateaus = findings_of(found).evidence.plateaus
    if len(plateaus) <= _MOST_CLASSES:
        return list(range(len(plateaus)))
    ranked = np.argsort(-findings_of(found).evidence.rates, kind="stable").tolist()
    unknown, sloping = [k for k in ranked if not plateaus[k].measured], [k for k in ranked if plateaus[k].overlaps]
    chosen = list(dict.fromkeys([*unknown[:1], *sloping[:1], *ranked]))[:_MOST_PANELS]
    return sorted(chosen, key=ranked.index)


def _evidence(found: NoiseEstimate, k: int) -> Plot:
    display = EvidenceDisplay.of(found, k)
    name = short_names([display.label], 60)[0]
    description = f"Labels-alone evidence for class {k + 1}, {name}: agreement against score. {display.reading}."
    caption = ""
    if found.check is not None:
        checked = Range.of_share(found.flip_rates[k], found.flip_rates_interval[k])
        caption = f"The spot check puts this flip rate at {checked.text} ({checked.detail})."
    return Plot.of(display, description, caption, height=3.1, top=0.62)
