"""The reject-option SVM along its path of penalties."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from sklearn.utils.validation import check_is_fitted

from demur._core.errors import InputError
from demur._core.text import short_names
from demur.classifiers.svc.reject import RejectSVC, feature_names
from demur.report.plots.display import COLOURS, FAINT, GREY, MARKERS, Display, LegendEntry, check_kind, legend
from demur.svm.path import SolutionPath

_MARKERS_ON_A_LINE = 8  # enough to tell lines apart without colour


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
        return cls(path=path, kind=kind, names=names, alpha=estimator.alpha_).plot(ax)

    def _draw(self, ax: Axes) -> None:
        entries = self._draw_costs(ax) if self.kind == "cost" else self._draw_coefficients(ax)
        if self.alpha is not None:
            entries.append((ax.axvline(self.alpha, color=GREY, linestyle=":"), "Chosen alpha"))
        if self.path.alphas.min() > 0:
            ax.set_xscale("log")
        ax.xaxis.set_inverted(True)
        ax.set_xlabel("Penalty (alpha), falling")
        if entries:
            legend(ax, entries, loc="best")

    def _draw_costs(self, ax: Axes) -> list[LegendEntry]:
        path = self.path
        series = {"Cost": path.costs, "Error rate": path.error_rates, "Abstention rate": path.abstention_rates}
        self.lines_ = [self._line(ax, np.asarray(values), at) for at, values in enumerate(series.values())]
        ax.set_ylabel("Held out and corrected, per row")
        return list(zip(self.lines_, series, strict=True))

    def _draw_coefficients(self, ax: Axes) -> list[LegendEntry]:
        """The first columns to enter get a colour and a name."""
        path = self.path
        entry = (path.coefs != 0).argmax(axis=0)
        largest = np.abs(path.coefs).max(axis=0)
        order = np.lexsort((-largest, entry))  # by entry, and then by size
        named = order[: len(COLOURS)]
        rest = order[len(COLOURS) :]
        if len(rest):
            ax.plot(path.alphas, path.coefs[:, rest], color=FAINT, linewidth=0.8)
        self.lines_ = [self._line(ax, path.coefs[:, k], at) for at, k in enumerate(named)]
        ax.set_ylabel("Coefficient")
        names = short_names([self.names.get(column, f"x{column}") for column in path.features[named].tolist()], 28)
        return list(zip(self.lines_, names, strict=True))

    def _line(self, ax: Axes, values: np.ndarray, at: int) -> Line2D:
        every = max(len(values) // _MARKERS_ON_A_LINE, 1)
        return ax.plot(self.path.alphas, values, color=COLOURS[at], marker=MARKERS[at], ms=4, markevery=every)[0]
