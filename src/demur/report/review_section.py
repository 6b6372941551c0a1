"""What a review has done to a folder's labels: before and after, and what changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from demur._core.text import percent, span
from demur.noise.estimate import NoiseEstimate
from demur.report.page import Line, Table, level_text, share_range
from demur.store.review_standing import ReviewStanding

_MOST_CHANGES_LISTED = 12
NEXT_ROUND = 50  # rows to suggest for a round through the sheet


@dataclass(frozen=True, kw_only=True)
class ReviewSection:
    sentence: str
    outlook: str
    before_and_after: Table | None  # None until a random row has an answer
    changes: Sequence[tuple[str | None, str, int]]  # the given label, the new one, and the rows
    rows_not_listed: int


def review_section(standing: ReviewStanding, found: NoiseEstimate) -> ReviewSection:
    changes = [(given, new, rows) for (given, new), rows in islice(standing.changes.items(), _MOST_CHANGES_LISTED)]
    return ReviewSection(
        sentence=review_sentence(standing, found.confidence),
        outlook=standing.outlook,
        before_and_after=_before_and_after(standing, found),
        changes=changes,
        rows_not_listed=sum(standing.changes.values()) - sum(rows for _, _, rows in changes),
    )


def review_sentence(standing: ReviewStanding, confidence: float) -> str:
    changed = f"The answers have corrected {standing.corrected:,} labels"
    if standing.relabelled:
        changed += f", and the model has learned from them to change {standing.relabelled:,} more"
    if standing.remaining is None:
        return f"{changed}. How many are still wrong is unknown until rows that were drawn at random have answers."
    share, *interval = standing.remaining
    return (
        f"{changed}. With those changes, about {percent(share)} are still wrong "
        f"({level_text(confidence)} interval: {span(np.array(interval))})."
    )


def _before_and_after(standing: ReviewStanding, found: NoiseEstimate) -> Table | None:
    if standing.remaining is None:
        return None
    share, *interval = standing.remaining
    lines = [
        Line("Before", [share_range(found.wrong_share, found.wrong_share_interval)], "as they were given"),
        Line("After", [share_range(share, np.array(interval))], "as demur apply writes them"),
    ]
    return Table(heading="Labels", columns=[("Wrong", "")], lines=lines)
