"""What all the plots share."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, MaxNLocator

from demur._core.errors import InputError, listed

# Okabe and Ito's colours, which stay distinct under colour blindness. No plot relies on colour alone.
COLOURS = BLUE, RED, GREEN, PINK, ORANGE, SKY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
GREY, FAINT = "#667080", "#d9dde3"
MARKERS = "os^Dv<>P"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # for any text that holds a user's


class Display:
    """Holds what a plot shows. After `plot`, `ax_` and `figure_` are where it was drawn."""

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new pyplot figure."""
        if ax is None:
            from matplotlib import pyplot  # picks a backend, which the pages must not need

            ax = pyplot.subplots(layout="constrained")[1]
        self.ax_, self.figure_ = ax, ax.figure
        ax.spines[["top", "right"]].set_visible(False)
        self._draw(ax)
        return self

    def _draw(self, ax: Axes) -> None:
        raise NotImplementedError


def legend(ax: Axes, entries: Sequence[tuple[Any, str]], **options: Any) -> None:
    """A legend that shows its texts as they are: Matplotlib drops one with a leading underscore and parses dollars."""
    handles: list[Artist] = [handle for handle, _ in entries]
    box = ax.legend(handles, ["?"] * len(entries), frameon=False, fontsize="small", **options)
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set(text=label, **LITERAL)


def in_percent(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(FuncFormatter(lambda share, _: f"{round(100 * share, 8) + 0:g}%"))


def position_of(name: str, label: Any, classes: np.ndarray) -> int:
    if label not in classes.tolist():
        raise InputError(f"{name} is {label!r}, which is not one of the classes {listed(classes)}.")
    return classes.tolist().index(label)


def check_kind(name: str, value: Any, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be {wanted}, not {type(value).__name__}.")
