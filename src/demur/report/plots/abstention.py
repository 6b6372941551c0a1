"""A model's error against the share of rows that it answers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes

from demur.metrics.results import Curve, Evaluation, standing
from demur.report.plots.display import (
    BLUE,
    GREY,
    RED,
    UNCORRECTED,
    Display,
    LegendEntry,
    check_kind,
    in_percent,
    legend,
    no_such_curve,
)

_LEAST_SHARE_DRAWN = 0.05  # the first few answers give an error of all or nothing, which would set the scale
_MOST_POINTS_MARKED = 7  # a line through so few points would pass for a curve, or not show at all
_HEADROOM = 1.35  # above the highest error, for the legend
_LEAST_AXIS_END = 0.01  # gives an axis to a model that makes no error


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
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> true = rng.random(2000) < 0.4
    >>> given = true ^ (rng.random(2000) < np.where(true, 0.2, 0.1))
    >>> scores = rng.normal(np.where(true, 1, -1))
    >>> noise = demur.NoiseModel.from_flip_rates({False: 0.1, True: 0.2})
    >>> judged = demur.evaluate(given, scores > 0, scores=scores, noise=noise, random_state=0)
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
        shown = abstention_display(judged)
        return cls(
            curve=shown.curve, point=shown.point, corrected=shown.corrected, corrected_name=shown.corrected_name
        ).plot(ax)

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
        (uncorrected,) = ax.plot(answered, curve.uncorrected_y[drawn], color=GREY, marker=marker, **UNCORRECTED)
        entries.append((uncorrected, "Uncorrected"))
        if self.point is not None:
            errors.append(np.array([self.point[1]]))
            (in_use,) = ax.plot(*self.point, "D", color=RED, mec="white", ms=7, clip_on=False)
            entries.append((in_use, "In use"))
        highest = np.nan_to_num(np.concatenate(errors)).max()
        ax.set(xlim=(0, 1), ylim=(0, np.clip(_HEADROOM * highest, _LEAST_AXIS_END, 1)))
        ax.set(xlabel="Share answered, surest first", ylabel="Error among the answers")
        in_percent(ax.xaxis, ax.yaxis)
        legend(ax, entries, loc="best")


def abstention_display(judged: Evaluation) -> AbstentionDisplay:
    """An evaluation's display, not yet drawn."""
    if judged.abstention_curve is None:
        raise no_such_curve()
    point = None if judged.answered is None else (judged.answered.value, 1 - judged.accuracy.value)
    return AbstentionDisplay(
        curve=judged.abstention_curve,
        point=point,
        corrected=standing(judged).is_corrected,
        corrected_name=standing(judged).legend,
    )
