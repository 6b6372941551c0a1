"""Results in a notebook: the terminal's sentences and tables, as a fragment of HTML."""

from collections.abc import Iterable
from html import escape

import pandas as pd

from demur._core.errors import Notice
from demur._core.text import name_of, shortened, visible

_MOST_ROWS = 20  # of a table, so that a result fills about one screen; pandas leaves out the middle of a longer one


def fragment(headline: str, tables: Iterable[pd.DataFrame], footing: str, warnings: Iterable[Notice]) -> str:
    """The two classes on it keep Jupyter from reading a name between dollar signs as mathematics."""
    parts = [f"<p><b>{_text(headline)}</b></p>"]
    for table in tables:
        named = table.rename(index=lambda name: shortened(name_of(name), 60)).reset_index()
        parts.append(named.to_html(index=False, max_rows=_MOST_ROWS, border=0, escape=True))
    parts.append(f"<p>{_text(footing)}</p>")
    parts += [f"<p><b>Warning ({_text(notice.code)}):</b> {_text(notice.message)}</p>" for notice in warnings]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _text(text: str) -> str:
    return escape(visible(text), quote=False)
