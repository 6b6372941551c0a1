"""What the labels alone show: the plateau that a flip rate was read from, and the feasible region."""

from dataclasses import dataclass
from textwrap import fill
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from demur._core.errors import InputError, listed
from demur._core.interval import lower_bound, upper_bound
from demur._core.text import percent, short_names, span
from demur.noise.estimate import NoiseEstimate
from demur.noise.model import NoiseModel
from demur.noise.rates.evidence import ClassRate, DisagreementCurve
from demur.report.plots.display import (
    BLUE,
    FAINT,
    GREY,
    LEAST_AXIS_END,
    RED,
    Display,
    LegendEntry,
    Ticks,
    check_kind,
    in_percent,
    is_narrow,
    legend,
    legend_names,
    letters,
    name_axes,
    position_of,
    title,
)

_POINTS = 22
_LEAST_ROWS = 20  # in a point
# The plot runs to the further of these, so that it shows the whole fall after the plateau.
_LABELLED_SHOWN = 2.2  # times the rows with the class's label
_WINDOWS_SHOWN = 1.5  # times the rows that the curve was fitted to
_SCORE_PLACES = (0.1, 0.3, 0.5, 0.7, 0.9)  # across the top
_LONGEST_NAME = 32
_READING_LINE = 10  # points

_MAXIMAL_DENOISING = 2  # its place among the corners of the region
_HEADROOM = 1.15  # keeps the region clear of the ends of the axes


