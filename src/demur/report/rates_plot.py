"""Each class's rate, with its interval."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes

from demur._core.errors import InputError, listed
from demur._core.text import short_names
from demur.noise.estimate import NoiseEstimate
from demur.report.display import BLUE, GREY, LITERAL, Display, check_kind, in_percent

_KINDS = {
    "flip_rates": "Flip rate: share of a true class with a wrong label",
    "contamination": "Contamination: share of a given label that is wrong",
    "true_prior": "Share of rows in the true class",
}


@dataclass(eq=False, kw_only=True)
class RatesDisplay(Display):
    """A dot and an interval for each class. A value of NaN is drawn as unknown."""

    classes: np.ndarray
    values: np.ndarray
    intervals: np.ndarray
    name: str = ""
    note: str = ""

    @classmethod
    def from_estimate(
        cls, found: NoiseEstimate, *, kind: str = "flip_rates", most: int = 20, ax: Axes | None = None
    ) -> Self:
        """Plot "flip_rates", "contamination" or "true_prior": of many classes, the `most` that may be highest."""
        check_kind("found", found, NoiseEstimate, "the result of estimate_noise")
        if kind not in _KINDS:
            raise InputError(f"kind must be one of {listed(_KINDS)}, not {kind!r}.")
        if most < 1:
            raise InputError(f"most must be 1 or more, not {most!r}.")
        values, intervals = np.where(found.measured, getattr(found, kind), np.nan), getattr(found, f"{kind}_interval")
        shown = np.arange(len(values))
        note = "From the labels alone" if found.check is None else "From a spot check"
        note += f", with {100 * found.confidence:g}% intervals"
        if len(shown) > most:
            shown = highest_first(values, intervals)[:most]
            note += f": {most} of {len(values):,} classes"
        return cls(
            classes=found.classes[shown], values=values[shown], intervals=intervals[shown], name=_KINDS[kind], note=note
        ).plot(ax)

    def _draw(self, ax: Axes) -> None:
        places, unknown = np.arange(len(self.classes)), np.isnan(self.values)
        low, high = np.transpose(self.intervals)
        ax.hlines(places[~unknown], low[~unknown], high[~unknown], BLUE, linewidth=2)
        ax.hlines(places[unknown], low[unknown], high[unknown], GREY, linestyles="dotted")
        (self.line_,) = ax.plot(self.values, places, "o", color=BLUE, clip_on=False)
        for place in places[unknown]:
            ax.annotate("unknown", (high[place], place), (4, 0), textcoords="offset points", va="center", color=GREY)
        ax.set_yticks(places, short_names(self.classes, 24), **LITERAL)
        ax.set(xlim=(0, max(high.max(), 0.01) * (1.25 if unknown.any() else 1.05)), ylim=(len(places) - 0.5, -0.5))
        ax.set_xlabel(self.name, **LITERAL)
        ax.set_title(self.note, loc="left", fontsize="medium", **LITERAL)
        in_percent(ax.xaxis)


def highest_first(values: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    """The order of the classes, where an unknown value counts as the middle of its interval."""
    return np.argsort(-np.where(np.isnan(values), intervals.mean(axis=1), values), kind="stable")
