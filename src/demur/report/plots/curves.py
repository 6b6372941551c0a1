"""A model's curves: its ROC, its error against the share answered, and an SVM's path of penalties."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from sklearn.utils.validation import check_is_fitted

from demur._core.errors import InputError
from demur._core.text import short_names
from demur.classifiers.svc.reject import RejectSVC, feature_names
from demur.metrics.results import Curve, Evaluation, Measure, standing
from demur.report.plots.display import (
    BLUE,
    COLOURS,
    FAINT,
    GREY,
    LEAST_AXIS_END,
    MARKERS,
    RED,
    Display,
    LegendEntry,
    check_kind,
    in_percent,
    legend,
    position_of,
    title,
)
from demur.svm.path import SolutionPath

_UNCORRECTED: dict[str, Any] = {"linestyle": "--", "linewidth": 1.3}  # a curve against the given labels
_NO_CURVE = "This evaluation has no such curve. Pass scores to evaluate, with a column for each class."
_LEAST_SHARE_DRAWN = 0.05  # the first few answers give an error of all or nothing, which would set the scale
_MOST_POINTS_MARKED = 7  # a line through so few points would pass for a curve, or not show at all
_HEADROOM = 1.35  # above the highest error, for the legend

_MARKERS_ON_A_LINE = 8  # enough to tell lines apart without colour


@dataclass(eq=False, kw_only=True)
class CorrectedRocDisplay(Display):
    """ROC curves of each class against the rest, corrected and on the given labels.

    Make it with `from_evaluation`.

    Parameters
    ----------
    curves : mapping of class to Curve
        The false positive rate as `x`, and the true positive rate as `y`.
    areas : mapping of class to Measure, optional
        The areas under the curves. The legend gives them if there is one curve.
    corrected : bool, default=True
        If False, only the curves against the given labels are drawn.
    corrected_name : str, default="Corrected"
        What the legend calls a corrected curve.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        Where it was drawn.
    figure_ : matplotlib.figure.Figure
        The figure that holds `ax_`.
    lines_ : list of matplotlib.lines.Line2D
        The corrected curves, in the order of `curves`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import demur
    >>> X, given, _ = demur.datasets.make_noisy_classification(random_state=0)
    >>> noise = demur.NoiseModel.from_flip_rates({"fraud": 0.3, "ok": 0.1})
    >>> scores = X["x0"] - X["x1"]
    >>> guess = (scores > 0).map({True: "fraud", False: "ok"})
    >>> judged = demur.evaluate(given, guess, scores=scores, pos_label="fraud", noise=noise, random_state=0)
    >>> ax = Figure().add_subplot()
    >>> display = demur.report.CorrectedRocDisplay.from_evaluation(judged, ax=ax)
    >>> area = display.areas["fraud"]
    >>> print(f"{area.value:.1f} {area.uncorrected:.1f}")
    1.0 0.8
    """

    curves: Mapping[Any, Curve]
    areas: Mapping[Any, Measure] = field(default_factory=dict)
    corrected: bool = True
    corrected_name: str = "Corrected"

    @classmethod
    def from_evaluation(
        cls, judged: Evaluation, *, labels: Sequence[Any] | None = None, ax: Axes | None = None
    ) -> Self:
        """Plot a model's ROC curves.

        Parameters
        ----------
        judged : Evaluation
            The result of `evaluate`, which was given scores.
        labels : sequence, optional
            The classes to plot. By default the positive class, or else those of least, median and most area.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new pyplot figure.

        Returns
        -------
        CorrectedRocDisplay
            The display, drawn.
        """
        check_kind("judged", judged, Evaluation, "the result of evaluate")
        return cls._of(judged, labels).plot(ax)

    @classmethod
    def _of(cls, judged: Evaluation, labels: Sequence[Any] | None) -> Self:
        """Not yet drawn."""
        curves = judged.roc_curves
        if not curves:
            raise InputError(_NO_CURVE)
        areas = {label: judged.by_class[label].get("roc_auc") or judged.measures["roc_auc"] for label in curves}
        for label in labels or ():
            position_of("One of labels", label, np.array(list(areas), dtype=object))
        if not labels:
            labels = [judged.pos_label] if judged.pos_label in areas else spread_by_area(areas)
        return cls(
            curves={label: curves[label] for label in labels},
            areas={label: areas[label] for label in labels},
            corrected=judged.corrected,
            corrected_name=standing(judged).legend,
        )

    def _draw(self, ax: Axes) -> None:
        ax.plot([0, 1], [0, 1], color=FAINT, linewidth=1)
        names = short_names(self.curves, 22)
        self.lines_: list[Line2D] = []
        entries = self._draw_one(ax) if len(names) == 1 else self._draw_several(ax, names)
        title(ax, f"Finding the class {names[0]}" if len(names) == 1 else "Finding each class among the rest")
        ax.set(xlim=(-0.01, 1), ylim=(0, 1.01), xlabel="False alarms (false positive rate)")
        ax.set_ylabel("Found (true positive rate)")
        in_percent(ax.xaxis, ax.yaxis)
        legend(ax, entries, loc="lower right")

    def _draw_one(self, ax: Axes) -> list[LegendEntry]:
        ((label, curve),) = self.curves.items()
        area = self.areas.get(label)
        (dashed,) = ax.plot(curve.uncorrected_x, curve.uncorrected_y, color=GREY, **_UNCORRECTED)
        uncorrected = (dashed, _with_area("Uncorrected", np.nan if area is None else area.uncorrected))
        if not self.corrected:
            return [uncorrected]
        self.lines_ = ax.plot(curve.x, curve.y, color=BLUE, linewidth=2)
        corrected = (self.lines_[0], _with_area(self.corrected_name, np.nan if area is None else area.value))
        return [corrected, uncorrected]

    def _draw_several(self, ax: Axes, names: list[str]) -> list[LegendEntry]:
        entries: list[LegendEntry] = []
        for at, (name, curve) in enumerate(zip(names, self.curves.values(), strict=True)):
            style: dict[str, Any] = {
                "color": COLOURS[at % len(COLOURS)],
                "marker": MARKERS[at % len(MARKERS)],
                "markevery": (0.08 * (at + 1), 0.3),  # staggered, so that one curve's markers do not hide another's
                "ms": 4,
            }
            (line,) = ax.plot(curve.uncorrected_x, curve.uncorrected_y, mfc="white", **_UNCORRECTED, **style)
            if self.corrected:
                (line,) = ax.plot(curve.x, curve.y, linewidth=1.8, **style)
                self.lines_.append(line)
            entries.append((line, name))
        if self.corrected:
            entries.append((Line2D([], [], color=GREY), self.corrected_name))
        entries.append((Line2D([], [], color=GREY, **_UNCORRECTED), "Uncorrected"))
        return entries


def spread_by_area(areas: Mapping[Any, Measure]) -> list[Any]:
    """The classes from least area to most. Of more than three: the first, the middle one and the last."""
    ranked = sorted(areas, key=lambda label: np.nan_to_num(areas[label].value))
    return ranked if len(ranked) <= 3 else [ranked[0], ranked[len(ranked) // 2], ranked[-1]]


def _with_area(name: str, area: float) -> str:
    return f"{name}, area {area:.1%}" if np.isfinite(area) else name


@dataclass(eq=False, kw_only=True)
class AbstentionDisplay(Display):
    """The error among a model's answers against the share of rows answered, surest first.

    This is also called a risk-coverage curve. Make it with `from_evaluation`.

    Parameters
    ----------
    curve : Curve
        The share answered as `x`, and the error as `y`.
    point : tuple of float, optional
        The share answered and the error of the rule in use.
    corrected : bool, default=True
        If False, only the curve against the given labels is drawn.
    corrected_name : str, default="Corrected"
        What the legend calls a corrected curve.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        Where it was drawn.
    figure_ : matplotlib.figure.Figure
        The figure that holds `ax_`.
    line_ : matplotlib.lines.Line2D
        The corrected curve, if it was drawn.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import demur
    >>> X, given, _ = demur.datasets.make_noisy_classification(random_state=0)
    >>> noise = demur.NoiseModel.from_flip_rates({"fraud": 0.3, "ok": 0.1})
    >>> scores = X["x0"] - X["x1"]
    >>> guess = (scores > 0).map({True: "fraud", False: "ok"})
    >>> judged = demur.evaluate(given, guess, scores=scores, pos_label="fraud", noise=noise, random_state=0)
    >>> ax = Figure().add_subplot()
    >>> display = demur.report.AbstentionDisplay.from_evaluation(judged, ax=ax)
    >>> print(display.curve.x[-1])
    1.0
    """

    curve: Curve
    point: tuple[float, float] | None = None
    corrected: bool = True
    corrected_name: str = "Corrected"

    @classmethod
    def from_evaluation(cls, judged: Evaluation, *, ax: Axes | None = None) -> Self:
        """Plot a model's curve, and mark where it stands if it abstained.

        Parameters
        ----------
        judged : Evaluation
            The result of `evaluate`, which was given scores.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new pyplot figure.

        Returns
        -------
        AbstentionDisplay
            The display, drawn.
        """
        check_kind("judged", judged, Evaluation, "the result of evaluate")
        return cls._of(judged).plot(ax)

    @classmethod
    def _of(cls, judged: Evaluation) -> Self:
        """Not yet drawn."""
        if judged.abstention_curve is None:
            raise InputError(_NO_CURVE)
        point = None if judged.answered is None else (judged.answered.value, 1 - judged.accuracy.value)
        name = standing(judged).legend
        return cls(curve=judged.abstention_curve, point=point, corrected=judged.corrected, corrected_name=name)

    def _draw(self, ax: Axes) -> None:
        curve = self.curve
        drawn = curve.x >= min(_LEAST_SHARE_DRAWN, curve.x[-1])
        answered = curve.x[drawn]
        marker = "o" if len(answered) <= _MOST_POINTS_MARKED else None
        entries: list[LegendEntry] = []
        errors = [curve.uncorrected_y[drawn]]
        if self.corrected:
            errors.append(curve.y[drawn])
            (self.line_,) = ax.plot(answered, curve.y[drawn], color=BLUE, linewidth=2, marker=marker, clip_on=False)
            entries.append((self.line_, self.corrected_name))
        (uncorrected,) = ax.plot(answered, curve.uncorrected_y[drawn], color=GREY, marker=marker, **_UNCORRECTED)
        entries.append((uncorrected, "Uncorrected"))
        if self.point is not None:
            errors.append(np.array([self.point[1]]))
            (in_use,) = ax.plot(*self.point, "D", color=RED, mec="white", ms=7, clip_on=False)
            entries.append((in_use, "In use"))
        highest = np.nan_to_num(np.concatenate(errors)).max()
        ax.set(xlim=(0, 1), ylim=(0, np.clip(_HEADROOM * highest, LEAST_AXIS_END, 1)))
        ax.set(xlabel="Share answered, surest first", ylabel="Error among the answers")
        in_percent(ax.xaxis, ax.yaxis)
        legend(ax, entries, loc="best")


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
