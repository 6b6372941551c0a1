"""A plot as SVG to put inside a page. Its text stays text, so the browser's fonts show any script."""

import io
import re
import threading
import warnings

from markupsafe import Markup
from matplotlib import style
from matplotlib.figure import Figure

from demur.report.display import GREY, Display

_WIDTH = 3.9  # inches: a phone shows it at about its own size
_POINTS_PER_INCH = 72
_BOTTOM = 0.48  # inches: room for the ticks and the name of the axis
_INK = "#1b2330"
_STYLE = {
    "svg.fonttype": "none",
    "font.size": 9.5,
    "text.color": _INK,
    "axes.labelcolor": _INK,
    "axes.edgecolor": GREY,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": _INK,
    "ytick.labelcolor": _INK,
}
_SETTINGS = threading.Lock()  # Matplotlib's settings and Python's warning filters are global


def as_svg(display: Display, description: str, *, height: float, top: float | None) -> Markup:
    """The same for the same plot, whatever the user's Matplotlib settings. `description` is its text alternative.

    With a margin at the `top`, in inches, all margins are fixed. That lines plots up, and saves drawing them twice.
    """
    text = io.StringIO()
    with _SETTINGS, style.context(["default", _STYLE | {"svg.hashsalt": description}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure(figsize=(_WIDTH, height), layout="constrained" if top is None else None)
        if top is not None:
            figure.subplots_adjust(left=0.165, right=0.95, bottom=_BOTTOM / height, top=1 - top / height)
        display.plot(figure.add_subplot())
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    # Matplotlib escapes < and > in text, so these patterns meet tags only. Its style sheet would reach the whole page,
    # and its groups have the same ids in every plot.
    body = re.sub(r"\A.*?<svg .*?>|<style.*?</style>|(?<=<g) id=\"[^\"]*\"", "", text.getvalue(), flags=re.DOTALL)
    opening = Markup('<svg class="plot" role="img" aria-label="{}" viewBox="0 0 {:g} {:g}">')
    on_one_line = Markup(re.sub(r"\s*\n\s*", " ", body))
    return opening.format(description, _POINTS_PER_INCH * _WIDTH, _POINTS_PER_INCH * height) + on_one_line
