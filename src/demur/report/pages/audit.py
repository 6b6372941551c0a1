"""The page of an audit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Protocol

import numpy as np
import pandas as pd

from demur._core.cells.spellings import unescape
from demur._core.interval import Interval
from demur._core.text import percent, span
from demur.metrics.evaluate import own_score_curves
from demur.noise.estimate import NoiseEstimate
from demur.noise.wording import BOTH_ASSUMPTIONS, review_advice, samples_headline
from demur.report.pages.annotators import annotator_section
from demur.report.pages.labels import Cells, RowNames, labels_section, suspects_section
from demur.report.pages.measures import audit_curves
from demur.report.pages.page import Bar, Line, Opening, Step, Table, level_text, render, sure_if
from demur.report.plots.display import check_kind
from demur.workspace.files import ROWS
from demur.workspace.sheet import ANSWER, CHECK
from demur.workspace.state import Audit, ReviewStanding, Source

_MOST_SAMPLES = 4  # bars that leave room on the first screen for what to do next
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
    lines = [
        Line("Before", [Interval.of(found.wrong_share, found.wrong_share_interval)], "as they were given"),
        Line("After", [Interval(*standing.remaining)], "as demur apply writes them"),
    ]
    return Table(heading="Labels", columns=[("Wrong", "")], lines=lines)


class StoredCells(Protocol):
    """The audited table as its folder keeps it."""

    def frame(self, positions: np.ndarray, names: list[str], /) -> pd.DataFrame: ...


def audit_page(found: NoiseEstimate, *, cells: Cells = None, title: str = "", samples: bool = False) -> str:
    """Make a self-contained HTML page on how wrong the labels are.

    Parameters
    ----------
    found : NoiseEstimate
        The result of `estimate_noise`, or of a spot check.
    cells : pandas.DataFrame or callable, optional
        The audited table, or a function from an array of positions to those rows.
        The page then shows the content of the 30 most suspect rows, with any pictures that their paths lead to.
    title : str, optional
        Names the data.
    samples : bool, default=False
        Whether each class was collected as a sample of its own. Contamination then leads.

    Returns
    -------
    str
        An HTML document that runs no script and loads nothing. Write it as UTF-8.

    Examples
    --------
    >>> import numpy as np
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> true = rng.random(2000) < 0.4
    >>> given = true ^ (rng.random(2000) < np.where(true, 0.2, 0.1))
    >>> scores = np.where(true, 0.75, 0.05) + 0.1 * rng.random(2000)
    >>> found = demur.estimate_noise_from_scores(scores, given, random_state=0)
    >>> page = demur.report.audit_page(found, title="tickets")
    >>> "<title>Label audit: tickets</title>" in page
    True
    """
    check_kind("found", found, NoiseEstimate, "the result of estimate_noise")
    opening = _opening(found, title=str(title), step=_step_in_python(found), samples=samples)
    return _page(found, opening, cells, samples=samples)


def folder_page(audit: Audit, cells: StoredCells) -> str:
    """The page of an audit folder, which speaks of the files beside it."""
    found = audit.estimate
    source = audit.source
    samples = source.label is None

    def content(positions: np.ndarray) -> pd.DataFrame:
        table = cells.frame(positions, source.columns).set_axis(list(source.uses), axis=1)
        table = pd.DataFrame(np.frompyfunc(unescape, 1, 1)(table.to_numpy()), columns=table.columns, dtype=object)
        for name in source.picture_folders:
            table[name] = source.pictures(name, table[name], positions)
        return table.drop(columns=[source.label], errors="ignore")

    review = None if audit.review is None else review_section(audit.review, found)
    opening = _opening(found, title=", ".join(source.file_rows), step=_folder_step(audit), samples=samples)
    summary = replace(opening.summary, warnings=audit.warnings)
    opening = replace(opening, summary=summary, lede="" if review is None else review.sentence)
    return _page(found, opening, content, partial(row_names, source), samples=samples, review=review)


def row_names(source: Source, positions: np.ndarray) -> Sequence[str]:
    return [f"Row {source.where(position)}" for position in positions]


def _page(
    found: NoiseEstimate,
    opening: Opening,
    cells: Cells,
    names: RowNames | None = None,
    *,
    samples: bool,
    review: ReviewSection | None = None,
) -> str:
    suspects = suspects_section(found, cells, names)
    own = None if found._has_votes else own_score_curves(found)  # the scores of votes are no model's
    return render(
        "audit.html",
        opening,
        review=review,
        labels=labels_section(found, samples=samples),
        suspects=suspects,
        annotators=annotator_section(found),
        own=own,
        curves=[] if own is None else audit_curves(own),
    )


def _opening(found: NoiseEstimate, *, title: str, step: Step, samples: bool) -> Opening:
    summary = found._summary()
    return Opening(
        kind="Label audit",
        title=title,
        checked=found.check is not None,
        summary=replace(summary, headline=samples_headline(found)) if samples else summary,
        gauge=_gauge(found, samples=samples),
        sureness=_sureness(found),
        step=step,
    )


def _gauge(found: NoiseEstimate, *, samples: bool) -> list[Bar]:
    """The headline as bars. It has none where a short bar would pass for a sign that the labels are right."""
    if not found._has_figures:
        return []
    if found._random_part_only:
        return _floor_gauge(found)
    if found.trusted.any():
        return _hidden_rows_gauge(found)
    if samples:
        worst = np.argsort(-found.contamination, kind="stable")[:_MOST_SAMPLES]
        return [Bar("Wrong in", _contamination(found, k), found.classes[k]) for k in worst]
    wrong = Interval.of(found.wrong_share, found.wrong_share_interval)
    if found.check is None:
        return [Bar("Wrong labels", wrong)] if wrong.low > 0 else []
    alone = found._labels_alone
    before = Interval.of(alone.wrong_share if found._evidence.measured.any() else np.nan, alone.wrong_share_interval)
    name = "By the labels alone" if found.random_mistakes else "Random part, by the labels alone"
    return [Bar("By the spot check", wrong), Bar("By the votes alone" if found._has_votes else name, before)]


def _floor_gauge(found: NoiseEstimate) -> list[Bar]:
    """The floor under the wrong share, as a bar that stays open all the way up."""
    low = found.wrong_share_interval[0]
    if low == 0 or found.trusted.any() or found._classes_overlap:
        return []
    return [Bar("Wrong labels", Interval(np.nan, low, 1), text=f"{percent(low)} or any higher share")]


def _hidden_rows_gauge(found: NoiseEstimate) -> list[Bar]:
    """The share of rows that carry the first trusted label, beside the share that are truly of that class."""
    k = int(found.trusted.argmax())
    if not found.measured[k]:
        return []
    true = Interval.of(found.true_prior[k], found.true_prior_interval[k])
    return [
        Bar.counted("Rows labelled", found.given_prior[k], found.classes[k]),
        Bar("Rows truly", true, found.classes[k]),
    ]


def _contamination(found: NoiseEstimate, k: int) -> Interval:
    ends = found.contamination_interval[k]
    known = found._contamination_measured[k] and (found.check is not None or ends[0] > 0)
    return Interval.of(found.contamination[k] if known else np.nan, ends)


def _sureness(found: NoiseEstimate) -> str:
    if found.check is not None:
        return sure_if("the checked labels are right", found.confidence)
    if not found._has_figures:
        return "Not at all. Nothing could be measured, which is no sign that the labels are right."
    if found._has_votes:
        return (
            "Only as a guide. Annotators go wrong on the same hard items, so the truth is often twice as high or more."
        )
    doubts = int(np.sum(found._overlapping | ~found.measured))
    if doubts:
        which = "every class" if doubts == len(found.classes) else f"{doubts:,} of the {len(found.classes):,} classes"
        return (
            f"Not very. In {which}, wrong labels cannot be told from rows "
            "that are just hard to classify. Even the ranges hold only if the mistakes are random."
        )
    if found._random_part_only:
        return (
            "Only as a floor. Mistakes made by people or rules are mostly not random, so the truth usually lies above "
            "the ranges on this page."
        )
    return f"{sure_if(BOTH_ASSUMPTIONS, found.confidence)} Nobody has checked that."


def _step_in_python(found: NoiseEstimate) -> Step:
    review = review_advice(found, "with the highest found.suspicion")
    if found.check is not None:
        return Step(review)
    return Step(
        f"{review} To count and correct the wrong labels, have a person answer a few rounds of a review:",
        "review = demur.Review(X, y)\nrows = review.ask(50)\nreview.answer(rows, true_labels)",
    )


def _folder_step(audit: Audit) -> Step:
    if audit.review is not None:
        if audit.review.worth_continuing:
            advice = "In its folder, go on with the review, and then write the corrected table:"
            return Step(advice, "demur review .\ndemur apply . --out FILE")
        return Step(
            "Further looks have stopped paying. In its folder, write the corrected table:", "demur apply . --out FILE"
        )
    advice = review_advice(audit.estimate, f"at the top of {ROWS}")
    if audit.open_rows:
        rows = "open rows" if audit.answers else "rows"
        return Step(
            f"{advice} To count and correct the wrong labels, run the first command in its folder. Or have a person "
            f"fill in {ANSWER} for the {audit.open_rows:,} {rows} in {CHECK}, from the top, and run the second:",
            "demur review .\ndemur verify .",
        )
    check = audit.estimate.check
    if check is None or not check.rows_to_halve:
        return Step(f"{advice} To write the corrected table, run this in its folder:", "demur apply . --out FILE")
    return Step(
        f"{advice} In its folder, the first command corrects more labels, and the second halves the range:",
        f"demur review .\ndemur verify . --more {check.rows_to_halve}",
    )
