"""A reject-option SVM's path of penalties, and how stable its choice of features is."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from sklearn.utils.validation import check_is_fitted

from demur._core.errors import InputError
from demur._core.validation import check_count
from demur.classifiers.svc.reject import RejectSVC, feature_names
from demur.report.plots.display import (
    BLUE,
    COLOURS,
    FAINT,
    GREY,
    MARKERS,
    RED,
    Display,
    LegendEntry,
    check_kind,
    in_percent,
    legend,
    legend_names,
    name_axes,
    name_rows,
    title,
)
from demur.svm.path import SolutionPath
from demur.svm.stability import SelectionStability

_MARKERS_ON_A_LINE = 8  # enough to tell lines apart without colour
_MOST_TICKS = 4


@dataclass(eq=False, kw_only=True)
class SolutionPathDisplay(Display):
    """The coefficients or the held-out cost of a `RejectSVC` against its penalty.

    Make it with `from_estimator`.

    Parameters
    ----------
    path : SolutionPath
        The solutions at each penalty.
    kind : {"coefficients", "cost"}, default="coefficients"
        What to plot. "cost" also draws the held-out error rate and abstention rate.
    names : mapping of int to str, optional
        The features' names, by column.
    alpha : float, optional
        The penalty that was chosen, which is marked.
    scales : ndarray of shape (features,), optional
        The model's `scale_`. Coefficients are drawn times these, so that they can be compared.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        Where it was drawn.
    figure_ : matplotlib.figure.Figure
        The figure that holds `ax_`.
    lines_ : list of matplotlib.lines.Line2D
        The first six coefficients to leave 0; or the cost, the error rate and the abstention rate.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> y = rng.random(80) < 0.4
    >>> X = rng.normal(size=(80, 2)) + np.outer(y, [0, 3])
    >>> model = demur.RejectSVC(cv=2, n_jobs=1).fit(X, y)
    >>> ax = Figure().add_subplot()
    >>> display = demur.report.SolutionPathDisplay.from_estimator(model, ax=ax)
    >>> ax.get_legend().get_texts()[0].get_text()
    'x1'
    """

    path: SolutionPath
    kind: str = "coefficients"
    names: Mapping[int, Any] = field(default_factory=dict)
    alpha: float | None = None
    scales: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.kind not in ("coefficients", "cost"):
            raise InputError(f"kind must be 'coefficients' or 'cost', not {self.kind!r}.")
        if self.kind == "cost" and self.path.costs is None:
            raise InputError("This path has no held-out costs. Fit a RejectSVC with alpha='cv'.")

    @classmethod
    def from_estimator(cls, estimator: RejectSVC, *, kind: str = "coefficients", ax: Axes | None = None) -> Self:
        """Plot the path that a fitted `RejectSVC` tried.

        Parameters
        ----------
        estimator : RejectSVC
            A fitted model. Of a pipeline, pass the last step.
        kind : {"coefficients", "cost"}, default="coefficients"
            What to plot. "cost" needs a model that was fitted with `alpha="cv"`.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new pyplot figure.

        Returns
        -------
        SolutionPathDisplay
            The display, drawn.
        """
        check_kind("estimator", estimator, RejectSVC, "a fitted RejectSVC (of a Pipeline, pass the last step)")
        check_is_fitted(estimator, "path_")
        path = estimator.path_
        names = dict(zip(path.features.tolist(), feature_names(estimator, path.features), strict=True))
        return cls(path=path, kind=kind, names=names, alpha=estimator.alpha_, scales=estimator.scale_).plot(ax)

    def _draw(self, ax: Axes) -> None:
        entries = self._draw_costs(ax) if self.kind == "cost" else self._draw_coefficients(ax)
        if self.alpha is not None:
            entries.append((ax.axvline(self.alpha, color=GREY, linestyle=":"), "Chosen alpha"))
        alphas = self.path.alphas
        if alphas.min() > 0:
            ax.set_xscale("log")
            decades = np.log10(alphas.max() / alphas.min())
            by_powers = LogLocator(subs=(1, 3) if decades < 2 else (1,), numticks=_MOST_TICKS)
            locator = MaxNLocator(_MOST_TICKS - 1) if decades < 1 else by_powers
            ax.xaxis.set(major_locator=locator, major_formatter="{x:g}", minor_formatter=NullFormatter())
        ax.xaxis.set_inverted(True)
        name_axes(ax, x="Penalty (alpha), falling")
        legend(ax, entries, under=True)

    def _draw_costs(self, ax: Axes) -> list[LegendEntry]:
        path = self.path
        series = {"Cost": path.costs, "Error rate": path.error_rates, "Abstention rate": path.abstention_rates}
        self.lines_ = [self._line(ax, np.asarray(values), at) for at, values in enumerate(series.values())]
        name_axes(ax, y="Held out and corrected, per row")
        return list(zip(self.lines_, series, strict=True))

    def _draw_coefficients(self, ax: Axes) -> list[LegendEntry]:
        """The first columns to enter get a colour and a name."""
        path = self.path
        entry = (path.coefs != 0).argmax(axis=0)
        coefs = path.coefs if self.scales is None else path.coefs * self.scales[path.features]
        largest = np.abs(coefs).max(axis=0)
        order = np.lexsort((-largest, entry))  # by entry, and then by size
        named = order[: len(COLOURS)]
        rest = order[len(COLOURS) :]
        if len(rest):
            ax.plot(path.alphas, coefs[:, rest], color=FAINT, linewidth=0.8)
        self.lines_ = [self._line(ax, coefs[:, k], at) for at, k in enumerate(named)]
        name_axes(ax, y="Coefficient" if self.scales is None else "Scaled coefficient")
        names = [self.names.get(column, f"x{column}") for column in path.features[named].tolist()]
        return list(zip(self.lines_, legend_names(ax, names), strict=True))

    def _line(self, ax: Axes, values: np.ndarray, at: int) -> Line2D:
        every = max(len(values) // _MARKERS_ON_A_LINE, 1)
        return ax.plot(self.path.alphas, values, color=COLOURS[at], marker=MARKERS[at], ms=4, markevery=every)[0]


@dataclass(eq=False, kw_only=True)
class StabilityDisplay(Display):
    """How often each feature is selected when a `RejectSVC` is refitted on random halves of its rows.

    Make it with `from_stability`.

    Parameters
    ----------
    stability : SelectionStability
        The selection frequencies.
    most : int, default=12
        How many features to plot, from the most frequent down.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        Where it was drawn.
    figure_ : matplotlib.figure.Figure
        The figure that holds `ax_`.
    bars_ : matplotlib.container.BarContainer
        The frequencies.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> X = np.random.default_rng(0).normal(size=(200, 10))
    >>> y = X[:, 3] > 0
    >>> stability = RejectSVC(alpha=0.4, threshold=0.5).fit(X, y).selection_stability(X, y, n_subsamples=10)
    >>> StabilityDisplay.from_stability(stability, ax=Figure().add_subplot()).bars_.datavalues.tolist()
    [1.0]
    """

    stability: SelectionStability
    most: int = 12

    @classmethod
    def from_stability(cls, stability: SelectionStability, *, most: int = 12, ax: Axes | None = None) -> Self:
        """Plot the selection frequencies, and within each the share of halves that gave the other sign.

        Parameters
        ----------
        stability : SelectionStability
            The result of `RejectSVC.selection_stability`.
        most : int, default=12
            How many features to plot.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new pyplot figure.

        Returns
        -------
        StabilityDisplay
            The display, drawn.
        """
        check_kind("stability", stability, SelectionStability, "the result of RejectSVC.selection_stability")
        return cls(stability=stability, most=check_count("most", most)).plot(ax)

    def _draw(self, ax: Axes) -> None:
        shown = self.stability.features.head(self.most)
        places = np.arange(len(shown))
        frequency = shown["frequency"].to_numpy()
        in_model = shown["coef"].to_numpy() != 0
        self.bars_ = ax.barh(places, frequency, 0.7, color=np.where(in_model, BLUE, FAINT), edgecolor=GREY, lw=0.5)
        kinds = {"In the model": np.flatnonzero(in_model), "Left out": np.flatnonzero(~in_model)}
        entries: list[LegendEntry] = [(self.bars_[rows[0]], name) for name, rows in kinds.items() if len(rows)]
        opposed = frequency * (1 - shown["sign_agreement"].fillna(1).to_numpy())
        if opposed.any():
            bars = ax.barh(places, opposed, 0.7, frequency - opposed, color="white", edgecolor=RED, hatch="////", lw=0)
            entries.append((bars[0], "Other sign"))
        name_rows(ax, shown.index)
        ax.set_xlim(0, 1)
        name_axes(ax, x=f"Selected, of {len(self.stability.sizes):,} halves")
        in_percent(ax.xaxis)
        index = self.stability.index
        title(ax, "No stability index" if np.isnan(index) else f"Stability index {index:.2f}")
        legend(ax, entries, under=True)
