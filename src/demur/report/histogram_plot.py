"""A quantity's distribution in each true class, from rows whose labels are mixed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from demur._core.errors import InputError
from demur._core.labels import per_row
from demur._core.text import short_names
from demur.metrics.arguments import read_labels
from demur.report.display import COLOURS, GREY, LITERAL, MARKERS, Display, legend, position_of


@dataclass(eq=False, kw_only=True)
class UnmixedHistogramDisplay(Display):
    """`counts[k, bin]` by true class, beside `given_counts` by label.

    The counts are unbiased, so a sparse bin can be negative. `errors` are one standard error of counting, and leave
    out the doubt about the flip rates.
    """

    classes: np.ndarray
    edges: np.ndarray
    counts: np.ndarray
    errors: np.ndarray
    given_counts: np.ndarray
    name: str = ""

    @classmethod
    def from_values(
        cls,
        values: ArrayLike,
        y: ArrayLike,
        *,
        noise: Any,
        bins: int | ArrayLike = 30,
        labels: Sequence[Any] | None = None,
        sample_weight: ArrayLike | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Plot one number for each row, in the classes `labels` or in all. Gaps and infinities are left out.

        `noise` is a `NoiseModel` or an estimate. Without a spot check of these rows, a label's chance of being wrong
        must not depend on the number, within a true class.
        """
        read = read_labels(y, noise, sample_weight)
        numbers = _numbers(per_row("values", values, len(read.rows)))
        rows = read.counted(value=numbers)
        rows = rows[np.isfinite(rows.extra["value"])]
        if not len(rows):
            raise InputError("values has no finite number on any row that has a label.")
        shown = [
            position_of("One of labels", one, read.classes) for one in (read.classes if labels is None else labels)
        ]
        edges = np.histogram_bin_edges(rows.extra["value"], bins)

        def summed(weights: np.ndarray) -> np.ndarray:
            return np.histogram(rows.extra["value"], edges, weights=weights)[0]

        sums = np.array([[summed(weights), summed(weights**2)] for weights in read.truth.columns(rows, shown)])
        for notice in read.notices:
            notice.warn()
        return cls(
            classes=read.classes[shown],
            edges=edges,
            counts=sums[:, 0],
            errors=np.sqrt(np.maximum(sums[:, 1], 0)),
            given_counts=np.array([summed(rows.weight * (rows.given == k)) for k in shown]),
            name=str(getattr(values, "name", None) or ""),
        ).plot(ax)

    def _draw(self, ax: Axes) -> None:
        centres = (self.edges[1:] + self.edges[:-1]) / 2
        entries: list[tuple[Any, str]] = []
        for k, name in enumerate(short_names(self.classes, 28)):
            colour, marker = COLOURS[k % len(COLOURS)], MARKERS[k % len(MARKERS)]
            ax.stairs(self.given_counts[k], self.edges, color=colour, linestyle="--", linewidth=1, baseline=None)
            ax.stairs(self.counts[k], self.edges, color=colour, linewidth=1.6, baseline=None)
            entries.append((ax.errorbar(centres, self.counts[k], self.errors[k], fmt=marker, color=colour, ms=3), name))
        entries += [(Line2D([], [], color=GREY), "Unmixed"), (Line2D([], [], color=GREY, ls="--"), "As labelled")]
        ax.set_xlabel(short_names([self.name], 60)[0] if self.name else "", **LITERAL)
        ax.set_ylabel("Rows in the bin")
        legend(ax, entries, loc="best")


def _numbers(values: np.ndarray) -> np.ndarray:
    try:
        return np.where(pd.isna(values), np.nan, values).astype(float)
    except (TypeError, ValueError):
        raise InputError("values must hold a number for each row.") from None
