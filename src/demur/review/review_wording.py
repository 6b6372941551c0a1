"""A review in plain words. The terminal, notebooks and the page all say it the same way."""

import numpy as np
import pandas as pd

from demur._core.text import percent, span
from demur.noise.wording import headline
from demur.review.progress import NEXT_LOOKS, Progress


def standing(progress: Progress) -> str:
    """How wrong the given labels were, and how much is still wrong."""
    found = progress.findings
    if found.check is None:
        return "No row that was drawn at random has an answer yet, so it is not known how many labels are wrong."
    remaining = progress.remaining
    return (
        f"As given: {headline(found)} After {progress.answered:,} answers, about {percent(remaining.share)} are still "
        f"wrong ({100 * found.confidence:g}% interval: {span(remaining.interval)})."
    )


def outlook(progress: Progress) -> str:
    """Whether to go on."""
    if progress.rows_left == 0:
        return "No row is left to look at."
    if progress.is_early:
        return "It is too early to tell what further looks will fix. Go on."
    looks = min(NEXT_LOOKS, progress.rows_left)
    forecast = f"The next {looks} looks should fix about {progress.next_looks_fix:,.0f} of the labels"
    if progress.worth_continuing:
        return f"{forecast}, so it pays to go on."
    return f"{forecast}, so further looks have stopped paying. Any mistakes that are left look like right labels."


def source_table(progress: Progress) -> pd.DataFrame:
    """The candidates by the source of their labels, and how many of each were changed."""
    rows = progress.candidates.rows
    source = rows.column(progress.beliefs.source)
    is_changed = progress.labels != rows.given
    names = ["given", "checked", "model"]
    columns = {
        "rows": [f"{np.count_nonzero(source == name):,}" for name in names],
        "changed": [f"{np.count_nonzero(is_changed[source == name]):,}" for name in names],
    }
    return pd.DataFrame(columns, index=pd.Index(names, name="source"))
