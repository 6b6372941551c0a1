"""What a page says about a model at other thresholds: its ROC curves, and its error against the share answered."""

from dataclasses import dataclass

import numpy as np

from demur._core.text import name_of, percent, short_names, visible
from demur.metrics.judged import standing
from demur.metrics.own_scores import OwnScoreCurves
from demur.metrics.results import Evaluation, Measure
from demur.report.abstention_plot import AbstentionDisplay, abstention_display
from demur.report.model_sections import measure_range
from demur.report.page import Plot, plot_of
from demur.report.roc_plot import CorrectedRocDisplay, roc_display, spread_by_area

# In inches, and the same for both plots, which stand side by side.
_HEIGHT = 3.4
_TOP = 0.25
_SHARE_QUOTED = 0.8  # a caption gives the error with all rows answered, and with this share of them
_BY_AREA = ", for the hardest, a middling and the easiest class"
_BY_FLIP_RATE = ", for the classes with the highest, a middling and the lowest flip rate"


@dataclass(frozen=True, kw_only=True)
class Curves:
    corrected: bool
    plots: list[Plot]


def evaluation_curves_section(judged: Evaluation) -> Curves:
    plots = []
    if judged.roc_curves:
        labels = None
        if len(judged.roc_curves) == len(judged.classes) == 2 and judged.pos_label is None:
            # Each curve is the other's mirror image, so the rarer class stands for both.
            rarer = judged.confusion.counts.sum(axis=1).argmin()
            labels = [judged.classes.tolist()[rarer]]
        display = roc_display(judged, labels)
        is_selection = 1 < len(display.curves) < len(judged.roc_curves)
        plots.append(_roc_plot(display, _BY_AREA if is_selection else ""))
    if judged.abstention_curve is not None:
        plots.append(_abstention_plot(abstention_display(judged)))
    return Curves(corrected=standing(judged).is_corrected, plots=plots)


def audit_curves_section(own: OwnScoreCurves) -> Curves:
    if own.by_flip_rate:
        labels = list(own.areas)
        which = _BY_FLIP_RATE
    else:
        labels = spread_by_area(own.areas)
        which = _BY_AREA if len(labels) < len(own.areas) else ""
    display = CorrectedRocDisplay(
        curves={label: own.roc_curves[label] for label in labels},
        areas={label: own.areas[label] for label in labels},
        corrected=own.corrected,
        corrected_name=own.legend,
    )
    plots = [_roc_plot(display, which)]
    if own.abstention_curve is not None:
        errors = AbstentionDisplay(curve=own.abstention_curve, corrected=own.corrected, corrected_name=own.legend)
        plots.append(_abstention_plot(errors))
    return Curves(corrected=own.corrected, plots=plots)


def _roc_plot(display: CorrectedRocDisplay, which: str) -> Plot:
    names = short_names(display.areas, 40)
    figures = "; ".join(
        f"{_quoted(name, label)} has {_area_text(area, corrected=display.corrected)}"
        for name, (label, area) in zip(names, display.areas.items(), strict=True)
    )
    caption = (
        f"How many rows of a class are found, for each rate of false alarms{which}. Nearer the top left is better. "
        f"Area under the curve: {figures}."
    )
    return plot_of(display, f"ROC curves. Area under the curve: {figures}.", caption, height=_HEIGHT, top=_TOP)


def _quoted(name: str, label: object) -> str:
    """A label with odd white space has its quotes already."""
    has_quotes = name_of(label) != visible(str(label))
    return name if has_quotes else f"'{name}'"


def _area_text(area: Measure, *, corrected: bool) -> str:
    shown = measure_range(area, corrected=corrected)
    notes = []
    if shown.low < shown.high:
        notes.append(shown.interval_text)
    if shown.uncorrected_text:
        notes.append(f"uncorrected {shown.uncorrected_text}")
    return f"{shown.text} ({', '.join(notes)})" if notes else shown.text


def _abstention_plot(display: AbstentionDisplay) -> Plot:
    answered = display.curve.x
    errors = display.curve.y if display.corrected else display.curve.uncorrected_y
    last = len(errors) - 1
    earlier = int(np.searchsorted(answered, _SHARE_QUOTED * answered[last]))
    places = [last, earlier] if earlier < last else [last]
    figures = ", and ".join(f"{percent(errors[at])} with {answered[at]:.0%} of rows answered" for at in places)
    caption = f"What it gains to hand the least sure rows to a person. The error comes to {figures}."
    return plot_of(display, f"Error against share answered: {figures}.", caption, height=_HEIGHT, top=_TOP)
