"""The parts that a page is made of, and their rendering."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from demur import __version__
from demur._core.errors import Notice
from demur._core.text import name_of, percent, shortened, span, visible
from demur.report.plots.display import Display, as_svg

# A table of this many classes fills about a screen. Of more, a page puts the worst first and folds the rest away.
MOST_CLASSES_UNFOLDED = 12

_AXIS_ENDS = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1])  # round, and so are their halves
_AXIS_HEADROOM = 1.15  # keeps the longest bar clear of the end of its axis
_QUOTED = re.compile(r"""(?<!\w)('[^']*'|"[^"]*")(?!\w)""")
_INTERVAL = re.compile(r"\([\d.]+% interval: [^()<]*\)\.?")


@dataclass(frozen=True, kw_only=True)
class Range:
    """A figure with its interval, as text and as a bar. Without a `value`, only the interval counts."""

    text: str
    interval_text: str = ""
    value: float | None
    low: float
    high: float
    uncorrected: float | None = None
    uncorrected_text: str = ""
    is_share: bool = True  # only shares get a bar


@dataclass(frozen=True)
class Line:
    """A row of a table of ranges."""

    name: str
    ranges: Sequence[Range]
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Table:
    """`columns` are a heading and a meaning each. The first `shared_scale` of them have the same axis."""

    heading: str
    columns: Sequence[tuple[str, str]]
    lines: Sequence[Line]
    shared_scale: int = 1

    @property
    def unfolded(self) -> Sequence[Line]:
        return self.lines[:MOST_CLASSES_UNFOLDED]

    @property
    def folded(self) -> Sequence[Line]:
        return self.lines[MOST_CLASSES_UNFOLDED:]

    @property
    def scales(self) -> list[float]:
        """The end of each column's axis."""
        columns = zip(*(line.ranges for line in self.lines), strict=True)
        own = [_axis_end(column) for column in columns]
        shared = max(own[: self.shared_scale])
        return [shared] * self.shared_scale + own[self.shared_scale :]


@dataclass(frozen=True)
class Plot:
    svg: Markup
    caption: str


@dataclass(frozen=True)
class Step:
    """What to do next, and the command or code that does it."""

    text: str
    code: str = ""


@dataclass(frozen=True, kw_only=True)
class Opening:
    """The first screen. `gauge` is the headline as bars, and `footing` what it rests on."""

    kind: str
    title: str
    checked: bool
    headline: str
    lede: str = ""
    gauge: Sequence[Line]
    sureness: str
    footing: str
    step: Step
    warnings: Sequence[Notice]

    @property
    def scale(self) -> float:
        """The end of the gauge's axis."""
        return _axis_end([line.ranges[0] for line in self.gauge])


def share_range(value: float, interval: np.ndarray, *, known: bool = True) -> Range:
    return Range(
        text=percent(value) if known else "unknown",
        interval_text=span(interval),
        value=value if known else None,
        low=interval[0],
        high=interval[1],
    )


def exact_share(value: float) -> Range:
    """A share that was counted, and so has no interval."""
    return Range(text=percent(value), value=value, low=value, high=value)


def plot_of(display: Display, description: str, caption: str = "", *, height: float, top: float | None = None) -> Plot:
    """`description` is for those who cannot see the plot. `height` and the margin at the `top` are in inches."""
    return Plot(as_svg(display, visible(description), height=height, top=top), caption=caption)


def level_text(confidence: float) -> str:
    return f"{100 * confidence:g}%"


def how_often(confidence: float) -> str:
    return f"ranges like those here hold the truth about {100 * confidence:g} times in 100"


def render(template: str, opening: Opening, **sections: object) -> str:
    return _environment().get_template(template).render(opening=opening, version=__version__, **sections)


def _axis_end(ranges: Sequence[Range]) -> float:
    """A round end for an axis from 0 that holds them all."""
    ends = [[one.high, one.uncorrected or 0] for one in ranges if one.is_share]
    highest = np.nan_to_num(ends).max(initial=0)
    first_to_fit = np.searchsorted(_AXIS_ENDS, _AXIS_HEADROOM * highest)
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
        "along": _along,
    }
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