@dataclass(eq=False, kw_only=True)
class EvidenceDisplay(Display):
    """What the labels alone say of one class, also after a spot check.

    Build one with `from_estimate`. Rows are spaced by their rank, with their scores along the top. Spaced by a
    calibrated score, a whole plateau would fall on one point. For a method that fits no curve, it shows the rate alone.

    Parameters
    ----------
    label : object
        The class.
    floors : ndarray of shape (bins,)
        The lowest score in each bin of rows, descending.
    rows : int
        The number of labelled rows.
    confidence : float, default=0.95
        The level of the intervals.
    declared : bool, default=False
        Whether the rate is 0 because every other label is trusted.

    Attributes
    ----------
    points_ : matplotlib.lines.Line2D
        The share of rows with the class's label, down the ranking.
    line_ : matplotlib.lines.Line2D
        One minus the flip rate. It is absent if the class was not measured, is declared or overlaps.

    Examples
    --------
    >>> import demur
    >>> from matplotlib.figure import Figure
    >>> X, given, _ = demur.datasets.make_noisy_classification(random_state=0)
    >>> found = demur.estimate_noise_from_scores(X["x1"] - X["x0"], given, random_state=0)
    >>> EvidenceDisplay.from_estimate(found, ax=Figure().subplots()).reading[:18]
    'Plateau: flip rate'
    """

    label: Any
    _rate: ClassRate
    floors: np.ndarray
    rows: int
    confidence: float = 0.95
    declared: bool = False

    @classmethod
    def from_estimate(cls, found: NoiseEstimate, *, label: Any = None, ax: Axes | None = None) -> Self:
        """Plot the evidence for one class.

        Parameters
        ----------
        found : NoiseEstimate
            The result of `estimate_noise`.
        label : object, optional
            The class. By default, the one with the highest flip rate.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        EvidenceDisplay
            The display, drawn.
        """
        check_kind("found", found, NoiseEstimate, "the result of estimate_noise")
        k = int(found._evidence.rates.argmax()) if label is None else position_of("label", label, found.classes)
        return cls.of(found, k).plot(ax)

    @classmethod
    def of(cls, found: NoiseEstimate, k: int) -> Self:
        """Prepare the plot for one class, without drawing it.

        Parameters
        ----------
        found : NoiseEstimate
            The result of `estimate_noise`.
        k : int
            The class's position in `found.classes`.

        Returns
        -------
        EvidenceDisplay
            The display, which `plot` draws.
        """
        rate = found._evidence.by_class[k]
        bins = 0 if rate.curve is None else len(rate.curve.rows)
        return cls(
            label=found.classes[k],
            _rate=rate,
            # A floor is some row's score, so a bin is empty only if it repeats a floor, or is the last.
            floors=np.unique(found._bins.floors[k])[::-1][:bins],
            rows=int(found.label_counts.sum()),
            confidence=found.confidence,
            declared=bool(found._evidence.allowed[k].sum() == 1),
        )

    @property
    def reading(self) -> str:
        """What the plot shows, in a line."""
        rate = self._rate
        interval = span(rate.interval(self.confidence))
        if self.declared:
            return "Flip rate 0, since the other label is trusted"
        if not rate.measured:
            return "Too little signal: flip rate unknown"
        if rate.overlaps:
            return f"{'Overlap' if rate.curve is None else 'No plateau'}: flip rate {interval}"
        return f"{'Estimate' if rate.curve is None else 'Plateau'}: flip rate {percent(rate.rate)} ({interval})"

    def _draw(self, ax: Axes) -> None:
        curve = self._rate.curve
        if curve is None:
            reach = float(self.rows)
            has_rate = self._rate.measured and not self.declared
            entries = [self._draw_rate(ax, reach, "One minus the flip rate")] if has_rate else []
        else:
            reach = self._reach(curve)
            entries = [self._draw_counts(ax, curve, reach)]
            if len(curve.fitted) and not self.declared:
                entries.append(self._draw_fit(ax, curve))
                entries.append(self._draw_rate(ax, reach, "Possible plateau" if self._rate.overlaps else "Plateau"))
        ax.axhline(1, color=FAINT, linewidth=1, zorder=0)
        ax.set(xlim=(0, reach), ylim=(0, 1.03))
        name_axes(ax, x="Rows, from the highest score down", y="Share with this label")
        ax.xaxis.set(major_locator=Ticks(steps=[1, 2, 5, 10], integer=True), major_formatter=EngFormatter(sep=""))
        in_percent(ax.yaxis)
        if curve is not None:
            self._draw_scores(ax, curve, reach)
        reading = fill(self.reading, letters(ax, "small")) if is_narrow(ax) else self.reading
        ax.annotate(reading, (0, 1), (0, 18), "axes fraction", "offset points", fontsize="small")
        name = short_names([self.label], min(_LONGEST_NAME, letters(ax, "large")))[0]  # bold is as wide as large
        title(ax, name, y=1, pad=32 + _READING_LINE * reading.count("\n"), fontweight="bold")
        legend(
            ax, entries, loc="best", handlelength=1.4, title="Labels alone", title_fontsize="small", alignment="left"
        )

    def _scale(self, curve: DisagreementCurve) -> float:
        """The actual rows to each of the curve's independent ones."""
        return float(self.rows / curve.rows.sum())

    def _reach(self, curve: DisagreementCurve) -> float:
        """How many rows the plot shows."""
        window = len(curve.fitted)
        if not window:
            return self.rows
        labelled = self._scale(curve) * (curve.rows - curve.disagreeing).sum()
        fitted = self._scale(curve) * curve.rows.cumsum()[window - 1]
        return float(min(max(_LABELLED_SHOWN * labelled, _WINDOWS_SHOWN * fitted), self.rows))

    def _draw_counts(self, ax: Axes, curve: DisagreementCurve, reach: float) -> LegendEntry:
        scale = self._scale(curve)
        starts = _merged(curve.rows, max(reach / scale / _POINTS, _LEAST_ROWS))
        rows = np.add.reduceat(curve.rows, starts)
        agreeing = np.maximum(rows - np.add.reduceat(curve.disagreeing, starts), 0)
        first = scale * (rows.cumsum() - rows)
        last = scale * rows.cumsum()
        seen = first < reach
        rows = rows[seen]
        agreeing = agreeing[seen]
        centres = (first + np.minimum(last, reach))[seen] / 2  # tied scores can make one bin longer than the plot

        risk = (1 - self.confidence) / 2
        low = lower_bound(agreeing, rows, risk)
        high = upper_bound(agreeing, rows, risk)
        ax.vlines(centres, low, high, BLUE, linewidth=1, alpha=0.45)
        ax.hlines(agreeing / rows, first[seen], last[seen], BLUE, linewidth=1, alpha=0.45)
        (self.points_,) = ax.plot(centres, agreeing / rows, "o", color=BLUE, markersize=3.5, zorder=3)
        return self.points_, "Counted"

    def _draw_fit(self, ax: Axes, curve: DisagreementCurve) -> LegendEntry:
        scale = self._scale(curve)
        centres = scale * curve.rows.cumsum() - scale * curve.rows / 2
        places = np.append(0, centres[: len(curve.fitted)])
        agreement = 1 - np.append(curve.fitted[0], curve.fitted)
        (line,) = ax.plot(places, agreement, color=GREY, linewidth=1.5)
        return line, "Fitted"

    def _draw_rate(self, ax: Axes, reach: float, name: str) -> LegendEntry:
        low, high = self._rate.interval(self.confidence)
        band = ax.axhspan(1 - high, 1 - low, color=RED, alpha=0.14, linewidth=0)
        if self._rate.overlaps:
            return band, name
        (self.line_,) = ax.plot([0, reach], [1 - self._rate.rate] * 2, color=RED, linestyle="--", linewidth=1.3)
        return (band, self.line_), name

    def _draw_scores(self, ax: Axes, curve: DisagreementCurve, reach: float) -> None:
        ends = self._scale(curve) * curve.rows.cumsum()
        style: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points", "color": GREY}
        ax.annotate("Score", (0, 1), (-7, 4), ha="right", size="small", **style)
        for share in _SCORE_PLACES[:: 2 if is_narrow(ax) else 1]:
            floor = self.floors[min(int(np.searchsorted(ends, share * reach)), len(self.floors) - 1)]
            if np.isfinite(floor):
                ax.annotate(f"{floor:.2f}", (share, 1), (0, 4), ha="center", size="small", **style)


