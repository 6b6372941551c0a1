"""A model's curves: its ROC, and its error against the share answered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from demur._core.errors import InputError
from demur._core.text import shortened
from demur.metrics.results import Curve, Evaluation, Measure, standing
from demur.report.plots.display import (
    BLUE,
    COLOURS,
    FAINT,
    FEWEST_LETTERS,
    GREY,
    LEAST_AXIS_END,
    MARKERS,
    RED,
    Display,
    LegendEntry,
    check_kind,
    in_percent,
    legend,
    legend_names,
    letters,
    name_axes,
    position_of,
    title,
)

_UNCORRECTED: dict[str, Any] = {"linestyle": "--", "linewidth": 1.3}  # a curve against the given labels
_FINDING = "Finding the class "
_NO_CURVE = "This evaluation has no such curve. Pass scores to evaluate, with a column for each class."
_LEAST_SHARE_DRAWN = 0.05  # the first few answers give an error of all or nothing, which would set the scale
_MOST_POINTS_MARKED = 7  # a line through so few points would pass for a curve, or not show at all
_HEADROOM = 1.35  # above the highest error, for the legend


@dataclass(eq=False, kw_only=True)
class CorrectedRocDisplay(Display):
    """ROC curves of each class against the rest, corrected and on the given labels.

    Make it with `from_evaluation`.

    Parameters
    ----------
    curves : mapping of class to Curve
        The false positive rate as `x`, and the true positive rate as `y`.
    areas : mapping of class to Measure, optional
        The areas under the curves. The legend gives them if there is one curve.
    bands : mapping of class to DataFrame, optional
        Pointwise intervals of the true positive rate, as in `Evaluation.roc_bands`.
    confidence : float, default=0.95
        Their level.
    corrected : bool, default=True
        If False, only the curves against the given labels are drawn.
    corrected_name : str, default="Corrected"
        What the legend calls a corrected curve.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        Where it was drawn.
    figure_ : matplotlib.figure.Figure
        The figure that holds `ax_`.
    lines_ : list of matplotlib.lines.Line2D
        The corrected curves, in the order of `curves`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import demur
    >>> X, given, _ = demur.datasets.make_noisy_classification(random_state=0)
    >>> noise = demur.NoiseModel.from_flip_rates({"fraud": 0.3, "ok": 0.1})
    >>> scores = X["x0"] - X["x1"]
    >>> guess = (scores > 0).map({True: "fraud", False: "ok"})
    >>> judged = demur.evaluate(given, guess, scores=scores, pos_label="fraud", noise=noise, random_state=0)
    >>> ax = Figure().add_subplot()
    >>> display = demur.report.CorrectedRocDisplay.from_evaluation(judged, ax=ax)
    >>> area = display.areas["fraud"]
    >>> print(f"{area.value:.1f} {area.uncorrected:.1f}")
    1.0 0.8
    """

    curves: Mapping[Any, Curve]
    areas: Mapping[Any, Measure] = field(default_factory=dict)
    bands: Mapping[Any, pd.DataFrame] = field(default_factory=dict)
    confidence: float = 0.95
    corrected: bool = True
    corrected_name: str = "Corrected"

    @classmethod
    def from_evaluation(
        cls, judged: Evaluation, *, labels: Sequence[Any] | None = None, ax: Axes | None = None
    ) -> Self:
        """Plot a model's ROC curves, each in its pointwise band.

        Parameters
        ----------
        judged : Evaluation
            The result of `evaluate`, which was given scores.
        labels : sequence, optional
            The classes to plot. By default the positive class, or else those of least, median and most area.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new pyplot figure.

        Returns
        -------
        CorrectedRocDisplay
            The display, drawn.
        """
        check_kind("judged", judged, Evaluation, "the result of evaluate")
        return cls._of(judged, labels).plot(ax)

    @classmethod
    def _of(cls, judged: Evaluation, labels: Sequence[Any] | None) -> Self:
        """Not yet drawn."""
        curves = judged.roc_curves
        if not curves:
            raise InputError(_NO_CURVE)
        areas = {label: judged.by_class[label].get("roc_auc") or judged.measures["roc_auc"] for label in curves}
        for label in labels or ():
            position_of("One of labels", label, np.array(list(areas), dtype=object))
        if not labels:
            labels = [judged.pos_label] if judged.pos_label in areas else spread_by_area(areas)
        return cls(
            curves={label: curves[label] for label in labels},
            areas={label: areas[label] for label in labels},
            bands={label: judged.roc_bands[label] for label in labels if judged.roc_bands},
            confidence=judged.confidence,
            corrected=judged.corrected,
            corrected_name=standing(judged).legend,
        )

    def _draw(self, ax: Axes) -> None:
        ax.plot([0, 1], [0, 1], color=FAINT, linewidth=1)
        names = legend_names(ax, self.curves)
        self.lines_: list[Line2D] = []
        entries = self._draw_one(ax) if len(names) == 1 else self._draw_several(ax, names)
        shades = [_draw_band(ax, band, COLOURS[at % len(COLOURS)]) for at, band in enumerate(self.bands.values())]
        if shades:
            entries.append((shades[0], f"{100 * self.confidence:g}% pointwise band"))
        name = shortened(names[0], max(letters(ax) - len(_FINDING), FEWEST_LETTERS))  # a page has room for one line
        title(ax, _FINDING + name if len(names) == 1 else "Finding each class among the rest")
        ax.set(xlim=(-0.01, 1), ylim=(0, 1.01))
        name_axes(ax, x="False alarms (false positive rate)", y="Found (true positive rate)")
        in_percent(ax.xaxis, ax.yaxis)
        legend(ax, entries, loc="lower right")

    def _draw_one(self, ax: Axes) -> list[LegendEntry]:
        ((label, curve),) = self.curves.items()
        area = self.areas.get(label)
        (dashed,) = ax.plot(curve.uncorrected_x, curve.uncorrected_y, color=GREY, **_UNCORRECTED)
        uncorrected = (dashed, _with_area("Uncorrected", np.nan if area is None else area.uncorrected))
        if not self.corrected:
            return [uncorrected]
        self.lines_ = ax.plot(curve.x, curve.y, color=BLUE, linewidth=2)
        corrected = (self.lines_[0], _with_area(self.corrected_name, np.nan if area is None else area.value))
        return [corrected, uncorrected]

    def _draw_several(self, ax: Axes, names: list[str]) -> list[LegendEntry]:
        entries: list[LegendEntry] = []
        for at, (name, curve) in enumerate(zip(names, self.curves.values(), strict=True)):
            style: dict[str, Any] = {
                "color": COLOURS[at % len(COLOURS)],
                "marker": MARKERS[at % len(MARKERS)],
                "markevery": (0.08 * (at + 1), 0.3),  # staggered, so that one curve's markers do not hide another's
                "ms": 4,
            }
            (line,) = ax.plot(curve.uncorrected_x, curve.uncorrected_y, mfc="white", **_UNCORRECTED, **style)
            if self.corrected:
                (line,) = ax.plot(curve.x, curve.y, linewidth=1.8, **style)
                self.lines_.append(line)
            entries.append((line, name))
        if self.corrected:
            entries.append((Line2D([], [], color=GREY), self.corrected_name))
        entries.append((Line2D([], [], color=GREY, **_UNCORRECTED), "Uncorrected"))
        return entries


def _draw_band(ax: Axes, band: pd.DataFrame, colour: str) -> Artist:
    """Every ROC curve ends where all rows are found."""
    rates, low, high = (np.append(values, 1) for values in (band.index, band["low"], band["high"]))
    return ax.fill_between(rates, low, high, color=colour, alpha=0.15, linewidth=0)


def spread_by_area(areas: Mapping[Any, Measure]) -> list[Any]:
    """The classes from least area to most. Of more than three: the first, the middle one and the last."""
    ranked = sorted(areas, key=lambda label: np.nan_to_num(areas[label].value))
    return ranked if len(ranked) <= 3 else [ranked[0], ranked[len(ranked) // 2], ranked[-1]]


def _with_area(name: str, area: float) -> str:
    return f"{name}, area {area:.1%}" if np.isfinite(area) else name


@dataclass(eq=False, kw_only=True)
class AbstentionDisplay(Display):
    """The error among a model's answers against the share of rows answered, surest first.

    This is also called a risk-coverage curve. Make it with `from_evaluation`.

    Parameters
    ----------
    curve : Curve
        The share answered as `x`, and the error as `y`.
    point : tuple of float, optional
        The share answered and the error of the rule in use.
    corrected : bool, default=True
        If False, only the curve against the given labels is drawn.
    corrected_name : str, default="Corrected"
        What the legend calls a corrected curve.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        Where it was drawn.
    figure_ : matplotlib.figure.Figure
        The figure that holds `ax_`.
    line_ : matplotlib.lines.Line2D
        The corrected curve, if it was drawn.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import demur
    >>> X, given, _ = demur.datasets.make_noisy_classification(random_state=0)
    >>> noise = demur.NoiseModel.from_flip_rates({"fraud": 0.3, "ok": 0.1})
    >>> scores = X["x0"] - X["x1"]
    >>> guess = (scores > 0).map({True: "fraud", False: "ok"})
    >>> judged = demur.evaluate(given, guess, scores=scores, pos_label="fraud", noise=noise, random_state=0)
    >>> ax = Figure().add_subplot()
    >>> display = demur.report.AbstentionDisplay.from_evaluation(judged, ax=ax)
    >>> print(display.curve.x[-1])
    1.0
    """

    curve: Curve
    point: tuple[float, float] | None = None
    corrected: bool = True
    corrected_name: str = "Corrected"

    @classmethod
    def from_evaluation(cls, judged: Evaluation, *, ax: Axes | None = None) -> Self:
        """Plot a model's curve, and mark where it stands if it abstained.

        Parameters
        ----------
        judged : Evaluation
            The result of `evaluate`, which was given scores.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new pyplot figure.

        Returns
        -------
        AbstentionDisplay
            The display, drawn.
        """
        check_kind("judged", judged, Evaluation, "the result of evaluate")
        return cls._of(judged).plot(ax)

    @classmethod
    def _of(cls, judged: Evaluation) -> Self:
        """Not yet drawn."""
        if judged.abstention_curve is None:
            raise InputError(_NO_CURVE)
        point = None if judged.answered is None else (judged.answered.value, 1 - judged.accuracy.value)
        name = standing(judged).legend
        return cls(curve=judged.abstention_curve, point=point, corrected=judged.corrected, corrected_name=name)

    def _draw(self, ax: Axes) -> None:
        curve = self.curve
        drawn = curve.x >= min(_LEAST_SHARE_DRAWN, curve.x[-1])
        answered = curve.x[drawn]
        marker = "o" if len(answered) <= _MOST_POINTS_MARKED else None
        entries: list[LegendEntry] = []
        errors = [curve.uncorrected_y[drawn]]
        if self.corrected:
            errors.append(curve.y[drawn])
            (self.line_,) = ax.plot(answered, curve.y[drawn], color=BLUE, linewidth=2, marker=marker, clip_on=False)
            entries.append((self.line_, self.corrected_name))
        (uncorrected,) = ax.plot(answered, curve.uncorrected_y[drawn], color=GREY, marker=marker, **_UNCORRECTED)
        entries.append((uncorrected, "Uncorrected"))
        if self.point is not None:
            errors.append(np.array([self.point[1]]))
            (in_use,) = ax.plot(*self.point, "D", color=RED, mec="white", ms=7, clip_on=False)
            entries.append((in_use, "In use"))
        highest = np.nan_to_num(np.concatenate(errors)).max()
        ax.set(xlim=(0, 1), ylim=(0, np.clip(_HEADROOM * highest, LEAST_AXIS_END, 1)))
        name_axes(ax, x="Share answered, surest first", y="Error among the answers")
        in_percent(ax.xaxis, ax.yaxis)
        legend(ax, entries, loc="best")
