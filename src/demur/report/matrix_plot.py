"""Where each class's wrong labels go."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from demur._core.text import short_names
from demur.noise.estimate import NoiseEstimate
from demur.noise.noise_model import NoiseModel
from demur.report.display import BLUE, FAINT, LITERAL, MOST_CLASSES_ON_AXIS, Display, check_kind, in_percent

# What fits in a plot as wide as a phone.
_MOST_CLASSES_IN_FIGURES = 10  # of more, cells are only shaded
_MOST_CLASSES_IN_FULL_FIGURES = 5  # of more, the figures are smaller and lose their percent sign
_MOST_LEVEL_CHARACTERS = 22  # of all the names under the plot; of more, they are slanted
# The darkest shade stands for at least this share, which keeps small rates pale. Many classes have smaller cells.
_LEAST_DARKEST_OF_FEW = 0.5
_LEAST_DARKEST_OF_MANY = 0.05
_WHITE_TEXT_FROM = 0.4  # of the darkest shade
_SHADES = LinearSegmentedColormap.from_list("wrong", ["#f7fafd", BLUE, "#003a5c"]).with_extremes(bad=FAINT)


@dataclass(eq=False, kw_only=True)
class FlipMatrixDisplay(Display):
    """The flip matrix as a grid, with a row for each true class. Only wrong labels are shaded.

    Make it with `from_estimate`.

    Parameters
    ----------
    classes : ndarray of shape (classes,)
        The classes, in the order of the rows and columns.
    matrix : ndarray of shape (classes, classes)
        `[i, j]` = P(given j | true i). A row of NaN is drawn as unknown.
    column_name : str, default="Given label"
        What the columns are, for the axis.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        Where it was drawn.
    figure_ : matplotlib.figure.Figure
        The figure that holds `ax_`.
    image_ : matplotlib.image.AxesImage
        The shaded cells.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import demur
    >>> noise = demur.NoiseModel.from_flip_rates({"a": 0.1, "b": 0.3}, true_prior=[0.6, 0.4])
    >>> ax = Figure().add_subplot()
    >>> display = demur.report.FlipMatrixDisplay.from_estimate(noise, ax=ax)
    >>> [text.get_text() for text in ax.texts]
    ['90%', '10%', '30%', '70%']
    """

    classes: np.ndarray
    matrix: np.ndarray
    column_name: str = "Given label"

    @classmethod
    def from_estimate(cls, found: NoiseEstimate | NoiseModel, *, ax: Axes | None = None) -> Self:
        """Plot the flip matrix of an estimate or of a noise model.

        Parameters
        ----------
        found : NoiseEstimate or NoiseModel
            The result of `estimate_noise` or of a spot check, or stated rates.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new pyplot figure.

        Returns
        -------
        FlipMatrixDisplay
            The display, drawn.
        """
        check_kind("found", found, NoiseEstimate | NoiseModel, "the result of estimate_noise, or a NoiseModel")
        return cls(classes=found.classes, matrix=known_flips(found)).plot(ax)

    def _draw(self, ax: Axes) -> None:
        size = len(self.classes)
        in_figures = size <= _MOST_CLASSES_IN_FIGURES
        wrong = np.where(np.eye(size), np.nan, self.matrix)
        darkest = max(np.nan_to_num(wrong).max(), _LEAST_DARKEST_OF_FEW if in_figures else _LEAST_DARKEST_OF_MANY)
        self.image_ = ax.imshow(wrong, cmap=_SHADES, vmin=0, vmax=darkest, interpolation="none")
        ax.spines[:].set_visible(False)
        ax.tick_params(length=0)
        if size <= MOST_CLASSES_ON_AXIS:
            self._name_classes(ax)
        else:
            ax.set(xlabel=f"{self.column_name}, by place in sorted order", ylabel="True class")
        if in_figures:
            self._write_figures(ax, is_dark=wrong > _WHITE_TEXT_FROM * darkest)
            return
        colour_bar = ax.figure.colorbar(self.image_, ax=ax, shrink=0.7)
        in_percent(colour_bar.ax.yaxis)
        if np.isnan(self.matrix).any():
            ax.set_title("Grey rows are unknown", loc="left", fontsize="small")

    def _name_classes(self, ax: Axes) -> None:
        names = short_names(self.classes, 14)
        places = np.arange(len(names))
        size = "medium" if len(names) <= _MOST_CLASSES_IN_FIGURES else "x-small"
        ax.set_yticks(places, names, fontsize=size, **LITERAL)
        ax.set_xticks(places, names, fontsize=size, **LITERAL)
        if len(names) * max(map(len, names)) > _MOST_LEVEL_CHARACTERS:
            for label in ax.get_xticklabels():
                label.set(rotation=45, ha="right", rotation_mode="anchor")
        ax.set(xlabel=self.column_name, ylabel="True class")

    def _write_figures(self, ax: Axes, is_dark: np.ndarray) -> None:
        in_full = len(self.classes) <= _MOST_CLASSES_IN_FULL_FIGURES
        edges = np.arange(len(self.classes) + 1) - 0.5
        ax.hlines(edges, edges[0], edges[-1], "white", linewidth=2)
        ax.vlines(edges, edges[0], edges[-1], "white", linewidth=2)
        for (row, column), share in np.ndenumerate(self.matrix):
            ax.text(
                column,
                row,
                _cell_text(share, "%" if in_full else ""),
                ha="center",
                va="center",
                color="white" if is_dark[row, column] else "black",
                fontsize="medium" if in_full else "small",
                in_layout=False,
            )
        if not in_full:
            ax.set_title("Percent of each true class", loc="left", fontsize="small")


def _cell_text(share: float, unit: str) -> str:
    """A whole percentage, which is 0 or 100 only if it is exactly so."""
    if np.isnan(share):
        return "?"
    if 0 < share < 0.005:
        return f"<1{unit}"
    if 0.995 <= share < 1:
        return f">99{unit}"
    return f"{100 * share:.0f}{unit}"


def known_flips(found: NoiseEstimate | NoiseModel) -> np.ndarray:
    """The flip matrix, with NaN for the classes that could not be measured."""
    if isinstance(found, NoiseModel):
        return found.flip_matrix
    return np.where(found.measured[:, None], found.flip_matrix, np.nan)
