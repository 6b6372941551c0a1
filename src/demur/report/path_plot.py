"""The reject-option SVM along its path of penalties."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from demur._core.errors import InputError
from demur._core.text import short_names
from demur.classifiers.reject_svc import RejectSVC
from demur.report.display import COLOURS, FAINT, GREY, MARKERS, Display, check_kind, legend
from demur.svm.path import SolutionPath


@dataclass(eq=False, kw_only=True)
class SolutionPathDisplay(Display):
    """The "coefficients" or the held-out "cost" against alpha. `names` go by column, and `alpha` is the one chosen."""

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
        """Plot the path that a fitted `RejectSVC` tried."""
        check_kind("estimator", estimator, RejectSVC, "a fitted RejectSVC (of a Pipeline, pass the last step)")
        check_is_fitted(estimator, "path_")
        path = estimator.path_
        names = dict(zip(path.features.tolist(), np.asarray(estimator._names(path.features)), strict=True))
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

    def _draw_costs(self, ax: Axes) -> list[tuple[Any, str]]:
        path = self.path
        series = {"Cost": path.costs, "Error rate": path.error_rates, "Abstention rate": path.abstention_rates}
        self.lines_ = [self._line(ax, np.asarray(values), at) for at, values in enumerate(series.values())]
        ax.set_ylabel("Held out and corrected, per row")
        return list(zip(self.lines_, series, strict=True))

    def _draw_coefficients(self, ax: Axes) -> list[tuple[Any, str]]:
        """The first columns to enter get a colour and a name."""
        path = self.path
        order = np.lexsort((-np.abs(path.coefs).max(axis=0), (path.coefs != 0).argmax(axis=0)))
        named, rest = order[: len(COLOURS)], order[len(COLOURS) :]
        if len(rest):
            ax.plot(path.alphas, path.coefs[:, rest], color=FAINT, linewidth=0.8)
        self.lines_ = [self._line(ax, path.coefs[:, k], at) for at, k in enumerate(named)]
        ax.set_ylabel("Coefficient")
        names = short_names([self.names.get(column, f"x{column}") for column in path.features[named].tolist()], 28)
        return list(zip(self.lines_, names, strict=True))

    def _line(self, ax: Axes, values: np.ndarray, at: int) -> Any:
        every = max(len(values) // 8, 1)
        return ax.plot(self.path.alphas, values, color=COLOURS[at], marker=MARKERS[at], ms=4, markevery=every)[0]
