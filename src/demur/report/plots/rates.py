"""Each class's rate with its interval, and where its wrong labels go."""

from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from demur._core.errors import InputError, listed
from demur.noise.estimate import NoiseEstimate
from demur.noise.model import NoiseModel
from demur.report.plots.display import (
    BLUE,
    FAINT,
    GREY,
    LEAST_AXIS_END,
    LITERAL,
    MOST_CLASSES_ON_AXIS,
    Display,
    check_kind,
    in_percent,
    is_narrow,
    name_axes,
    name_rows,
    title,
)
from demur.review.review import Review

_Noise = TypeVar("_Noise", bound=NoiseEstimate | NoiseModel)

_KINDS = {
    "flip_rates": "Flip rate: share of a true class with a wrong label",
    "contamination": "Contamination: share of a given label that is wrong",
    "true_prior": "Share of rows in the true class",
}

# What fits in a matrix as wide as a phone.
_MOST_CLASSES_IN_FIGURES = 10  # of more, cells are only shaded
_MOST_CLASSES_IN_FULL_FIGURES = 5  # of more, the figures are smaller and lose their percent sign
_MOST_LEVEL_CHARACTERS = 22  # of all the names under the plot; of more, they are slanted
_NARROW_ROOM = 0.7  # a narrow panel takes this share of those classes
_GRID_SHARE = 0.75  # of the height, once slanted names have theirs
# The darkest shade stands for at least this share, which keeps small rates pale. Many classes have smaller cells.
_LEAST_DARKEST_OF_FEW = 0.5
_LEAST_DARKEST_OF_MANY = 0.05
_WHITE_TEXT_FROM = 0.4  # of the darkest shade
_SHADES = LinearSegmentedColormap.from_list("wrong", ["#f7fafd", BLUE, "#003a5c"]).with_extremes(bad=FAINT)


@dataclass(eq=False, kw_only=True)
class RatesDisplay(Display):
    """A dot and an interval for each class.

    Make it with `from_estimate`.

    Parameters
    ----------
    classes : ndarray of shape (classes,)
        The classes, from the top down.
    values : ndarray of shape (classes,)
        Shares from 0 to 1. NaN is drawn as unknown.
    intervals : ndarray of shape (classes, 2)
        The low and the high end of each.
    name : str, optional
        What the values are, for the axis.
    note : str, optional
        What they rest on, for the title.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        Where it was drawn.
    figure_ : matplotlib.figure.Figure
        The figure that holds `ax_`.
    line_ : matplotlib.lines.Line2D
        The dots.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import demur
    >>> X, given, _ = demur.datasets.make_noisy_classification(random_state=0)
    >>> found = demur.estimate_noise_from_scores(X["x1"] - X["x0"], given, random_state=0)
    >>> ax = Figure().add_subplot()
    >>> display = demur.report.RatesDisplay.from_estimate(found, ax=ax)
    >>> display.values.round(1).tolist()
    [0.3, 0.1]
    """

    classes: np.ndarray
    values: np.ndarray
    intervals: np.ndarray
    name: str = ""
    note: str = ""

    @classmethod
    def from_estimate(
        cls,
        found: NoiseEstimate | Review,
        *,
        kind: str = "flip_rates",
        most: int = MOST_CLASSES_ON_AXIS,
        ax: Axes | None = None,
    ) -> Self:
        """Plot one of an estimate's figures for each class.

        Parameters
        ----------
        found : NoiseEstimate or Review
            The result of `estimate_noise` or of a spot check, or a review, whose grades keep their order.
        kind : {"flip_rates", "contamination", "true_prior"}, default="flip_rates"
            The figure to plot.
        most : int, default=20
            Of more classes than this, only those whose figure may be highest are plotted.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new pyplot figure.

        Returns
        -------
        RatesDisplay
            The display, drawn.
        """
        found, grades = estimate_and_grades(found)
        check_kind("found", found, NoiseEstimate, "the result of estimate_noise")
        if kind not in _KINDS:
            raise InputError(f"kind must be one of {listed(_KINDS)}, not {kind!r}.")
        if most < 1:
            raise InputError(f"most must be 1 or more, not {most!r}.")
        values, intervals = rates_of(found, kind)
        shown = shown_order(found.classes, grades)
        note = "From the labels alone" if found.check is None else "From a spot check"
        if found._random_part_only:
            note = "Random mistakes only, from the labels alone"
        if found._rests_on_votes:
            note = "From the votes alone"
        note += f", with {100 * found.confidence:g}% intervals"
        if len(shown) > most:
            shown = highest_first(values, intervals)[:most]
            note += f": {most} of {len(values):,} classes"
        return cls(
            classes=found.classes[shown], values=values[shown], intervals=intervals[shown], name=_KINDS[kind], note=note
        ).plot(ax)

    def _draw(self, ax: Axes) -> None:
        places = np.arange(len(self.classes))
        unknown = np.isnan(self.values)
        low, high = np.transpose(self.intervals)
        ax.hlines(places[~unknown], low[~unknown], high[~unknown], BLUE, linewidth=2)
        ax.hlines(places[unknown], low[unknown], high[unknown], GREY, linestyles="dotted")
        (self.line_,) = ax.plot(self.values, places, "o", color=BLUE, clip_on=False)
        for place in places[unknown]:
            ax.annotate("unknown", (high[place], place), (4, 0), textcoords="offset points", va="center", color=GREY)
        name_rows(ax, self.classes)
        headroom = 1.25 if unknown.any() else 1.05  # the word "unknown" follows its interval
        ax.set_xlim(0, headroom * max(high.max(), LEAST_AXIS_END))
        name_axes(ax, x=self.name)
        title(ax, self.note)
        in_percent(ax.xaxis)


