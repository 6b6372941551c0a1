"""Label agreement against score, with the plateau that a flip rate was read from."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from demur._core.text import percent, short_names, span
from demur.noise.binomial import lower_bound, upper_bound
from demur.noise.estimate import NoiseEstimate, findings_of
from demur.noise.rates.plateau import Plateau
from demur.report.display import BLUE, FAINT, GREY, LITERAL, RED, Display, check_kind, in_percent, legend, position_of

_POINTS = 22
_LEAST_ROWS = 20  # in a point


@dataclass(eq=False, kw_only=True)
class EvidenceDisplay(Display):
    """What the labels alone say of one class, also after a spot check.

    Rows are spaced by their rank, with their scores along the top. Spaced by a calibrated score, a whole plateau
    would fall on one point. `floors` has the lowest score in each of the plateau's bins, and `rows` the labelled rows.
    """

    label: Any
    plateau: Plateau
    floors: np.ndarray
    rows: int
    confidence: float = 0.95
    declared: bool = False  # every other label is trusted, so the rate is 0

    @classmethod
    def from_estimate(cls, found: NoiseEstimate, *, label: Any = None, ax: Axes | None = None) -> Self:
        """Plot the class `label`, or else the one with the highest flip rate."""
        check_kind("found", found, NoiseEstimate, "the result of estimate_noise")
        k = (
            int(findings_of(found).evidence.rates.argmax())
            if label is None
            else position_of("label", label, found.classes)
        )
        return cls.of(found, k).plot(ax)

    @classmethod
    def of(cls, found: NoiseEstimate, k: int) -> Self:
        """For the class at position `k`, not yet drawn."""
        plateau = findings_of(found).evidence.plateaus[k]
        return cls(
            label=found.classes[k],
            plateau=plateau,
            # A floor is some row's score, so a bin is empty only if it repeats a floor, or is the last.
            floors=np.unique(findings_of(found).bins.floors[k])[::-1][: len(plateau.rows)],
            rows=int(found.label_counts.sum()),
            confidence=found.confidence,
            declared=bool(findings_of(found).evidence.allowed[k].sum() == 1),
        )

    @property
    def reading(self) -> str:
        """What the plot shows, in a line."""
        if self.declared:
            return "Flip rate 0, since the other label is trusted"
        if not self.plateau.measured:
            return "Too little signal: flip rate unknown"
        if self.plateau.overlaps:
            return f"No plateau: flip rate {span(self._interval)}"
        return f"Plateau: flip rate {percent(self.plateau.rate)} ({span(self._interval)})"

    @property
    def _interval(self) -> np.ndarray:
        return self.plateau.quantile(np.array([1 - self.confidence, 1 + self.confidence]) / 2)

    def _draw(self, ax: Axes) -> None:
        plateau = self.plateau
        scale = self.rows / plateau.rows.sum()  # from effective rows
        ends, window = scale * plateau.rows.cumsum(), len(plateau.fitted)
        labelled = scale * (plateau.rows - plateau.disagreeing).sum()
        reach = min(max(2.2 * labelled, 1.5 * ends[window - 1]), self.rows) if window else self.rows
        entries = [self._draw_counts(ax, scale, reach)]
        if window and not self.declared:
            centres = (ends - scale * plateau.rows / 2)[:window]
            entries += self._draw_fit(ax, np.r_[0, centres], reach)
        ax.axhline(1, color=FAINT, linewidth=1, zorder=0)
        ax.set(xlim=(0, reach), ylim=(0, 1.03), xlabel="Rows, from the highest score down")
        ax.set_ylabel("Share with this label")
        ax.xaxis.set(
            major_locator=MaxNLocator(5, steps=[1, 2, 5, 10], integer=True), major_formatter=EngFormatter(sep="")
        )
        in_percent(ax.yaxis)
        self._draw_scores(ax, ends, reach)
        name = short_names([self.label], 32)[0]
        ax.set_title(name, loc="left", y=1, pad=32, fontweight="bold", fontsize="medium", **LITERAL)
        ax.annotate(self.reading, (0, 1), (0, 18), "axes fraction", "offset points", fontsize="small")
        legend(
            ax, entries, loc="best", handlelength=1.4, title="Labels alone", title_fontsize="small", alignment="left"
        )

    def _draw_counts(self, ax: Axes, scale: float, reach: float) -> tuple[Any, str]:
        starts = _merged(self.plateau.rows, max(reach / scale / _POINTS, _LEAST_ROWS))
        rows, other = (np.add.reduceat(counts, starts) for counts in (self.plateau.rows, self.plateau.disagreeing))
        agreeing, risk = np.maximum(rows - other, 0), (1 - self.confidence) / 2
        # Tied scores can make one bin longer than the plot.
        first, last = scale * (rows.cumsum() - rows), scale * rows.cumsum()
        seen = first < reach
        rows, agreeing, centres = rows[seen], agreeing[seen], (first + np.minimum(last, reach))[seen] / 2
        bounds = lower_bound(agreeing, rows, risk), upper_bound(agreeing, rows, risk)
        ax.vlines(centres, *bounds, BLUE, linewidth=1, alpha=0.45)
        ax.hlines(agreeing / rows, first[seen], last[seen], BLUE, linewidth=1, alpha=0.45)
        (self.points_,) = ax.plot(centres, agreeing / rows, "o", color=BLUE, markersize=3.5, zorder=3)
        return self.points_, "Counted"

    def _draw_fit(self, ax: Axes, places: np.ndarray, reach: float) -> list[tuple[Any, str]]:
        plateau, (low, high) = self.plateau, self._interval
        (curve,) = ax.plot(places, 1 - np.r_[plateau.fitted[0], plateau.fitted], color=GREY, linewidth=1.5)
        band = ax.axhspan(1 - high, 1 - low, color=RED, alpha=0.14, linewidth=0)
        if plateau.overlaps:
            return [(curve, "Fitted"), (band, "Possible plateau")]
        (self.line_,) = ax.plot([0, reach], [1 - plateau.rate] * 2, color=RED, linestyle="--", linewidth=1.3)
        return [(curve, "Fitted"), ((band, self.line_), "Plateau")]

    def _draw_scores(self, ax: Axes, ends: np.ndarray, reach: float) -> None:
        style: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points", "color": GREY}
        ax.annotate("Score", (0, 1), (-7, 4), ha="right", size="small", **style)
        for share in (0.1, 0.3, 0.5, 0.7, 0.9):
            floor = self.floors[min(int(np.searchsorted(ends, share * reach)), len(self.floors) - 1)]
            if np.isfinite(floor):
                ax.annotate(f"{floor:.2f}", (share, 1), (0, 4), ha="center", size="small", **style)


def _merged(rows: np.ndarray, least: float) -> list[int]:
    """Where each run of bins starts, so that a run has `least` rows or more."""
    starts, held, left = [0], 0.0, rows.sum()
    for at, count in enumerate(rows):
        if held >= least and left >= least / 2:
            starts.append(at)
            held = 0
        held, left = held + count, left - count
    return starts
