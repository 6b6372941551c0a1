"""A model's corrected curves, beside those against the given labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from demur._core.errors import InputError
from demur._core.text import short_names
from demur.metrics.results import Curve, Evaluation, Measure
from demur.report.display import (
    BLUE,
    COLOURS,
    FAINT,
    GREY,
    LITERAL,
    MARKERS,
    RED,
    Display,
    check_kind,
    in_percent,
    legend,
    position_of,
)

_MOST_CURVES = 3
_GIVEN: dict[str, Any] = {"linestyle": "--", "linewidth": 1.3}


@dataclass(eq=False, kw_only=True)
class CorrectedRocDisplay(Display):
    """ROC curves by class, each against the rest. Without `corrected`, only those on the given labels are drawn."""

    curves: Mapping[Any, Curve]
    areas: Mapping[Any, Measure] = field(default_factory=dict)
    corrected: bool = True

    @classmethod
    def from_evaluation(
        cls, judged: Evaluation, *, labels: Sequence[Any] | None = None, ax: Axes | None = None
    ) -> Self:
        """Plot the classes in `labels`. The default is the positive class, or those of least, median and most area."""
        return cls.of(judged, labels).plot(ax)

    @classmethod
    def of(cls, judged: Evaluation, labels: Sequence[Any] | None = None) -> Self:
        """The same as `from_evaluation`, not yet drawn."""
        _check_scored(judged, bool(getattr(judged, "roc_curves", None)))
        areas = {
            label: judged.by_class[label].get("roc_auc") or judged.measures["roc_auc"] for label in judged.roc_curves
        }
        for label in labels or ():
            position_of("One of labels", label, np.array(list(areas), dtype=object))
        if not labels and judged.pos_label in areas:
            labels = [judged.pos_label]
        if not labels:
            labels = spread_by_area(areas)
        return cls(
            curves={label: judged.roc_curves[label] for label in labels},
            areas={label: areas[label] for label in labels},
            corrected=judged.basis != "given-labels",
        )

    def _draw(self, ax: Axes) -> None:
        ax.plot([0, 1], [0, 1], color=FAINT, linewidth=1)
        names = short_names(self.curves, 22)
        self.lines_: list[Line2D] = []
        if len(names) == 1:
            entries = self._draw_one(ax)
            ax.set_title(f"Finding the class {names[0]}", loc="left", fontsize="medium", **LITERAL)
        else:
            entries = self._draw_several(ax, names)
            ax.set_title("Finding each class among the rest", loc="left", fontsize="medium")
        ax.set(xlim=(-0.01, 1), ylim=(0, 1.01), xlabel="False alarms (false positive rate)")
        ax.set_ylabel("Found (true positive rate)")
        in_percent(ax.xaxis, ax.yaxis)
        legend(ax, entries, loc="lower right")

    def _draw_one(self, ax: Axes) -> list[tuple[Any, str]]:
        ((label, curve),) = self.curves.items()
        area = self.areas.get(label)
        areas = (np.nan, np.nan) if area is None else (area.value, area.uncorrected)
        texts = [f", area {one:.1%}" if np.isfinite(one) else "" for one in areas]
        given = ax.plot(curve.uncorrected_x, curve.uncorrected_y, color=GREY, **_GIVEN)[0], f"Uncorrected{texts[1]}"
        if not self.corrected:
            return [given]
        self.lines_ = ax.plot(curve.x, curve.y, color=BLUE, linewidth=2)
        return [(self.lines_[0], f"Corrected{texts[0]}"), given]

    def _draw_several(self, ax: Axes, names: list[str]) -> list[tuple[Any, str]]:
        entries = []
        for at, (name, curve) in enumerate(zip(names, self.curves.values(), strict=True)):
            colour = COLOURS[at % len(COLOURS)]
            marks: dict[str, Any] = {"marker": MARKERS[at % len(MARKERS)], "markevery": (0.08 * (at + 1), 0.3), "ms": 4}
            (line,) = ax.plot(curve.uncorrected_x, curve.uncorrected_y, color=colour, **_GIVEN, **marks, mfc="white")
            if self.corrected:
                (line,) = ax.plot(curve.x, curve.y, color=colour, linewidth=1.8, **marks)
                self.lines_.append(line)
            entries.append((line, name))
        styles = [(Line2D([], [], color=GREY), "Corrected"), (Line2D([], [], color=GREY, **_GIVEN), "Uncorrected")]
        return entries + styles[not self.corrected :]


@dataclass(eq=False, kw_only=True)
class AbstentionDisplay(Display):
    """The error among the answers against the share answered. `point` is the same pair for the rule in use."""

    curve: Curve
    point: tuple[float, float] | None = None
    corrected: bool = True

    @classmethod
    def from_evaluation(cls, judged: Evaluation, *, ax: Axes | None = None) -> Self:
        """Plot the model's answers, surest first, and mark where it stands if it abstained."""
        return cls.of(judged).plot(ax)

    @classmethod
    def of(cls, judged: Evaluation) -> Self:
        """The same, not yet drawn."""
        _check_scored(judged, getattr(judged, "abstention_curve", None) is not None)
        assert judged.abstention_curve is not None
        point = None if judged.answered is None else (judged.answered.value, 1 - judged.accuracy.value)
        return cls(curve=judged.abstention_curve, point=point, corrected=judged.basis != "given-labels")

    def _draw(self, ax: Axes) -> None:
        curve, entries = self.curve, []
        # The first few answers give an error of all or nothing, which would set the scale.
        seen = curve.x >= min(0.05, curve.x[-1])
        marker, errors = "o" if seen.sum() < 8 else None, [curve.uncorrected_y[seen]]
        if self.corrected:
            errors.append(curve.y[seen])
            (self.line_,) = ax.plot(curve.x[seen], errors[1], color=BLUE, linewidth=2, marker=marker, clip_on=False)
            entries.append((self.line_, "Corrected"))
        entries.append((ax.plot(curve.x[seen], errors[0], color=GREY, marker=marker, **_GIVEN)[0], "Uncorrected"))
        if self.point is not None:
            errors.append(np.array(self.point[1:]))
            entries.append((ax.plot(*self.point, "D", color=RED, mec="white", ms=7, clip_on=False)[0], "In use"))
        top = np.nan_to_num(np.concatenate(errors)).max()
        ax.set(xlim=(0, 1), ylim=(0, min(max(1.35 * top, 0.01), 1)))
        ax.set(xlabel="Share answered, surest first", ylabel="Error among the answers")
        in_percent(ax.xaxis, ax.yaxis)
        legend(ax, entries, loc="best")


def spread_by_area(areas: Mapping[Any, Measure]) -> list[Any]:
    """The classes from least area to most. Of many: the first, the middle one and the last."""
    ranked = sorted(areas, key=lambda label: np.nan_to_num(areas[label].value))
    return ranked if len(ranked) <= _MOST_CURVES else [ranked[0], ranked[len(ranked) // 2], ranked[-1]]


def _check_scored(judged: Any, has_curve: bool) -> None:
    check_kind("judged", judged, Evaluation, "the result of evaluate")
    if not has_curve:
        raise InputError("This evaluation has no such curve. Pass scores to evaluate, with a column for each class.")