def rates_of(found: NoiseEstimate, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Each class's value, which is NaN if it could not be measured, and its interval."""
    measured = found._contamination_measured if kind == "contamination" else found.measured
    return np.where(measured, getattr(found, kind), np.nan), getattr(found, f"{kind}_interval")


def estimate_and_grades(found: _Noise | Review) -> tuple[_Noise | NoiseEstimate, np.ndarray | None]:
    """Only a review knows whether the classes have an order."""
    return (found.estimate, found.grades) if isinstance(found, Review) else (found, None)


def shown_order(classes: np.ndarray, grades: np.ndarray | None) -> np.ndarray:
    """The codes of the classes, in the order of any grades."""
    return np.arange(len(classes)) if grades is None else pd.Index(classes).get_indexer(grades)


def highest_first(values: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    """The order of the classes, where an unknown value counts as the middle of its interval."""
    return np.argsort(-np.where(np.isnan(values), intervals.mean(axis=1), values), kind="stable")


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
    def from_estimate(cls, found: NoiseEstimate | NoiseModel | Review, *, ax: Axes | None = None) -> Self:
        """Plot the flip matrix of an estimate or of a noise model.

        Parameters
        ----------
        found : NoiseEstimate, NoiseModel or Review
            The result of `estimate_noise` or of a spot check, stated rates, or a review, whose grades keep their order.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new pyplot figure.

        Returns
        -------
        FlipMatrixDisplay
            The display, drawn.
        """
        found, grades = estimate_and_grades(found)
        check_kind("found", found, NoiseEstimate | NoiseModel, "the result of estimate_noise, or a NoiseModel")
        order = shown_order(found.classes, grades)
        return cls(classes=found.classes[order], matrix=known_flips(found)[np.ix_(order, order)]).plot(ax)

    def _draw(self, ax: Axes) -> None:
        size = len(self.classes)
        room = _NARROW_ROOM if is_narrow(ax) else 1
        in_figures = size <= room * _MOST_CLASSES_IN_FIGURES
        wrong = np.where(np.eye(size), np.nan, self.matrix)
        darkest = max(np.nan_to_num(wrong).max(), _LEAST_DARKEST_OF_FEW if in_figures else _LEAST_DARKEST_OF_MANY)
        self.image_ = ax.imshow(wrong, cmap=_SHADES, vmin=0, vmax=darkest, interpolation="none")
        ax.spines[:].set_visible(False)
        ax.tick_params(length=0)
        if size <= room * MOST_CLASSES_ON_AXIS:
            self._name_classes(ax, slant=45 if in_figures else 90)
        else:
            name_axes(ax, x=f"{self.column_name}, by place in sorted order", y="True class")
            ax.locator_params(integer=True)
        if in_figures:
            self._write_figures(ax, is_dark=wrong > _WHITE_TEXT_FROM * darkest, room=room)
            return
        colour_bar = ax.figure.colorbar(self.image_, ax=ax, shrink=0.7)
        in_percent(colour_bar.ax.yaxis)
        if np.isnan(self.matrix).any():
            title(ax, "Grey rows are unknown", "small")

    def _name_classes(self, ax: Axes, slant: float) -> None:
        name_rows(ax, self.classes, longest=20, share=_GRID_SHARE)
        labels = ax.get_yticklabels()
        names = [label.get_text() for label in labels]
        ax.set_xticks(range(len(names)), names, fontsize=labels[0].get_fontsize(), **LITERAL)
        if len(names) * max(map(len, names)) > _MOST_LEVEL_CHARACTERS:
            for label in ax.get_xticklabels():
                label.set(rotation=slant, ha="right", va="center", rotation_mode="anchor")
        name_axes(ax, x=self.column_name, y="True class")

    def _write_figures(self, ax: Axes, is_dark: np.ndarray, room: float) -> None:
        in_full = len(self.classes) <= room * _MOST_CLASSES_IN_FULL_FIGURES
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
            title(ax, "Percent of each true class", "small")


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
