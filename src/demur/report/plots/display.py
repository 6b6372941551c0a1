"""What all the plots share, and a plot as part of a page."""

import io
import re
import threading
import warnings
from collections.abc import Iterable, Sequence
from textwrap import fill
from types import UnionType
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from markupsafe import Markup
from matplotlib import rc_context, style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator
from matplotlib.transforms import ScaledTranslation

from demur._core.errors import InputError, listed
from demur._core.text import short_names, visible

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

_NARROW = 200  # points across the axes, which a panel of 3.5 inches comes under
_NARROW_FONT = 8.0  # points, as in a journal's column

# The room that text takes: in font sizes, and then in letters.
_LETTER_WIDTH = 0.58
_LINE_HEIGHT = 1.4
FEWEST_LETTERS = 8
_NAMES_SHARE = 0.36  # of those across, that names down the side may take
_KEY_LETTERS = 4  # of an entry's key in a legend
_TICK_LETTERS = 5  # of the names down the side, which the usual margin has room for
_COMPACT = {"handlelength": 1.3, "handletextpad": 0.4, "columnspacing": 0.8, "labelspacing": 0.2, "borderpad": 0}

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
        size = FontProperties().get_size()
        if is_narrow(ax) and size > _NARROW_FONT:
            size = _NARROW_FONT
            ax.tick_params(labelsize=size)
        with rc_context({"font.size": size}):
            self._draw(ax)
        return self

    def _draw(self, ax: Axes) -> None:
        raise NotImplementedError


def letters(ax: Axes, size: str = "medium", *, upright: bool = False) -> int:
    """About how many letters of this size fit along the axes, as they are now placed."""
    width, height = _points(ax)
    letter = _LETTER_WIDTH * FontProperties(size=size).get_size()
    return max(int((height if upright else width) / letter), FEWEST_LETTERS)


def is_narrow(ax: Axes) -> bool:
    return _points(ax)[0] < _NARROW


def _points(ax: Axes) -> list[float]:
    """The width and the height."""
    pixels = ax.get_position(original=True).transformed(ax.figure.transSubfigure).size
    return [length / ax.figure.dpi * _POINTS_PER_INCH for length in pixels]


def legend(ax: Axes, entries: Sequence[LegendEntry], *, under: bool = False, **options: Any) -> None:
    """A legend that shows its texts as they are: Matplotlib drops one with a leading underscore and parses dollars.

    In a narrow panel it would hide the plot, and so always goes `under` it.
    """
    if not entries:
        return
    if under or is_narrow(ax):
        longest = max(len(label) for _, label in entries)
        lines = 2.5 + ax.get_xlabel().count("\n")  # the ticks and the name of the axis
        drop = _LINE_HEIGHT * lines * FontProperties().get_size()
        options |= {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "bbox_transform": ax.transAxes + ScaledTranslation(0, -drop / _POINTS_PER_INCH, ax.figure.dpi_scale_trans),
            "ncols": max(letters(ax, "small") // (longest + _KEY_LETTERS), 1),
            **_COMPACT,
        }
    handles: list[Artist] = [handle for handle, _ in entries]
    box = ax.legend(handles, ["?"] * len(entries), frameon=False, fontsize="small", **options)
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set(text=label, **LITERAL)


def legend_names(ax: Axes, values: Iterable[Any]) -> list[str]:
    """In a narrow panel, short enough for two columns."""
    return short_names(values, max(letters(ax, "small") // 2 - _KEY_LETTERS, FEWEST_LETTERS) if is_narrow(ax) else 24)


def title(ax: Axes, text: str, size: str = "medium", **options: Any) -> None:
    """Any names down the side must be there already, since they leave it less room."""
    ax.set_title(fill(text, _room(ax, size)), loc="left", fontsize=size, **LITERAL, **options)


def name_axes(ax: Axes, *, x: str | None = None, y: str | None = None) -> None:
    """Long names are wrapped. The same goes for names down the side as in `title`."""
    if x is not None:
        ax.set_xlabel(fill(x, _room(ax, "medium")), fontsize="medium", **LITERAL)
    if y is not None:
        ax.set_ylabel(fill(y, letters(ax, upright=True)), fontsize="medium", **LITERAL)


def name_rows(ax: Axes, values: Iterable[Any], *, longest: int = 24, share: float = 1) -> None:
    """Names down the side, from the top, in a size at which they do not touch if they have this share of the height."""
    names = short_names(values, min(longest, max(int(_NAMES_SHARE * letters(ax)), FEWEST_LETTERS)))
    size = min(FontProperties().get_size(), share * _points(ax)[1] / _LINE_HEIGHT / max(len(names), 1))
    ax.set_yticks(range(len(names)), names, fontsize=size, **LITERAL)
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)


def _room(ax: Axes, size: str) -> int:
    """The letters that fit across, once the layout has made room for any names down the side."""
    is_named = isinstance(ax.yaxis.get_major_locator(), FixedLocator)
    taken = max((len(name.get_text()) for name in ax.get_yticklabels()), default=0) if is_named else 0
    return max(letters(ax, size) - max(taken - _TICK_LETTERS, 0), FEWEST_LETTERS)


def in_percent(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_locator(Ticks(steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(FuncFormatter(_tick_text))


class Ticks(MaxNLocator):
    """Up to five steps, and fewer where the axis turns out too short for them when it is drawn."""

    def __call__(self) -> Sequence[float]:
        assert self.axis is not None
        self.set_params(nbins=int(np.clip(self.axis.get_tick_space() - 1, 2, 5)))
        return super().__call__()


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
