"""The parts that a page is made of, and their rendering."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from demur import __version__
from demur._core.interval import Interval
from demur._core.summary import Summary
from demur._core.text import name_of, percent, shortened, visible
from demur.metrics.results import Measure
from demur.noise.wording import says_little

# A table of this many classes fills about a screen. Of more, a page puts the worst first and folds the rest away.
MOST_CLASSES_UNFOLDED = 12

_AXIS_ENDS = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1])  # round, and so are their halves
_AXIS_HEADROOM = 1.15  # keeps the longest bar clear of the end of its axis
_QUOTED = re.compile(r"""(?<!\w)('[^']*'|"[^"]*")(?!\w)""")
_INTERVAL = re.compile(r"\([\d.]+% interval: [^()<]*\)\.?")


class Line(NamedTuple):
    """A row of a table. Its figures are shares, each with a bar, unless they have a `style` such as ".3f"."""

    name: object
    figures: Sequence[Interval | Measure]
    note: str = ""
    style: str = ""


@dataclass(frozen=True, kw_only=True)
class Table:
    """`columns` are a heading and a meaning each. The first `shared_scale` of them have the same axis."""

    heading: str
    columns: Sequence[tuple[str, str]]
    lines: Sequence[Line]
    shared_scale: int = 1
    subject: str = "classes"
    corrected: bool = False  # whether the figures are measures, each shown beside its uncorrected value

    @property
    def scales(self) -> list[float]:
        """The end of each column's axis."""
        shares = [line.figures for line in self.lines if not line.style]
        own = [_axis_end([self._reach(figures[at]) for figures in shares]) for at in range(len(self.columns))]
        return [max(own[: self.shared_scale])] * self.shared_scale + own[self.shared_scale :]

    def _reach(self, figure: Interval | Measure) -> float:
        if self.corrected and isinstance(figure, Measure):
            return np.fmax(figure.high, figure.uncorrected)
        return figure.high


class Bar(NamedTuple):
    """A share on the first screen. `label` is a class that follows its name, and `text` replaces its value."""

    name: str
    share: Interval | Measure
    label: object = None
    text: str = ""

    @classmethod
    def counted(cls, name: str, share: float, label: object = None) -> Self:
        """Of a share that has no interval."""
        return cls(name, Interval(share, share, share), label)


class Step(NamedTuple):
    """What to do next, and the command or code that does it."""

    text: str
    code: str = ""


@dataclass(frozen=True, kw_only=True)
class Opening:
    """The first screen.

    The result's `summary` gives the headline, the warnings and, as its first note, what the figures rest on. `gauge`
    is the headline as bars.
    """

    kind: str
    title: str
    checked: bool
    summary: Summary
    lede: str = ""
    gauge: Sequence[Bar]
    sureness: str
    step: Step

    @property
    def scale(self) -> float:
        """The end of the gauge's axis."""
        return _axis_end([bar.share.high for bar in self.gauge])


def value_text(figure: Interval | Measure, style: str = "") -> str:
    if not _is_defined(figure):
        return "undefined"
    if np.isnan(figure.value):
        return "unknown"
    return _spelled(figure.value, style) if style or _is_known(figure) else "not known yet"


def ends_text(figure: Interval | Measure, style: str = "") -> str:
    return f"{_spelled(figure.low, style)} to {_spelled(figure.high, style)}" if _is_defined(figure) else ""


def level_text(confidence: float) -> str:
    return f"{100 * confidence:g}%"


def sure_if(condition: str, confidence: float) -> str:
    return f"If {condition}, ranges like those here hold the truth about {100 * confidence:g} times in 100."


def render(template: str, opening: Opening, **sections: object) -> str:
    today = datetime.now().astimezone().date()
    return _environment().get_template(template).render(opening=opening, version=__version__, today=today, **sections)


def _is_known(share: Interval | Measure) -> bool:
    return math.isfinite(share.value) and not says_little(share.low, share.high)


def _is_defined(figure: Interval | Measure) -> bool:
    """A rate with no value could not be measured, and still has an interval. A measure with none has no meaning."""
    return not isinstance(figure, Measure) or bool(np.isfinite([figure.value, figure.low, figure.high]).all())


def _spelled(value: float, style: str) -> str:
    return format(value, style) if style else percent(value)


def _axis_end(shares: Sequence[float]) -> float:
    """A round end for an axis from 0 that holds them all."""
    first_to_fit = np.searchsorted(_AXIS_ENDS, _AXIS_HEADROOM * np.nan_to_num(shares).max(initial=0))
    return float(_AXIS_ENDS[min(first_to_fit, len(_AXIS_ENDS) - 1)])


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("demur.report"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,  # and not Markup, a subclass
    )
    environment.filters |= {
        "name": _name,
        "sentence": _sentence,
        "headline": _headline,
        "percent": percent,
        "thousands": "{:,}".format,
        "level": level_text,
        "value": value_text,
        "ends": ends_text,
        "spelled": _spelled,
        "along": _along,
    }
    environment.tests |= {"finite": math.isfinite, "meaningful": _is_defined, "known": _is_known}
    environment.globals["most_classes_unfolded"] = MOST_CLASSES_UNFOLDED
    return environment


def _along(value: float, axis_end: float) -> str:
    """A value's place on its bar, as an SVG length."""
    share = np.clip(np.nan_to_num(value) / axis_end, 0, 1)
    return f"{100 * share:.2f}%"


def _name(value: object, width: int = 120) -> Markup:
    """Isolated, so that a right-to-left name cannot reorder the text around it."""
    return Markup("<bdi>{}</bdi>").format(shortened(name_of(value), width))


def _headline(text: str) -> Markup:
    """A sentence whose interval is set apart, for the style sheet."""
    return Markup(_INTERVAL.sub(r"<span>\g<0></span>", str(_sentence(text))))


def _sentence(text: str) -> Markup:
    """A message, with the names that it quotes isolated and kept short."""
    parts = _QUOTED.split(visible(text))  # the quoted ones are at the odd places
    return Markup().join(
        Markup("<bdi>{}</bdi>").format(shortened(part, 60)) if at % 2 else escape(part) for at, part in enumerate(parts)
    )
