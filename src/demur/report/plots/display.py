"""What all the plots share, and a plot as part of a page."""

import io
import re
import threading
import warnings
from collections.abc import Sequence
from types import UnionType
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from markupsafe import Markup
from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from demur._core.errors import InputError, listed
from demur._core.text import visible

# Okabe and Ito's colours, which stay distinct under colour blindness. No plot relies on colour alone.
BLUE = "#0072b2"
RED = "#d55e00"
COLOURS = (BLUE, RED, "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GREY = "#667080"
FAINT = "#d9dde3"
MARKERS = "os^Dv<>P"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # for any text that holds a user's

# More names than this along one axis of a plot run into each other.
MOST_CLASSES_ON_AXIS = 20
LEAST_AXIS_END = 0.01  # gives an axis to shares that are all 0

# Of a plot in a page.
_WIDTH = 3.9  # inches: a phone shows it at about its own size
_POINTS_PER_INCH = 72
_BOTTOM = 0.48  # inches: room for the ticks and the name of the axis
_INK = "#1b2330"
_STYLE = {
    "svg.fonttype": "none",
    "font.size": 9.5,
    "text.color": _INK,
    "axes.labelcolor": _INK,
    "axes.edgecolor": GREY,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": _INK,
    "ytick.labelcolor": _INK,
}
_SETTINGS = threading.Lock()  # Matplotlib's settings and Python's warning filters are global

LegendEntry: TypeAlias = tuple[Any, str]  # an artist, or a tuple of them drawn over each other, and its text


class Display:
    """Holds what a plot shows. After `plot`, `ax_` and `figure_` are where it was drawn."""

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the plot, from the data that the display holds.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new pyplot figure.

        Returns
        -------
        self
            The display, with `ax_` and `figure_` set.
        """
        if ax is None:
            from matplotlib import pyplot  # picks a backend, which the pages must not need

            ax = pyplot.subplots(layout="constrained")[1]
        self.ax_ = ax
        self.figure_ = ax.figure
        ax.spines[["top", "right"]].set_visible(False)
        self._draw(ax)
        return self

    def _draw(self, ax: Axes) -> None:
        raise NotImplementedError


def legend(ax: Axes, entries: Sequence[LegendEntry], **options: Any) -> None:
    """A legend that shows its texts as they are: Matplotlib drops one with a leading underscore and parses dollars."""
    handles: list[Artist] = [handle for handle, _ in entries]
    box = ax.legend(handles, ["?"] * len(entries), frameon=False, fontsize="small", **options)
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set(text=label, **LITERAL)


def title(ax: Axes, text: str, size: str = "medium", **options: Any) -> None:
    ax.set_title(text, loc="left", fontsize=size, **LITERAL, **options)


def in_percent(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(FuncFormatter(_tick_text))


def _tick_text(share: float, _place: int) -> str:
    percentage = round(100 * share, 8) + 0  # rounding drops the error of floats, and adding 0 the sign of -0
    return f"{percentage:g}%"


def position_of(name: str, label: Any, classes: np.ndarray) -> int:
    if label not in classes.tolist():
        raise InputError(f"{name} is {label!r}, which is not one of the classes {listed(classes)}.")
    return classes.tolist().index(label)


def check_kind(name: str, value: object, kind: type | UnionType, wanted: str) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be {wanted}, not {type(value).__name__}.")


class Plot(NamedTuple):
    svg: Markup
    caption: str


def plot_of(display: Display, description: str, caption: str = "", *, height: float, top: float | None = None) -> Plot:
    """The same for the same plot, whatever the user's Matplotlib settings. `description` is its text alternative.

    With a margin at the `top`, in inches, all margins are fixed. That lines plots up, and saves drawing them twice.
    """
    text = io.StringIO()
    description = visible(description)
    with _SETTINGS, style.context(["default", _STYLE | {"svg.hashsalt": description}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure(figsize=(_WIDTH, height), layout="constrained" if top is None else None)
        if top is not None:
            figure.subplots_adjust(left=0.165, right=0.95, bottom=_BOTTOM / height, top=1 - top / height)
        display.plot(figure.add_subplot())
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    # Matplotlib escapes < and > in text, so these patterns meet tags only. Its style sheet would reach the whole page,
    # and its groups have the same ids in every plot.
    body = re.sub(r"\A.*?<svg .*?>|<style.*?</style>|(?<=<g) id=\"[^\"]*\"", "", text.getvalue(), flags=re.DOTALL)
    opening = Markup('<svg class="plot" role="img" aria-label="{}" viewBox="0 0 {:g} {:g}">')
    opening = opening.format(description, _POINTS_PER_INCH * _WIDTH, _POINTS_PER_INCH * height)
    return Plot(opening + Markup(re.sub(r"\s*\n\s*", " ", body)), caption)
