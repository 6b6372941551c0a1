"""The parts that a page is made of, and their rendering."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from demur import __version__
from demur._core.errors import Notice
from demur._core.text import name_of, percent, shortened, span, visible
from demur.noise.estimate import findings_of
from demur.report.display import Display
from demur.report.svg import as_svg

_SCALES = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1])
_QUOTED = re.compile(r"""(?<!\w)('[^']*'|"[^"]*")(?!\w)""")
_INTERVAL = re.compile(r"\([\d.]+% interval: [^()<]*\)\.?")


@dataclass(frozen=True)
class Range:
    """A figure with its interval, as text and as a bar. Without a `value`, only the interval counts."""

    text: str
    detail: str
    value: float | None
    low: float
    high: float
    other: float | None = None  # the uncorrected value
    other_text: str = ""
    is_share: bool = True  # only shares get a bar

    @classmethod
    def of_share(cls, value: float, interval: Any, *, known: bool = True) -> Self:
        return cls(percent(value) if known else "unknown", span(interval), value if known else None, *interval)


@dataclass(frozen=True)
class Line:
    """A row of a table of ranges."""

    name: str
    ranges: Sequence[Range]
    note: str = ""


@dataclass(frozen=True)
class Table:
    """`columns` are a heading and a meaning each. Lines past `shown` are folded away."""

    heading: str
    columns: Sequence[tuple[str, str]]
    lines: Sequence[Line]
    shown: int = 12
    alike: int = 1  # how many leading columns share a scale

    @property
    def scales(self) -> list[float]:
        scales = [scale_for(column) for column in zip(*(line.ranges for line in self.lines), strict=True)]
        return [max(scales[: self.alike])] * self.alike + scales[self.alike :]


@dataclass(frozen=True)
class Plot:
    svg: Markup
    caption: str

    @classmethod
    def of(
        cls, display: Display, description: str, caption: str = "", *, height: float, top: float | None = None
    ) -> Self:
        return cls(as_svg(display, visible(description), height=height, top=top), caption)


@dataclass(frozen=True)
class Step:
    """What to do next, and the command or code that does it."""

    text: str
    code: str = ""


@dataclass(frozen=True)
class Opening:
    """The first screen."""

    kind: str
    title: str
    checked: bool
    headline: str
    gauge: Sequence[Line]
    sureness: str
    footing: str
    step: Step
    warnings: Sequence[Notice]
    lede: str = ""

    @property
    def scale(self) -> float:
        return scale_for([line.ranges[0] for line in self.gauge])


def scale_for(ranges: Sequence[Range]) -> float:
    """A round end for an axis from 0 that holds them all."""
    top = np.nan_to_num([[one.high, one.other or 0] for one in ranges if one.is_share]).max(initial=0)
    return float(_SCALES[min(np.searchsorted(_SCALES, 1.15 * top), len(_SCALES) - 1)])


def how_often(confidence: float) -> str:
    return f"hold the truth about {100 * confidence:g} times in 100"


def render(template: str, opening: Opening, **sections: Any) -> str:
    return _environment().get_template(template).render(opening=opening, version=__version__, **sections)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("demur.report"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.filters |= {
        "name": _name,
        "sentence": _sentence,
        "headline": _headline,
        "percent": percent,
        "thousands": "{:,}".format,
    }
    environment.filters["along"] = lambda value, scale: f"{100 * np.clip(np.nan_to_num(value) / scale, 0, 1):.2f}%"
    environment.globals["findings_of"] = findings_of
    return environment


def _name(value: Any, width: int = 120) -> Markup:
    """Isolated, so that a right-to-left name cannot reorder the text around it."""
    return Markup("<bdi>{}</bdi>").format(shortened(name_of(value), width))


def _headline(text: str) -> Markup:
    return Markup(_INTERVAL.sub(r"<span>\g<0></span>", str(_sentence(text))))


def _sentence(text: str) -> Markup:
    """A message, with the names that it quotes isolated and kept short."""
    parts = _QUOTED.split(visible(text))
    return Markup().join(
        Markup("<bdi>{}</bdi>").format(shortened(part, 60)) if at % 2 else escape(part) for at, part in enumerate(parts)
    )
