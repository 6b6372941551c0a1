"""The feasible region: Figure 2 of Blanchard et al."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes

from demur._core.errors import InputError, listed
from demur._core.text import short_names
from demur.noise.estimate import NoiseEstimate
from demur.noise.model import NoiseModel
from demur.report.plots.display import BLUE, GREY, LITERAL, RED, Display, check_kind, in_percent, legend


def labels_alone_region(found: NoiseEstimate) -> np.ndarray:
    """The four corners, as `NoiseModel.feasible_region` gives them. A spot check does not move them."""
    findings = found
    measured = findings._evidence.measured
    if not measured.all():
        raise InputError(
            f"The labels alone could not measure {listed(found.classes[~measured])}, so the region is "
            "unknown. Add rows, or features that tell the classes apart."
        )
    alone = findings._labels_alone
    return NoiseModel(found.classes, alone.flip_matrix, alone.true_prior).feasible_region()


_MAXIMAL_DENOISING = 2  # its place among the corners
_HEADROOM = 1.15  # keeps the region clear of the ends of the axes
_LEAST_AXIS_END = 0.01  # gives axes to a region that is a point at 0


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
        checked = None if found.check is None else found.contamination
        return cls(classes=found.classes, corners=labels_alone_region(found), checked=checked).plot(ax)

    def _draw(self, ax: Axes) -> None:
        denoised = self.corners[_MAXIMAL_DENOISING]
        total = denoised.sum()
        names = short_names(self.classes, 24)
        (self.region_,) = ax.fill(*self.corners.T, facecolor=f"{BLUE}30", edgecolor=BLUE, clip_on=False)
        (level,) = ax.plot([0, total], [total, 0], color=GREY, linestyle="--", linewidth=1)
        (point,) = ax.plot(*denoised, "o", color=BLUE, clip_on=False)
        entries = [(self.region_, "Fits the labels"), (point, "Maximal denoising"), (level, "Same total")]
        highest = max(self.corners.max(), total, _LEAST_AXIS_END)
        if self.checked is not None:
            (checked,) = ax.plot(*self.checked, "D", color=RED, clip_on=False)
            entries.append((checked, "Spot check"))
            highest = max(highest, self.checked.max())
        limits = (0, min(_HEADROOM * highest, 1))
        ax.set(xlim=limits, ylim=limits, aspect="equal")
        ax.set_xlabel(f"Contamination of {names[0]}", **LITERAL)
        ax.set_ylabel(f"Contamination of {names[1]}", **LITERAL)
        in_percent(ax.xaxis, ax.yaxis)
        legend(ax, entries, loc="upper right")