def _merged(rows: np.ndarray, least: float) -> list[int]:
    """Where each run of bins starts, so that a run has `least` rows or more, and the last at least half as many."""
    starts = [0]
    held = 0.0
    left = rows.sum()
    for at, count in enumerate(rows):
        if held >= least and left >= least / 2:
            starts.append(at)
            held = 0
        held += count
        left -= count
    return starts


@dataclass(eq=False, kw_only=True)
class FeasibleRegionDisplay(Display):
    """Every pair of contaminations that explains the same two given classes.

    Make it with `from_estimate`.

    Parameters
    ----------
    classes : ndarray of shape (2,)
        The classes along the two axes.
    corners : ndarray of shape (4, 2)
        The region's corners. The third is the maximal denoising.
    checked : ndarray of shape (2,), optional
        The pair that a spot check found.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        Where it was drawn.
    figure_ : matplotlib.figure.Figure
        The figure that holds `ax_`.
    region_ : matplotlib.patches.Polygon
        The region.

    References
    ----------
    Blanchard, Flaska, Handy, Pozzi and Scott (2016). Classification with asymmetric label noise: consistency and
    maximal denoising. Electronic Journal of Statistics 10(2). Figure 2.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import demur
    >>> noise = demur.NoiseModel.from_flip_rates({"a": 0.1, "b": 0.3}, true_prior=[0.6, 0.4])
    >>> ax = Figure().add_subplot()
    >>> display = demur.report.FeasibleRegionDisplay.from_estimate(noise, ax=ax)
    >>> display.corners[2].round(2).tolist()
    [0.18, 0.18]
    """

    classes: np.ndarray
    corners: np.ndarray
    checked: np.ndarray | None = None

    @classmethod
    def from_estimate(cls, found: NoiseEstimate | NoiseModel, *, ax: Axes | None = None) -> Self:
        """Plot the region that the labels alone allow, and what a spot check found if there was one.

        Parameters
        ----------
        found : NoiseEstimate or NoiseModel
            Of two classes. A `NoiseModel` needs its `true_prior`.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new pyplot figure.

        Returns
        -------
        FeasibleRegionDisplay
            The display, drawn.
        """
        check_kind("found", found, NoiseEstimate | NoiseModel, "the result of estimate_noise, or a NoiseModel")
        if isinstance(found, NoiseModel):
            return cls(classes=found.classes, corners=found.feasible_region()).plot(ax)
        measured = found._evidence.measured
        if not measured.all():
            raise InputError(
                f"The labels alone could not measure {listed(found.classes[~measured])}, so the region is "
                "unknown. Add rows, or features that tell the classes apart."
            )
        alone = found._labels_alone  # a spot check does not move the corners
        corners = NoiseModel(found.classes, alone.flip_matrix, alone.true_prior).feasible_region()
        checked = None if found.check is None else found.contamination
        return cls(classes=found.classes, corners=corners, checked=checked).plot(ax)

    def _draw(self, ax: Axes) -> None:
        denoised = self.corners[_MAXIMAL_DENOISING]
        total = denoised.sum()
        names = legend_names(ax, self.classes)
        (self.region_,) = ax.fill(*self.corners.T, facecolor=f"{BLUE}30", edgecolor=BLUE, clip_on=False)
        (level,) = ax.plot([0, total], [total, 0], color=GREY, linestyle="--", linewidth=1)
        (point,) = ax.plot(*denoised, "o", color=BLUE, clip_on=False)
        entries = [(self.region_, "Fits the labels"), (point, "Maximal denoising"), (level, "Same total")]
        highest = max(self.corners.max(), total, LEAST_AXIS_END)
        if self.checked is not None:
            (checked,) = ax.plot(*self.checked, "D", color=RED, clip_on=False)
            entries.append((checked, "Spot check"))
            highest = max(highest, self.checked.max())
        limits = (0, min(_HEADROOM * highest, 1))
        ax.set(xlim=limits, ylim=limits, aspect="equal")
        name_axes(ax, x=f"Contamination of {names[0]}", y=f"Contamination of {names[1]}")
        in_percent(ax.xaxis, ax.yaxis)
        legend(ax, entries, loc="upper right")
