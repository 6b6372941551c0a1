"""Where each class's wrong labels go."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from demur._core.text import short_names
from demur.noise.estimate import NoiseEstimate
from demur.noise.noise_model import NoiseModel
from demur.report.display import BLUE, FAINT, LITERAL, Display, check_kind, in_percent

MOST_IN_FIGURES, _MOST_NAMED = 10, 20
_SHADES = LinearSegmentedColormap.from_list("wrong", ["#f7fafd", BLUE, "#003a5c"]).with_extremes(bad=FAINT)


@dataclass(eq=False, kw_only=True)
class FlipMatrixDisplay(Display):
    """`matrix[i, j]` = P(given j | true i). Only wrong labels are shaded, and a row of NaN is drawn as unknown."""

    classes: np.ndarray
    matrix: np.ndarray
    column_name: str = "Given label"

    @classmethod
    def from_estimate(cls, found: NoiseEstimate | NoiseModel, *, ax: Axes | None = None) -> Self:
        """Plot the flip matrix of an estimate or of a `NoiseModel`."""
        check_kind("found", found, NoiseEstimate | NoiseModel, "the result of estimate_noise, or a NoiseModel")
        return cls(classes=found.classes, matrix=known_flips(found)).plot(ax)

    def _draw(self, ax: Axes) -> None:
        size = len(self.classes)
        wrong = np.where(np.eye(size), np.nan, self.matrix)
        # A floor on the scale keeps small rates pale.
        top = max(np.nan_to_num(wrong).max(), 0.5 if size <= MOST_IN_FIGURES else 0.05)
        self.image_ = ax.imshow(wrong, cmap=_SHADES, vmin=0, vmax=top, interpolation="none")
        ax.spines[:].set_visible(False)
        ax.tick_params(length=0)
        if size <= _MOST_NAMED:
            self._name_classes(ax)
        else:
            ax.set(xlabel=f"{self.column_name}, by place in sorted order", ylabel="True class")
        if size <= MOST_IN_FIGURES:
            self._write_figures(ax, dark=wrong > 0.4 * top)
            return
        in_percent(ax.figure.colorbar(self.image_, ax=ax, shrink=0.7).ax.yaxis)
        if np.isnan(self.matrix).any():
            ax.set_title("Grey rows are unknown", loc="left", fontsize="small")

    def _name_classes(self, ax: Axes) -> None:
        places, names = np.arange(len(self.classes)), short_names(self.classes, 14)
        size = "medium" if len(names) <= MOST_IN_FIGURES else "x-small"
        ax.set_yticks(places, names, fontsize=size, **LITERAL)
        ax.set_xticks(places, names, fontsize=size, **LITERAL)
        if len(names) * max(map(len, names)) > 22:
            for label in ax.get_xticklabels():
                label.set(rotation=45, ha="right", rotation_mode="anchor")
        ax.set(xlabel=self.column_name, ylabel="True class")

    def _write_figures(self, ax: Axes, dark: np.ndarray) -> None:
        few, edges = len(self.classes) <= 5, np.arange(len(self.classes) + 1) - 0.5
        ax.hlines(edges, edges[0], edges[-1], "white", linewidth=2)
        ax.vlines(edges, edges[0], edges[-1], "white", linewidth=2)
        for (row, column), share in np.ndenumerate(self.matrix):
            figure = "<1" if 0 < share < 0.005 else ">99" if 0.995 <= share < 1 else f"{100 * share:.0f}"
            text = "?" if np.isnan(share) else f"{figure}%" if few else figure
            colour, size = "white" if dark[row, column] else "black", "medium" if few else "small"
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=size, in_layout=False)
        if not few:
            ax.set_title("Percent of each true class", loc="left", fontsize="small")


def known_flips(found: NoiseEstimate | NoiseModel) -> np.ndarray:
    """The flip matrix, with NaN for the classes that could not be measured."""
    if isinstance(found, NoiseModel):
        return found.flip_matrix
    return np.where(found.measured[:, None], found.flip_matrix, np.nan)
