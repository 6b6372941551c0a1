"""What a result says of itself, and how that looks as text and in a notebook."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import pandas as pd

from demur._core.errors import Notice
from demur._core.text import name_of, shortened, visible

_LINE_WIDTH = 100
# So that a result fills about one screen. pandas leaves out the middle of a longer table.
_MOST_ROWS = 20
_LONGEST_CELL = 60


@dataclass(frozen=True, eq=False, kw_only=True)
class Summary:
    """A result in words. The tables' cells are ready-made text, and each index names the rows."""

    headline: str
    tables: Sequence[pd.DataFrame] = ()
    notes: Sequence[str] = ()  # paragraphs on what the figures rest on, and what to do next
    warnings: Sequence[Notice] = ()

    def text(self) -> str:
        tables = [
            # pandas leaves only one space between columns
            _named(table.map(" {}".format)).to_string(index=False, max_rows=_MOST_ROWS)
            for table in self.tables
        ]
        notes = [*self.notes, *(f"Warning ({notice.code}): {notice.message}" for notice in self.warnings)]
        return "\n\n".join([_filled(self.headline), *tables, *map(_filled, notes)])

    def html(self) -> str:
        """The two classes on it keep Jupyter from reading a name between dollar signs as mathematics."""
        parts = [
            f"<p><b>{_escaped(self.headline)}</b></p>",
            *(_named(table).to_html(index=False, max_rows=_MOST_ROWS, border=0, escape=True) for table in self.tables),
            *(f"<p>{_escaped(note)}</p>" for note in self.notes),
            *(f"<p><b>Warning ({_escaped(one.code)}):</b> {_escaped(one.message)}</p>" for one in self.warnings),
        ]
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Summarised:
    """A result that prints as its summary. A dataclass needs `repr=False` to keep this."""

    def _summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()


def _named(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(index=lambda name: shortened(name_of(name), _LONGEST_CELL)).reset_index()


def _filled(paragraph: str) -> str:
    return textwrap.fill(visible(paragraph), _LINE_WIDTH)


def _escaped(text: str) -> str:
    return escape(visible(text), quote=False)
