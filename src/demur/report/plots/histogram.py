"""A quantity's distribution in each true class, from rows whose labels are mixed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from demur._core.errors import InputError, Notice, listed
from demur._core.text import short_names
from demur._core.validation import by_index
from demur.metrics.arguments import finite_numbers, read_labels
from demur.metrics.bootstrap import independent_scenarios
from demur.metrics.truth import ByRates, Truth
from demur.noise.estimate import NoiseEstimate
from demur.noise.model import NoiseModel
from demur.report.plots.display import (
    COLOURS,
    GREY,
    MARKERS,
    Display,
    LegendEntry,
    Ticks,
    legend,
    legend_names,
    name_axes,
)

_DRAWS = 200
_MOST_CLASSES_DRAWN = 100  # bounds the time; beyond it, `rate_errors` are unknown
_ONE_SIGMA_LEVELS = (0.16, 0.84)


@dataclass(frozen=True, eq=False, kw_only=True)
class UnmixedCounts:
    """The last four arrays have a row for each of `classes` and a column for each bin."""

    classes: np.ndarray
    edges: np.ndarray
    counts: np.ndarray
    errors: np.ndarray
    rate_errors: np.ndarray
    given_counts: np.ndarray
    notices: tuple[Notice, ...]


def unmixed_counts(
    values: ArrayLike,
    y: ArrayLike,
    *,
    noise: NoiseEstimate | NoiseModel | None,
    bins: int | ArrayLike,
    labels: Iterable[Any] | None,
    sample_weight: ArrayLike | None,
) -> UnmixedCounts:
    """For the classes `labels`, or for all. Rows without a finite value or a label are left out.

    Each row has a weight for each true class, as in the corrected measures. A bin's count is the sum of these weights,
    and its standard error the root of the sum of their squares, as for any weighted Poisson count.
    """
    read = read_labels(y, noise, sample_weight)
    rows = read.counted(value=finite_numbers(values, len(read.rows)))
    rows = rows[np.isfinite(rows.extra["value"])]
    if not len(rows):
        raise InputError("values has no finite number on any row that has a label.")
    codes = [_code_of(label, read.classes) for label in (read.classes if labels is None else labels)]
    numbers = rows.extra["value"]
    edges = np.histogram_bin_edges(numbers, bins)

    def summed(weights: np.ndarray) -> np.ndarray:
        return np.histogram(numbers, edges, weights=weights)[0]

    counts = []
    variances = []
    for weights in read.truth.columns(rows, codes):
        counts.append(summed(weights))
        variances.append(summed(weights**2))
    by_label = np.array([summed(rows.weight * (rows.given == code)) for code in range(len(read.classes))])
    return UnmixedCounts(
        classes=read.classes[codes],
        edges=edges,
        counts=np.array(counts),
        errors=np.sqrt(np.maximum(variances, 0)),  # NumPy takes differences of running sums, which can round below 0
        rate_errors=_rate_errors(by_label, read.truth)[codes],
        given_counts=by_label[codes],
        notices=read.notices,
    )


def _rate_errors(by_label: np.ndarray, truth: Truth) -> np.ndarray:
    """How far one standard error of estimated flip rates moves each count. It moves all the bins together."""
    errors = np.zeros(by_label.shape)
    if not isinstance(truth, ByRates) or truth.estimate is None:
        return errors
    if len(by_label) > _MOST_CLASSES_DRAWN:
        return np.full(by_label.shape, np.nan)
    counts = truth.inverse.T @ by_label
    for matrices in independent_scenarios(truth.estimate, _DRAWS, np.random.default_rng(0)):
        drawn = np.linalg.pinv(np.array(list(matrices))).mT @ by_label
        errors = np.maximum(errors, abs(np.quantile(drawn, _ONE_SIGMA_LEVELS, axis=0) - counts).mean(axis=0))
    return errors


def _code_of(label: Any, classes: np.ndarray) -> int:
    if label not in classes.tolist():
        raise InputError(f"One of labels is {label!r}, which is not one of the classes {listed(classes)}.")
    return classes.tolist().index(label)


@dataclass(eq=False, kw_only=True)
class UnmixedHistogramDisplay(Display):
    """A quantity's histogram in each true class, beside its histogram under each given label.

    Make it with `from_values`.

    Parameters
    ----------
    classes : ndarray of shape (classes,)
        The classes that are drawn.
    edges : ndarray of shape (bins + 1,)
        The edges of the bins.
    counts : ndarray of shape (classes, bins)
        The rows by true class. They are unbiased, so a sparse bin can be negative.
    errors : ndarray of shape (classes, bins)
        One standard error of counting. It leaves out the doubt about the flip rates.
    given_counts : ndarray of shape (classes, bins)
        The rows by given label.
    name : str, optional
        The quantity's name, for the axis.
    rate_errors : ndarray of shape (classes, bins), optional
        One standard error from the doubt about estimated flip rates, which moves all bins together. It is drawn as a
        band.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        Where it was drawn.
    figure_ : matplotlib.figure.Figure
        The figure that holds `ax_`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import demur
    >>> noise = demur.NoiseModel.from_flip_rates({"a": 0.1, "b": 0.2})
    >>> values = [0] * 100 + [1] * 50
    >>> y = ["a"] * 90 + ["b"] * 50 + ["a"] * 10
    >>> ax = Figure().add_subplot()
    >>> display = demur.report.UnmixedHistogramDisplay.from_values(values, y, noise=noise, bins=2, ax=ax)
    >>> display.given_counts.astype(int).tolist()
    [[90, 10], [10, 40]]
    >>> display.counts.round().astype(int).tolist()
    [[100, 0], [0, 50]]
    """

    classes: np.ndarray
    edges: np.ndarray
    counts: np.ndarray
    errors: np.ndarray
    given_counts: np.ndarray
    name: str = ""
    rate_errors: np.ndarray | None = None

    @classmethod
    @by_index("values", "y", "sample_weight")
    def from_values(
        cls,
        values: ArrayLike,
        y: ArrayLike,
        *,
        noise: NoiseEstimate | NoiseModel | None,
        bins: int | ArrayLike = 30,
        labels: Sequence[Any] | None = None,
        sample_weight: ArrayLike | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Unmix a quantity's histogram, and plot it.

        Without a spot check of these rows, this assumes that within a true class a label's chance of being wrong does
        not depend on the quantity.

        Parameters
        ----------
        values : array-like of shape (rows,)
            A number for each row. Gaps and infinities are left out.
        y : array-like of shape (rows,)
            The given labels.
        noise : NoiseEstimate, NoiseModel or None
            How wrong the labels are. None takes them as right.
        bins : int or array-like, default=30
            The number of bins, or their edges.
        labels : sequence, optional
            The classes to plot. By default, all.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new pyplot figure.

        Returns
        -------
        UnmixedHistogramDisplay
            The display, drawn.
        """
        unmixed = unmixed_counts(values, y, noise=noise, bins=bins, labels=labels, sample_weight=sample_weight)
        for notice in unmixed.notices:
            notice.warn()
        return cls(
            classes=unmixed.classes,
            edges=unmixed.edges,
            counts=unmixed.counts,
            errors=unmixed.errors,
            given_counts=unmixed.given_counts,
            rate_errors=unmixed.rate_errors,
            name=str(getattr(values, "name", None) or ""),
        ).plot(ax)

    def _draw(self, ax: Axes) -> None:
        centres = (self.edges[1:] + self.edges[:-1]) / 2
        entries: list[LegendEntry] = []
        for k, name in enumerate(legend_names(ax, self.classes)):
            colour = COLOURS[k % len(COLOURS)]
            marker = MARKERS[k % len(MARKERS)]
            ax.stairs(self.given_counts[k], self.edges, color=colour, linestyle="--", linewidth=1, baseline=None)
            ax.stairs(self.counts[k], self.edges, color=colour, linewidth=1.6, baseline=None)
            bars = ax.errorbar(centres, self.counts[k], self.errors[k], fmt=marker, color=colour, ms=3)
            entries.append((bars, name))
            if self.rate_errors is not None and self.rate_errors[k].any():
                low = self.counts[k] - self.rate_errors[k]
                high = self.counts[k] + self.rate_errors[k]
                ax.stairs(high, self.edges, baseline=low, fill=True, color=colour, alpha=0.2, linewidth=0)
        entries.append((Line2D([], [], color=GREY), "Unmixed"))
        entries.append((Line2D([], [], color=GREY, linestyle="--"), "As labelled"))
        if self.rate_errors is not None and self.rate_errors.any():
            entries.append((Line2D([], [], color=GREY, alpha=0.3, linewidth=6), "Doubt about the rates"))
        name_axes(ax, x=short_names([self.name], 60)[0] if self.name else "", y="Rows in the bin")
        ax.xaxis.set_major_locator(Ticks(steps=[1, 2, 5, 10]))
        legend(ax, entries, loc="best")
