"""What all the plots share."""

from collections.abc import Sequence
from types import UnionType
from typing import Any, Self, TypeAlias

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, MaxNLocator

from demur._core.errors import InputError, listed

# Okabe and Ito's colours, which stay distinct under colour blindness. No plot relies on colour alone.
BLUE = "#0072b2"
RED = "#d55e00"
COLOURS = (BLUE, RED, "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GREY = "#667080"
FAINT = "#d9dde3"
MARKERS = "os^Dv<>P"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # for any text that holds a user's
UNCORRECTED: dict[str, Any] = {"linestyle": "--", "linewidth": 1.3}  # a curve against the given labels

# More names than this along one axis of a plot run into each other.
MOST_CLASSES_ON_AXIS = 20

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


def no_such_curve() -> InputError:
    return InputError("This evaluation has no such curve. Pass scores to evaluate, with a column for each class.")
