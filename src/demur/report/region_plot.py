"""The feasible region: Figure 2 of Blanchard et al."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes

from demur._core.errors import InputError, listed
from demur._core.text import short_names
from demur.noise.estimate import NoiseEstimate, findings_of
from demur.noise.noise_model import NoiseModel
from demur.report.display import BLUE, GREY, LITERAL, RED, Display, check_kind, in_percent, legend


@dataclass(eq=False, kw_only=True)
class FeasibleRegionDisplay(Display):
    """Every pair of contaminations that explains the same two given classes.

    The third of the four `corners` is the maximal denoising. `checked` is the pair that a spot check found.
    """

    classes: np.ndarray
    corners: np.ndarray
    checked: np.ndarray | None = None

    @classmethod
    def from_estimate(cls, found: NoiseEstimate | NoiseModel, *, ax: Axes | None = None) -> Self:
        """Plot the region that the labels alone allow, or that of a `NoiseModel` with a prior."""
        check_kind("found", found, NoiseEstimate | NoiseModel, "the result of estimate_noise, or a NoiseModel")
        if isinstance(found, NoiseModel):
            return cls(classes=found.classes, corners=found.feasible_region()).plot(ax)
        measured = findings_of(found).evidence.measured
        if not measured.all():
            raise InputError(
                f"The labels alone could not measure {listed(found.classes[~measured])}, so the region is "
                "unknown. Add rows, or features that tell the classes apart."
            )
        alone = NoiseModel(
            found.classes, findings_of(found).labels_alone.flip_matrix, findings_of(found).labels_alone.true_prior
        )
        checked = None if found.check is None else found.contamination
        return cls(classes=found.classes, corners=alone.feasible_region(), checked=checked).plot(ax)

    def _draw(self, ax: Axes) -> None:
        corner, names = self.corners[2], short_names(self.classes, 24)
        (self.region_,) = ax.fill(*self.corners.T, facecolor=f"{BLUE}30", edgecolor=BLUE, clip_on=False)
        (level,) = ax.plot([0, corner.sum()], [corner.sum(), 0], color=GREY, linestyle="--", linewidth=1)
        (point,) = ax.plot(*corner, "o", color=BLUE, clip_on=False)
        entries = [(self.region_, "Fits the labels"), (point, "Maximal denoising"), (level, "Same total")]
        reach = max(self.corners.max(), corner.sum(), 0.01)
        if self.checked is not None:
            entries.append((ax.plot(*self.checked, "D", color=RED, clip_on=False)[0], "Spot check"))
            reach = max(reach, self.checked.max())
        ax.set(xlim=(0, min(1.15 * reach, 1)), ylim=(0, min(1.15 * reach, 1)), aspect="equal")
        ax.set_xlabel(f"Contamination of {names[0]}", **LITERAL)
        ax.set_ylabel(f"Contamination of {names[1]}", **LITERAL)
        in_percent(ax.xaxis, ax.yaxis)
        legend(ax, entries, loc="upper right")
